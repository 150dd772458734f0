/* Every schedule was checked as a trial, so none is here: inputs are zeros, and weights a filler. */
#include "measure/harness/contest.h"

#include "measure/harness/region.h"
#include "measure/harness/stalls.h"
#include "measure/process/machine.h"

#include <math.h>
#include <string.h>

enum { MAX_RUNS_PER_TURN = 2000 };
static const double TURN_MS = 1;
static const double WARM_UP_BELOW_MS = 30; /* a longer run has lost its own code from the caches anyway */
static const double WINNING_RATIO = 0.99, WINNING_SHARE = 0.7;
static const double CLOCK_TICK_MS = 1e-6;
static const double MAX_LOST_SHARE = 0.1; /* of a turn, for any thread; with more, the turn is disturbed */
/* Disturbed turns may take as long as all the rounds should, and this much more to outlast a short burst. */
static const double EXTRA_RETAKE_MS = 2000;

typedef struct {
    tuned_kernel *kernel;
    void **args;
    char *scratch;
    int candidate;
} Step;

typedef struct {
    const Step *steps;
    int count;
    double *spent_ms; /* by candidate */
    StallWatch *watch;
    double started_ms;
    bool is_first_run, is_last_run;
    double clock_ms; /* thread 0's, after its last step */
} Lap;

/* What all the turns of a bundle share. */
typedef struct {
    Rig *rig;
    const Contest *contest;
    const Step *steps;
    int tasks;
    StallWatch *watch;
    double retake_budget_ms; /* what is left of it */
    double lost_share;       /* of the last turn */
} Turns;

static int timed_runs(double model_ms) {
    return (int)fmin(ceil(TURN_MS / model_ms), MAX_RUNS_PER_TURN);
}

static bool warms_up(double model_ms) {
    return model_ms < WARM_UP_BELOW_MS;
}

double contest_turn_ms(double model_ms) {
    return (timed_runs(model_ms) + warms_up(model_ms)) * model_ms;
}

static int run_steps(void *context, int thread, int nthreads, tuned_barrier *pool_barrier) {
    Lap *lap = context;
    if (lap->is_first_run)
        stall_watch_start(lap->watch, thread, lap->started_ms);
    tuned_barrier *barrier = stall_watch_barrier(lap->watch, thread, pool_barrier);

    for (int s = 0; s < lap->count; s++) {
        const Step *step = &lap->steps[s];
        step->kernel(step->args, step->scratch, thread, nthreads, barrier);
        if (nthreads > 1)
            barrier->wait(barrier);
        if (thread == 0) {
            double before_ms = lap->clock_ms;
            lap->clock_ms = machine_now_ms();
            lap->spent_ms[step->candidate] += lap->clock_ms - before_ms;
        }
    }

    if (lap->is_last_run)
        stall_watch_stop(lap->watch, thread);
    return 0;
}

/* Writes the line-up's part of `spent_ms`, and returns the time of all the runs. */
static double run_model(const Turns *turns, int lineup, int runs, double spent_ms[]) {
    int count = turns->contest->stop_count;
    memset(spent_ms + (ptrdiff_t)lineup * turns->tasks, 0, (size_t)turns->tasks * sizeof *spent_ms);
    Lap lap = {.steps = turns->steps + (ptrdiff_t)lineup * count,
               .count = count,
               .spent_ms = spent_ms,
               .watch = turns->watch};

    lap.clock_ms = lap.started_ms = machine_now_ms();
    for (int run = 0; run < runs; run++) {
        lap.is_first_run = run == 0;
        lap.is_last_run = run == runs - 1;
        rig_run(turns->rig, run_steps, &lap);
    }
    return lap.clock_ms - lap.started_ms;
}

static tn_status resolve(Arena *arena, const Rig *rig, const Bundle *bundle, const Region regions[],
                         Step steps[], Error *err) {
    const Contest *contest = &bundle->contest;
    for (int s = 0; s < contest->lineup_count * contest->stop_count; s++) {
        const Stop *stop = &contest->stops[s];
        steps[s] = (Step){.args = ARENA_NEW(arena, void *, stop->place_count),
                          .scratch = regions[AREA_MEMORY].start + stop->scratch_offset,
                          .candidate = stop->candidate};
        TRY(rig_find_kernel(rig, bundle->candidates[stop->candidate].calls[0].kernel, &steps[s].kernel, err));
        for (int a = 0; a < stop->place_count; a++)
            if (stop->places[a].area != AREA_NONE)
                steps[s].args[a] = regions[stop->places[a].area].start + stop->places[a].offset;
    }
    return TN_OK;
}

static int *count_calls(Arena *arena, const Bundle *bundle) {
    int *calls = ARENA_NEW(arena, int, bundle->candidate_count);
    for (int s = 0; s < bundle->contest.lineup_count * bundle->contest.stop_count; s++)
        calls[bundle->contest.stops[s].candidate]++;
    return calls;
}

/* Returns false if the budget for retakes ran out before a turn was undisturbed. */
static bool take_turn(Turns *turns, int lineup, bool is_first, double spent_ms[]) {
    double model_ms = turns->contest->expected_ms;
    for (; turns->retake_budget_ms > 0; is_first = false) {
        double started_ms = machine_now_ms();
        if (is_first || warms_up(model_ms))
            run_model(turns, lineup, 1, spent_ms);
        double turn_ms = run_model(turns, lineup, timed_runs(model_ms), spent_ms);
        turns->lost_share = stall_watch_lost_ms(turns->watch) / fmax(turn_ms, CLOCK_TICK_MS);
        if (turns->lost_share <= MAX_LOST_SHARE)
            return true;

        rig_spread_threads(turns->rig);
        turns->retake_budget_ms -= machine_now_ms() - started_ms;
    }
    return false;
}

