#include "db/overview.h"

#include "db/sql.h"

#define MAX_PROGRESS "400"
#define MAX_PREDICTIONS "1500"
#define MAX_FAILURES "50"

/* Each query's parameters are the job and its setting. The trials are looked up through the job's tasks, so
 * that an index can find them. */
#define IN_SETTING "(target, threads, device, precision) = (?2, ?3, ?4, ?5)"
#define OWN_TRIALS                                                                                           \
    " records WHERE job = ?1 AND task_key IN (SELECT task_key FROM job_tasks WHERE job = ?1) AND " IN_SETTING

static const struct {
    const char *name, *query;
} PARTS[] = {
    {"progress",
     "SELECT trials, seconds, estimated_ms, untuned_ms FROM ("
     " SELECT *, row_number() OVER (ORDER BY trials) AS n, count(*) OVER () AS total FROM job_progress"
     " WHERE job = ?1 AND estimated_ms > 0)"
     " WHERE n = 1 OR (total - n) % (total / " MAX_PROGRESS " + 1) = 0 ORDER BY trials"},
    {"predictions",
     "SELECT task_key AS key, sizes, predicted_score AS predicted_ms, measured_ms FROM ("
     " SELECT task_key, sizes, predicted_score, coalesce(comparable_ms, latency_ms) AS measured_ms,"
     " row_number() OVER (ORDER BY id) AS n, count(*) OVER () AS total"
     " FROM" OWN_TRIALS " AND latency_ms > 0 AND predicted_score > 0) WHERE n % (total / " MAX_PREDICTIONS
     " + 1) = 0"},
    {"failures",
     "SELECT status, runner, count(*) AS count, min(error) AS example FROM" OWN_TRIALS
     " AND status != 'ok' GROUP BY status, runner ORDER BY count DESC, status, runner LIMIT " MAX_FAILURES},
};

static void add_row(sqlite3_stmt *row, void *list) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(list, object);
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        int type = sqlite3_column_type(row, column);
        cJSON *value = type == SQLITE_NULL ? cJSON_CreateNull()
                       : type == SQLITE_TEXT
                           ? cJSON_CreateString((const char *)sqlite3_column_text(row, column))
                           : cJSON_CreateNumber(sqlite3_column_double(row, column));
        cJSON_AddItemToObject(object, sqlite3_column_name(row, column), value);
    }
}

tn_status db_overview(Database *db, const JobRow *job, cJSON **overview, Error *err) {
    g_autoptr(cJSON) object = cJSON_CreateObject();
    for (size_t p = 0; p < G_N_ELEMENTS(PARTS); p++)
        TRY(sql_query(db, add_row, cJSON_AddArrayToObject(object, PARTS[p].name), err, PARTS[p].query, "is",
                      job->id, &job->setting));
    *overview = g_steal_pointer(&object);
    return TN_OK;
}
