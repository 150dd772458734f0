/* JSON that the API and the report have in common. Rows have 0 or "" for what is not known, and JSON has
 * null. */
#pragma once

#include "base/json.h"
#include "db/job_tasks.h"

void add_number_if_known(cJSON *object, const char *key, double value);
void add_text_if_known(cJSON *object, const char *key, const char *text);

/* A "task of a job", as docs/api.md has it. The caller deletes the object. */
cJSON *task_row_to_json(const TaskRow *row);
