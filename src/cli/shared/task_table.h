/* Tasks as the task list, the live display and the summary show them. */
#pragma once

#include "scheduler/job/job.h"

int task_name_width(const Task tasks[], int count);

/* Appends a heading and a line for each task and set of sizes, with as much as fits into `columns`. If they
 * are more than `rows` lines, the tasks that take least time are summed up in one. */
void task_table_append(GString *text, const JobStatus *status, int rows, int columns);
