/* A shared machine's speed drifts by tens of percent, so a time means little alone. A candidate that is close
 * is timed in turns with the leader, and what counts is their ratio. One that looks faster is timed again
 * from scratch, because the samples that made it look so were picked for their luck. */
#include "measure/harness/timing.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_SAMPLES = 15, MAX_CALLS = 20000, MAX_RETAKES = 4, DROPS_PER_LEADER_SAMPLE = 4 };

static const double SAMPLE_MS = 0.3; /* long enough for the clock; short enough to fit between interrupts */
static const double CHEAP_SAMPLE_MS = 2;    /* below this, a second opinion costs next to nothing */
static const double HOPELESS_RATIO = 3;     /* for the first run... */
static const double FIRST_RUN_EXTRA_MS = 5; /* ...which also pays for page faults */
static const double RETAKE_BUDGET_MS = 25;  /* for one sample */
static const double MAX_DRIFT = 1.5;        /* within a bundle; beyond it, the leader was held up */
static const double FAR_BEHIND_RATIO = 1.4;
static const double PROMISING_RATIO = 0.995, WINNING_RATIO = 0.99, WINNING_SHARE = 0.75;
/* A shared core changes the ratio of two schedules by up to the first factor, so only what is beyond that
 * counts of a win there. Otherwise two schedules would take the lead from each other in turn, and each time
 * make all earlier records look slower. */
static const double SHARED_CORE_SPREAD = 1.25, LEAST_WIN = 0.985;

typedef struct {
    double budget_ms;
    int least, most; /* samples of each of the two */
    bool ends_when_lost;
} SamplingEffort;

static const SamplingEffort SCREENING = {8, 2, 5, false}, CONFIRMATION = {40, 5, MAX_SAMPLES, true},
                            ALONE = {10, 3, 7, false};

typedef struct {
    int candidate, calls, count;
    double ms[MAX_SAMPLES];
} SampleSeries;

static SampleSeries series_new(int candidate, double expected_ms) {
    return (SampleSeries){.candidate = candidate,
                          .calls = (int)fmin(ceil(SAMPLE_MS / expected_ms), MAX_CALLS)};
}

static double add_sample(Race *race, SampleSeries *series) {
    double least_ms = INFINITY, spent_ms = 0;
    bool is_shared = true;
    for (int retakes = 0; retakes <= MAX_RETAKES && spent_ms < RETAKE_BUDGET_MS; retakes++) {
        TimeSample sample = race->sample(race->context, series->candidate, series->calls);
        least_ms = fmin(least_ms, sample.ms);
        spent_ms += sample.ms * series->calls;
        is_shared &= sample.is_shared;
        if (!sample.is_disturbed)
            break;
    }
    race->shared_samples += is_shared;
    if (series->candidate == race->leader)
        race->leader_least_ms = fmin(race->leader_least_ms, least_ms);
    return series->ms[series->count++] = least_ms;
}

int timing_compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double timing_quantile(double values[], int count, double fraction) {
    qsort(values, (size_t)count, sizeof *values, timing_compare);
    return values[(int)(fraction * (count - 1))];
}

static double quantile(SampleSeries series, double fraction) {
    return timing_quantile(series.ms, series.count, fraction);
}

Timing timing_summarise(double ms[], int count) {
    double median = timing_quantile(ms, count, 0.5);
    return (Timing){.latency_ms = median,
                    .spread = (timing_quantile(ms, count, 0.75) - timing_quantile(ms, count, 0.25)) / median,
                    .repeats = count};
}

static Timing summarise(SampleSeries series) {
    Timing timing = timing_summarise(series.ms, series.count);
    timing.repeats *= series.calls;
    return timing;
}

static int affordable_samples(SamplingEffort effort, double each_ms) {
    return (int)fmax(effort.least, fmin(effort.budget_ms / each_ms, effort.most));
}

/* A tiny kernel's first run is far slower than later ones, so the number of calls may have to grow. */
static SampleSeries first_sample(Race *race, int candidate, double first_ms) {
    SampleSeries series = series_new(candidate, first_ms);
    while (add_sample(race, &series) * series.calls < SAMPLE_MS / 2 && series.calls < MAX_CALLS)
        series = series_new(candidate, series.ms[0]);
    return series;
}

static void take_lead(Race *race, SampleSeries series) {
    race->leader = series.candidate;
    race->leader_ms = quantile(series, 0.5);
    race->leader_least_ms = quantile(series, 0);
}