/* The line-ups go in the opposite order in every other round. */
static bool take_round(Turns *turns, int round, double spent_ms[]) {
    int count = turns->contest->lineup_count;
    rig_spread_threads(turns->rig);
    for (int turn = 0; turn < count; turn++)
        if (!take_turn(turns, round % 2 ? count - 1 - turn : turn, round == 0, spent_ms))
            return false;
    return true;
}

static Measurement judge(const Bundle *bundle, const double ms[], int candidate, int defender) {
    int rounds = bundle->contest.rounds, wins = 0;
    double own[CONTEST_MAX_ROUNDS], ratios[CONTEST_MAX_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        own[round] = ms[round * bundle->candidate_count + candidate];
        ratios[round] = own[round] / ms[round * bundle->candidate_count + defender];
        wins += ratios[round] < 1;
    }
    Timing timing = timing_summarise(own, rounds);
    timing.ratio = timing_quantile(ratios, rounds, 0.5);
    timing.leads = timing.ratio < WINNING_RATIO && wins >= WINNING_SHARE * rounds;
    return (Measurement){.timing = timing};
}

/* Disturbances hit a few calls of every run, so the calls' medians add up to less than the median run. */
static void scale_to_whole(const Bundle *bundle, const double ms[], const int calls[], int first, int end,
                           Measurement results[]) {
    double runs_ms[CONTEST_MAX_ROUNDS] = {0}, sum_ms = 0;
    for (int c = first; c < end; c++) {
        sum_ms += calls[c] * results[c].timing.latency_ms;
        for (int round = 0; round < bundle->contest.rounds; round++)
            runs_ms[round] += calls[c] * ms[round * bundle->candidate_count + c];
    }
    double scale = timing_quantile(runs_ms, bundle->contest.rounds, 0.5) / sum_ms;
    for (int c = first; c < end; c++)
        results[c].comparable_ms = results[c].timing.latency_ms * scale;
}

void contest_judge(const Bundle *bundle, const double ms[], Measurement results[]) {
    g_autoptr(Arena) arena = arena_new();
    const int *calls = count_calls(arena, bundle);
    int tasks = bundle->candidate_count / bundle->contest.lineup_count;
    for (int c = 0; c < bundle->candidate_count; c++)
        results[c] = judge(bundle, ms, c, c % tasks);
    for (int first = 0; first < bundle->candidate_count; first += tasks)
        scale_to_whole(bundle, ms, calls, first, first + tasks, results);
}

static tn_status time_and_judge(Arena *arena, Rig *rig, const Bundle *bundle, const Step steps[],
                                Measurement results[], Error *err) {
    const Contest *contest = &bundle->contest;
    double planned_ms = contest->rounds * contest->lineup_count * contest_turn_ms(contest->expected_ms);
    Turns turns = {.rig = rig,
                   .contest = contest,
                   .steps = steps,
                   .tasks = bundle->candidate_count / contest->lineup_count,
                   .watch = stall_watch_new(arena, bundle->threads),
                   .retake_budget_ms = planned_ms + EXTRA_RETAKE_MS};
    int count = bundle->candidate_count, runs = timed_runs(contest->expected_ms);
    const int *calls = count_calls(arena, bundle);
    double *ms = ARENA_NEW(arena, double, (size_t)contest->rounds *(size_t)count);

    int rounds = 0;
    for (double *own = ms; rounds < contest->rounds && take_round(&turns, rounds, own);
         rounds++, own += count)
        for (int c = 0; c < count; c++)
            own[c] = fmax(own[c] / runs / MAX(calls[c], 1), CLOCK_TICK_MS);
    if (rounds < MIN(contest->rounds, CONTEST_MIN_ROUNDS))
        return error_set(err,
                         "the machine is too busy: a thread was kept from its core for %.0f%% of the time",
                         100 * fmin(turns.lost_share, 1));

    Bundle undisturbed = *bundle;
    undisturbed.contest.rounds = rounds;
    contest_judge(&undisturbed, ms, results);
    return TN_OK;
}

static tn_status run_in(Region regions[], Rig *rig, const Bundle *bundle, Measurement results[], Error *err) {
    const Contest *contest = &bundle->contest;
    g_autoptr(Arena) arena = arena_new();
    for (Area area = AREA_NONE + 1; area < AREA_COUNT; area++) {
        TRY(region_map(&regions[area], contest->area_bytes[area], err));
        memset(regions[area].start, area == AREA_FILLER ? FILLER_BYTE : 0, contest->area_bytes[area]);
    }
    Step *steps = ARENA_NEW(arena, Step, contest->lineup_count * contest->stop_count);
    TRY(resolve(arena, rig, bundle, regions, steps, err));
    return time_and_judge(arena, rig, bundle, steps, results, err);
}

tn_status contest_run(Rig *rig, const Bundle *bundle, Measurement results[], Error *err) {
    Region regions[AREA_COUNT] = {0};
    tn_status status = run_in(regions, rig, bundle, results, err);
    for (Area area = 0; area < AREA_COUNT; area++)
        region_unmap(&regions[area]);
    return status;
}
