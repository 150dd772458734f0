/* A merge reads a private copy of its source, so it sees one moment of a database that is in use, and never
 * holds that database's locks for long. */
#include "db/merge.h"

#include "db/runner_names.h"
#include "db/sql.h"

#define MEASUREMENT                                                                                          \
    "schedule, schedule_hash, status, error, latency_ms, repeats, spread, cache_mode, predicted_score, origin, round, runner, created_at, code_digest, sized_flops"
#define SCHEDULE "schedule_hash, " PLACE
#define TASK_FACTS TASK_LABELS ", limited_by, default_hash"
#define JOB "tasks_hash, " SETTING
#define OF_THE_TASK " WHERE (" PLACE ") = (d.task_key, d.sizes, d.target, d.threads, d.device, d.precision)"
#define TAKE_BESTS(condition)                                                                                \
    "INSERT INTO main.incumbents(" PLACE ", record, latency_ms, cache_mode) SELECT " PLACE                   \
    ", d.id, i.latency_ms, i.cache_mode"                                                                     \
    " FROM source.incumbents AS i JOIN source.records AS s USING (" PLACE ")"                                \
    " JOIN main.records AS d USING (" SCHEDULE ") LEFT JOIN both_best USING (" PLACE ")"                     \
    " WHERE s.id = i.record AND d.status = 'ok' AND " condition " ORDER BY d.id ON CONFLICT DO UPDATE SET"   \
    " record = excluded.record, latency_ms = excluded.latency_ms, cache_mode = excluded.cache_mode"

/* What each table of a merge says about the source:
 *   offered   its jobs that have a device and threads, and which of them are new here
 *   fresh     its records that are new here
 *   both_best for each task and setting with a best in both files, whether the source's is taken
 * ?1 is whether the source was pulled, and ?2 whether only its best records are wanted. */
static const char *const STEPS[] = {
    "INSERT OR IGNORE INTO main.tasks SELECT * FROM source.tasks ORDER BY key",

    /* `may_follow` says whether a job may take its state from the source. One that is being tuned here may
     * not. At an equal count of trials, only a pulled source is known to be the later one. */
    "CREATE TEMP TABLE offered AS SELECT s.id AS theirs, d.id AS ours, d.id IS NULL AS is_new,"
    " d.id NOT IN (SELECT job FROM main.submissions WHERE is_open)"
    "  AND (?1 OR (s.trials_done > d.trials_done AND d.state != 'running')) AS may_follow,"
    " iif(NOT ?1 AND s.state IN ('running', 'waiting'), 'interrupted', s.state) AS their_state,"
    " s.model AS their_model, s.trials_done AS their_done, s.trials_wanted AS their_wanted"
    " FROM source.job_states AS s LEFT JOIN main.job_states AS d USING (" JOB ")"
    " WHERE s.device != '' AND s.threads > 0",

    /* A pulled job keeps the id that `tuned submit` printed, if that is free. */
    "INSERT INTO main.job_states(id, model, state, trials_done, trials_wanted, " JOB ")"
    " SELECT iif(?1 AND id NOT IN (SELECT id FROM main.job_states), id, NULL) AS kept, model, their_state,"
    " trials_done, trials_wanted, " JOB " FROM source.job_states JOIN offered ON theirs = id"
    " WHERE is_new ORDER BY kept IS NULL, id",

    "UPDATE offered SET ours = (SELECT d.id FROM source.job_states AS s"
    " JOIN main.job_states AS d USING (" JOB ") WHERE s.id = theirs)",

    "INSERT INTO main.job_tasks SELECT ours, task_key, weight, sizes, sized_flops, calls, " TASK_FACTS
    " FROM source.job_tasks JOIN offered ON theirs = job WHERE is_new ORDER BY 1, 2, 4",

    "CREATE TEMP TABLE fresh(id INTEGER PRIMARY KEY)",

    "INSERT INTO fresh SELECT s.id FROM source.records AS s LEFT JOIN main.records AS d USING (" SCHEDULE ")"
    " WHERE d.id IS NULL AND (NOT ?2 OR s.id IN (SELECT record FROM source.incumbents))",

    /* If this file has trials of the job that the source lacks, the source's new ones are added to its count.
     * Otherwise one file's job continues the other's, and the larger count holds. */
    "UPDATE main.job_states SET trials_done = max(their_done, trials_done + coalesce(added * has_own, 0))"
    " FROM offered LEFT JOIN (SELECT job AS gaining, count(*) AS added"
    "  FROM source.records JOIN fresh USING (id) GROUP BY job) ON gaining = theirs"
    " LEFT JOIN (SELECT DISTINCT d.job AS owner, TRUE AS has_own FROM main.records AS d"
    "  LEFT JOIN source.records AS s USING (" SCHEDULE ") WHERE s.id IS NULL) ON owner = ours"
    " WHERE id = ours AND NOT is_new",

    /* A job that has moved on in the source, and only there, takes its state from it. */
    "UPDATE main.job_states SET model = their_model, state = their_state, trials_wanted = their_wanted"
    " FROM offered WHERE id = ours AND trials_done = their_done AND may_follow",

    /* So do its tasks, unless the source lacks their facts, as an export and an older file do. */
    "UPDATE main.job_tasks AS d SET (" TASK_FACTS
    ") = (s.number, s.label, s.shapes, coalesce(s.nodes, d.nodes),"
    "  coalesce(s.limited_by, d.limited_by), coalesce(s.default_hash, d.default_hash))"
    " FROM source.job_tasks AS s JOIN offered ON theirs = s.job JOIN main.job_states ON id = ours"
    " WHERE (d.job, d.task_key, d.sizes) = (ours, s.task_key, s.sizes) AND trials_done = their_done"
    "  AND may_follow AND s.label IS NOT NULL",

    "UPDATE main.job_states SET trials_wanted = trials_done"
    " WHERE trials_wanted < trials_done AND id IN (SELECT ours FROM offered)",

    "INSERT OR IGNORE INTO main.job_progress SELECT ours, trials, seconds, estimated_ms, untuned_ms"
    " FROM source.job_progress JOIN offered ON theirs = job JOIN main.job_states ON id = ours"
    " WHERE NOT ?2 AND (is_new OR (may_follow AND trials_done = their_done)) ORDER BY 1, 2",

    /* Decides whose best record wins, where both files have one for a task and setting. `d` is the best here,
     * `s` is the source's best, and `duplicate` is the source's record of the same schedule as `d`.
     *   - If `duplicate` is `s`, the files agree, and the one with the later trial has the later timing.
     *   - If it is another record, the source has timed both schedules side by side, and `s` won. So `s` is
     *     taken, unless this file has it too, and found `d` after the source had found `s`.
     *   - If there is none, `s` is taken if it is new here, has the same cache mode, and is faster.
     * Each file has its own scale for a task's `comparable_ms`. `scale` converts the source's to ours, by way
     * of `duplicate`, or else of the two bests' latencies. */
    "CREATE TEMP TABLE both_best AS SELECT " PLACE ", duplicate.id IS s.trial AS is_same,"
    " coalesce(d.comparable_ms / duplicate.comparable_ms,"
    "  (d.comparable_ms / d.latency_ms) / (s.comparable_ms / s.latency_ms)) AS scale,"
    " CASE WHEN duplicate.id = s.trial THEN (SELECT max(created_at) FROM source.records" OF_THE_TASK ")"
    "   >= (SELECT max(created_at) FROM main.records" OF_THE_TASK ")"
    "  WHEN duplicate.id IS NOT NULL THEN s.trial IN fresh"
    "   OR (SELECT created_at FROM source.records WHERE id = s.trial) > d.created_at"
    "  ELSE s.trial IN fresh AND s.cache_mode = d.cache_mode AND s.latency_ms < d.latency_ms END AS is_taken"
    " FROM (SELECT b.*, schedule_hash, created_at FROM main.best AS b JOIN main.records ON id = trial) AS d"
    " JOIN source.best AS s USING (" PLACE ")"
    " LEFT JOIN (SELECT * FROM source.records WHERE status = 'ok') AS duplicate USING (" SCHEDULE ")",

    "INSERT INTO main.records(job, " PLACE ", comparable_ms, " MEASUREMENT ")"
    " SELECT ours, " PLACE ", comparable_ms * coalesce(scale, 1), " MEASUREMENT
    " FROM source.records JOIN fresh USING (id) JOIN offered ON theirs = job"
    " LEFT JOIN both_best USING (" PLACE ") ORDER BY id",

    "INSERT INTO main.picks SELECT ours, task_key, schedule, latency_ms, trials, rival_hash, sizes, untuned_ms"
    " FROM source.picks JOIN offered ON theirs = job WHERE TRUE ORDER BY 1, 2, 7 ON CONFLICT DO UPDATE SET"
    " (schedule, latency_ms, trials, rival_hash, untuned_ms) = (excluded.schedule, excluded.latency_ms,"
    "  excluded.trials, excluded.rival_hash, excluded.untuned_ms) WHERE ?1 OR excluded.trials > trials",

    TAKE_BESTS("is_taken AND is_same"),
    TAKE_BESTS("coalesce(is_taken AND NOT is_same, TRUE)"), /* last, since its rows are counted */
};

