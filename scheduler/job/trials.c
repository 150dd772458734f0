/* A batch's trials, from their ids to their stored results. */
#include "scheduler/job/state.h"

#include <math.h>

/* A task counts as exhausted once this many candidates in a row compile to machine code that it has had. */
enum { MAX_DUPLICATES_IN_ROW = 64 };

/* The weight of a new timing in the moving average of the machine's pace. Disturbances only add time, so a
 * slower timing weighs less than a faster one, and is first capped at a multiple of the average. */
static const double FASTER_TIMING_SHARE = 0.3, SLOWER_TIMING_SHARE = 0.1, SLOWEST_CREDIBLE_RATIO = 1.2;

/* A trial that was issued and has no result yet. It lives in its batch's arena. */
typedef struct {
    int64_t id;
    TrialBatch *batch;
    const Proposal *proposal;
    uint64_t code_digest; /* 0 until it is compiled */
} PendingTrial;

/* Whether the schedule is among the records that the search has yet to hear of. It knows all older ones, and
 * proposes none of them. */
static bool was_just_recorded(const Job *job, int t, const char *schedule) {
    for (guint i = 0; i < job->observations->len; i++) {
        const Observation *seen = job->observations->pdata[i];
        if (seen->task == t && g_str_equal(seen->schedule, schedule))
            return true;
    }
    return false;
}

tn_status job_issue_trials(Job *job, TrialBatch *batch, Error *err) {
    int t = batch->task, count = 0;
    TRY(job_read_new_records(job, t, err));
    TRY(job_take_defaults(job, batch, err));
    job->progress[t].is_closed |= batch->proposals.count == 0;
    job->rates = batch->proposals.rates;
    job->has_rates = true;

    OrderedTrial *candidates = ARENA_NEW(batch->arena, OrderedTrial, batch->proposals.count);
    for (int p = 0; p < batch->proposals.count; p++) {
        const Proposal *proposal = &batch->proposals.items[p];
        if (job->tasks[t].problem || was_just_recorded(job, t, proposal->schedule))
            continue;
        PendingTrial *pending = ARENA_NEW(batch->arena, PendingTrial, 1);
        *pending = (PendingTrial){++job->last_trial_id, batch, proposal, 0};
        g_hash_table_insert(job->pending_trials, &pending->id, pending);
        candidates[count++] = (OrderedTrial){pending->id, proposal->schedule};
    }
    job_unreserve(job, batch, batch->reserved - count);

    const TaskState *state = &job->states[t];
    batch->incumbent = state->best.record;
    batch->order = (Order){
        .task = job->tasks[t].sized->task.program,
        .sizes = job->tasks[t].sized->sizes,
        .incumbent = state->best.record ? arena_printf(batch->arena, "%s", state->best.schedule) : NULL,
        .incumbent_ms = state->best.comparable_ms,
        .model_weight_bytes = job->weight_bytes,
        .candidates = candidates,
        .count = count};
    return TN_OK;
}

static gboolean has_same_code(void *id, void *value, void *context) {
    (void)id;
    const PendingTrial *other = value, *own = context;
    return other != own && other->batch->task == own->batch->task && other->code_digest == own->code_digest;
}

tn_status job_note_code(Job *job, int64_t id, uint64_t digest, bool *is_duplicate, Error *err) {
    PendingTrial *pending = g_hash_table_lookup(job->pending_trials, &id);
    pending->code_digest = digest;
    int t = pending->batch->task;
    const char *recorded = NULL;
    g_autoptr(Arena) arena = arena_new();
    TRY(db_schedule_with_code(job->db, arena, job_task_in_setting(job, t), digest, &recorded, err));
    if (recorded && g_strcmp0(pending->proposal->schedule, job->states[t].untuned.schedule) == 0)
        TRY(job_set_default(job, t, recorded, err));
    *is_duplicate = recorded || g_hash_table_find(job->pending_trials, has_same_code, pending) != NULL;

    int *in_row = &job->states[t].duplicates_in_row;
    *in_row = *is_duplicate ? *in_row + 1 : 0;
    job->progress[t].is_closed |= *in_row >= MAX_DUPLICATES_IN_ROW;
    if (*is_duplicate)
        g_hash_table_remove(job->pending_trials, &id);
    return TN_OK;
}

