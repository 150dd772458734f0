#include "db/jobs.h"

#include "db/sql.h"

#include <math.h>
#include <string.h>

enum { SCHEDULE_HASH_DIGITS = 24 };

static int compare_lines(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Of the distinct lines, in any order. */
static char *hash_lines(GPtrArray *lines) {
    g_ptr_array_sort(lines, compare_lines);
    g_autoptr(GString) text = g_string_new("");
    for (guint l = 0; l < lines->len; l++)
        if (l == 0 || !g_str_equal(lines->pdata[l], lines->pdata[l - 1]))
            g_string_append_printf(text, "%s%s", l ? "\n" : "", (const char *)lines->pdata[l]);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, -1);
}

char *db_hash_tasks(const StoredJob *job) {
    g_autoptr(GPtrArray) tasks = g_ptr_array_new_with_free_func(g_free),
                         sizes = g_ptr_array_new_with_free_func(g_free);
    for (const StoredTask *task = job->tasks; task < job->tasks + job->task_count; task++) {
        g_ptr_array_add(tasks, g_strdup_printf("%s %d", task->key, task->weight));
        if (*task->sizes)
            g_ptr_array_add(sizes, g_strdup_printf("%s %s %.3g", task->key, task->sizes, task->calls));
    }

    g_autofree char *of_tasks = hash_lines(tasks), *of_sizes = sizes->len ? hash_lines(sizes) : NULL;
    return g_strconcat(of_tasks, of_sizes, NULL);
}

char *db_hash_schedule(const char *schedule) {
    char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, schedule, -1);
    hash[SCHEDULE_HASH_DIGITS] = '\0';
    return hash;
}

/* The job takes the name of the model that was last given for it, so its tasks take that one's too. */
static tn_status insert_task(Database *db, int64_t job, const StoredTask *task, Error *err) {
    TRY(sql_run(db, err, "INSERT OR IGNORE INTO tasks VALUES(?, ?, ?, ?)", "ttdt", task->key, task->name,
                task->flops, task->text));
    return sql_run(db, err,
                   "INSERT INTO job_tasks(job, task_key, weight, sizes, sized_flops, calls, " TASK_LABELS ")"
                   " VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, '')) ON CONFLICT DO UPDATE SET (" TASK_LABELS
                   ") = (excluded.number, excluded.label, excluded.shapes, excluded.nodes)",
                   "itntddnttt", job, task->key, task->weight, task->sizes, *task->sizes ? task->flops : NAN,
                   task->calls, task->number, task->name, task->shapes, task->nodes);
}

static void read_totals(sqlite3_stmt *row, void *context) {
    *(JobTotals *)context =
        (JobTotals){sqlite3_column_int(row, 0), sqlite3_column_int(row, 1), sqlite3_column_double(row, 2)};
}

tn_status db_insert_job(Database *db, const StoredJob *job, int64_t *id, JobTotals *totals, Error *err) {
    g_autofree char *hash = db_hash_tasks(job);
    g_autofree char *model = g_utf8_make_valid(job->model, -1);
    TRY(sql_query(db, sql_read_integer, id, err,
                  "INSERT INTO job_states(tasks_hash, model, target, threads, device, precision, state,"
                  " trials_wanted) VALUES(?, ?, ?, ?, ?, ?, 'running', ?) ON CONFLICT DO UPDATE SET"
                  " model = excluded.model, state = 'running',"
                  " trials_wanted = max(trials_done, excluded.trials_wanted) RETURNING id",
                  "ttsn", hash, model, &job->setting, job->trials_wanted));
    for (int t = 0; t < job->task_count; t++)
        TRY(insert_task(db, *id, &job->tasks[t], err));
    return sql_query(db, read_totals, totals, err,
                     "SELECT trials_done, count(job), max(seconds) FROM job_states"
                     " LEFT JOIN job_progress ON job = id WHERE id = ?",
                     "i", *id);
}

