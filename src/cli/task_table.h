/* The pieces of text that the task list, the live display and the summary share. The caller frees strings. */
#pragma once

#include "scheduler/job.h"

const char *plural(int count);

/* "850 ms", "42 s" or "3m 05s". */
char *duration_text(double ms);

/* Three or four digits and "ms", without an exponent. */
char *latency_text(double ms);

int task_name_width(const Task tasks[], int count);

/* The shape of its last output, such as "56x56x64". */
char *task_output_text(const Task *task);

/* Appends a heading and a line for each task, fitted to `columns`. If they are more than `rows` lines, the
 * tasks that take least time are summed up in one. */
void task_table_append(GString *text, const JobStatus *status, int rows, int columns);
