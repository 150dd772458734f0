/* An export is a merge of some records into an empty database. */
#include "db/upkeep.h"

#include "base/json.h"
#include "db/merge.h"
#include "db/schema.h"
#include "db/sql.h"

/* Cuts the attached copy down to what is exported. Progress, counts of trials, node names and a job's
 * findings about its tasks are removed too, so an export's bytes change only when a best record or a pick
 * does. */
static tn_status thin_copy(Database *db, const ExportFilter *filter, Error *err) {
    g_autoptr(cJSON) keys = filter->task_count
                                ? cJSON_CreateStringArray(filter->task_keys, filter->task_count)
                                : cJSON_CreateArray();
    g_autofree char *list = filter->task_keys ? cJSON_PrintUnformatted(keys) : NULL;
    TRY(sql_run(db, err,
                "DELETE FROM source.incumbents WHERE NOT ((?1 IS NULL OR task_key IN (SELECT value FROM"
                " json_each(?1))) AND target = coalesce(?2, target) AND ?3 IN (0, threads)"
                " AND device = coalesce(?4, device) AND precision = coalesce(?5, precision))",
                "ts", list, &filter->setting));
    return sql_script(db,
                      "DELETE FROM source.records WHERE id NOT IN (SELECT record FROM source.incumbents);"
                      "DELETE FROM source.job_progress;"
                      "DELETE FROM source.picks WHERE (job, task_key, sizes) NOT IN"
                      " (SELECT job, task_key, sizes FROM source.model_best WHERE NOT is_task_best);"
                      "UPDATE source.picks SET trials = 0;"
                      "DELETE FROM source.job_states WHERE id NOT IN"
                      " (SELECT job FROM source.records UNION SELECT job FROM source.picks);"
                      "DELETE FROM source.job_tasks WHERE job NOT IN (SELECT id FROM source.job_states);"
                      "UPDATE source.job_tasks SET (nodes, limited_by, default_hash) = (NULL, NULL, NULL);"
                      "DELETE FROM source.tasks WHERE key NOT IN (SELECT task_key FROM source.job_tasks);"
                      "UPDATE source.job_states SET state = 'done', (trials_done, trials_wanted) ="
                      " (SELECT count(*), count(*) FROM source.records WHERE job = job_states.id)",
                      err);
}

static void append_line(sqlite3_stmt *row, void *text) {
    g_string_append_printf(text, "%s\n", (const char *)sqlite3_column_text(row, 0));
}

static tn_status write_json_lines(Database *db, GBytes **contents, Error *err) {
    g_autoptr(GString) text = g_string_new("");
    TRY(sql_query(db, append_line, text, err,
                  "SELECT json_object('task_key', task_key, 'task_name', task_name, 'target', target,"
                  " 'threads', threads, 'device', device, 'precision', precision, 'latency_ms', latency_ms,"
                  " 'gflops', gflops, 'cache_mode', cache_mode, 'schedule', json(schedule), 'sizes', sizes)"
                  " FROM main.best ORDER BY task_key, " SETTING ", sizes",
                  ""));
    *contents = g_string_free_to_bytes(g_steal_pointer(&text));
    return TN_OK;
}

tn_status db_export(Database *source, const ExportFilter *filter, ExportFormat format, GBytes **contents,
                    int64_t *count, Error *err) {
    g_autoptr(Database) db = g_new0(Database, 1);
    db->path = g_strdup(source->path);
    if (sqlite3_open(":memory:", &db->connection) != SQLITE_OK)
        return sql_error(db, err);
    Merged merged = {0};
    TRY(sql_script(db, "PRAGMA page_size = 1024", err));
    TRY(schema_upgrade(db, err));
    TRY(merge_attach(db, source, err));
    TRY(thin_copy(db, filter, err));
    TRY(merge_anonymize(db, err));
    TRY(merge_attached(db, MERGE_FILE, &merged, err));
    *count = merged.records;
    if (format == EXPORT_JSON_LINES)
        return write_json_lines(db, contents, err);
    sqlite3_int64 bytes = 0;
    void *data = sqlite3_serialize(db->connection, "main", &bytes, 0);
    if (!data)
        return error_set(err, "%s: there is not enough memory to export it", source->path);
    *contents = g_bytes_new_with_free_func(data, (size_t)bytes, sqlite3_free, data);
    return TN_OK;
}

tn_status db_check(Database *db, Merged *contents, Error *err) {
    int64_t is_sound = 0;
    TRY(sql_query(db, sql_read_integer, &is_sound, err,
                  "SELECT (SELECT * FROM pragma_integrity_check) = 'ok'"
                  " AND NOT EXISTS (SELECT * FROM pragma_foreign_key_check)",
                  ""));
    if (!is_sound)
        return error_set(err, "%s is damaged", db->path);
    TRY(sql_query(db, sql_read_integer, &contents->records, err, "SELECT count(*) FROM trials", ""));
    return sql_query(db, sql_read_integer, &contents->bests, err, "SELECT count(*) FROM best", "");
}

tn_status db_prune(Database *db, int keep, int64_t *removed, Error *err) {
    TRY(sql_run(db, err,
                "DELETE FROM records WHERE origin != 'default' AND id NOT IN (SELECT record FROM incumbents)"
                " AND (task_key, schedule_hash) NOT IN"
                "  (SELECT task_key, default_hash FROM job_tasks WHERE default_hash IS NOT NULL)"
                " AND id NOT IN (SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY " PLACE
                " ORDER BY comparable_ms, id) AS place FROM records WHERE status = 'ok') WHERE place <= ?)",
                "n", keep));
    *removed = sqlite3_changes64(db->connection);
    return sql_script(db, "VACUUM", err);
}
