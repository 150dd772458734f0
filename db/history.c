#include "db/history.h"

#include "base/digest.h"
#include "db/rows.h"

#define SELECT_RECORDS "SELECT id, schedule, origin, status, error, comparable_ms FROM records"
#define OF_THE_TASK " WHERE (task_key, target, threads, device, precision, sizes) = (?1, ?2, ?3, ?4, ?5, ?6)"

static void add_record(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    Record record = {.id = sqlite3_column_int64(row, 0),
                     .schedule = sql_text(rows->arena, row, 1),
                     .origin = sql_text(rows->arena, row, 2),
                     .status = sql_text(rows->arena, row, 3),
                     .error = sql_text(rows->arena, row, 4),
                     .comparable_ms = sqlite3_column_double(row, 5)};
    g_array_append_val(rows->items, record);
}

tn_status db_records(Database *db, Arena *arena, TaskIn task, int64_t after, Record **records, int *count,
                     Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(Record));
    TRY(sql_query(db, add_record, &rows, err, SELECT_RECORDS OF_THE_TASK " AND id > ?7 ORDER BY id", "tsti",
                  task.key, task.setting, task.sizes, after));
    *records = rows_copy(&rows, count);
    return TN_OK;
}

tn_status db_fastest_records(Database *db, Arena *arena, TaskIn task, int limit, Record **records, int *count,
                             Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(Record));
    TRY(sql_query(db, add_record, &rows, err,
                  SELECT_RECORDS OF_THE_TASK " AND comparable_ms > 0 ORDER BY comparable_ms LIMIT ?7", "tstn",
                  task.key, task.setting, task.sizes, limit));
    *records = rows_copy(&rows, count);
    return TN_OK;
}

static void read_extent(sqlite3_stmt *row, void *context) {
    History *history = context;
    history->trials = sqlite3_column_int(row, 0);
    history->last_record = sqlite3_column_int64(row, 1);
}

static void add_failures(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    FailureCount failures = {sql_text(rows->arena, row, 0), sql_text(rows->arena, row, 1),
                             sqlite3_column_int(row, 2)};
    g_array_append_val(rows->items, failures);
}

/* Another process may add records meanwhile, so all is read up to one id. */
tn_status db_history(Database *db, Arena *arena, TaskIn task, int limit, History *history, Error *err) {
    g_auto(Rows) failures = rows_new(arena, sizeof(FailureCount)), sample = rows_new(arena, sizeof(Record));
    TRY(sql_query(db, read_extent, history, err,
                  "SELECT count(*), (SELECT max(id) FROM records" OF_THE_TASK ") FROM records" OF_THE_TASK,
                  "tst", task.key, task.setting, task.sizes));
    TRY(sql_query(
        db, add_failures, &failures, err,
        "SELECT status, error, count(*), min(id) FROM records INDEXED BY records_by_speed" OF_THE_TASK
        " AND comparable_ms IS NULL AND id <= ?7 GROUP BY status",
        "tsti", task.key, task.setting, task.sizes, history->last_record));
    TRY(sql_query(db, add_record, &sample, err,
                  SELECT_RECORDS
                  " WHERE id IN (SELECT * FROM (SELECT id FROM records" OF_THE_TASK
                  "  ORDER BY id LIMIT ?8 / 8) UNION SELECT * FROM (SELECT id FROM records" OF_THE_TASK
                  "  AND comparable_ms > 0 ORDER BY comparable_ms LIMIT ?8 / 4)"
                  "  UNION SELECT * FROM (SELECT id FROM records" OF_THE_TASK
                  "  ORDER BY id DESC LIMIT ?8 * 3 / 4)) AND comparable_ms > 0 AND id <= ?7 ORDER BY id",
                  "tstin", task.key, task.setting, task.sizes, history->last_record, limit));
    history->failures = rows_copy(&failures, &history->failure_kinds);
    history->sample = rows_copy(&sample, &history->sample_count);
    return TN_OK;
}

static void add_digest(sqlite3_stmt *row, void *context) {
    uint64_t digest = digest_from_hex((const char *)sqlite3_column_text(row, 0));
    g_array_append_val(((Rows *)context)->items, digest);
}

/* The `+` makes SQLite read the index that holds the hashes, and not the records. */
tn_status db_schedule_digests(Database *db, Arena *arena, TaskIn task, uint64_t **digests, int *count,
                              Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(uint64_t));
    TRY(sql_query(db, add_digest, &rows, err,
                  "SELECT schedule_hash FROM records WHERE task_key = ?"
                  " AND (+target, threads, device, precision, sizes) = (?, ?, ?, ?, ?)",
                  "tst", task.key, task.setting, task.sizes));
    *digests = rows_copy(&rows, count);
    return TN_OK;
}

tn_status db_schedule_with_code(Database *db, Arena *arena, TaskIn task, uint64_t digest,
                                const char **schedule, Error *err) {
    *schedule = NULL;
    return sql_query(db, sql_read_text, &(SqlText){arena, schedule}, err,
                     "SELECT schedule FROM records INDEXED BY records_by_code" OF_THE_TASK
                     " AND code_digest = ?7",
                     "tsti", task.key, task.setting, task.sizes, (int64_t)digest);
}
