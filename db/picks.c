/* A pick is stored with its schedule's text, and with the hash of the schedule that was its task's best at
 * the time (`rival_hash`). It refers to no record by id, so it outlasts pruning and merging. */
#include "db/picks.h"

#include "db/sql.h"

typedef struct {
    Arena *arena;
    Pick *pick;
} PickReader;

static void read_pick(sqlite3_stmt *row, void *context) {
    const PickReader *reader = context;
    *reader->pick = (Pick){sql_text(reader->arena, row, 0), sqlite3_column_double(row, 1),
                           sqlite3_column_int(row, 2),      sqlite3_column_int(row, 3),
                           sql_text(reader->arena, row, 4), sqlite3_column_double(row, 5)};
}

static tn_status read_picks(Database *db, Arena *arena, const StoredJob *job, bool takes_any_sizes,
                            Pick **picks, Error *err) {
    g_autofree char *hash = db_hash_tasks(job);
    int64_t id = 0;
    *picks = ARENA_NEW(arena, Pick, job->task_count);
    TRY(sql_query(
        db, sql_read_integer, &id, err,
        "SELECT max(id) FROM job_states WHERE id IN (SELECT job FROM picks)"
        " AND iif(?1, substr(tasks_hash, 1, ?2) = substr(?3, 1, ?2), tasks_hash = ?3) AND " SQL_SETTING,
        "nnts", takes_any_sizes, DB_MODEL_HASH_DIGITS, hash, &job->setting));

    /* Of several rows, the last stays. */
    for (int t = 0; id && t < job->task_count; t++)
        TRY(sql_query(
            db, read_pick, &(PickReader){arena, &(*picks)[t]}, err,
            "SELECT schedule, latency_ms, trials, rival_hash = (SELECT schedule_hash FROM records"
            "  WHERE id = (SELECT record FROM incumbents WHERE task_key = ?1 AND sizes = p.sizes"
            "   AND " SQL_SETTING ")), sizes, untuned_ms"
            " FROM picks AS p WHERE task_key = ?1 AND job = ? AND sizes = coalesce(?, sizes) ORDER BY trials",
            "tsit", job->tasks[t].key, &job->setting, id, takes_any_sizes ? NULL : job->tasks[t].sizes));
    return TN_OK;
}

tn_status db_picks(Database *db, Arena *arena, const StoredJob *job, Pick **picks, Error *err) {
    return read_picks(db, arena, job, false, picks, err);
}

tn_status db_picks_at_any_sizes(Database *db, Arena *arena, const StoredJob *model, Pick **picks,
                                Error *err) {
    return read_picks(db, arena, model, true, picks, err);
}

static tn_status insert_picks(Database *db, int64_t job, const Pick picks[], const int64_t incumbents[],
                              int count, Error *err) {
    for (int t = 0; t < count; t++)
        TRY(sql_run(
            db, err,
            "INSERT OR REPLACE INTO picks SELECT ?, task_key, ?, ?, ?, schedule_hash, sizes, nullif(?, 0)"
            " FROM records WHERE id = ?",
            "itdndi", job, picks[t].schedule, picks[t].latency_ms, picks[t].trials, picks[t].untuned_ms,
            incumbents[t]));
    return TN_OK;
}

tn_status db_store_picks(Database *db, int64_t job, const Pick picks[], const int64_t incumbents[], int count,
                         Error *err) {
    TRY(sql_begin(db, err));
    return sql_finish(db, insert_picks(db, job, picks, incumbents, count, err), err);
}
