/* The tables are ours to change. The views are what users' queries rely on. */
#include "db/schema.h"

#include "db/sql.h"

enum { APPLICATION_ID = 0x74756e64 /* "tund" */ };

/* Step N takes a file from version N to N + 1. A released step never changes: append another. */
static const char *const MIGRATIONS[] = {
    "CREATE TABLE tasks(key TEXT PRIMARY KEY, name TEXT NOT NULL, flops REAL NOT NULL, text TEXT NOT NULL);"
    "CREATE TABLE job_states(\n"
    "  id INTEGER PRIMARY KEY, tasks_hash TEXT NOT NULL, model TEXT NOT NULL,\n"
    "  target TEXT NOT NULL, threads INTEGER NOT NULL, device TEXT NOT NULL, precision TEXT NOT NULL,\n"
    "  state TEXT NOT NULL, trials_done INTEGER NOT NULL DEFAULT 0, trials_wanted INTEGER NOT NULL,\n"
    "  UNIQUE(tasks_hash, target, threads, device, precision));"
    "CREATE TABLE job_tasks(\n"
    "  job INTEGER NOT NULL REFERENCES job_states, task_key TEXT NOT NULL REFERENCES tasks,\n"
    "  weight INTEGER NOT NULL, PRIMARY KEY(job, task_key));"
    "CREATE TABLE job_progress(\n"
    "  job INTEGER NOT NULL REFERENCES job_states, trials INTEGER NOT NULL, seconds REAL NOT NULL,\n"
    "  estimated_ms REAL, PRIMARY KEY(job, trials));"
    "CREATE TABLE records(\n"
    "  id INTEGER PRIMARY KEY, job INTEGER NOT NULL REFERENCES job_states,\n"
    "  task_key TEXT NOT NULL REFERENCES tasks,\n"
    "  target TEXT NOT NULL, threads INTEGER NOT NULL, device TEXT NOT NULL, precision TEXT NOT NULL,\n"
    "  schedule TEXT NOT NULL, schedule_hash TEXT NOT NULL, status TEXT NOT NULL, error TEXT,\n"
    "  latency_ms REAL, comparable_ms REAL, repeats INTEGER NOT NULL, spread REAL, cache_mode TEXT NOT NULL,\n"
    "  predicted_score REAL, origin TEXT NOT NULL, round INTEGER NOT NULL, runner TEXT NOT NULL,\n"
    "  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),\n"
    "  UNIQUE(task_key, schedule_hash, target, threads, device, precision));"
    "CREATE INDEX records_in_order ON records(task_key, target, threads, device, precision);"
    "CREATE TABLE incumbents(\n"
    "  task_key TEXT NOT NULL REFERENCES tasks,\n"
    "  target TEXT NOT NULL, threads INTEGER NOT NULL, device TEXT NOT NULL, precision TEXT NOT NULL,\n"
    "  record INTEGER NOT NULL UNIQUE REFERENCES records, latency_ms REAL NOT NULL, cache_mode TEXT NOT NULL,\n"
    "  PRIMARY KEY(task_key, target, threads, device, precision));"
    "CREATE VIEW trials AS SELECT\n"
    "  id, job, task_key, name AS task_name, target, threads, device, schedule, status, latency_ms,\n"
    "  flops / latency_ms / 1e6 AS gflops, created_at, error, predicted_score, origin, round, runner,\n"
    "  repeats, spread, cache_mode, precision, comparable_ms\n"
    "  FROM records JOIN tasks ON key = task_key;"
    "CREATE VIEW best AS SELECT\n"
    "  i.task_key, name AS task_name, i.target, i.threads, i.device, schedule, i.latency_ms,\n"
    "  flops / i.latency_ms / 1e6 AS gflops, i.cache_mode, i.precision, record AS trial, comparable_ms\n"
    "  FROM incumbents AS i JOIN records ON id = record JOIN tasks ON key = i.task_key;"
    "CREATE VIEW jobs AS SELECT\n"
    "  id, model, target, threads, device, state, trials_done, trials_wanted, precision FROM job_states;"
    "CREATE VIEW model_tasks AS SELECT DISTINCT\n"
    "  model, task_key, weight FROM job_tasks JOIN job_states ON id = job;"
    "CREATE VIEW progress AS SELECT job, trials, seconds, estimated_ms FROM job_progress;",

    "CREATE TABLE submissions(\n"
    "  job INTEGER PRIMARY KEY REFERENCES job_states, request TEXT NOT NULL,\n"
    "  asked_threads INTEGER NOT NULL, asked_device TEXT NOT NULL, is_open INTEGER NOT NULL DEFAULT 1,\n"
    "  used_seconds REAL NOT NULL DEFAULT 0, message TEXT NOT NULL DEFAULT '', joined INTEGER);"
    "CREATE TABLE calibrations(\n"
    "  device TEXT NOT NULL, architecture TEXT NOT NULL, latency_ms REAL NOT NULL,\n"
    "  is_emulated INTEGER NOT NULL, runner TEXT NOT NULL, PRIMARY KEY(device, architecture));"
    "CREATE INDEX tasks_by_flops ON tasks(flops);",

    "ALTER TABLE records ADD COLUMN code_digest INTEGER;"
    "CREATE INDEX records_by_code ON records(code_digest);"
    "CREATE INDEX records_by_speed ON records(task_key, target, threads, device, precision, comparable_ms);"
    "CREATE TABLE picks(\n"
    "  job INTEGER NOT NULL REFERENCES job_states, task_key TEXT NOT NULL REFERENCES tasks,\n"
    "  schedule TEXT NOT NULL, latency_ms REAL NOT NULL, trials INTEGER NOT NULL, rival_hash TEXT NOT NULL,\n"
    "  PRIMARY KEY(job, task_key));"
    "CREATE VIEW model_best AS SELECT\n"
    "  job, model, p.task_key, task_name, weight, p.schedule, p.latency_ms, p.schedule = b.schedule AS is_task_best\n"
    "  FROM picks AS p JOIN job_tasks USING (job, task_key) JOIN job_states AS j ON j.id = job\n"
    "  JOIN best AS b USING (task_key, target, threads, device, precision)\n"
    "  WHERE rival_hash = (SELECT schedule_hash FROM records WHERE id = trial);",

    /* `sizes` joins the keys of four tables, which SQLite can do only by making them anew. `sized_flops` is
     * null for a task with fixed sizes. */
    "DROP VIEW model_best; DROP VIEW model_tasks; DROP VIEW best; DROP VIEW trials;"
    "CREATE TABLE old_job_tasks AS SELECT * FROM job_tasks ORDER BY rowid; DROP TABLE job_tasks;"
    "CREATE TABLE job_tasks(\n"
    "  job INTEGER NOT NULL REFERENCES job_states, task_key TEXT NOT NULL REFERENCES tasks,\n"
    "  weight INTEGER NOT NULL, sizes TEXT NOT NULL, sized_flops REAL, calls REAL NOT NULL,\n"
    "  PRIMARY KEY(job, task_key, sizes));"
    "INSERT INTO job_tasks SELECT *, '', NULL, weight FROM old_job_tasks ORDER BY rowid; DROP TABLE old_job_tasks;"
    "CREATE TABLE old_incumbents AS SELECT * FROM incumbents; DROP TABLE incumbents;"
    "CREATE TABLE old_records AS SELECT * FROM records; DROP TABLE records;"
    "CREATE TABLE records(\n"
    "  id INTEGER PRIMARY KEY, job INTEGER NOT NULL REFERENCES job_states,\n"
    "  task_key TEXT NOT NULL REFERENCES tasks,\n"
    "  target TEXT NOT NULL, threads INTEGER NOT NULL, device TEXT NOT NULL, precision TEXT NOT NULL,\n"
    "  schedule TEXT NOT NULL, schedule_hash TEXT NOT NULL, status TEXT NOT NULL, error TEXT,\n"
    "  latency_ms REAL, comparable_ms REAL, repeats INTEGER NOT NULL, spread REAL, cache_mode TEXT NOT NULL,\n"
    "  predicted_score REAL, origin TEXT NOT NULL, round INTEGER NOT NULL, runner TEXT NOT NULL,\n"
    "  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')), code_digest INTEGER,\n"
    "  sizes TEXT NOT NULL DEFAULT '', sized_flops REAL,\n"
    "  UNIQUE(task_key, schedule_hash, target, threads, device, precision, sizes));"
    "INSERT INTO records SELECT *, '', NULL FROM old_records; DROP TABLE old_records;"
    "CREATE INDEX records_in_order ON records(task_key, target, threads, device, precision, sizes);"
    "CREATE INDEX records_by_code ON records(code_digest);"
    "CREATE INDEX records_by_speed ON records(task_key, target, threads, device, precision, sizes, comparable_ms);"
    "CREATE TABLE incumbents(\n"
    "  task_key TEXT NOT NULL REFERENCES tasks,\n"
    "  target TEXT NOT NULL, threads INTEGER NOT NULL, device TEXT NOT NULL, precision TEXT NOT NULL,\n"
    "  record INTEGER NOT NULL UNIQUE REFERENCES records, latency_ms REAL NOT NULL, cache_mode TEXT NOT NULL,\n"
    "  sizes TEXT NOT NULL, PRIMARY KEY(task_key, target, threads, device, precision, sizes));"
    "INSERT INTO incumbents SELECT *, '' FROM old_incumbents; DROP TABLE old_incumbents;"
    "CREATE TABLE old_picks AS SELECT * FROM picks; DROP TABLE picks;"
    "CREATE TABLE picks(\n"
    "  job INTEGER NOT NULL REFERENCES job_states, task_key TEXT NOT NULL REFERENCES tasks,\n"
    "  schedule TEXT NOT NULL, latency_ms REAL NOT NULL, trials INTEGER NOT NULL, rival_hash TEXT NOT NULL,\n"
    "  sizes TEXT NOT NULL, PRIMARY KEY(job, task_key, sizes));"
    "INSERT INTO picks SELECT *, '' FROM old_picks; DROP TABLE old_picks;"
    "CREATE VIEW trials AS SELECT\n"
    "  id, job, task_key, name AS task_name, target, threads, device, schedule, status, latency_ms,\n"
    "  coalesce(sized_flops, flops) / latency_ms / 1e6 AS gflops, created_at, error, predicted_score, origin,\n"
    "  round, runner, repeats, spread, cache_mode, precision, comparable_ms, sizes\n"
    "  FROM records JOIN tasks ON key = task_key;"
    "CREATE VIEW best AS SELECT\n"
    "  i.task_key, name AS task_name, i.target, i.threads, i.device, schedule, i.latency_ms,\n"
    "  coalesce(sized_flops, flops) / i.latency_ms / 1e6 AS gflops, i.cache_mode, i.precision, record AS trial,\n"
    "  comparable_ms, i.sizes\n"
    "  FROM incumbents AS i JOIN records ON id = record JOIN tasks ON key = i.task_key;"
    "CREATE VIEW model_tasks AS SELECT DISTINCT\n"
    "  model, task_key, weight, sizes, calls FROM job_tasks JOIN job_states ON id = job;"
    "CREATE VIEW model_best AS SELECT\n"
    "  job, model, p.task_key, task_name, weight, p.schedule, p.latency_ms, p.schedule = b.schedule AS is_task_best,\n"
    "  p.sizes FROM picks AS p JOIN job_tasks USING (job, task_key, sizes) JOIN job_states AS j ON j.id = job\n"
    "  JOIN best AS b USING (task_key, sizes, target, threads, device, precision)\n"
    "  WHERE rival_hash = (SELECT schedule_hash FROM records WHERE id = trial);",

    /* What a job knows of its tasks in its own model, and its untuned latency. For an older job these are
     * null, except that its tasks are numbered in the order of their rows. */
    "ALTER TABLE job_tasks ADD COLUMN number INTEGER;"
    "ALTER TABLE job_tasks ADD COLUMN label TEXT;"
    "ALTER TABLE job_tasks ADD COLUMN shapes TEXT;"
    "ALTER TABLE job_tasks ADD COLUMN nodes TEXT;"
    "ALTER TABLE job_tasks ADD COLUMN limited_by TEXT;"
    "ALTER TABLE job_tasks ADD COLUMN default_hash TEXT;"
    "UPDATE job_tasks SET number = place FROM (SELECT job AS owner, task_key AS key,"
    "  row_number() OVER (PARTITION BY job ORDER BY min(rowid)) - 1 AS place FROM job_tasks GROUP BY 1, 2)"
    "  WHERE (job, task_key) = (owner, key);"
    "ALTER TABLE picks ADD COLUMN untuned_ms REAL;"
    "ALTER TABLE job_progress ADD COLUMN untuned_ms REAL;"
    "DROP VIEW progress;"
    "CREATE VIEW progress AS SELECT job, trials, seconds, estimated_ms, untuned_ms FROM job_progress;",
};
enum { CURRENT_VERSION = G_N_ELEMENTS(MIGRATIONS) };

