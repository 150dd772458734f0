#include "scheduler/job/job.h"

#include "db/history.h"
#include "db/records.h"
#include "measure/process/machine.h"
#include "scheduler/job/allocation.h"
#include "te/text.h"

#include <math.h>
#include <string.h>

enum {
    /* Batches shrink with the budget, so that an average task is chosen this often... */
    BATCHES_PER_TASK = 3,
    SMALLEST_BATCH = 4, /* ...but each must be worth its link and its timing of the incumbent */
    /* Of the records that a job finds, its search learns from so many: of all tasks, or else of each. */
    RECORDS_READ = 6000,
    MIN_RECORDS_READ = 128,
    DESCENT_AFTER_TRIALS = 24, /* with no gain; then every so many */
    MAX_TWINS = 64,            /* in a row; then a task counts as exhausted */
};
static const double DESCENT_SHARE = 0.1; /* of a job's trials: the last */
/* In the smoothed latency of a best schedule. Disturbances only add time, so slow timings count for less. */
static const double FASTER_TIMING_SHARE = 0.3, SLOWER_TIMING_SHARE = 0.1, SLOWEST_CREDIBLE_RATIO = 1.2;

/* The job's private view of a task's records. */
typedef struct {
    int64_t last_record, best;
    char *best_schedule;
    double best_comparable_ms, default_comparable_ms;
    bool is_cold;
    int twins;        /* since the last candidate with new machine code */
    bool has_unread;  /* records that the search has not heard of */
    int descended_at; /* its trials by then */
} Standing;

/* A trial that was dispatched and has no result yet. */
typedef struct {
    int64_t id;
    Batch *batch;
    const Proposal *proposal;
    uint64_t code_digest;
} Ticket;

struct Job {
    Arena *arena;
    Database *db;
    const JobSpec *spec;
    int64_t id, last_ticket;
    int rounds;
    double trials_in_time; /* the total that it is likely to have when its time is up */
    size_t weight_bytes;   /* that a run of the tuned model is likely to read */
    double seconds_before, started_ms;
    JobStatus status;
    TaskStatus *tasks;
    Prospect *prospects;
    Standing *standings;
    GPtrArray *observations, *batches;
    GHashTable *tickets; /* by id */
};

static const char *cache_mode(bool is_cold) {
    return is_cold ? "cold" : "warm";
}

static TaskIn task_in(const Job *job, int t) {
    return (TaskIn){job->tasks[t].task->key, &job->spec->setting};
}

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

static void take_record(Job *job, int t, const Record *record) {
    size_t bytes = strlen(record->schedule) + 1;
    Observation *seen = g_malloc(sizeof *seen + bytes);
    *seen = (Observation){t, record->comparable_ms};
    memcpy(seen->schedule, record->schedule, bytes);
    g_ptr_array_add(job->observations, seen);

    prospect_add_trial(&job->prospects[t], record->comparable_ms);
    job->standings[t].last_record = record->id;
    if (g_str_equal(record->origin, "default")) {
        job->standings[t].default_comparable_ms = record->comparable_ms;
        job->tasks[t].default_schedule =
            record->comparable_ms > 0 ? arena_printf(job->arena, "%s", record->schedule) : NULL;
    }
    job->tasks[t].trials++;
    count_failures(job, t, (FailureCount){record->status, record->error, 1});
}

static void set_latency(Job *job, int t, double latency_ms) {
    const Standing *standing = &job->standings[t];
    job->tasks[t].latency_ms = job->prospects[t].latency_ms = latency_ms;
    /* A long chain of wins overstates their product, so the default's own time caps it. */
    double by_ratio_ms = latency_ms * standing->default_comparable_ms / standing->best_comparable_ms;
    job->tasks[t].default_ms = fmin(by_ratio_ms, fmax(standing->default_comparable_ms, latency_ms));
}

/* Reads the task's new records, whichever process wrote them. */
static tn_status catch_up(Job *job, int t, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Standing *standing = &job->standings[t];
    const char *key = job->tasks[t].task->key;
    Record *records = NULL;
    int count = 0;
    BestRecord best;
    TRY(db_records(job->db, arena, task_in(job, t), standing->last_record, &records, &count, err));
    for (int r = 0; r < count; r++)
        take_record(job, t, &records[r]);
    TRY(db_best(job->db, arena, key, &job->spec->setting, &best, err));
    if (!best.trial)
        return TN_OK;
    g_free(standing->best_schedule);
    standing->best = best.trial;
    standing->best_schedule = g_strdup(best.schedule);
    standing->best_comparable_ms = best.comparable_ms;
    standing->is_cold = g_str_equal(best.cache_mode, cache_mode(true));
    set_latency(job, t, best.latency_ms);
    return TN_OK;
}

