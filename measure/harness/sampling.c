#include "measure/harness/sampling.h"

#include "measure/bundle/trial_plan.h"
#include "measure/harness/handover.h"
#include "measure/process/machine.h"

#include <math.h>
#include <stdatomic.h>

enum { CALLS_PER_CLOCK_READING = 32 };
static const double WARM_UP_BELOW_MS = 0.5; /* a longer call hides the refilling of the caches */
/* Threads spin at barriers, so one that ran for less of a sample than this was kept from its core. */
static const double UNDISTURBED_SHARE = 0.9;
static const double MAX_SAMPLE_MS = 10;

/* The calls of one wake of the threads. */
typedef struct {
    TrialSet *set;
    LoadedCandidate *candidate;
    char *const *buffers;
    int warm_ups;
    _Atomic int calls; /* thread 0 lowers it to end a sample that the machine holds up */
    bool is_cold;
    double elapsed_ms, handover_ms; /* the second is a part of the first */
    _Atomic double least_busy_ms;   /* of any thread */
    double patience_ms;             /* until this time, a thread waits for its core to be quiet */
    double probe, waited_ms;        /* thread 0's */
    _Atomic bool is_shared;         /* some thread's core */
} CallSeries;

/* Selects the candidate's variant, and sets the trial plan's tensors. */
static void bind_tensors(const CallSeries *series, void *tensors[]) {
    const TrialMemory *memory = &series->set->memory;
    int count = memory->bundle->buffer_count;
    for (int b = 0; b < count; b++)
        tensors[b] = series->buffers[b];
    tensors[count] = memory->slots[series->candidate->slot].start;
    tensors[count + 1] = memory->scratch;

    tuned_session_select(series->set->harness->session, series->candidate->kernel);
    tuned_session_bind(series->set->harness->session, NULL, tensors);
}

/* What precedes each call. Returns how long it took, if that is to be left out of the sample. */
static double set_up_call(const CallSeries *series, WeightRing *ring, void *tensors[], int thread,
                          int nthreads, tuned_barrier *barrier) {
    const Harness *harness = series->set->harness;
    double start_ms = nthreads > 1 ? machine_now_ms() : 0;
    if (thread == 0 && series->is_cold) {
        weight_ring_advance(ring, harness->bundle, series->candidate->kernel, tensors);
        tuned_session_bind(harness->session, NULL, tensors);
    }
    if (nthreads == 1)
        return 0;

    hand_over(harness->bundle, series->set->memory.buffers, harness->cache_bytes, thread, nthreads);
    barrier->wait(barrier);
    return machine_now_ms() - start_ms;
}

static void note_busy_time(CallSeries *series, double busy_ms) {
    double least_ms = series->least_busy_ms;
    while (busy_ms < least_ms && !atomic_compare_exchange_weak(&series->least_busy_ms, &least_ms, busy_ms)) {
    }
}

/* The second barrier follows the waking of a thread that fell asleep at the first. */
static void await_quiet_cores(CallSeries *series, int thread, int nthreads, tuned_barrier *barrier) {
    const CoreWatch *cores = &series->set->cores;
    double start_ms = machine_now_ms(), probe = core_watch_wait(cores, series->patience_ms);
    if (core_watch_is_shared(cores, probe))
        series->is_shared = true;
    for (int barriers = 0; nthreads > 1 && barriers < 2; barriers++)
        barrier->wait(barrier);
    if (thread == 0) {
        series->probe = probe;
        series->waited_ms = machine_now_ms() - start_ms;
    }
}

/* The clock starts once all threads are awake, and a barrier follows each call, as in a library. */
static int make_calls(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    CallSeries *series = context;
    tuned_session *session = series->set->harness->session;
    WeightRing ring = series->set->ring;
    void *tensors[MAX_TRIAL_TENSORS];
    if (thread == 0)
        bind_tensors(series, tensors);
    await_quiet_cores(series, thread, nthreads, barrier);

    double start_ms = 0, busy_before_ms = 0, handover_ms = 0;
    int status = TUNED_KERNEL_OK;
    for (int call = -series->warm_ups; call < series->calls; call++) {
        if (call == 0) {
            busy_before_ms = machine_thread_ms();
            start_ms = machine_now_ms();
            handover_ms = 0;
        }
        handover_ms += set_up_call(series, &ring, tensors, thread, nthreads, barrier);
        if (thread == 0 && call % CALLS_PER_CLOCK_READING == CALLS_PER_CLOCK_READING - 1 &&
            machine_now_ms() > start_ms + MAX_SAMPLE_MS)
            series->calls = call + 1;
        status |= tuned_session_execute(session, thread, nthreads, barrier);
        if (nthreads > 1)
            barrier->wait(barrier);
    }

    if (thread == 0) {
        series->elapsed_ms = machine_now_ms() - start_ms;
        series->handover_ms = handover_ms;
        series->set->ring.position = ring.position;
    }
    note_busy_time(series, machine_thread_ms() - busy_before_ms);
    if (core_watch_is_shared(&series->set->cores, core_probe()))
        series->is_shared = true;
    return status;
}

static TimeSample finish_sample(const CallSeries *series) {
    bool is_disturbed = series->least_busy_ms < UNDISTURBED_SHARE * series->elapsed_ms;
    if (is_disturbed)
        harness_spread_threads(series->set->harness);
    series->candidate->last_ms =
        fmax(series->elapsed_ms - series->handover_ms, CLOCK_TICK_MS) / series->calls;
    return (TimeSample){series->candidate->last_ms, is_disturbed, series->is_shared};
}

static CallSeries series_of(TrialSet *set, int candidate, char *const buffers[], int calls) {
    return (CallSeries){set, &set->candidates[candidate], buffers, .calls = calls, .least_busy_ms = INFINITY};
}

TimeSample sampling_take(void *context, int candidate, int calls) {
    TrialSet *set = context;
    CallSeries series = series_of(set, candidate, set->memory.buffers, calls);
    series.warm_ups = series.candidate->last_ms < WARM_UP_BELOW_MS;
    series.is_cold = trial_set_is_cold(set);
    series.patience_ms = machine_now_ms() + set->cores.credit_ms;
    tuned_session_enter(set->harness->session, make_calls, &series);

    TimeSample sample = finish_sample(&series);
    bool is_wasted = sample.is_shared && set->cores.credit_ms > series.waited_ms + series.elapsed_ms;
    core_watch_update(&set->cores, series.probe, series.waited_ms + (is_wasted ? series.elapsed_ms : 0),
                      machine_now_ms());
    sample.is_disturbed |= is_wasted;
    return sample;
}

int sampling_run_once(TrialSet *set, int candidate, char *const buffers[], TimeSample *sample) {
    CallSeries series = series_of(set, candidate, buffers, 1);
    int status = tuned_session_enter(set->harness->session, make_calls, &series);
    if (sample)
        *sample = finish_sample(&series);
    return status;
}
