/* Every schedule was checked as a trial, so none is here: inputs are zeros, and weights a filler. */
#include "measure/contest.h"

#include "measure/machine.h"
#include "measure/region.h"

#include <math.h>
#include <string.h>

enum { MOST_RUNS_PER_TURN = 2000 };
static const double TURN_MS = 1;
static const double WARM_UP_BELOW_MS = 30; /* a longer run has lost its own code from the caches anyway */
static const double WINNING_RATIO = 0.99, WINNING_SHARE = 0.7;
static const double CLOCK_TICK_MS = 1e-6;

typedef struct {
    tuned_kernel *kernel;
    void **args;
    char *scratch;
    int candidate;
} Step;

typedef struct {
    const Step *steps;
    int count;
    double clock_ms;
    double *spent_ms; /* by candidate */
} Lap;

static int timed_runs(double model_ms) {
    return (int)fmin(ceil(TURN_MS / model_ms), MOST_RUNS_PER_TURN);
}

static bool warms_up(double model_ms) {
    return model_ms < WARM_UP_BELOW_MS;
}

double contest_turn_ms(double model_ms) {
    return (timed_runs(model_ms) + warms_up(model_ms)) * model_ms;
}

static int run_steps(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    Lap *lap = context;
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
    return 0;
}

static void run_model(Rig *rig, Lap lap, int runs) {
    lap.clock_ms = machine_now_ms();
    for (int run = 0; run < runs; run++)
        rig_run(rig, run_steps, &lap);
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

/* The line-ups go in the opposite order in every other round. */
static double *take_turns(Arena *arena, Rig *rig, const Bundle *bundle, const Step steps[]) {
    const Contest *contest = &bundle->contest;
    int count = bundle->candidate_count, *calls = count_calls(arena, bundle);
    int runs = timed_runs(contest->expected_ms);
    size_t samples = (size_t)contest->rounds * (size_t)count;
    double *ms = ARENA_NEW(arena, double, samples);
    double *unwanted = ARENA_NEW(arena, double, count);
    for (int round = 0; round < contest->rounds; round++) {
        double *spent_ms = ms + (ptrdiff_t)round * count;
        rig_spread_threads(rig);
        for (int turn = 0; turn < contest->lineup_count; turn++) {
            int lineup = round % 2 ? contest->lineup_count - 1 - turn : turn;
            const Step *own = steps + (ptrdiff_t)lineup * contest->stop_count;
            if (round == 0 || warms_up(contest->expected_ms))
                run_model(rig, (Lap){own, contest->stop_count, 0, unwanted}, 1);
            run_model(rig, (Lap){own, contest->stop_count, 0, spent_ms}, runs);
        }
        for (int c = 0; c < count; c++)
            spent_ms[c] = fmax(spent_ms[c] / runs / MAX(calls[c], 1), CLOCK_TICK_MS);
    }
    return ms;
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

static tn_status run_in(Region regions[], Rig *rig, const Bundle *bundle, Measurement results[], Error *err) {
    const Contest *contest = &bundle->contest;
    g_autoptr(Arena) arena = arena_new();
    for (Area area = AREA_NONE + 1; area < AREA_COUNT; area++) {
        TRY(region_map(&regions[area], contest->area_bytes[area], err));
        memset(regions[area].start, area == AREA_FILLER ? FILLER_BYTE : 0, contest->area_bytes[area]);
    }
    Step *steps = ARENA_NEW(arena, Step, contest->lineup_count * contest->stop_count);
    TRY(resolve(arena, rig, bundle, regions, steps, err));
    contest_judge(bundle, take_turns(arena, rig, bundle, steps), results);
    return TN_OK;
}

tn_status contest_run(Rig *rig, const Bundle *bundle, Measurement results[], Error *err) {
    Region regions[AREA_COUNT] = {0};
    tn_status status = run_in(regions, rig, bundle, results, err);
    for (Area area = 0; area < AREA_COUNT; area++)
        region_unmap(&regions[area]);
    return status;
}