/* A leader that was held up must not make a candidate look fast. */
static double credible_ratio(const Race *race, SampleSeries own, double ratio) {
    return fmax(ratio, quantile(own, 0) / (MAX_DRIFT * race->leader_least_ms));
}

static Timing take_empty_lead(Race *race, int candidate, double first_ms) {
    SampleSeries series = first_sample(race, candidate, first_ms);
    for (int count = affordable_samples(ALONE, series.ms[0] * series.calls); series.count < count;)
        add_sample(race, &series);
    Timing timing = summarise(series);
    timing.leads = true;
    take_lead(race, series);
    return timing;
}

/* Whether that quantile of `count` ratios can still be below `bound`, after the pairs so far. */
static bool may_stay_below(const SampleSeries *own, const SampleSeries *leader, int count, double fraction,
                           double bound) {
    int misses = 0;
    for (int pair = 0; pair < leader->count; pair++)
        misses += own->ms[pair] / leader->ms[pair] >= bound;
    return count - misses > (int)(fraction * (count - 1));
}

static bool may_win(const SampleSeries *own, const SampleSeries *leader, int count) {
    return may_stay_below(own, leader, count, 0.5, WINNING_RATIO) &&
           may_stay_below(own, leader, count, WINNING_SHARE, 1);
}

/* Fills `own` up, with a sample of the leader beside each. They swap places every time. */
static SampleSeries interleave(Race *race, SampleSeries *own, double own_ms, SamplingEffort effort) {
    SampleSeries leader = series_new(race->leader, race->leader_ms);
    int count = affordable_samples(effort, own_ms * own->calls + race->leader_ms * leader.calls);
    for (int pair = 0; pair < count && (!effort.ends_when_lost || may_win(own, &leader, count)); pair++) {
        if (pair % 2 == 0 && own->count == pair)
            add_sample(race, own);
        add_sample(race, &leader);
        if (own->count == pair)
            add_sample(race, own);
    }
    race->leader_ms = quantile(leader, 0.5);
    race->dropped = 0;
    return leader;
}

static Timing confirm(Race *race, int candidate, double expected_ms) {
    SampleSeries own = series_new(candidate, expected_ms);
    int shared_before = race->shared_samples;
    SampleSeries ratios = interleave(race, &own, expected_ms, CONFIRMATION);
    for (int pair = 0; pair < ratios.count; pair++)
        ratios.ms[pair] = own.ms[pair] / ratios.ms[pair];
    Timing timing = summarise(own);
    timing.ratio = credible_ratio(race, own, quantile(ratios, 0.5));
    if (2 * (race->shared_samples - shared_before) > ratios.count)
        timing.ratio = fmax(timing.ratio, fmin(SHARED_CORE_SPREAD * timing.ratio, LEAST_WIN));
    timing.leads = timing.ratio < WINNING_RATIO && quantile(ratios, WINNING_SHARE) < 1;
    if (timing.leads)
        take_lead(race, own);
    else
        timing.ratio = fmax(timing.ratio, 1); /* nothing unconfirmed ranks above the leader */
    return timing;
}

static Timing drop(Race *race, Timing timing) {
    timing.ratio = timing.latency_ms / race->leader_ms;
    if (++race->dropped == DROPS_PER_LEADER_SAMPLE) {
        SampleSeries leader = series_new(race->leader, race->leader_ms);
        add_sample(race, &leader);
        add_sample(race, &leader);
        race->leader_ms = quantile(leader, 0);
        race->dropped = 0;
    }
    return timing;
}

Timing race_enter(Race *race, int candidate, TimeSample first) {
    double first_ms = first.ms;
    if (race->leader < 0)
        return take_empty_lead(race, candidate, first_ms);
    if (!first.is_disturbed && first_ms > HOPELESS_RATIO * race->leader_ms + FIRST_RUN_EXTRA_MS)
        return drop(race, (Timing){.latency_ms = first_ms, .repeats = 1});

    double far_ms = FAR_BEHIND_RATIO * race->leader_ms;
    SampleSeries own = first_sample(race, candidate, first_ms);
    if (own.ms[0] > far_ms && (first_ms <= far_ms || own.ms[0] < CHEAP_SAMPLE_MS))
        add_sample(race, &own);
    if (quantile(own, 0) > far_ms)
        return drop(race, summarise(own));

    SampleSeries leader = interleave(race, &own, quantile(own, 0), SCREENING);
    Timing timing = summarise(own);
    timing.ratio = credible_ratio(race, own, quantile(own, 0.25) / quantile(leader, 0.25));
    return timing.ratio < PROMISING_RATIO ? confirm(race, candidate, timing.latency_ms) : timing;
}