typedef struct {
    int application, version, objects;
} SchemaStamp;

static void read_stamp(sqlite3_stmt *row, void *context) {
    *(SchemaStamp *)context =
        (SchemaStamp){sqlite3_column_int(row, 0), sqlite3_column_int(row, 1), sqlite3_column_int(row, 2)};
}

tn_status schema_check(Database *db, int *version, Error *err) {
    SchemaStamp file = {0};
    TRY(sql_query(db, read_stamp, &file, err,
                  "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
                  " FROM pragma_application_id, pragma_user_version",
                  ""));

    bool is_blank = !file.application && !file.version && !file.objects;
    if (!is_blank && (file.application != APPLICATION_ID || file.version < 1)) {
        error_format(err, "%s is not a tuned database: another program wrote it", db->path);
        return error_hint(err, "--db with a file that tuned wrote, or with a new name");
    }
    if (file.version > CURRENT_VERSION) {
        error_format(err, "%s has format version %d, and this tuned reads up to version %d", db->path,
                     file.version, CURRENT_VERSION);
        return error_hint(err, "a newer tuned, or another file with --db");
    }
    *version = file.version;
    return TN_OK;
}

static tn_status migrate(Database *db, Error *err) {
    int version = 0;
    TRY(schema_check(db, &version, err));
    for (; version < CURRENT_VERSION; version++) {
        g_autofree char *step = g_strdup_printf("%s PRAGMA application_id = %d; PRAGMA user_version = %d;",
                                                MIGRATIONS[version], APPLICATION_ID, version + 1);
        TRY(sql_script(db, step, err));
    }
    return TN_OK;
}

tn_status schema_upgrade(Database *db, Error *err) {
    TRY(sql_begin(db, err));
    return sql_finish(db, migrate(db, err), err);
}

bool schema_is_current(int version) {
    return version == CURRENT_VERSION;
}
