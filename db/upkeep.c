/* A merge reads a private copy of its source, so it sees one moment of a database that is in use, and never
 * holds that database's locks for long. An export is a merge of some records into an empty database. */
#include "db/upkeep.h"

#include "base/json.h"
#include "db/schema.h"
#include "db/sql.h"

#define SETTING "target, threads, device, precision"
#define MEASUREMENT                                                                                          \
    "schedule, schedule_hash, status, error, latency_ms, repeats, spread, cache_mode, predicted_score, origin, round, runner, created_at"

/* `job_ids` and `fresh` say which of the source's jobs and records are new here. */
static const char MERGE_JOBS[] =
    "INSERT OR IGNORE INTO main.tasks SELECT * FROM source.tasks ORDER BY key;"
    "CREATE TEMP TABLE job_ids AS SELECT s.id AS theirs, d.id AS ours, d.id IS NULL AS is_new"
    " FROM source.job_states AS s LEFT JOIN main.job_states AS d USING (tasks_hash, " SETTING ");"
    "INSERT OR IGNORE INTO main.job_states(tasks_hash, model, " SETTING ", state, trials_done, trials_wanted)"
    " SELECT tasks_hash, model, " SETTING ", iif(state = 'running', 'interrupted', state), trials_done,"
    " trials_wanted FROM source.job_states ORDER BY id;"
    "UPDATE job_ids SET ours = (SELECT d.id FROM source.job_states AS s"
    " JOIN main.job_states AS d USING (tasks_hash, " SETTING ") WHERE s.id = theirs);"
    "INSERT INTO main.job_tasks SELECT ours, task_key, weight"
    " FROM source.job_tasks JOIN job_ids ON theirs = job WHERE is_new ORDER BY 1, 2;"
    "INSERT INTO main.job_progress SELECT ours, trials, seconds, estimated_ms"
    " FROM source.job_progress JOIN job_ids ON theirs = job WHERE is_new ORDER BY 1, 2;";

/* Each database ranks a task's records on a scale of its own. Their best records' times relate the two. */
static const char MERGE_RECORDS[] =
    "CREATE TEMP TABLE fresh(id INTEGER PRIMARY KEY);"
    "INSERT INTO fresh SELECT s.id FROM source.records AS s"
    " LEFT JOIN main.records AS d USING (task_key, schedule_hash, " SETTING ") WHERE d.id IS NULL;"
    "CREATE TEMP TABLE scales AS SELECT task_key, " SETTING ","
    " (d.comparable_ms / d.latency_ms) / (s.comparable_ms / s.latency_ms) AS scale"
    " FROM source.best AS s JOIN main.best AS d USING (task_key, " SETTING ");"
    "INSERT INTO main.records(job, task_key, " SETTING ", comparable_ms, " MEASUREMENT ")"
    " SELECT ours, task_key, " SETTING ", comparable_ms * coalesce(scale, 1), " MEASUREMENT
    " FROM source.records JOIN fresh USING (id) JOIN job_ids ON theirs = job"
    " LEFT JOIN scales USING (task_key, " SETTING ") ORDER BY id;"
    "UPDATE main.job_states SET trials_done = trials_done + added,"
    " trials_wanted = max(trials_wanted, trials_done + added)"
    " FROM (SELECT ours, count(*) AS added FROM source.records JOIN fresh USING (id)"
    " JOIN job_ids ON theirs = job WHERE NOT is_new GROUP BY ours) WHERE id = ours;";

/* A schedule that this database already had has lost here, or is its best, so only new ones compete. */
static const char MERGE_BESTS[] =
    "INSERT INTO main.incumbents SELECT task_key, " SETTING ", d.id, i.latency_ms, i.cache_mode"
    " FROM source.incumbents AS i JOIN source.records AS s USING (task_key, " SETTING ")"
    " JOIN main.records AS d USING (task_key, schedule_hash, " SETTING ")"
    " LEFT JOIN main.incumbents AS old USING (task_key, " SETTING ")"
    " WHERE s.id = i.record AND d.status = 'ok' AND (old.record IS NULL OR (s.id IN fresh"
    " AND i.cache_mode = old.cache_mode AND i.latency_ms < old.latency_ms)) ORDER BY d.id"
    " ON CONFLICT DO UPDATE SET record = excluded.record, latency_ms = excluded.latency_ms";

