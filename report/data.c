/* Adds to the database's rows what only the compiler can work out: sizes, rooflines and loop nests. */
#include "costmodel/roofline.h"
#include "db/overview.h"
#include "db/runner_names.h"
#include "report/anonymous.h"
#include "report/report.h"
#include "schedule/data/text.h"
#include "schedule/loops/outline.h"
#include "te/size_values.h"
#include "te/text.h"

#include <inttypes.h>

#define GIGA_PER_SECOND 1e-6 /* converts a count per millisecond */

static void add_loops(Arena *arena, cJSON *task, const TeProgram *program) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(task, "schedule"));
    Schedule *schedule;
    LoopTree *tree;
    Error err;
    if (!text)
        return;
    bool is_legal = schedule_parse(arena, program, text, &schedule, &err) == TN_OK &&
                    loop_tree_build(arena, schedule, &tree, &err) == TN_OK;
    cJSON_AddStringToObject(task, "loops", is_legal ? outline_loop_tree(tree) : err.message);
}

/* A target that came from a file is known here only by its name, and has no roofline. */
static void describe_task(cJSON *task, const Setting *setting) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(task, "text"));
    const char *sizes = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(task, "sizes"));
    TeProgram *parsed;
    const TeProgram *program;
    Target target;
    Error err;
    if (!text || !sizes || te_parse(arena, text, "task", &parsed, &err) != TN_OK ||
        size_values_apply(arena, parsed, sizes, &program, &err) != TN_OK)
        return;
    cJSON_AddNumberToObject(task, "bytes", te_argument_bytes(program));
    add_loops(arena, task, program);
    cJSON_DeleteItemFromObjectCaseSensitive(task, "schedule");
    if (target_from_description(setting->target, &target, &err) != TN_OK)
        return;
    Roofline roofline = roofline_of(program, &target, MAX(setting->threads, 1));
    cJSON_AddNumberToObject(task, "peak_gflops", roofline.flops_per_ms * GIGA_PER_SECOND);
    cJSON_AddNumberToObject(task, "cache_gbs", roofline.activation_bytes_per_ms * GIGA_PER_SECOND);
    cJSON_AddNumberToObject(task, "memory_gbs", roofline.weight_bytes_per_ms * GIGA_PER_SECOND);
}

static tn_status describe_job(Database *db, const JobRow *job, cJSON **report, Error *err) {
    TRY(db_overview(db, job, report, err));
    for (cJSON *task = cJSON_GetObjectItemCaseSensitive(*report, "tasks")->child; task; task = task->next)
        describe_task(task, &job->setting);
    return TN_OK;
}

static tn_status find_jobs(Database *db, Arena *arena, int64_t id, JobRow **jobs, int *count, Error *err) {
    TRY(db_jobs(db, arena, id, jobs, count, err));
    if (id == 0 || *count > 0)
        return TN_OK;
    error_format(err, "there is no job %" PRId64, id);
    error_format_hint(err, "an id from the list of jobs");
    return TN_USAGE;
}

tn_status report_job(Database *db, int64_t id, cJSON **report, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    JobRow *job = NULL;
    int count = 0;
    TRY(find_jobs(db, arena, id ? id : -1, &job, &count, err));
    return describe_job(db, job, report, err);
}

/* With the members that the API gives a job. */
static cJSON *write_job(const JobRow *job) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "id", (double)job->id);
    const char *const texts[][2] = {{"model", job->model},           {"state", job->state},
                                    {"message", job->message},       {"target", job->setting.target},
                                    {"device", job->setting.device}, {"precision", job->setting.precision}};
    for (size_t t = 0; t < G_N_ELEMENTS(texts); t++)
        cJSON_AddStringToObject(object, texts[t][0], texts[t][1]);
    cJSON_AddNumberToObject(object, "threads", job->setting.threads);
    cJSON_AddNumberToObject(object, "trials_done", job->trials_done);
    cJSON_AddNumberToObject(object, "trials_wanted", job->trials_wanted);
    cJSON_AddNumberToObject(object, "seconds", job->seconds);
    cJSON_AddNumberToObject(object, "estimated_ms", job->estimated_ms);
    return object;
}

tn_status report_database(Database *db, int64_t id, cJSON **data, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(cJSON) root = cJSON_CreateObject();
    JobRow *jobs = NULL;
    int count = 0;
    TRY(find_jobs(db, arena, id, &jobs, &count, err));
    const char *const *runners = NULL;
    TRY(db_runner_names(db, arena, &runners, err));

    cJSON *list = cJSON_AddArrayToObject(root, "jobs");
    for (int j = 0; j < count; j++) {
        cJSON *report = NULL;
        TRY(describe_job(db, &jobs[j], &report, err));
        cJSON *job = write_job(&jobs[j]);
        cJSON_AddItemToObject(job, "report", report);
        anonymize_job(job, runners);
        cJSON_AddItemToArray(list, job);
    }
    *data = g_steal_pointer(&root);
    return TN_OK;
}
