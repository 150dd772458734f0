#include "cli/commands/bench/simulation.h"

#include "measure/process/machine.h"

#include <math.h>
#include <semaphore.h>

/* A barrier has a round for each doubling of the threads, in which a cache line moves between two cores. */
static const double BARRIER_ROUND_MS = 0.25e-3;

typedef struct Turns Turns;

typedef struct {
    tuned_barrier barrier; /* first, so that a pointer to it is one to the thread */
    Turns *turns;
    int index, result;
    bool has_taken; /* its pieces of the loop at hand */
    sem_t may_run;
    double start_ms;
} SimulatedThread;

/* One run. Only the thread whose turn it is touches this. */
struct Turns {
    int count;
    SimulatedThread *threads;
    tuned_work *work;
    void *work_context;
    cpu_set_t core;
    GArray *share_ms;    /* by phase, then by thread */
    GArray *phase_calls; /* by phase: the call that it belongs to */
};

static void begin_turn(SimulatedThread *self) {
    while (sem_wait(&self->may_run) != 0)
        continue;
    self->start_ms = machine_now_ms();
}

static void end_turn(SimulatedThread *self) {
    Turns *turns = self->turns;
    double ms = machine_now_ms() - self->start_ms;
    g_array_append_val(turns->share_ms, ms);
    sem_post(&turns->threads[(self->index + 1) % turns->count].may_run);
}

static void wait_for_others(tuned_barrier *barrier) {
    end_turn((SimulatedThread *)barrier);
    begin_turn((SimulatedThread *)barrier);
}

/* A thread that runs alone must not help the others. */
static int64_t take_own_pieces(tuned_barrier *barrier) {
    SimulatedThread *self = (SimulatedThread *)barrier;
    self->has_taken = !self->has_taken;
    return self->has_taken
               ? tuned_pieces((int64_t)self->index * TUNED_PIECES_PER_THREAD, TUNED_PIECES_PER_THREAD)
               : 0;
}

static void *run_thread(void *thread) {
    SimulatedThread *self = thread;
    Turns *turns = self->turns;
    sched_setaffinity(0, sizeof turns->core, &turns->core);
    begin_turn(self);
    self->result = turns->work(turns->work_context, self->index, turns->count, &self->barrier);
    end_turn(self);
    return NULL;
}

static int run_in_turns(void *context, int count, tuned_work *work, void *work_context) {
    g_autofree SimulatedThread *threads = g_new(SimulatedThread, count);
    g_autofree GThread **handles = g_new(GThread *, count);
    Turns *turns = context;
    *turns = (Turns){
        count, threads, work, work_context, .share_ms = turns->share_ms, .phase_calls = turns->phase_calls};
    CPU_SET(MAX(sched_getcpu(), 0), &turns->core);
    for (int t = 0; t < count; t++) {
        threads[t] = (SimulatedThread){{wait_for_others, take_own_pieces}, turns, .index = t};
        sem_init(&threads[t].may_run, 0, 0);
        handles[t] = g_thread_new("simulated", run_thread, &threads[t]);
    }

    sem_post(&threads[0].may_run);
    int result = 0;
    for (int t = 0; t < count; t++) {
        g_thread_join(handles[t]);
        result = result ? result : threads[t].result;
    }
    for (int t = 0; t < count; t++)
        sem_destroy(&threads[t].may_run);
    return result;
}

/* It follows the barrier after the call. A lone thread has no barriers, so its phase is ended here. */
static void note_call(void *context, int call, void *const arguments[]) {
    (void)arguments;
    Turns *turns = context;
    if (call >= 0 && turns->count == 1)
        wait_for_others(&turns->threads[0].barrier);
    while (call >= 0 && turns->phase_calls->len < turns->share_ms->len / (guint)turns->count)
        g_array_append_val(turns->phase_calls, call);
}

static void add_phases(const Turns *last, const GArray *least_ms, Simulation *simulation) {
    double barrier_ms = BARRIER_ROUND_MS * ceil(log2(last->count));
    for (guint phase = 0; phase < last->phase_calls->len; phase++) {
        double longest_ms = 0;
        for (int t = 0; t < last->count; t++) {
            double ms = g_array_index(least_ms, double, phase *(guint)last->count + (guint)t);
            longest_ms = fmax(longest_ms, ms);
            simulation->busy_ms += ms;
        }

        guint call = (guint)g_array_index(last->phase_calls, int, phase);
        g_array_set_size(simulation->call_ms, MAX(simulation->call_ms->len, call + 1));
        g_array_index(simulation->call_ms, double, call) += longest_ms + barrier_ms;
        simulation->ms += longest_ms + barrier_ms;
        simulation->barriers += last->count > 1;
    }
}

/* Each share counts with its least time. The longest of many medians would mostly tell of the machine's
 * noise. */
tn_status simulation_run(LoadedLibrary *library, int runs, Simulation *simulation, Error *err) {
    g_autoptr(GArray) least_ms = g_array_new(false, false, sizeof(double));
    g_autoptr(GArray) share_ms = g_array_new(false, false, sizeof(double));
    g_autoptr(GArray) phase_calls = g_array_new(false, false, sizeof(int));
    Turns turns = {.share_ms = share_ms, .phase_calls = phase_calls};
    for (int run = 0; run <= runs; run++) {
        g_array_set_size(share_ms, 0);
        g_array_set_size(phase_calls, 0);
        library_seed(library, 0);
        TRY(library_run_on(library, run_in_turns, note_call, &turns, err));
        if (run == 0)
            g_array_append_vals(least_ms, share_ms->data, share_ms->len);
        if (least_ms->len != share_ms->len)
            return error_set(err, "the model makes other calls from run to run, so it cannot be simulated");
        for (guint s = 0; s < share_ms->len; s++)
            g_array_index(least_ms, double, s) =
                fmin(g_array_index(least_ms, double, s), g_array_index(share_ms, double, s));
    }

    *simulation = (Simulation){turns.count, .call_ms = g_array_new(false, true, sizeof(double))};
    add_phases(&turns, least_ms, simulation);
    return TN_OK;
}

void simulation_clear(Simulation *simulation) {
    g_clear_pointer(&simulation->call_ms, g_array_unref);
}
