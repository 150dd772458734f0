/* The one executor of plans. Libraries run their models through a session, and so does the timing of
 * candidates and of whole models. A session serves one caller at a time; any number may share a program and
 * run at once. */
#pragma once

#include "mapping.h"
#include "plan.h"
#include "status.h"
#include "tensor_info.h"

/* A plan, with the code and the data that it refers to. */
typedef struct {
    const tuned_plan *plan;
    tuned_kernel *const *kernels;
    const unsigned char *weights;
    /* Each variant's inputs and then its outputs, with -1 for an open size. It may be null unless the plan is
     * open. A session then takes no shapes, and has no room for outputs. */
    const tuned_tensor_info *tensors;
} tuned_program;

typedef struct tuned_session tuned_session;

/* 0 threads means those of the plan, as far as tuned_default_threads allows. Threads beyond the CPUs in
 * their affinity mask stay parked. What the program points to must outlive the session. Null on failure. */
tuned_session *tuned_session_create(const tuned_program *program, int threads);
/* Accepts null. */
void tuned_session_destroy(tuned_session *session);

/* Returns a tuned_status. A session starts with variant 0. */
int tuned_session_select(tuned_session *session, int variant);
/* The selected one; 0 for a null session. */
int tuned_session_variant(const tuned_session *session);

/* Takes a shape for each input, of the rank that it has now. It sets the sizes of an open plan, and otherwise
 * selects the variant that fits. Returns a tuned_status; after a failure the session is as it was. It
 * allocates only when memory must grow. */
int tuned_session_set_shapes(tuned_session *session, const int64_t *const shapes[]);
/* The inputs and then the outputs, at the session's shapes. */
const tuned_tensor_info *tuned_session_tensors(const tuned_session *session);

/* Runs the selected variant once. A null entry in `outputs` leaves that one in the session. Returns a
 * tuned_status. Allocates only where a dynamic size outgrows its block, and for states. */
int tuned_session_run(tuned_session *session, const void *const inputs[], void *const outputs[]);

/* Where the last run put an output, which stays valid until the next and may be an input of that one. Null
 * before any run, and for an index that is out of range. */
const void *tuned_session_output_data(const tuned_session *session, int index);

/* States. The functions above take no shape and no address for them. A run that fails leaves them as they
 * were. If their shapes have changed since shapes were last set, a run sets the same ones again. */

/* Both return a tuned_status. */
int tuned_session_reset_state(tuned_session *session);
int tuned_session_truncate_state(tuned_session *session, int64_t length);

/* For tools, which repeat one run. Sets the shapes of the inputs and then of the states, and fills the states
 * with zeros. From here on, no run advances them. */
int tuned_session_freeze_state(tuned_session *session, const int64_t *const shapes[]);
/* Where the next run reads such a state, or where the last one has left it. `axis` is as in a tuned_state. */
void *tuned_session_state_data(const tuned_session *session, int state, bool is_result, int *axis);

/* Starts the random numbers of the runs that follow anew. A session starts with the seed 0. */
void tuned_session_seed(tuned_session *session, uint64_t seed);

/* While this is set, a run fails when a loop is about to repeat. Any thread may call it, and so may a signal
 * handler. */
void tuned_session_set_stop(tuned_session *session, bool stops);

/* As tuned_pool_idle. */
void tuned_session_idle(tuned_session *session);

/* The plan's variables, as a run has left them so far. */
const int64_t *tuned_session_variables(const tuned_session *session);

/* Hears of each call of a run once all threads have finished it, and of call -1 before the first. It runs on
 * the caller's thread. */
typedef void tuned_call_listener(void *context, int call, void *const arguments[]);

/* Stands in for the pool: enters `work` as each of `threads`, and returns as tuned_pool_run does. */
typedef int tuned_thread_runner(void *context, int threads, tuned_work *work, void *work_context);

typedef struct {
    tuned_call_listener *hear;
    void *context;
    /* Whether the other threads wait for `hear` to return. They must if it reads the call's buffers. */
    bool pauses_threads;
    tuned_thread_runner *run_threads; /* or null */
    /* Or null. Each thread enters it before each of its calls. Unlike `hear`, it lets teams form. */
    tuned_call_listener *hear_start;
} tuned_observer;

/* For the runs that follow. Null removes the observer. */
void tuned_session_observe(tuned_session *session, const tuned_observer *observer);

/* Makes runs use all the session's threads, even those that must share a CPU. */
void tuned_session_activate_all(tuned_session *session);

/* The three steps of tuned_session_run. A timing takes them by itself, so that it can run the calls many
 * times in one wake of the threads, and read each thread's clock. */

/* Points the selected variant's calls at the caller's tensors. No thread may be executing calls. Returns a
 * tuned_status. */
int tuned_session_bind(tuned_session *session, const void *const inputs[], void *const outputs[]);
/* Runs `work` on the session's threads, as tuned_pool_run does, or returns TUNED_FORKED. */
int tuned_session_enter(tuned_session *session, tuned_work *work, void *context);
/* Makes one thread's part of the selected variant's calls, with a barrier between two calls or groups. Every
 * thread of the work must call it. Returns the first non-zero result of a kernel or a control. */
int tuned_session_execute(tuned_session *session, int thread, int nthreads, tuned_barrier *barrier);