static tn_status attach_copy(Database *db, Database *source, Error *err) {
    TRY(sql_script(db, "ATTACH '' AS source", err));
    sqlite3_backup *backup = sqlite3_backup_init(db->connection, "source", source->connection, "main");
    if (!backup)
        return sql_error(db, err);
    int code = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    if (code == SQLITE_DONE)
        return TN_OK;
    error_format(err, "%s: cannot make a temporary copy of it: %s", source->path, sqlite3_errstr(code));
    return error_hint(err, "check that the file is sound, and that TMPDIR has room for it");
}

static tn_status merge_tables(Database *db, Merged *merged, Error *err) {
    TRY(sql_script(db, MERGE_JOBS, err));
    TRY(sql_script(db, MERGE_RECORDS, err));
    TRY(sql_script(db, MERGE_BESTS, err));
    merged->bests = sqlite3_changes64(db->connection);
    TRY(sql_query(db, sql_read_integer, &merged->records, err, "SELECT count(*) FROM fresh", ""));
    return sql_script(db, "DROP TABLE job_ids; DROP TABLE fresh; DROP TABLE scales", err);
}

static tn_status merge_copy(Database *db, Merged *merged, Error *err) {
    TRY(sql_begin(db, err));
    return sql_finish(db, merge_tables(db, merged, err), err);
}

tn_status db_merge(Database *db, Database *source, Merged *merged, Error *err) {
    tn_status status = attach_copy(db, source, err);
    if (status == TN_OK)
        status = merge_copy(db, merged, err);
    sqlite3_exec(db->connection, "DETACH source", NULL, NULL, NULL);
    return status;
}

/* What is left says nothing of how long the tuning took, so that it changes only when a best record does. */
static tn_status thin_copy(Database *db, const Selection *selection, Error *err) {
    g_autoptr(cJSON) keys = selection->task_count
                                ? cJSON_CreateStringArray(selection->task_keys, selection->task_count)
                                : cJSON_CreateArray();
    g_autofree char *list = selection->task_keys ? cJSON_PrintUnformatted(keys) : NULL;
    TRY(sql_run(db, err,
                "DELETE FROM source.incumbents WHERE NOT ((?1 IS NULL OR task_key IN (SELECT value FROM"
                " json_each(?1))) AND target = coalesce(?2, target) AND ?3 IN (0, threads)"
                " AND device = coalesce(?4, device) AND precision = coalesce(?5, precision))",
                "ts", list, &selection->setting));
    return sql_script(db,
                      "DELETE FROM source.records WHERE id NOT IN (SELECT record FROM source.incumbents);"
                      "DELETE FROM source.job_progress;"
                      "DELETE FROM source.job_tasks WHERE job NOT IN (SELECT job FROM source.records);"
                      "DELETE FROM source.job_states WHERE id NOT IN (SELECT job FROM source.records);"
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
                  " 'gflops', gflops, 'cache_mode', cache_mode, 'schedule', json(schedule))"
                  " FROM main.best ORDER BY task_key, " SETTING,
                  ""));
    *contents = g_string_free_to_bytes(g_steal_pointer(&text));
    return TN_OK;
}

tn_status db_export(Database *source, const Selection *selection, ExportFormat format, GBytes **contents,
                    int64_t *count, Error *err) {
    g_autoptr(Database) db = g_new0(Database, 1);
    db->path = g_strdup(source->path);
    if (sqlite3_open(":memory:", &db->connection) != SQLITE_OK)
        return sql_error(db, err);
    Merged merged = {0};
    TRY(sql_script(db, "PRAGMA page_size = 1024", err));
    TRY(schema_upgrade(db, err));
    TRY(attach_copy(db, source, err));
    TRY(thin_copy(db, selection, err));
    TRY(merge_copy(db, &merged, err));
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

tn_status db_prune(Database *db, int keep, int64_t *removed, Error *err) {
    TRY(sql_run(
        db, err,
        "DELETE FROM records WHERE origin != 'default' AND id NOT IN (SELECT record FROM incumbents)"
        " AND id NOT IN (SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY task_key, " SETTING
        " ORDER BY comparable_ms, id) AS place FROM records WHERE status = 'ok') WHERE place <= ?)",
        "n", keep));
    *removed = sqlite3_changes64(db->connection);
    return sql_script(db, "VACUUM", err);
}
