#include "scheduler/job/submission.h"

#include "schedule/target/target.h"
#include "te/canonical.h"
#include "te/text.h"

#include <string.h>

enum { MAX_TASKS = 20000, MAX_WEIGHT = 1 << 20, MAX_TRIALS = 1000000000, MAX_THREADS = 1024 };
enum { MAX_MODEL_BYTES = 4096, MAX_NAME_BYTES = 1024, MAX_DEVICE_BYTES = 127, MAX_TARGET_BYTES = 65536 };
static const double MAX_WEIGHT_BYTES = 1e15, MAX_SECONDS = 1e9, MAX_WORTH = 1e18;

static void add_text(cJSON *object, const char *key, const char *text) {
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    if (valid)
        cJSON_AddStringToObject(object, key, valid);
}

static void add_traffic(cJSON *object, const Task *task, Traffic traffic) {
    g_autoptr(Arena) arena = arena_new();
    if (te_symbols(task->program).count == 0) {
        if (traffic.count > 0 && traffic.points->worth != task->weight)
            cJSON_AddNumberToObject(object, "worth", traffic.points->worth);
        return;
    }

    cJSON *list = cJSON_AddArrayToObject(object, "traffic");
    for (const TrafficPoint *point = traffic.points; point < traffic.points + traffic.count; point++) {
        cJSON *item = cJSON_CreateObject();
        add_text(item, "sizes", size_values_text(arena, task->program, &point->sizes));
        cJSON_AddNumberToObject(item, "calls", point->calls);
        cJSON_AddNumberToObject(item, "worth", point->worth);
        cJSON_AddItemToArray(list, item);
    }
}

static void add_tasks(cJSON *array, const Workload *workload) {
    for (const Task *task = workload->tasks; task < workload->tasks + workload->task_count; task++) {
        g_autoptr(Arena) arena = arena_new();
        cJSON *object = cJSON_CreateObject();
        add_text(object, "name", task->name);
        add_text(object, "text", te_print(arena, task->program));
        cJSON_AddNumberToObject(object, "weight", task->weight);
        if (workload->nodes && *workload->nodes[task - workload->tasks])
            add_text(object, "nodes", workload->nodes[task - workload->tasks]);
        if (task->sibling)
            cJSON_AddNumberToObject(object, "sibling", (double)(task->sibling - workload->tasks));
        add_traffic(object, task, traffic_of_task(workload->traffic, (int)(task - workload->tasks)));
        cJSON_AddItemToArray(array, object);
    }
}

cJSON *submission_to_json(const Submission *submission) {
    cJSON *object = cJSON_CreateObject();
    g_autofree char *seed = g_strdup_printf("%" G_GUINT64_FORMAT, submission->seed);
    add_text(object, "model", submission->workload.name);
    add_tasks(cJSON_AddArrayToObject(object, "tasks"), &submission->workload);
    cJSON_AddNumberToObject(object, "weight_bytes", (double)submission->workload.weight_bytes);
    if (submission->workload.graph.call_count)
        cJSON_AddItemToObject(
            object, "wiring",
            stripped_graph_to_json(&submission->workload.graph, submission->workload.tasks));
    add_text(object, "target", submission->target);
    add_text(object, "device", submission->device);
    add_text(object, "precision", submission->precision);
    add_text(object, "seed", submission->has_seed ? seed : NULL);
    if (submission->threads)
        cJSON_AddNumberToObject(object, "threads", submission->threads);
    if (submission->trials != SUBMISSION_NO_TRIALS)
        cJSON_AddNumberToObject(object, "trials", submission->trials);
    if (submission->time_limit_seconds > 0)
        cJSON_AddNumberToObject(object, "time_limit_seconds", submission->time_limit_seconds);
    if (submission->search.batch)
        cJSON_AddItemToObject(object, "search", search_options_to_json(&submission->search));
    return object;
}

/* The member, unless it is missing or null. */
static const cJSON *given(const cJSON *object, const char *key) {
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(value) ? NULL : value;
}

static tn_status read_text(Arena *arena, const cJSON *object, const char *key, size_t max_bytes,
                           const char **value, Error *err) {
    const char *text = NULL;
    TRY(json_string(object, key, &text, err));
    if (!*text || strlen(text) > max_bytes)
        return error_set(err, "\"%s\" must have 1 to %zu bytes", key, max_bytes);
    *value = arena_printf(arena, "%s", text);
    return TN_OK;
}

