#include "report/members.h"

void add_number_if_known(cJSON *object, const char *key, double value) {
    cJSON_AddItemToObject(object, key, value > 0 ? cJSON_CreateNumber(value) : cJSON_CreateNull());
}

void add_text_if_known(cJSON *object, const char *key, const char *text) {
    cJSON_AddItemToObject(object, key, text && *text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

cJSON *task_row_to_json(const TaskRow *row) {
    const StoredTask *task = &row->task;
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "number", task->number);
    cJSON_AddStringToObject(object, "key", task->key);
    cJSON_AddStringToObject(object, "name", task->name);
    add_text_if_known(object, "shapes", task->shapes);
    add_text_if_known(object, "nodes", task->nodes);
    cJSON_AddNumberToObject(object, "weight", task->weight);
    cJSON_AddStringToObject(object, "sizes", task->sizes);
    cJSON_AddNumberToObject(object, "calls", task->calls);
    cJSON_AddNumberToObject(object, "flops", task->flops);

    cJSON_AddNumberToObject(object, "trials", row->trials);
    add_number_if_known(object, "latency_ms", row->latency_ms);
    add_number_if_known(object, "untuned_ms", row->untuned_ms);
    add_text_if_known(object, "limit", row->limit);
    return object;
}
