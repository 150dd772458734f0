/* Reads a job's view of its tasks from the database: their records, their bests, and the job's picks. */
#include "db/records.h"
#include "scheduler/job/state.h"

#include <string.h>

/* The search of a resumed job learns from a sample of the existing records. The tasks share RECORDS_READ
 * equally, but each gets at least MIN_RECORDS_READ. */
enum { RECORDS_READ = 6000, MIN_RECORDS_READ = 128 };

static void count_failures(Job *job, int t, FailureCount failures) {
    for (Outcome outcome = OUTCOME_OK + 1; outcome < OUTCOME_COUNT; outcome++) {
        FailureTally *tally = &job->status.failures[outcome];
        if (!g_str_equal(failures.status, outcome_name(outcome)))
            continue;
        if (tally->count == 0)
            tally->example = arena_printf(job->arena, "%s", failures.example);
        tally->count += failures.count;
        job->tasks[t].failures += failures.count;
    }
}

/* Counts a record in the task's status and progress, and queues it for the search. */
static void take_record(Job *job, int t, const Record *record) {
    size_t bytes = strlen(record->schedule) + 1;
    Observation *seen = g_malloc(sizeof *seen + bytes);
    *seen = (Observation){t, record->comparable_ms};
    memcpy(seen->schedule, record->schedule, bytes);
    g_ptr_array_add(job->observations, seen);

    task_progress_add_trial(&job->progress[t], record->comparable_ms);
    job->states[t].last_record = record->id;
    job->tasks[t].trials++;
    count_failures(job, t, (FailureCount){record->status, record->error, 1});
}

void job_set_latency(Job *job, int t, double latency_ms) {
    const TaskState *state = &job->states[t];
    job->tasks[t].latency_ms = job->progress[t].latency_ms = latency_ms;
    job->tasks[t].default_ms = db_untuned_ms(
        latency_ms, (RecordTime){state->best.comparable_ms, state->best.is_cold}, state->untuned.time);
}

tn_status job_read_new_records(Job *job, int t, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    TaskState *state = &job->states[t];
    Record *records = NULL;
    int count = 0;
    BestRecord best;
    TRY(db_records(job->db, arena, job_task_in_setting(job, t), state->last_record, &records, &count, err));
    for (int r = 0; r < count; r++)
        take_record(job, t, &records[r]);

    TRY(job_read_default(job, t, err));
    TRY(db_best(job->db, arena, job_task_in_setting(job, t), &best, err));
    if (!best.trial)
        return TN_OK;

    if (best.trial != state->best.record)
        job_note_load(job, t, best.schedule);
    g_free(state->best.schedule);
    state->best.record = best.trial;
    state->best.schedule = g_strdup(best.schedule);
    state->best.comparable_ms = best.comparable_ms;
    state->best.is_cold = g_str_equal(best.cache_mode, job_cache_mode(true));
    job_set_latency(job, t, best.latency_ms);
    return TN_OK;
}

tn_status job_read_history(Job *job, int t, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    int limit = MAX(RECORDS_READ / job->spec->sized.count, MIN_RECORDS_READ);
    History history;
    TRY(db_history(job->db, arena, job_task_in_setting(job, t), limit, &history, err));

    for (int r = 0; r < history.sample_count; r++)
        take_record(job, t, &history.sample[r]);
    for (int kind = 0; kind < history.failure_kinds; kind++)
        count_failures(job, t, history.failures[kind]);

    job->tasks[t].trials = job->progress[t].trials = history.trials;
    job->states[t].last_record = history.last_record;
    job->states[t].has_unread = history.sample_count < history.trials;
    TRY(db_limit(job->db, job->arena, job->id, job_task_in_setting(job, t), &job->tasks[t].limit, err));
    return job_read_new_records(job, t, err);
}

tn_status job_read_picks(Job *job, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    StoredJob stored = job_describe(arena, job->spec);
    Pick *picks = NULL;
    TRY(db_picks(job->db, arena, &stored, &picks, err));
    const TaskInModel *in_model = job->spec->sized.in_model;
    for (int t = 0; t < job->spec->workload->task_count; t++) {
        const Pick *pick = in_model[t].sized < 0 ? NULL : &picks[in_model[t].sized];
        if (!pick || !pick->is_current || pick->trials < job->status.trials_done)
            return TN_OK;
    }

    job->status.has_picks = true;
    for (int t = 0; t < job->spec->workload->task_count; t++) {
        int sized = in_model[t].sized;
        job_set_latency(job, sized, picks[sized].latency_ms);
        job->tasks[sized].default_ms = picks[sized].untuned_ms;
        job_note_load(job, sized, picks[sized].schedule);
    }
    return TN_OK;
}

tn_status job_load_hints(Job *job, TrialBatch *batch, Error *err) {
    int t = batch->task;
    BatchHints *hints = &batch->hints;
    if (job->states[t].has_unread)
        TRY(db_schedule_digests(job->db, batch->arena, job_task_in_setting(job, t), &hints->tried,
                                &hints->tried_count, err));
    job->states[t].has_unread = false;

    NearRecord *records = NULL;
    TRY(db_best_nearby(job->db, batch->arena, job_task_in_setting(job, t), &records,
                       &hints->prior_record_count, err));
    hints->prior_records = ARENA_NEW(batch->arena, PriorRecord, hints->prior_record_count);
    for (int r = 0; r < hints->prior_record_count; r++)
        hints->prior_records[r] = (PriorRecord){records[r].task_text, records[r].schedule,
                                                records[r].is_of_other_setting, records[r].sizes};
    return TN_OK;
}
