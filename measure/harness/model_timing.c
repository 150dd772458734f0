/* Every schedule was checked as a trial, so none is here: inputs are zeros, and weights a filler. */
#include "measure/harness/model_timing.h"

#include "measure/harness/stalls.h"
#include "measure/harness/timing.h"
#include "measure/process/machine.h"

#include <math.h>
#include <string.h>

enum { MAX_RUNS_PER_TURN = 2000 };
static const double TURN_MS = 1;
static const double WARM_UP_BELOW_MS = 30; /* a longer run has lost its own code from the caches anyway */
static const double WINNING_RATIO = 0.99, WINNING_SHARE = 0.7;
static const double MAX_LOST_SHARE = 0.1; /* of a turn, for any thread; with more, the turn is disturbed */
/* Disturbed turns may take as long as all the rounds should, and this much more to outlast a short burst. */
static const double EXTRA_RETAKE_MS = 2000;

/* Some runs of one configuration. */
typedef struct {
    const Harness *harness;
    double *spent_ms; /* by kernel */
    StallWatch *watch;
    double started_ms;
    bool is_first_run, is_last_run;
    double clock_ms; /* thread 0's, after the last call */
} ModelRuns;

/* What all the turns of a bundle share. */
typedef struct {
    const Harness *harness;
    const void **inputs;
    void **outputs;
    StallWatch *watch;
    double retake_budget_ms; /* what is left of it */
    double lost_share;       /* of the last turn */
} ModelTurns;

static int timed_runs(double model_ms) {
    return (int)fmin(ceil(TURN_MS / model_ms), MAX_RUNS_PER_TURN);
}

static bool warms_up(double model_ms) {
    return model_ms < WARM_UP_BELOW_MS;
}

double model_timing_turn_ms(double model_ms) {
    return (timed_runs(model_ms) + warms_up(model_ms)) * model_ms;
}

static int count_tasks(const tuned_plan *plan) {
    return plan->kernel_count / plan->variant_count;
}

/* The waking of the threads counts towards the first call. */
static void clock_call(void *context, int call, void *const arguments[]) {
    (void)arguments;
    ModelRuns *runs = context;
    if (call < 0)
        return;

    double before_ms = runs->clock_ms;
    runs->clock_ms = machine_now_ms();
    runs->spent_ms[tuned_plan_calls(runs->harness->bundle->plan)[call].kernel] += runs->clock_ms - before_ms;
}

static int execute_watched(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    ModelRuns *runs = context;
    if (runs->is_first_run)
        stall_watch_start(runs->watch, thread, runs->started_ms);
    tuned_session_execute(runs->harness->session, thread, nthreads,
                          stall_watch_barrier(runs->watch, thread, barrier));
    if (runs->is_last_run)
        stall_watch_stop(runs->watch, thread);
    return 0;
}

/* Writes the configuration's part of `spent_ms`, and returns the time of all the runs. */
static double run_model(const ModelTurns *turns, int configuration, int count, double spent_ms[]) {
    tuned_session *session = turns->harness->session;
    int tasks = count_tasks(turns->harness->bundle->plan);
    memset(spent_ms + (ptrdiff_t)configuration * tasks, 0, (size_t)tasks * sizeof *spent_ms);
    ModelRuns runs = {turns->harness, spent_ms, .watch = turns->watch};
    tuned_session_select(session, configuration);
    tuned_session_bind(session, turns->inputs, turns->outputs);
    tuned_session_observe(session, &(tuned_observer){clock_call, &runs, .pauses_threads = false});

    runs.clock_ms = runs.started_ms = machine_now_ms();
    for (int run = 0; run < count; run++) {
        runs.is_first_run = run == 0;
        runs.is_last_run = run == count - 1;
        tuned_session_enter(session, execute_watched, &runs);
    }
    tuned_session_observe(session, NULL);
    return runs.clock_ms - runs.started_ms;
}

/* Returns false if the budget for retakes ran out before a turn was undisturbed. */
static bool take_turn(ModelTurns *turns, int configuration, bool is_first, double spent_ms[]) {
    double model_ms = turns->harness->bundle->model.expected_ms;
    for (; turns->retake_budget_ms > 0; is_first = false) {
        double started_ms = machine_now_ms();
        if (is_first || warms_up(model_ms))
            run_model(turns, configuration, 1, spent_ms);
        double turn_ms = run_model(turns, configuration, timed_runs(model_ms), spent_ms);
        turns->lost_share = stall_watch_lost_ms(turns->watch) / fmax(turn_ms, CLOCK_TICK_MS);
        if (turns->lost_share <= MAX_LOST_SHARE)
            return true;

        harness_spread_threads(turns->harness);
        turns->retake_budget_ms -= machine_now_ms() - started_ms;
    }
    return false;
}

/* The configurations go in the opposite order in every other round. */
static bool take_round(ModelTurns *turns, int round, double spent_ms[]) {
    int count = turns->harness->bundle->plan->variant_count;
    harness_spread_threads(turns->harness);
    for (int turn = 0; turn < count; turn++)
        if (!take_turn(turns, round % 2 ? count - 1 - turn : turn, round == 0, spent_ms))
            return false;
    return true;
}