static tn_status read_history(Job *job, int t, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    int most = MAX(RECORDS_READ / job->spec->workload->task_count, MIN_RECORDS_READ);
    History history;
    TRY(db_history(job->db, arena, task_in(job, t), most, &history, err));
    for (int r = 0; r < history.sample_count; r++)
        take_record(job, t, &history.sample[r]);
    for (int kind = 0; kind < history.failure_kinds; kind++)
        count_failures(job, t, history.failures[kind]);
    job->tasks[t].trials = job->prospects[t].trials = history.trials;
    job->standings[t].last_record = history.last_record;
    job->standings[t].has_unread = history.sample_count < history.trials;
    return catch_up(job, t, err);
}

/* Latencies from inside the model replace those from trials, if nothing has happened since. */
static tn_status read_picks(Job *job, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    StoredJob stored = job_describe(arena, job->spec);
    Pick *picks = NULL;
    TRY(db_picks(job->db, arena, &stored, &picks, err));
    for (int t = 0; t < stored.task_count; t++)
        if (!picks[t].is_current || picks[t].trials < job->status.trials_done)
            return TN_OK;
    job->status.has_picks = true;
    for (int t = 0; t < stored.task_count; t++)
        set_latency(job, t, picks[t].latency_ms);
    return TN_OK;
}

StoredJob job_describe(Arena *arena, const JobSpec *spec) {
    const Workload *workload = spec->workload;
    StoredTask *tasks = ARENA_NEW(arena, StoredTask, workload->task_count);
    for (int t = 0; t < workload->task_count; t++) {
        const Task *task = &workload->tasks[t];
        tasks[t] =
            (StoredTask){task->key, task->name, te_print(arena, task->program), task->weight, task->flops};
    }
    return (StoredJob){workload->name, tasks, workload->task_count, spec->setting, spec->trials};
}

static tn_status store_job(Job *job, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    StoredJob stored = job_describe(arena, job->spec);
    JobTotals totals = {0};
    TRY(db_start_job(job->db, &stored, &job->id, &totals, err));
    job->status.trials_done = job->status.trials_before = totals.trials_done;
    job->rounds = totals.rounds;
    job->seconds_before = totals.seconds;
    return TN_OK;
}

static void batch_free(void *pointer) {
    Batch *batch = pointer;
    g_ptr_array_unref(batch->observations);
    arena_free(batch->arena);
}

tn_status job_open(Database *db, const JobSpec *spec, Job **result, Error *err) {
    Arena *arena = arena_new();
    int count = spec->workload->task_count;
    g_autoptr(Job) job = ARENA_NEW(arena, Job, 1);
    *job = (Job){.arena = arena,
                 .db = db,
                 .spec = spec,
                 .trials_in_time = INFINITY,
                 .weight_bytes = spec->workload->weight_bytes,
                 .started_ms = machine_now_ms(),
                 .tasks = ARENA_NEW(arena, TaskStatus, count),
                 .prospects = ARENA_NEW(arena, Prospect, count),
                 .standings = ARENA_NEW(arena, Standing, count),
                 .observations = g_ptr_array_new_with_free_func(g_free),
                 .batches = g_ptr_array_new_with_free_func(batch_free),
                 .tickets = g_hash_table_new(g_int64_hash, g_int64_equal)};
    job->status = (JobStatus){.spec = spec, .tasks = job->tasks};
    TRY(store_job(job, err));
    for (int t = 0; t < count; t++) {
        job->tasks[t].task = &spec->workload->tasks[t];
        job->prospects[t] = prospect_new(job->tasks[t].task, spec->target, spec->setting.threads);
        job->weight_bytes += (size_t)job->tasks[t].task->weight * job->prospects[t].derived_bytes;
        TRY(read_history(job, t, err));
    }
    TRY(read_picks(job, err));
    *result = g_steal_pointer(&job);
    return TN_OK;
}