tn_status db_start_job(Database *db, const StoredJob *job, int64_t *id, JobTotals *totals, Error *err) {
    TRY(sql_begin(db, err));
    return sql_finish(db, db_insert_job(db, job, id, totals, err), err);
}

tn_status db_set_job_state(Database *db, int64_t job, const char *state, Error *err) {
    TRY(sql_queue(db, err, "UPDATE job_states SET state = ? WHERE id = ?", "ti", state, job));
    return sql_flush(db, err);
}

/* Leaves `*id` alone if the trial is not wanted. */
static tn_status insert_record(Database *db, int64_t job, int trial_limit, const StoredTrial *trial,
                               int64_t *id, Error *err) {
    g_autofree char *hash = db_hash_schedule(trial->schedule);
    return sql_query(
        db, sql_read_integer, id, err,
        "INSERT INTO records(job, target, threads, device, precision, task_key, sizes, sized_flops, schedule,"
        " schedule_hash, status, error, latency_ms, comparable_ms, repeats, spread, cache_mode,"
        " predicted_score, origin, round, runner, code_digest)"
        " SELECT id, target, threads, device, precision, ?1, ?2,"
        " (SELECT sized_flops FROM job_tasks WHERE (job, task_key, sizes) = (id, ?1, ?2)),"
        " ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0)"
        " FROM job_states WHERE id = ? AND trials_done < ? ON CONFLICT DO NOTHING RETURNING id",
        "ttttttddndtdtntiin", trial->task_key, trial->sizes, trial->schedule, hash, trial->status,
        trial->error, trial->latency_ms, trial->comparable_ms, trial->repeats, trial->spread,
        trial->cache_mode, trial->predicted_ms, trial->origin, trial->round, trial->runner,
        (int64_t)trial->code_digest, job, trial_limit);
}

static tn_status insert_trial(Database *db, int64_t job, int trial_limit, const StoredTrial *trial,
                              int64_t *trials_done, Error *err) {
    int64_t id = 0;
    TRY(insert_record(db, job, trial_limit, trial, &id, err));
    if (id && trial->wins)
        TRY(sql_run(
            db, err,
            "INSERT INTO incumbents SELECT task_key, target, threads, device, precision, id, latency_ms,"
            " cache_mode, sizes FROM records WHERE id = ? ON CONFLICT DO UPDATE SET record = excluded.record,"
            " latency_ms = excluded.latency_ms, cache_mode = excluded.cache_mode WHERE record = ?",
            "ii", id, trial->incumbent));
    return sql_query(db, sql_read_integer, trials_done, err,
                     "UPDATE job_states SET trials_done = trials_done + ?,"
                     " trials_wanted = max(trials_wanted, ?) WHERE id = ? RETURNING trials_done",
                     "nni", id != 0, trial_limit, job);
}

tn_status db_add_trial(Database *db, int64_t job, int trial_limit, const StoredTrial *trial, int *trials_done,
                       Error *err) {
    int64_t count = 0;
    TRY(sql_begin(db, err));
    TRY(sql_finish(db, insert_trial(db, job, trial_limit, trial, &count, err), err));
    *trials_done = (int)count;
    return TN_OK;
}

tn_status db_retime_best(Database *db, int64_t trial, double latency_ms, const char *cache_mode, Error *err) {
    TRY(sql_queue(db, err, "UPDATE incumbents SET latency_ms = ?, cache_mode = ? WHERE record = ?", "dti",
                  latency_ms, cache_mode, trial));
    return sql_flush(db, err);
}

tn_status db_add_progress(Database *db, int64_t job, int trials, double seconds, double estimated_ms,
                          double untuned_ms, Error *err) {
    TRY(sql_queue(db, err, "INSERT OR REPLACE INTO job_progress VALUES(?, ?, ?, ?, ?)", "inddd", job, trials,
                  seconds, estimated_ms, untuned_ms));
    return sql_flush(db, err);
}
