#include "cli/commands/bench/simulation.h"

#include "measure/process/machine.h"

#include <math.h>
#include <semaphore.h>

/* What one thread does between two barriers, or two calls. */
typedef struct {
    int thread;
    int call; /* -1 before its first */
    double ms;
    int first_released, released_count; /* the team at whose barrier it is the last to arrive, if any */
} Share;

typedef struct Turns Turns;

typedef struct {
    tuned_barrier barrier; /* first, so that a pointer to it is one to the thread */
    Turns *turns;
    int index, result, call;
    int team_first, team_count;
    bool has_taken; /* its pieces of the loop at hand */
    bool is_waiting;
    sem_t may_run;
    double start_ms;
} SimulatedThread;

/* One run. Only the thread whose turn it is touches this. */
struct Turns {
    GArray *shares; /* in the order in which they ran, which is the same in every run */
    int count;
    SimulatedThread *threads, *running;
    tuned_work *work;
    void *work_context;
    cpu_set_t core;
};

static void begin_turn(SimulatedThread *self) {
    while (sem_wait(&self->may_run) != 0)
        continue;
    self->turns->running = self;
    self->start_ms = machine_now_ms();
}

/* To the next thread that can go on, which may be this one. None can when all have ended. */
static void pass_turn(const SimulatedThread *self) {
    Turns *turns = self->turns;
    for (int distance = 1; distance <= turns->count; distance++) {
        SimulatedThread *next = &turns->threads[(self->index + distance) % turns->count];
        if (!next->is_waiting) {
            sem_post(&next->may_run);
            return;
        }
    }
}

static Share *end_share(const SimulatedThread *self) {
    Share share = {self->index, self->call, .ms = machine_now_ms() - self->start_ms};
    GArray *shares = g_array_append_val(self->turns->shares, share);
    return &g_array_index(shares, Share, shares->len - 1);
}

static bool has_team_arrived(const SimulatedThread *self) {
    const SimulatedThread *team = &self->turns->threads[self->team_first];
    for (int t = 0; t < self->team_count; t++)
        if (!team[t].is_waiting || team[t].team_count != self->team_count)
            return false;
    return true;
}

static void wait_for_others(tuned_barrier *barrier) {
    SimulatedThread *self = (SimulatedThread *)barrier;
    Share *share = end_share(self);
    self->is_waiting = true;
    if (has_team_arrived(self)) {
        share->first_released = self->team_first;
        share->released_count = self->team_count;
        for (int t = 0; t < self->team_count; t++)
            self->turns->threads[self->team_first + t].is_waiting = false;
    }
    pass_turn(self);
    begin_turn(self);
}

/* A thread that runs alone must not help the others. */
static int64_t take_own_pieces(tuned_barrier *barrier) {
    SimulatedThread *self = (SimulatedThread *)barrier;
    int64_t first = (int64_t)(self->index - self->team_first) * TUNED_PIECES_PER_THREAD;
    self->has_taken = !self->has_taken;
    return self->has_taken ? tuned_pieces(first, TUNED_PIECES_PER_THREAD) : 0;
}

static void join_team(tuned_barrier *barrier, int first, int count) {
    SimulatedThread *self = (SimulatedThread *)barrier;
    self->team_first = first;
    self->team_count = count;
}

static void note_call(void *context, int call, void *const arguments[]) {
    (void)arguments;
    SimulatedThread *self = ((Turns *)context)->running;
    end_share(self);
    self->call = call;
    self->start_ms = machine_now_ms();
}

static void *run_thread(void *thread) {
    SimulatedThread *self = thread;
    Turns *turns = self->turns;
    sched_setaffinity(0, sizeof turns->core, &turns->core);
    begin_turn(self);
    self->result = turns->work(turns->work_context, self->index, turns->count, &self->barrier);
    wait_for_others(&self->barrier);

    self->is_waiting = true;
    pass_turn(self);
    return NULL;
}

static int run_in_turns(void *context, int count, tuned_work *work, void *work_context) {
    g_autofree SimulatedThread *threads = g_new(SimulatedThread, count);
    g_autofree GThread **handles = g_new(GThread *, count);
    Turns *turns = context;
    *turns = (Turns){turns->shares, count, threads, .work = work, .work_context = work_context};
    CPU_SET(MAX(sched_getcpu(), 0), &turns->core);
    for (int t = 0; t < count; t++) {
        threads[t] = (SimulatedThread){{wait_for_others, take_own_pieces, join_team},
                                       turns,
                                       .index = t,
                                       .call = -1,
                                       .team_count = count};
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

/* Where a thread stands on a core of its own. */
typedef struct {
    double ms;
    int call;
} Clock;

/* A call is charged with the time of the threads that work on it or wait after it, over that of all. */
static void advance(Clock *clock, double to_ms, Simulation *simulation) {
    GArray *call_ms = simulation->call_ms;
    g_array_set_size(call_ms, MAX(call_ms->len, (guint)clock->call + 1));
    g_array_index(call_ms, double, clock->call) += (to_ms - clock->ms) / simulation->threads;
    clock->ms = to_ms;
}

static void pass_barrier(Clock team[], int count, Simulation *simulation) {
    double last_ms = 0;
    for (int t = 0; t < count; t++)
        last_ms = fmax(last_ms, team[t].ms);
    for (int t = 0; t < count; t++)
        advance(&team[t], last_ms + tuned_barrier_ms(count), simulation);
}

static void replay(const GArray *shares, Simulation *simulation) {
    g_autofree Clock *clocks = g_new0(Clock, simulation->threads);
    for (guint s = 0; s < shares->len; s++) {
        const Share *share = &g_array_index(shares, Share, s);
        Clock *clock = &clocks[share->thread];
        if (share->call < 0)
            continue;
        clock->call = share->call;
        advance(clock, clock->ms + share->ms, simulation);
        simulation->busy_ms += share->ms;
        pass_barrier(&clocks[share->first_released], share->released_count, simulation);
        simulation->barriers += share->first_released == 0 && share->released_count > 1;
    }
    simulation->ms = clocks[0].ms;
}

/* Each share counts with its least time. The longest of many medians would mostly tell of the machine's
 * noise. */
tn_status simulation_run(LoadedLibrary *library, int runs, Simulation *simulation, Error *err) {
    g_autoptr(GArray) least = g_array_new(false, false, sizeof(Share));
    g_autoptr(GArray) shares = g_array_new(false, false, sizeof(Share));
    Turns turns = {.shares = shares};
    for (int run = 0; run <= runs; run++) {
        g_array_set_size(shares, 0);
        library_seed(library, 0);
        TRY(library_run_on(library, run_in_turns, note_call, &turns, err));
        if (run == 0)
            g_array_append_vals(least, shares->data, shares->len);
        if (least->len != shares->len)
            return error_set(err, "the model makes other calls from run to run, so it cannot be simulated");
        for (guint s = 0; s < shares->len; s++)
            g_array_index(least, Share, s).ms =
                fmin(g_array_index(least, Share, s).ms, g_array_index(shares, Share, s).ms);
    }

    *simulation = (Simulation){turns.count, .call_ms = g_array_new(false, true, sizeof(double))};
    replay(least, simulation);
    return TN_OK;
}

void simulation_clear(Simulation *simulation) {
    g_clear_pointer(&simulation->call_ms, g_array_unref);
}