static tn_status read_amount(const cJSON *object, const char *key, double most, double *value, Error *err) {
    *value = given(object, key) ? cJSON_GetNumberValue(given(object, key)) : 0;
    return *value >= 0 && *value <= most ? TN_OK
                                         : error_set(err, "\"%s\" must be a number from 0 to %g", key, most);
}

/* Leaves `*value` alone if the member is not given. */
static tn_status read_positive(const cJSON *object, const char *key, double *value, Error *err) {
    *value = given(object, key) ? cJSON_GetNumberValue(given(object, key)) : *value;
    return *value > 0 && *value <= MAX_WORTH
               ? TN_OK
               : error_set(err, "\"%s\" must be a number above 0, and at most %g", key, MAX_WORTH);
}

static tn_status read_point(const cJSON *object, const Task *task, const TeSymbols *names,
                            TrafficPoint *point, Error *err) {
    const char *text = NULL;
    TRY(json_string(object, "sizes", &text, err));
    if (size_values_parse(text, names, &point->sizes, err) != TN_OK ||
        size_values_check_timable(task->program, &point->sizes, err) != TN_OK)
        return error_context(err, "\"sizes\"");

    TRY(read_positive(object, "calls", &point->calls, err));
    point->worth = point->calls;
    return read_positive(object, "worth", &point->worth, err);
}

/* `names` has the task's symbols as its submitted text calls them. */
static tn_status read_traffic(const cJSON *object, const Task *task, int t, const TeSymbols *names,
                              GArray *points, Error *err) {
    const cJSON *list = given(object, "traffic");
    if (names->count == 0) {
        TrafficPoint point = {.task = t, .calls = task->weight, .worth = task->weight};
        TRY(read_positive(object, "worth", &point.worth, err));
        g_array_append_val(points, point);
        return list ? error_set(err, "it has \"traffic\", but no open sizes") : TN_OK;
    }

    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > MAX_POINTS_OF_A_TASK)
        return error_set(err,
                         "it has open sizes, so it needs \"traffic\": an array of at most %d sets of them",
                         MAX_POINTS_OF_A_TASK);
    guint first = points->len;
    for (const cJSON *item = list->child; item; item = item->next) {
        TrafficPoint point = {.task = t, .calls = (double)task->weight / cJSON_GetArraySize(list)};
        if (read_point(item, task, names, &point, err) != TN_OK)
            return error_context(err, "\"traffic\" %u", points->len - first);
        for (guint p = first; p < points->len; p++)
            if (size_values_equal(&g_array_index(points, TrafficPoint, p).sizes, &point.sizes))
                return error_set(err, "\"traffic\" has the same sizes twice");
        g_array_append_val(points, point);
    }
    return TN_OK;
}

static tn_status read_task(Arena *arena, const cJSON *object, Task tasks[], int t, GArray *points,
                           Error *err) {
    Task *task = &tasks[t];
    TeOrigins origins;
    g_autoptr(Arena) scratch = arena_new();
    const char *text = NULL;
    TeProgram *parsed = NULL;
    TRY(read_text(arena, object, "name", MAX_NAME_BYTES, &task->name, err));
    TRY(json_integer(object, "weight", 1, MAX_WEIGHT, &task->weight, err));
    TRY(json_string(object, "text", &text, err));
    TRY(te_parse(scratch, text, "text", &parsed, err));
    task->program = te_canonical(arena, parsed, &origins);
    task->key = arena_printf(arena, "%s", te_key(scratch, task->program));
    task->flops = te_flops(task->program);
    return read_traffic(object, task, t, &origins.symbols, points, err);
}

static tn_status read_sibling(const cJSON *object, Task tasks[], int t, Error *err) {
    int sibling = 0;
    if (!given(object, "sibling"))
        return TN_OK;
    if (json_integer(object, "sibling", 0, t - 1, &sibling, err) != TN_OK || tasks[sibling].sibling)
        return error_set(err, "\"sibling\" must be the index of an earlier task that has none itself");
    tasks[t].sibling = &tasks[sibling];
    return TN_OK;
}

static tn_status read_nodes(Arena *arena, const cJSON *object, const char **nodes, Error *err) {
    *nodes = "";
    return given(object, "nodes") ? read_text(arena, object, "nodes", MAX_NODES_BYTES, nodes, err) : TN_OK;
}