void job_free(Job *job) {
    for (int t = 0; t < job->spec->workload->task_count; t++)
        g_free(job->standings[t].best_schedule);
    g_hash_table_unref(job->tickets);
    g_ptr_array_unref(job->batches);
    g_ptr_array_unref(job->observations);
    arena_free(job->arena);
}

const JobStatus *job_status(Job *job) {
    JobStatus *status = &job->status;
    status->timed_tasks = 0;
    status->estimated_ms = 0;
    for (int t = 0; t < job->spec->workload->task_count; t++) {
        status->timed_tasks += job->tasks[t].latency_ms > 0;
        status->estimated_ms += job->tasks[t].task->weight * job->tasks[t].latency_ms;
    }
    return status;
}

void job_forecast(Job *job, double trials) {
    job->trials_in_time = job->status.trials_done + trials;
}

static int likely_total(const Job *job) {
    return (int)fmin(job->spec->trials, job->trials_in_time);
}

/* A task's first batch is its default schedule alone, so that a model's time is known early and cheaply. */
static int batch_size(const Job *job, const Prospect *prospect) {
    if (prospect->trials + prospect->pending == 0)
        return 1;
    int share = likely_total(job) / (BATCHES_PER_TASK * job->spec->workload->task_count);
    return MIN(job->spec->batch_limit, MAX(share, SMALLEST_BATCH));
}

/* A descent comes at the job's end, and before a task that gains no more is given up. */
static bool take_descent(Job *job, int t, int planned) {
    const Prospect *prospect = &job->prospects[t];
    int *descended_at = &job->standings[t].descended_at;
    if (likely_total(job) - planned > DESCENT_SHARE * likely_total(job) &&
        MIN(prospect->trials_since_gain, prospect->trials - *descended_at) < DESCENT_AFTER_TRIALS)
        return false;
    *descended_at = prospect->trials + prospect->pending + job->spec->batch_limit;
    return true;
}

Batch *job_plan(Job *job) {
    int planned = job->status.trials_done;
    for (int t = 0; t < job->spec->workload->task_count; t++)
        planned += job->prospects[t].pending;
    int left = job->spec->trials - planned;
    int (*choose)(const Prospect[], int) =
        job->spec->without & PART_SCHEDULER ? allocation_take_turns : allocation_choose;
    int t = left > 0 ? choose(job->prospects, job->spec->workload->task_count) : -1;
    if (t < 0)
        return NULL;
    Arena *arena = arena_new();
    Batch *batch = ARENA_NEW(arena, Batch, 1);
    int size = batch_size(job, &job->prospects[t]);
    *batch = (Batch){.arena = arena,
                     .task = t,
                     .wanted = MIN(left, size),
                     .round = ++job->rounds,
                     .descends = take_descent(job, t, planned),
                     .observations = job->observations,
                     .proposals = ARENA_NEW(arena, Proposal, size)};
    job->observations = g_ptr_array_new_with_free_func(g_free);
    job->prospects[t].pending += batch->wanted;
    g_ptr_array_add(job->batches, batch);
    return batch;
}

tn_status job_brief(Job *job, Batch *batch, Error *err) {
    if (job->standings[batch->task].has_unread)
        TRY(db_schedule_digests(job->db, batch->arena, task_in(job, batch->task), &batch->tried,
                                &batch->tried_count, err));
    job->standings[batch->task].has_unread = false;
    NearRecord *records = NULL;
    TRY(db_best_nearby(job->db, batch->arena, job->tasks[batch->task].task->key, &job->spec->setting,
                       &records, &batch->precedent_count, err));
    batch->precedents = ARENA_NEW(batch->arena, PriorRecord, batch->precedent_count);
    for (int r = 0; r < batch->precedent_count; r++)
        batch->precedents[r] =
            (PriorRecord){records[r].task_text, records[r].schedule, records[r].is_of_other_setting};
    return TN_OK;
}

/* The search knows all older records, and proposes none of them. */
static bool was_just_recorded(const Job *job, int t, const char *schedule) {
    for (guint i = 0; i < job->observations->len; i++) {
        const Observation *seen = job->observations->pdata[i];
        if (seen->task == t && g_str_equal(seen->schedule, schedule))
            return true;
    }
    return false;
}

