/* Adds to the database's rows what only the compiler can work out: sizes, rooflines and loop nests. */
#include "costmodel/limit.h"
#include "costmodel/roofline.h"
#include "db/overview.h"
#include "db/runner_names.h"
#include "report/anonymous.h"
#include "report/members.h"
#include "report/report.h"
#include "schedule/data/text.h"
#include "schedule/loops/outline.h"
#include "te/shape_text.h"
#include "te/size_values.h"
#include "te/text.h"

#include <inttypes.h>

#define GIGA_PER_SECOND 1e-6 /* converts a count per millisecond */

static void add_loops(Arena *arena, cJSON *task, const TeProgram *program, const char *text) {
    Schedule *schedule;
    LoopTree *tree;
    Error err;
    if (!*text)
        return;
    bool is_legal = schedule_parse(arena, program, text, &schedule, &err) == TN_OK &&
                    loop_tree_build(arena, schedule, &tree, &err) == TN_OK;
    cJSON_AddStringToObject(task, "loops", is_legal ? outline_loop_tree(tree) : err.message);
}

static void add_roofline(cJSON *task, Roofline roofline) {
    cJSON_AddNumberToObject(task, "peak_gflops", roofline.flops_per_ms * GIGA_PER_SECOND);
    cJSON_AddNumberToObject(task, "cache_gbs", roofline.activation_bytes_per_ms * GIGA_PER_SECOND);
    cJSON_AddNumberToObject(task, "memory_gbs", roofline.weight_bytes_per_ms * GIGA_PER_SECOND);
}

/* An export, or a job of an older version, has not stored all of a row. Its limit is then a typical core's.
 */
static void complete_row(Arena *arena, TaskRow *row, const TeProgram *program, const Target *target,
                         int threads) {
    if (!*row->task.shapes)
        row->task.shapes =
            te_shapes_text(arena, te_program_at(arena, program, size_values_typical(program).items));
    if (!*row->limit && target) {
        Load load = limit_load(program, row->schedule, target, threads);
        row->limit =
            limit_name(&load, &(LimitEvidence){.latency_ms = row->latency_ms, .is_cold = row->is_cold});
    }
}

/* `target` is null if it came from a file, since it is then known here only by its name. */
static cJSON *describe_task(TaskRow row, const Target *target, int threads) {
    g_autoptr(Arena) arena = arena_new();
    TeProgram *parsed = NULL;
    const TeProgram *program = NULL;
    Error err;
    bool is_sound = te_parse(arena, row.task.text, "task", &parsed, &err) == TN_OK &&
                    size_values_apply(arena, parsed, row.task.sizes, &program, &err) == TN_OK;
    if (is_sound)
        complete_row(arena, &row, program, target, threads);

    cJSON *task = task_row_to_json(&row);
    cJSON_AddStringToObject(task, "text", row.task.text);
    if (!is_sound)
        return task;

    cJSON_AddNumberToObject(task, "bytes", te_argument_bytes(program));
    add_loops(arena, task, program, row.schedule);
    if (target)
        add_roofline(task, roofline_of(program, target, threads));
    return task;
}

static tn_status describe_job(Database *db, const JobRow *job, cJSON **report, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    TaskRow *rows = NULL;
    int count = 0;
    TRY(db_job_tasks(db, arena, job, &rows, &count, err));
    TRY(db_overview(db, job, report, err));

    Target target;
    bool has_target = target_from_description(job->setting.target, &target, &(Error){0}) == TN_OK;
    cJSON *tasks = cJSON_AddArrayToObject(*report, "tasks");
    for (int t = 0; t < count; t++)
        cJSON_AddItemToArray(
            tasks, describe_task(rows[t], has_target ? &target : NULL, MAX(job->setting.threads, 1)));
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
    add_number_if_known(object, "untuned_ms", job->untuned_ms);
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