/* The result is compared with the task's best as it is now, and not with the batch's incumbent, so the order
 * of results does not matter. There is one exception. If the batch's incumbent is still the best, and the
 * result has no ratio to it, then the incumbent no longer compiles or runs, and is replaced whatever its
 * time. */
static bool becomes_best(const TaskState *state, const TrialBatch *batch, const Measurement *result) {
    if (!result->timing.leads)
        return false;
    bool replaces_broken = result->timing.ratio == 0 && state->best.record == batch->incumbent;
    return !state->best.record || replaces_broken || result->comparable_ms < state->best.comparable_ms;
}

static tn_status store_trial(Job *job, const PendingTrial *pending, const char *runner,
                             const Measurement *result, Error *err) {
    const TaskState *state = &job->states[pending->batch->task];
    bool is_ok = result->outcome == OUTCOME_OK;
    g_autofree char *details = is_ok ? NULL : g_utf8_make_valid(result->error, -1);
    TaskIn task = job_task_in_setting(job, pending->batch->task);
    StoredTrial trial = {.task_key = task.key,
                         .sizes = task.sizes,
                         .schedule = pending->proposal->schedule,
                         .origin = pending->proposal->origin,
                         .runner = runner,
                         .cache_mode = job_cache_mode(result->is_cold),
                         .status = outcome_name(result->outcome),
                         .error = details,
                         .latency_ms = is_ok ? result->timing.latency_ms : NAN,
                         .comparable_ms = is_ok ? result->comparable_ms : NAN,
                         .spread = is_ok ? result->timing.spread : NAN,
                         .predicted_ms = pending->proposal->predicted_ms,
                         .code_digest = pending->code_digest,
                         .repeats = result->timing.repeats,
                         .round = pending->batch->round,
                         .wins = is_ok && becomes_best(state, pending->batch, result),
                         .incumbent = state->best.record};
    return db_add_trial(job->db, job->id, job->spec->trials, &trial, &job->status.trials_done, err);
}

/* How fast the machine is at present, in measured milliseconds per comparable millisecond. Each timing moves
 * this only a little. The best schedule's latency is derived from it, and so does not rest on one lucky
 * sample. */
static double machine_pace(const Job *job, int t, const Measurement *result) {
    const TaskState *state = &job->states[t];
    double pace = result->timing.latency_ms / result->comparable_ms;
    if (!state->best.record || state->best.is_cold != result->is_cold || result->timing.ratio == 0)
        return pace;
    double before = job->tasks[t].latency_ms / state->best.comparable_ms;
    double share = pace < before ? FASTER_TIMING_SHARE : SLOWER_TIMING_SHARE;
    return before + share * (fmin(pace, SLOWEST_CREDIBLE_RATIO * before) - before);
}

tn_status job_accept(Job *job, int64_t id, const char *runner, const Measurement *result, Error *err) {
    const PendingTrial *pending = g_hash_table_lookup(job->pending_trials, &id);
    if (!pending)
        return TN_OK;

    int t = pending->batch->task;
    TaskState *state = &job->states[t];
    double pace = result->outcome == OUTCOME_OK ? machine_pace(job, t, result) : 0;
    /* A new best gets no latency below both its own measured time and the previous best's. */
    double least_ms = fmin(result->timing.latency_ms, job->tasks[t].latency_ms);
    int64_t best_before = state->best.record;

    TRY(store_trial(job, pending, runner, result, err));
    job->status.has_picks = false;
    job->status.selection_problem = NULL;
    g_hash_table_remove(job->pending_trials, &id);
    job_unreserve(job, pending->batch, 1);

    TRY(job_read_new_records(job, t, err));
    if (pace == 0 || !state->best.record)
        return TN_OK;

    state->best.is_cold = result->is_cold;
    job_set_latency(job, t,
                    fmax(pace * state->best.comparable_ms, state->best.record == best_before ? 0 : least_ms));
    return db_retime_best(job->db, state->best.record, job->tasks[t].latency_ms,
                          job_cache_mode(result->is_cold), err);
}

tn_status job_close_batch(Job *job, TrialBatch *batch, Error *err) {
    bool has_results = batch->reserved < batch->order.count;
    for (int c = 0; c < batch->order.count; c++)
        g_hash_table_remove(job->pending_trials, &batch->order.candidates[c].id);

    job_unreserve(job, batch, batch->reserved);
    g_ptr_array_remove(job->batches, batch);
    return has_results ? job_store_progress(job, err) : TN_OK;
}
