/* The schedules of a task with open sizes: what the model and the database say about its sizes, for the
 * choice that tuner/search/by_size.h makes. */
#pragma once

#include "apply/apply.h"
#include "db/picks.h"
#include "graph/traffic.h"
#include "tuner/search/by_size.h"

typedef struct OpenTask OpenTask;

/* Reads its records, so it belongs to the database's thread. The result lives in `arena`. */
MUST_USE tn_status open_task_read(Arena *arena, const ApplyRequest *request, Traffic traffic, int task,
                                  OpenTask **open, Choice *choice, Error *err);

/* Puts a current pick of whole-model selection ahead of the best record at its sizes. */
void open_task_prefer(Arena *arena, OpenTask *open, const Pick *pick);

/* Any thread may call this. It fails if it is to use records, and can use none. A guarded method is left out
 * if the task's weights do not suit it. The schedules live in `arena`. */
MUST_USE tn_status open_task_choose(Arena *arena, const ApplyRequest *request, const OpenTask *open,
                                    bool uses_records, BySizeChoice *schedules, Choice *choice, Error *err);