/* From here on, `wanted` is the number of the batch's trials that still hold some of the budget. */
static void release(Job *job, Batch *batch, int trials) {
    batch->wanted -= trials;
    job->prospects[batch->task].pending -= trials;
}

tn_status job_dispatch(Job *job, Batch *batch, Error *err) {
    int t = batch->task, count = 0;
    TRY(catch_up(job, t, err));
    job->prospects[t].is_closed |= batch->proposed == 0;
    Candidate *candidates = ARENA_NEW(batch->arena, Candidate, batch->proposed);
    for (const Proposal *proposal = batch->proposals; proposal < batch->proposals + batch->proposed;
         proposal++) {
        if (job->tasks[t].problem || was_just_recorded(job, t, proposal->schedule))
            continue;
        Ticket *ticket = ARENA_NEW(batch->arena, Ticket, 1);
        *ticket = (Ticket){++job->last_ticket, batch, proposal, 0};
        g_hash_table_insert(job->tickets, &ticket->id, ticket);
        candidates[count++] = (Candidate){ticket->id, proposal->schedule};
    }
    release(job, batch, batch->wanted - count);
    const Standing *standing = &job->standings[t];
    batch->incumbent = standing->best;
    batch->order = (Order){
        .task = job->tasks[t].task->program,
        .incumbent = standing->best ? arena_printf(batch->arena, "%s", standing->best_schedule) : NULL,
        .incumbent_ms = standing->best_comparable_ms,
        .model_weight_bytes = job->weight_bytes,
        .candidates = candidates,
        .count = count};
    return TN_OK;
}

static gboolean has_same_code(void *id, void *value, void *context) {
    (void)id;
    const Ticket *other = value, *own = context;
    return other != own && other->batch->task == own->batch->task && other->code_digest == own->code_digest;
}

tn_status job_note_code(Job *job, int64_t id, uint64_t digest, bool *is_twin, Error *err) {
    Ticket *ticket = g_hash_table_lookup(job->tickets, &id);
    ticket->code_digest = digest;
    TRY(db_has_code(job->db, task_in(job, ticket->batch->task), digest, is_twin, err));
    *is_twin |= g_hash_table_find(job->tickets, has_same_code, ticket) != NULL;
    int *twins = &job->standings[ticket->batch->task].twins;
    *twins = *is_twin ? *twins + 1 : 0;
    job->prospects[ticket->batch->task].is_closed |= *twins >= MAX_TWINS;
    if (*is_twin)
        g_hash_table_remove(job->tickets, &id);
    return TN_OK;
}

/* Comparing with the best as it is now makes the order of results irrelevant. A leader that had no rival
 * although its batch had an incumbent replaces that incumbent, which no longer compiles or runs. */
static bool becomes_best(const Standing *standing, const Batch *batch, const Measurement *result) {
    if (!result->timing.leads)
        return false;
    bool replaces_broken = result->timing.ratio == 0 && standing->best == batch->incumbent;
    return !standing->best || replaces_broken || result->comparable_ms < standing->best_comparable_ms;
}

static tn_status store_trial(Job *job, const Ticket *ticket, const char *runner, const Measurement *result,
                             Error *err) {
    const Standing *standing = &job->standings[ticket->batch->task];
    bool is_ok = result->outcome == OUTCOME_OK;
    g_autofree char *details = is_ok ? NULL : g_utf8_make_valid(result->error, -1);
    StoredTrial trial = {.task_key = job->tasks[ticket->batch->task].task->key,
                         .schedule = ticket->proposal->schedule,
                         .origin = ticket->proposal->origin,
                         .runner = runner,
                         .cache_mode = cache_mode(result->is_cold),
                         .status = outcome_name(result->outcome),
                         .error = details,
                         .latency_ms = is_ok ? result->timing.latency_ms : NAN,
                         .comparable_ms = is_ok ? result->comparable_ms : NAN,
                         .spread = is_ok ? result->timing.spread : NAN,
                         .predicted_ms = ticket->proposal->predicted_ms,
                         .code_digest = ticket->code_digest,
                         .repeats = result->timing.repeats,
                         .round = ticket->batch->round,
                         .wins = is_ok && becomes_best(standing, ticket->batch, result),
                         .rival = standing->best};
    return db_add_trial(job->db, job->id, job->spec->trials, &trial, &job->status.trials_done, err);
}