/* By kernel. */
static int *count_calls(Arena *arena, const tuned_plan *plan) {
    int *calls = ARENA_NEW(arena, int, plan->kernel_count);
    for (int c = 0; c < plan->call_count; c++)
        calls[tuned_plan_calls(plan)[c].kernel]++;
    return calls;
}

static Measurement judge(const tuned_plan *plan, const double ms[], int rounds, int kernel) {
    int baseline = kernel % count_tasks(plan), wins = 0;
    double own[MAX_MODEL_ROUNDS], ratios[MAX_MODEL_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        own[round] = ms[round * plan->kernel_count + kernel];
        ratios[round] = own[round] / ms[round * plan->kernel_count + baseline];
        wins += ratios[round] < 1;
    }

    Timing timing = timing_summarise(own, rounds);
    timing.ratio = timing_quantile(ratios, rounds, 0.5);
    timing.leads = timing.ratio < WINNING_RATIO && wins >= WINNING_SHARE * rounds;
    return (Measurement){.timing = timing};
}

/* Disturbances hit a few calls of every run, so the calls' medians add up to less than the median run. This
 * scales the results of the configuration whose kernels start at `first`, so that they add up to it. */
static void scale_to_whole(const tuned_plan *plan, const double ms[], int rounds, const int calls[],
                           int first, Measurement results[]) {
    double runs_ms[MAX_MODEL_ROUNDS] = {0}, sum_ms = 0;
    int end = first + count_tasks(plan);
    for (int k = first; k < end; k++) {
        sum_ms += calls[k] * results[k].timing.latency_ms;
        for (int round = 0; round < rounds; round++)
            runs_ms[round] += calls[k] * ms[round * plan->kernel_count + k];
    }

    double scale = timing_quantile(runs_ms, rounds, 0.5) / sum_ms;
    for (int k = first; k < end; k++)
        results[k].comparable_ms = results[k].timing.latency_ms * scale;
}

void model_timing_judge(const tuned_plan *plan, const double ms[], int rounds, Measurement results[]) {
    g_autoptr(Arena) arena = arena_new();
    const int *calls = count_calls(arena, plan);
    for (int k = 0; k < plan->kernel_count; k++)
        results[k] = judge(plan, ms, rounds, k);
    for (int first = 0; first < plan->kernel_count; first += count_tasks(plan))
        scale_to_whole(plan, ms, rounds, calls, first, results);
}

/* All inputs share the zeros at the start of `region`, and the outputs follow. Every configuration has the
 * tensors of the first. */
static tn_status place_tensors(Arena *arena, ModelTurns *turns, Region *region, Error *err) {
    const tuned_plan *plan = turns->harness->bundle->plan;
    const tuned_buffer *inputs = &tuned_plan_buffers(plan)[tuned_plan_variants(plan)->first_buffer],
                       *outputs = inputs + plan->input_count;
    size_t input_bytes = 0, output_bytes = 0;
    for (int i = 0; i < plan->input_count; i++)
        input_bytes = MAX(input_bytes, region_aligned(inputs[i].bytes));
    for (int o = 0; o < plan->output_count; o++)
        output_bytes += region_aligned(outputs[o].bytes);
    TRY(region_map(region, input_bytes + output_bytes, err));
    memset(region->start, 0, region->bytes);

    turns->inputs = ARENA_NEW(arena, const void *, plan->input_count);
    turns->outputs = ARENA_NEW(arena, void *, plan->output_count);
    for (int i = 0; i < plan->input_count; i++)
        turns->inputs[i] = region->start;
    char *next = region->start + input_bytes;
    for (int o = 0; o < plan->output_count; next += region_aligned(outputs[o++].bytes))
        turns->outputs[o] = next;
    return TN_OK;
}

tn_status model_timing_run(const Harness *harness, Measurement results[], Error *err) {
    const tuned_plan *plan = harness->bundle->plan;
    const ModelTiming *model = &harness->bundle->model;
    g_autoptr(Arena) arena = arena_new();
    g_auto(Region) tensors = {0};
    double undisturbed_ms = model->rounds * plan->variant_count * model_timing_turn_ms(model->expected_ms);
    ModelTurns turns = {.harness = harness,
                        .watch = stall_watch_new(arena, plan->threads),
                        .retake_budget_ms = undisturbed_ms + EXTRA_RETAKE_MS};
    TRY(place_tensors(arena, &turns, &tensors, err));

    int count = plan->kernel_count, runs = timed_runs(model->expected_ms), rounds = 0;
    const int *calls = count_calls(arena, plan);
    size_t times = (size_t)model->rounds * (size_t)count;
    double *ms = ARENA_NEW(arena, double, times);
    for (double *own = ms; rounds < model->rounds && take_round(&turns, rounds, own); rounds++, own += count)
        for (int k = 0; k < count; k++)
            own[k] = fmax(own[k] / runs / MAX(calls[k], 1), CLOCK_TICK_MS);
    if (rounds < MIN(model->rounds, MIN_MODEL_ROUNDS))
        return error_set(err,
                         "the machine is too busy: a thread was kept from its core for %.0f%% of the time",
                         100 * fmin(turns.lost_share, 1));

    model_timing_judge(plan, ms, rounds, results);
    return TN_OK;
}
