#include "db/job_tasks.h"

#include "db/rows.h"

#include <math.h>

#define OF_THE_JOB_TASK " WHERE (job, task_key, sizes) = (?1, ?2, ?3)"
/* The row of a table that belongs to the task `j`, in the setting that the first four parameters give. */
#define AT_THE_TASK(table)                                                                                   \
    "(" table ".task_key, " table ".sizes, " table ".target, " table ".threads, " table ".device, " table    \
    ".precision) = (j.task_key, j.sizes, ?1, ?2, ?3, ?4)"

/* The speed-up over the default schedule is the product of the ratios of all wins since. Noise favours
 * winners, so a long chain overstates it, and the default's own measured time serves as a cap. */
double db_untuned_ms(double latency_ms, RecordTime best, RecordTime untuned) {
    if (best.comparable_ms <= 0 || untuned.comparable_ms <= 0 || best.is_cold != untuned.is_cold)
        return 0;
    return fmin(latency_ms * untuned.comparable_ms / best.comparable_ms,
                fmax(untuned.comparable_ms, latency_ms));
}

static RecordTime read_time(sqlite3_stmt *row, int column) {
    return (RecordTime){sqlite3_column_double(row, column), sqlite3_column_int(row, column + 1)};
}

static void add_task(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    RecordTime best = read_time(row, 16);
    TaskRow task = {.task = {.key = sql_text(rows->arena, row, 0),
                             .name = sql_text(rows->arena, row, 1),
                             .text = sql_text(rows->arena, row, 2),
                             .weight = sqlite3_column_int(row, 3),
                             .flops = sqlite3_column_double(row, 4),
                             .sizes = sql_text(rows->arena, row, 5),
                             .calls = sqlite3_column_double(row, 6),
                             .number = sqlite3_column_int(row, 7),
                             .shapes = sql_text(rows->arena, row, 8),
                             .nodes = sql_text(rows->arena, row, 9)},
                    .limit = sql_text(rows->arena, row, 10),
                    .trials = sqlite3_column_int(row, 11),
                    .schedule = sql_text(rows->arena, row, 12),
                    .latency_ms = sqlite3_column_double(row, 13),
                    .is_cold = best.is_cold};

    bool has_pick = sqlite3_column_int(row, 14);
    task.untuned_ms =
        has_pick ? sqlite3_column_double(row, 15) : db_untuned_ms(task.latency_ms, best, read_time(row, 18));
    g_array_append_val(rows->items, task);
}

tn_status db_job_tasks(Database *db, Arena *arena, const JobRow *job, TaskRow **tasks, int *count,
                       Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(TaskRow));
    /* clang-format off */
    TRY(sql_query(db, add_task, &rows, err,
        "SELECT key, coalesce(label, name), text, weight, coalesce(j.sized_flops, flops), j.sizes, calls,"
        " number, shapes, nodes, limited_by, (SELECT count(*) FROM records AS r WHERE " AT_THE_TASK("r") "),"
        " coalesce(p.schedule, b.schedule), coalesce(p.latency_ms, i.latency_ms), p.job IS NOT NULL,"
        " p.untuned_ms, b.comparable_ms, i.cache_mode = 'cold', d.comparable_ms, d.cache_mode = 'cold'"
        " FROM job_tasks AS j JOIN tasks ON key = j.task_key"
        " LEFT JOIN incumbents AS i ON " AT_THE_TASK("i")
        " LEFT JOIN records AS b ON b.id = i.record"
        " LEFT JOIN records AS d ON " AT_THE_TASK("d") " AND d.schedule_hash = default_hash"
        " LEFT JOIN picks AS p"
        "  ON (p.job, p.task_key, p.sizes, rival_hash) = (j.job, j.task_key, j.sizes, b.schedule_hash)"
        " WHERE j.job = ?5 ORDER BY number, j.rowid",
        "si", &job->setting, job->id));
    /* clang-format on */
    *tasks = rows_copy(&rows, count);
    return TN_OK;
}

static void add_default(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    DefaultRecord record = {sql_text(rows->arena, row, 0), read_time(row, 1)};
    g_array_append_val(rows->items, record);
}

tn_status db_default_record(Database *db, Arena *arena, int64_t job, TaskIn task, const char *schedule,
                            DefaultRecord *record, Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof *record);
    g_autofree char *hash = schedule ? db_hash_schedule(schedule) : NULL;
    TRY(sql_query(db, add_default, &rows, err,
                  "SELECT schedule, comparable_ms, cache_mode = 'cold' FROM records"
                  " WHERE (task_key, sizes) = (?2, ?3) AND schedule_hash ="
                  "  coalesce(?4, (SELECT default_hash FROM job_tasks" OF_THE_JOB_TASK ")) AND " SQL_SETTING,
                  "ittts", job, task.key, task.sizes, hash, task.setting));
    *record = rows.items->len ? g_array_index(rows.items, DefaultRecord, 0) : (DefaultRecord){0};
    return TN_OK;
}

tn_status db_set_default(Database *db, int64_t job, TaskIn task, const char *schedule, Error *err) {
    g_autofree char *hash = db_hash_schedule(schedule);
    TRY(sql_queue(db, err, "UPDATE job_tasks SET default_hash = ?4" OF_THE_JOB_TASK, "ittt", job, task.key,
                  task.sizes, hash));
    return sql_flush(db, err);
}

tn_status db_limit(Database *db, Arena *arena, int64_t job, TaskIn task, const char **limit, Error *err) {
    *limit = NULL;
    return sql_query(db, sql_read_text, &(SqlText){arena, limit}, err,
                     "SELECT limited_by FROM job_tasks" OF_THE_JOB_TASK " AND limited_by IS NOT NULL", "itt",
                     job, task.key, task.sizes);
}

tn_status db_set_limit(Database *db, int64_t job, TaskIn task, const char *limit, Error *err) {
    TRY(sql_queue(db, err, "UPDATE job_tasks SET limited_by = ?4" OF_THE_JOB_TASK, "ittt", job, task.key,
                  task.sizes, limit));
    return sql_flush(db, err);
}