/* Each timing tells how fast the machine is at present, as milliseconds per comparable millisecond. The best
 * schedule's latency follows that slowly, and is thus no lucky sample. */
static double machine_pace(const Job *job, int t, const Measurement *result) {
    const Standing *standing = &job->standings[t];
    double pace = result->timing.latency_ms / result->comparable_ms;
    if (!standing->best || standing->is_cold != result->is_cold || result->timing.ratio == 0)
        return pace;
    double before = job->tasks[t].latency_ms / standing->best_comparable_ms;
    double share = pace < before ? FASTER_TIMING_SHARE : SLOWER_TIMING_SHARE;
    return before + share * (fmin(pace, SLOWEST_CREDIBLE_RATIO * before) - before);
}

tn_status job_accept(Job *job, int64_t id, const char *runner, const Measurement *result, Error *err) {
    const Ticket *ticket = g_hash_table_lookup(job->tickets, &id);
    if (!ticket)
        return TN_OK;
    int t = ticket->batch->task;
    Standing *standing = &job->standings[t];
    double pace = result->outcome == OUTCOME_OK ? machine_pace(job, t, result) : 0;
    /* No gain is believed beyond what the clock has shown. */
    double least_ms = fmin(result->timing.latency_ms, job->tasks[t].latency_ms);
    int64_t best_before = standing->best;
    TRY(store_trial(job, ticket, runner, result, err));
    job->status.has_picks = job->status.has_raced_defaults = false;
    job->status.selection_problem = NULL;
    g_hash_table_remove(job->tickets, &id);
    release(job, ticket->batch, 1);
    TRY(catch_up(job, t, err));
    if (pace == 0 || !standing->best)
        return TN_OK;
    standing->is_cold = result->is_cold;
    set_latency(job, t,
                fmax(pace * standing->best_comparable_ms, standing->best == best_before ? 0 : least_ms));
    return db_retime_best(job->db, standing->best, job->tasks[t].latency_ms, cache_mode(result->is_cold),
                          err);
}

void job_abandon_task(Job *job, int task, const char *problem) {
    job->prospects[task].is_closed = true;
    job->tasks[task].problem = arena_printf(job->arena, "%s", problem);
}

static tn_status store_progress(Job *job, Error *err) {
    const JobStatus *status = job_status(job);
    return db_add_progress(
        job->db, job->id, status->trials_done,
        job->seconds_before + (machine_now_ms() - job->started_ms) / 1e3,
        status->timed_tasks == job->spec->workload->task_count ? status->estimated_ms : NAN, err);
}

tn_status job_close_batch(Job *job, Batch *batch, Error *err) {
    bool has_results = batch->wanted < batch->order.count;
    for (int c = 0; c < batch->order.count; c++)
        g_hash_table_remove(job->tickets, &batch->order.candidates[c].id);
    release(job, batch, batch->wanted);
    g_ptr_array_remove(job->batches, batch);
    return has_results ? store_progress(job, err) : TN_OK;
}

tn_status job_store_picks(Job *job, Pick picks[], const int64_t rivals[], const double gains[], Error *err) {
    for (int t = 0; t < job->spec->workload->task_count; t++)
        picks[t].trials = job->status.trials_done;
    TRY(db_store_picks(job->db, job->id, picks, rivals, job->spec->workload->task_count, err));
    TRY(read_picks(job, err));
    job->status.has_raced_defaults = job->status.has_picks;
    for (int t = 0; t < job->spec->workload->task_count; t++)
        job->tasks[t].default_ms = gains[t] * job->tasks[t].latency_ms;
    return store_progress(job, err);
}

void job_note_selection_problem(Job *job, const char *problem) {
    job->status.selection_problem = arena_printf(job->arena, "%s", problem);
}

void job_note_shortfall(Job *job, const char *shortfall) {
    job->status.shortfall = arena_printf(job->arena, "%s", shortfall);
}

const char *job_end_name(JobEnd end) {
    static const char *const STATES[] = {[JOB_DONE] = "done",           [JOB_EXHAUSTED] = "exhausted",
                                         [JOB_OUT_OF_TIME] = "stopped", [JOB_INTERRUPTED] = "interrupted",
                                         [JOB_CANCELLED] = "cancelled", [JOB_FAILED] = "failed"};
    return STATES[end];
}
