/* Which of a task's other schedules are worth timing inside the whole model. */
#pragma once

#include "db/history.h"
#include "db/records.h"

/* Writes at most `*count` of them, and sets it to their number. They live in `arena`. */
MUST_USE tn_status shortlist_find(Database *db, Arena *arena, TaskIn task, const BestRecord *best,
                                  const char *schedules[], int *count, Error *err);
