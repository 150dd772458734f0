#include "db/submissions.h"

#include "db/rows.h"

static tn_status update_state(Database *db, int64_t id, const char *state, Error *err) {
    return sql_run(db, err, "UPDATE job_states SET state = ? WHERE id = ?", "ti", state, id);
}

static tn_status insert_submission(Database *db, const StoredJob *job, const StoredSubmission *submission,
                                   int64_t *id, JobTotals *totals, Error *err) {
    TRY(db_insert_job(db, job, id, totals, err));
    TRY(update_state(db, *id, "waiting", err));
    if (!submission)
        return TN_OK;
    return sql_run(
        db, err,
        "INSERT OR REPLACE INTO submissions(job, request, asked_threads, asked_device, used_seconds)"
        " VALUES(?, ?, ?, ?, ?)",
        "itntd", *id, submission->request, submission->asked_threads, submission->asked_device,
        submission->used_seconds);
}

tn_status db_submit_job(Database *db, const StoredJob *job, const StoredSubmission *submission, int64_t *id,
                        JobTotals *totals, Error *err) {
    TRY(sql_begin(db, err));
    return sql_finish(db, insert_submission(db, job, submission, id, totals, err), err);
}

tn_status db_find_submitted(Database *db, const StoredJob *asked, int64_t *id, Error *err) {
    g_autofree char *hash = db_hash_tasks(asked);
    *id = 0;
    return sql_query(
        db, sql_read_integer, id, err,
        "SELECT coalesce(joined, id) FROM job_states JOIN submissions ON job = id WHERE tasks_hash = ?"
        " AND (target, asked_threads, asked_device, precision) = (?, ?, ?, ?)"
        " ORDER BY is_open DESC, id DESC LIMIT 1",
        "ts", hash, &asked->setting);
}

/* Another process may have had the same job waiting, and found it a runner of another kind first. */
#define IS_UNDECIDED "state != 'joined' AND (device = '' OR threads = 0)"

static tn_status bind_job(Database *db, int64_t id, const Setting *setting, bool *is_bound, Error *err) {
    TRY(sql_run(db, err,
                "UPDATE OR IGNORE job_states SET " SQL_SETTING " WHERE id = ? AND (" IS_UNDECIDED
                " OR " SQL_SETTING ")",
                "sis", setting, id, setting));
    *is_bound = sqlite3_changes(db->connection) > 0;
    return TN_OK;
}

tn_status db_bind_job(Database *db, int64_t id, const Setting *setting, bool *is_bound, Error *err) {
    TRY(sql_begin(db, err));
    return sql_finish(db, bind_job(db, id, setting, is_bound, err), err);
}

/* changes() counts the rows of the statement before. */
tn_status db_join_job(Database *db, int64_t id, int64_t other, Error *err) {
    TRY(sql_queue(db, err, "UPDATE job_states SET state = 'joined' WHERE id = ? AND " IS_UNDECIDED, "i", id));
    TRY(sql_queue(db, err, "UPDATE submissions SET joined = ?, is_open = 0 WHERE job = ? AND changes()", "ii",
                  other, id));
    return sql_flush(db, err);
}

tn_status db_set_used_seconds(Database *db, int64_t id, double seconds, Error *err) {
    TRY(sql_queue(db, err, "UPDATE submissions SET used_seconds = ? WHERE job = ?", "di", seconds, id));
    return sql_flush(db, err);
}

static tn_status mark_ended(Database *db, int64_t id, const char *state, const char *message, bool closes,
                            Error *err) {
    g_autofree char *text = g_utf8_make_valid(message, -1);
    TRY(update_state(db, id, state, err));
    return sql_run(db, err, "UPDATE submissions SET message = ?, is_open = is_open AND NOT ? WHERE job = ?",
                   "tni", text, closes, id);
}

tn_status db_end_job(Database *db, int64_t id, const char *state, const char *message, bool closes,
                     Error *err) {
    TRY(sql_begin(db, err));
    return sql_finish(db, mark_ended(db, id, state, message, closes, err), err);
}

static void add_id(sqlite3_stmt *row, void *context) {
    int64_t id = sqlite3_column_int64(row, 0);
    g_array_append_val(((Rows *)context)->items, id);
}

tn_status db_open_jobs(Database *db, Arena *arena, int64_t **ids, int *count, Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(int64_t));
    TRY(sql_query(db, add_id, &rows, err, "SELECT job FROM submissions WHERE is_open ORDER BY job", ""));
    *ids = rows_copy(&rows, count);
    return TN_OK;
}

static void add_submission(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    StoredSubmission submission = {sql_text(rows->arena, row, 0), sqlite3_column_int(row, 1),
                                   sql_text(rows->arena, row, 2), sqlite3_column_double(row, 3)};
    g_array_append_val(rows->items, submission);
}

tn_status db_submission(Database *db, Arena *arena, int64_t id, StoredSubmission *submission, Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof *submission);
    TRY(sql_query(db, add_submission, &rows, err,
                  "SELECT request, asked_threads, asked_device, used_seconds FROM submissions WHERE job = ?",
                  "i", id));
    if (!rows.items->len)
        return error_set(err, "%s: job %" G_GINT64_FORMAT " was never submitted", db->path, id);
    *submission = g_array_index(rows.items, StoredSubmission, 0);
    return TN_OK;
}

static void add_job(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    JobRow job = {.setting = rows_setting(rows, row),
                  .id = sqlite3_column_int64(row, 4),
                  .model = sql_text(rows->arena, row, 5),
                  .state = sql_text(rows->arena, row, 6),
                  .message = sql_text(rows->arena, row, 7),
                  .trials_done = sqlite3_column_int(row, 8),
                  .trials_wanted = sqlite3_column_int(row, 9),
                  .seconds = sqlite3_column_double(row, 10),
                  .estimated_ms = sqlite3_column_double(row, 11),
                  .untuned_ms = sqlite3_column_double(row, 12)};
    g_array_append_val(rows->items, job);
}

#define SELECT_JOBS                                                                                              \
    "SELECT target, threads, device, precision, id, model, state, message, trials_done, trials_wanted, seconds," \
    " estimated_ms, untuned_ms FROM job_states LEFT JOIN submissions AS s ON s.job = id"                         \
    " LEFT JOIN job_progress AS p"                                                                               \
    " ON p.job = id AND p.trials = (SELECT max(trials) FROM job_progress WHERE job = id) WHERE state != 'joined'"

tn_status db_jobs(Database *db, Arena *arena, int64_t id, JobRow **jobs, int *count, Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(JobRow));
    if (id)
        TRY(sql_query(db, add_job, &rows, err,
                      SELECT_JOBS " AND id = coalesce((SELECT joined FROM submissions WHERE job = ?1), ?1)",
                      "i", id));
    else
        TRY(sql_query(db, add_job, &rows, err, SELECT_JOBS " ORDER BY id", ""));
    *jobs = rows_copy(&rows, count);
    return TN_OK;
}
