/* Schedules as JSON text: what the database stores, and what people read and write. */
#pragma once

#include "schedule/data/schedule.h"

/* Checks the form and the names; loop_tree_build checks the meaning. */
MUST_USE tn_status schedule_parse(Arena *arena, const TeProgram *task, const char *text, Schedule **schedule,
                                  Error *err);

/* One line. Equal schedules have equal text. */
const char *schedule_print(Arena *arena, const Schedule *schedule);