tn_status merge_attach(Database *db, Database *source, Error *err) {
    TRY(sql_script(db, "ATTACH '' AS source", err));
    return sql_copy(db, "source", source, err);
}

/* To get a path's file name, the rtrim removes every character but '/' from its end, which leaves the folder,
 * and the substr skips that. */
tn_status merge_anonymize(Database *db, Error *err) {
    return sql_script(
        db,
        "UPDATE source.job_states SET model = substr(model, length(rtrim(model, replace(model, '/', ''))) + 1);"
        "UPDATE source.records SET runner = iif(runner IN ('" RUNNER_LOCAL
        "', '" RUNNER_LOCAL RUNNER_EMULATED_MARK "'), runner,"
        " 'remote' || iif(instr(runner, '" RUNNER_EMULATED_MARK "'), '" RUNNER_EMULATED_MARK "', ''))"
        " WHERE id IN (SELECT record FROM source.incumbents)",
        err);
}

static tn_status merge_tables(Database *db, MergeKind kind, Merged *merged, Error *err) {
    for (size_t s = 0; s < G_N_ELEMENTS(STEPS); s++)
        TRY(sql_run(db, err, STEPS[s], "nn", kind != MERGE_FILE, kind == MERGE_PULLED_BEST));
    merged->bests = sqlite3_changes64(db->connection);
    TRY(sql_query(db, sql_read_integer, &merged->records, err, "SELECT count(*) FROM fresh", ""));
    return sql_script(db, "DROP TABLE offered; DROP TABLE fresh; DROP TABLE both_best", err);
}

tn_status merge_attached(Database *db, MergeKind kind, Merged *merged, Error *err) {
    TRY(sql_begin(db, err));
    return sql_finish(db, merge_tables(db, kind, merged, err), err);
}

tn_status db_merge(Database *db, Database *source, MergeKind kind, Merged *merged, Error *err) {
    tn_status status = merge_attach(db, source, err);
    if (status == TN_OK && kind == MERGE_PULLED_BEST)
        status = merge_anonymize(db, err);
    if (status == TN_OK)
        status = merge_attached(db, kind, merged, err);
    sqlite3_exec(db->connection, "DETACH source", NULL, NULL, NULL);
    return status;
}
