#include "db/records.h"

#include "base/json.h"
#include "db/rows.h"

enum { NEAR_TASKS = 16 /* on either side */ };

#define SELECT_BEST                                                                                          \
    "SELECT target, threads, device, precision, trial, schedule, latency_ms, comparable_ms, cache_mode"      \
    ", (SELECT runner FROM records WHERE id = trial), sizes FROM best"

static void add_setting(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    Setting setting = rows_setting(rows, row);
    g_array_append_val(rows->items, setting);
}

static void add_best(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    BestRecord best = {.setting = rows_setting(rows, row),
                       .trial = sqlite3_column_int64(row, 4),
                       .schedule = sql_text(rows->arena, row, 5),
                       .latency_ms = sqlite3_column_double(row, 6),
                       .comparable_ms = sqlite3_column_double(row, 7),
                       .cache_mode = sql_text(rows->arena, row, 8),
                       .runner = sql_text(rows->arena, row, 9),
                       .sizes = sql_text(rows->arena, row, 10)};
    g_array_append_val(rows->items, best);
}

static void add_near(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    NearRecord record = {sql_text(rows->arena, row, 0), sql_text(rows->arena, row, 1),
                         sql_text(rows->arena, row, 2), sqlite3_column_int(row, 3)};
    g_array_append_val(rows->items, record);
}

tn_status db_settings(Database *db, Arena *arena, const char *const task_keys[], int task_count,
                      const Setting *wanted, Setting **settings, int *count, Error *err) {
    g_autoptr(cJSON) keys = task_count ? cJSON_CreateStringArray(task_keys, task_count) : cJSON_CreateArray();
    g_autofree char *list = cJSON_PrintUnformatted(keys);
    g_auto(Rows) rows = rows_new(arena, sizeof(Setting));
    TRY(sql_query(db, add_setting, &rows, err,
                  "SELECT DISTINCT target, threads, device, precision FROM incumbents"
                  " WHERE task_key IN (SELECT value FROM json_each(?)) AND target = coalesce(?, target)"
                  " AND ? IN (0, threads) AND device = coalesce(?, device)"
                  " AND precision = coalesce(?, precision) ORDER BY 1, 2, 3, 4",
                  "ts", list, wanted));
    *settings = rows_copy(&rows, count);
    return TN_OK;
}

static void add_text(sqlite3_stmt *row, void *context) {
    Rows *rows = context;
    const char *text = sql_text(rows->arena, row, 0);
    g_array_append_val(rows->items, text);
}

tn_status db_tasks_in_setting(Database *db, Arena *arena, const Setting *setting, const char ***keys,
                              Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(const char *));
    TRY(sql_query(db, add_text, &rows, err,
                  "SELECT DISTINCT task_key FROM job_states JOIN job_tasks ON job = id WHERE " SQL_SETTING,
                  "s", setting));
    *keys = rows_copy(&rows, &(int){0});
    return TN_OK;
}

tn_status db_best(Database *db, Arena *arena, TaskIn task, BestRecord *best, Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(BestRecord));
    TRY(sql_query(db, add_best, &rows, err, SELECT_BEST " WHERE task_key = ? AND sizes = ? AND " SQL_SETTING,
                  "tts", task.key, task.sizes, task.setting));
    *best = rows.items->len ? g_array_index(rows.items, BestRecord, 0) : (BestRecord){0};
    return TN_OK;
}

tn_status db_best_at_all_sizes(Database *db, Arena *arena, const char *task_key, const Setting *setting,
                               BestRecord **records, int *count, Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(BestRecord));
    TRY(sql_query(
        db, add_best, &rows, err,
        SELECT_BEST
        " WHERE task_key = ?1 AND " SQL_SETTING " ORDER BY (SELECT count(*) FROM records"
        "  WHERE (task_key, target, threads, device, precision, sizes) = (?1, ?2, ?3, ?4, ?5, best.sizes))"
        " DESC, sizes",
        "ts", task_key, setting));
    *records = rows_copy(&rows, count);
    return TN_OK;
}

tn_status db_best_elsewhere(Database *db, Arena *arena, const char *task_key, const Setting *setting,
                            BestRecord **records, int *count, Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(BestRecord));
    TRY(sql_query(db, add_best, &rows, err,
                  SELECT_BEST
                  " WHERE task_key = ?1 AND (target, threads, device) != (?2, ?3, ?4)"
                  " AND precision = ?5"
                  " ORDER BY target != ?2, device != ?4, abs(threads - ?3), target, device, threads, sizes",
                  "ts", task_key, setting));
    *records = rows_copy(&rows, count);
    return TN_OK;
}

tn_status db_faulty_schedules(Database *db, Arena *arena, const char *task_key, const Setting *setting,
                              const char ***schedules, Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(const char *));
    TRY(sql_query(db, add_text, &rows, err,
                  "SELECT DISTINCT schedule FROM records WHERE task_key = ? AND " SQL_SETTING
                  " AND comparable_ms IS NULL AND status IN ('wrong_result', 'crash')",
                  "ts", task_key, setting));
    *schedules = rows_copy(&rows, &(int){0});
    return TN_OK;
}

tn_status db_best_nearby(Database *db, Arena *arena, TaskIn task, NearRecord **records, int *count,
                         Error *err) {
    g_auto(Rows) rows = rows_new(arena, sizeof(NearRecord));
    TRY(sql_query(
        db, add_near, &rows, err,
        "WITH own AS (SELECT flops FROM tasks WHERE key = ?1), near(key) AS ("
        "  SELECT * FROM (SELECT key FROM tasks WHERE flops >= (SELECT flops FROM own) ORDER BY flops LIMIT ?6)"
        "  UNION SELECT * FROM"
        "    (SELECT key FROM tasks WHERE flops < (SELECT flops FROM own) ORDER BY flops DESC LIMIT ?6)"
        "  UNION SELECT ?1)"
        " SELECT text, schedule, i.sizes, (i.target, i.threads, i.device) != (?2, ?3, ?4) AS is_other"
        " FROM near CROSS JOIN tasks USING (key) CROSS JOIN incumbents AS i ON i.task_key = key"
        " CROSS JOIN records ON id = record"
        " WHERE i.precision = ?5 AND origin != 'default' AND (key != ?1 OR is_other OR i.sizes != ?7)"
        " ORDER BY is_other AND key != ?1, i.target != ?2, abs(flops - (SELECT flops FROM own)), record"
        " LIMIT 3 * ?6",
        "tsnt", task.key, task.setting, NEAR_TASKS, task.sizes));
    *records = rows_copy(&rows, count);
    return TN_OK;
}