static tn_status read_workload(Arena *arena, const cJSON *object, Workload *workload, Error *err) {
    const cJSON *list = given(object, "tasks");
    double weight_bytes = 0;
    TRY(read_text(arena, object, "model", MAX_MODEL_BYTES, &workload->name, err));
    TRY(read_amount(object, "weight_bytes", MAX_WEIGHT_BYTES, &weight_bytes, err));
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > MAX_TASKS)
        return error_set(err, "\"tasks\" must be given, as an array of at most %d", MAX_TASKS);
    Task *tasks = ARENA_NEW(arena, Task, cJSON_GetArraySize(list));
    const char **nodes = ARENA_NEW(arena, const char *, cJSON_GetArraySize(list));
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) points = g_array_new(true, false, sizeof(TrafficPoint));
    int count = 0;
    for (const cJSON *item = list->child; item; item = item->next, count++) {
        if (read_task(arena, item, tasks, count, points, err) != TN_OK ||
            read_sibling(item, tasks, count, err) != TN_OK ||
            read_nodes(arena, item, &nodes[count], err) != TN_OK)
            return error_context(err, "task %d", count);
        if (!g_hash_table_add(keys, (char *)tasks[count].key))
            return error_set(
                err, "task %d equals an earlier one: give it once, with the sum of their weights", count);
    }

    Traffic traffic = {arena_copy(arena, points->data, (points->len + 1) * sizeof(TrafficPoint)),
                       (int)points->len};
    *workload = (Workload){workload->name, tasks, count, (size_t)weight_bytes, {0}, traffic, nodes};
    if (given(object, "wiring") && stripped_graph_from_json(arena, given(object, "wiring"), tasks, count,
                                                            &workload->graph, err) != TN_OK)
        return error_context(err, "\"wiring\"");
    return TN_OK;
}

static tn_status read_setting(Arena *arena, const cJSON *object, Submission *submission, Error *err) {
    if (given(object, "target")) {
        TRY(read_text(arena, object, "target", MAX_TARGET_BYTES, &submission->target, err));
        TRY(target_from_description(submission->target, &(Target){0}, err));
    }
    if (given(object, "device"))
        TRY(read_text(arena, object, "device", MAX_DEVICE_BYTES, &submission->device, err));
    if (given(object, "threads"))
        TRY(json_integer(object, "threads", 1, MAX_THREADS, &submission->threads, err));
    if (given(object, "precision"))
        TRY(read_text(arena, object, "precision", MAX_NAME_BYTES, &submission->precision, err));
    if (submission->precision &&
        !g_strv_contains((const char *[]){"f32", "bf16", "int8", NULL}, submission->precision))
        return error_set(err, "\"precision\" is %s, and must be f32, bf16 or int8", submission->precision);
    return TN_OK;
}

static tn_status read_effort(const cJSON *object, Submission *submission, Error *err) {
    if (given(object, "trials"))
        TRY(json_integer(object, "trials", 0, MAX_TRIALS, &submission->trials, err));
    TRY(read_amount(object, "time_limit_seconds", MAX_SECONDS, &submission->time_limit_seconds, err));
    if (given(object, "search") &&
        search_options_from_json(given(object, "search"), &submission->search, err) != TN_OK)
        return error_context(err, "\"search\"");
    const char *seed = cJSON_GetStringValue(given(object, "seed"));
    submission->has_seed = given(object, "seed") != NULL;
    if (submission->has_seed &&
        !(seed && g_ascii_string_to_unsigned(seed, 10, 0, UINT64_MAX, &submission->seed, NULL)))
        return error_set(err, "\"seed\" must be a string of digits");
    return TN_OK;
}

/* An option that this version does not know would change the job, so it is refused and not ignored. */
tn_status submission_from_json(Arena *arena, const cJSON *object, Submission *submission, Error *err) {
    *submission = (Submission){.trials = SUBMISSION_NO_TRIALS};
    TRY(json_check_keys(object,
                        (const char *[]){"model", "tasks", "weight_bytes", "wiring", "target", "device",
                                         "threads", "precision", "trials", "time_limit_seconds", "search",
                                         "seed", NULL},
                        err));
    TRY(read_setting(arena, object, submission, err));
    TRY(read_effort(object, submission, err));
    return read_workload(arena, object, &submission->workload, err);
}
