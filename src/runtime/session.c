/* A session resolves every argument to a pointer when it is created. A run fills in the caller's tensors and
 * wakes the pool once; each thread then goes through all the calls. */
#include "session.h"

#include "cores.h"
#include "huge_pages.h"

#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* An argument that is one of the caller's tensors. */
typedef struct {
    int32_t argument;
    uint32_t tensor;
} CallerArgument;

struct tuned_session {
    tuned_program program;
    const tuned_variant *variant;
    tuned_pool *pool;
    void *mapping;
    size_t mapping_bytes;
    unsigned char *memory;
    unsigned char *spare_scratch;     /* for more threads than the plan has room for; otherwise null */
    void **arguments;                 /* the address of each of the plan's */
    CallerArgument *caller_arguments; /* in the order of the calls */
    int32_t *first_caller_arguments;  /* by call, and then their number */
    tuned_observer observer;          /* without `hear` if there is none */
};

static size_t largest_scratch(const tuned_plan *plan, int threads) {
    const tuned_scratch_size *sizes = tuned_plan_scratch_sizes(plan);
    size_t largest = 0;
    for (int k = 0; k < plan->kernel_count; k++) {
        size_t bytes = sizes[k].shared_bytes + (size_t)threads * sizes[k].thread_bytes;
        if (sizes[k].thread_bytes > 0 && bytes > largest)
            largest = bytes;
    }
    return largest;
}

/* The memory starts on a huge page, and is touched now so that the first run takes no page faults in it. */
static bool map_memory(tuned_session *session, int threads) {
    const tuned_plan *plan = session->program.plan;
    size_t spare_bytes = threads > plan->threads ? largest_scratch(plan, threads) : 0;
    size_t bytes = plan->memory_bytes + spare_bytes + TUNED_PADDING_BYTES;
    void *mapping =
        mmap(NULL, bytes + TUNED_HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return false;

    session->mapping = mapping;
    session->mapping_bytes = bytes + TUNED_HUGE_PAGE_BYTES;
    session->memory = (unsigned char *)mapping + -(uintptr_t)mapping % TUNED_HUGE_PAGE_BYTES;
    session->spare_scratch = spare_bytes ? session->memory + plan->memory_bytes : NULL;
    madvise(session->memory, bytes, MADV_HUGEPAGE); /* only advice: a kernel without huge pages refuses it */
    memset(session->memory, 0, bytes);
    return true;
}

/* Resolves the call's weights and working memory. Appends its inputs and outputs to `caller_arguments`, which
 * has `count` entries so far, and returns the new count. */
static int32_t resolve_call(tuned_session *session, const tuned_call *call, int32_t count) {
    const tuned_plan *plan = session->program.plan;
    int32_t end = call->first_argument + call->argument_count;
    for (int32_t a = call->first_argument; a < end; a++) {
        const tuned_buffer *buffer = &tuned_plan_buffers(plan)[tuned_plan_arguments(plan)[a]];
        if (buffer->region == TUNED_IN_WEIGHTS)
            session->arguments[a] = (void *)(session->program.weights + buffer->offset);
        else if (buffer->region == TUNED_IN_MEMORY)
            session->arguments[a] = session->memory + buffer->offset;
        else if (buffer->region == TUNED_IN_CALLER)
            session->caller_arguments[count++] = (CallerArgument){a, buffer->tensor};
    }

    if (session->spare_scratch && tuned_plan_scratch_sizes(plan)[call->kernel].thread_bytes > 0)
        session->arguments[end - 1] = session->spare_scratch;
    return count;
}

static bool resolve_arguments(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    session->arguments = calloc((size_t)plan->argument_count + 1, sizeof(void *));
    session->caller_arguments = calloc((size_t)plan->argument_count + 1, sizeof(CallerArgument));
    int32_t *firsts = session->first_caller_arguments = calloc((size_t)plan->call_count + 1, sizeof *firsts);
    if (!session->arguments || !session->caller_arguments || !firsts)
        return false;

    for (int c = 0; c < plan->call_count; c++)
        firsts[c + 1] = resolve_call(session, &tuned_plan_calls(plan)[c], firsts[c]);
    return true;
}

/* Threads that shared a CPU would take turns at every barrier, and a context switch costs more than a small
 * kernel. So a run uses one thread for each CPU at most, and the others join if they gain CPUs. The
 * caller's own mask says nothing of that: a thread keeps the mask that it was started with. */
static void activate_threads(tuned_pool *pool) {
    const pthread_t *parked = tuned_pool_next_parked(pool);
    if (parked)
        tuned_pool_activate(pool, tuned_allowed_cpus(*parked));
}

TUNED_LINKAGE tuned_session *tuned_session_create(const tuned_program *program, int threads) {
    tuned_session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;

    threads = threads ? threads : tuned_default_threads("", program->plan->threads);
    session->program = *program;
    session->variant = tuned_plan_variants(program->plan);
    session->pool = tuned_pool_create_parked(threads);
    if (session->pool)
        activate_threads(session->pool);
    if (session->pool && map_memory(session, threads) && resolve_arguments(session))
        return session;

    tuned_session_destroy(session);
    return NULL;
}

TUNED_LINKAGE void tuned_session_destroy(tuned_session *session) {
    if (!session)
        return;
    tuned_pool_destroy(session->pool);
    if (session->mapping)
        munmap(session->mapping, session->mapping_bytes);
    free(session->arguments);
    free(session->caller_arguments);
    free(session->first_caller_arguments);
    free(session);
}

TUNED_LINKAGE int tuned_session_select(tuned_session *session, int variant) {
    if (!session)
        return TUNED_NULL_ARGUMENT;
    if (variant < 0 || variant >= session->program.plan->variant_count)
        return TUNED_NO_SUCH_VARIANT;
    session->variant = &tuned_plan_variants(session->program.plan)[variant];
    return TUNED_OK;
}

TUNED_LINKAGE int tuned_session_variant(const tuned_session *session) {
    return session ? (int)(session->variant - tuned_plan_variants(session->program.plan)) : 0;
}

TUNED_LINKAGE void tuned_session_observe(tuned_session *session, const tuned_observer *observer) {
    session->observer = observer ? *observer : (tuned_observer){0};
}

TUNED_LINKAGE void tuned_session_activate_all(tuned_session *session) {
    tuned_pool_activate(session->pool, INT_MAX);
}

/* An empty tensor needs no address. */
static bool all_given(const tuned_buffer buffers[], int count, const void *const pointers[]) {
    for (int i = 0; i < count; i++)
        if (!pointers || (!pointers[i] && buffers[i].bytes > 0))
            return false;
    return true;
}

TUNED_LINKAGE int tuned_session_bind(tuned_session *session, const void *const inputs[],
                                     void *const outputs[]) {
    const tuned_plan *plan = session->program.plan;
    const tuned_variant *variant = session->variant;
    const tuned_buffer *tensors = &tuned_plan_buffers(plan)[variant->first_buffer];
    if (!all_given(tensors, plan->input_count, inputs) ||
        !all_given(tensors + plan->input_count, plan->output_count, (const void *const *)outputs))
        return TUNED_NULL_ARGUMENT;

    const int32_t *firsts = &session->first_caller_arguments[variant->first_call];
    uint32_t input_count = (uint32_t)plan->input_count;
    for (int32_t i = firsts[0]; i < firsts[variant->call_count]; i++) {
        CallerArgument given = session->caller_arguments[i];
        session->arguments[given.argument] =
            given.tensor < input_count ? (void *)inputs[given.tensor] : outputs[given.tensor - input_count];
    }
    return TUNED_OK;
}

TUNED_LINKAGE int tuned_session_enter(tuned_session *session, tuned_work *work, void *context) {
    if (tuned_pool_lost_threads(session->pool))
        return TUNED_FORKED;
    activate_threads(session->pool);
    return tuned_pool_run(session->pool, work, context);
}

static void tell_observer(const tuned_observer *observer, int call, void *const arguments[], int thread,
                          int nthreads, tuned_barrier *barrier) {
    if (nthreads > 1 && (call >= 0 || observer->pauses_threads))
        barrier->wait(barrier);
    if (thread == 0)
        observer->hear(observer->context, call, arguments);
    if (nthreads > 1 && observer->pauses_threads)
        barrier->wait(barrier);
}

/* A thread goes on after a failure, since the others will wait for it. That is safe: every kernel checks the
 * indices that it loads. */
TUNED_LINKAGE int tuned_session_execute(const tuned_session *session, int thread, int nthreads,
                                        tuned_barrier *barrier) {
    const tuned_call *calls = tuned_plan_calls(session->program.plan);
    const tuned_observer *observer = session->observer.hear ? &session->observer : NULL;
    int status = TUNED_OK, first = session->variant->first_call, end = first + session->variant->call_count;
    if (observer)
        tell_observer(observer, -1, NULL, thread, nthreads, barrier);

    for (int c = first; c < end; c++) {
        void *const *arguments = session->arguments + calls[c].first_argument;
        tuned_kernel *kernel = session->program.kernels[calls[c].kernel];
        int result = kernel(arguments, arguments[calls[c].argument_count - 1], thread, nthreads, barrier,
                            tuned_plan_sizes(session->program.plan) + calls[c].first_size);
        status = status ? status : result;

        if (observer)
            tell_observer(observer, c, arguments, thread, nthreads, barrier);
        else if (c + 1 < end && nthreads > 1)
            barrier->wait(barrier);
    }
    return status;
}

static int execute_once(void *session, int thread, int nthreads, tuned_barrier *barrier) {
    return tuned_session_execute(session, thread, nthreads, barrier);
}

TUNED_LINKAGE int tuned_session_run(tuned_session *session, const void *const inputs[],
                                    void *const outputs[]) {
    int status = session ? tuned_session_bind(session, inputs, outputs) : TUNED_NULL_ARGUMENT;
    return status == TUNED_OK ? tuned_session_enter(session, execute_once, session) : status;
}

TUNED_LINKAGE const char *tuned_status_text(int status) {
    switch (status) {
    case TUNED_OK: return "success";
    case TUNED_INDEX_OUT_OF_RANGE: return "an index in an input, or one computed from it, is out of range";
    case TUNED_NULL_ARGUMENT: return "the session, an input or an output is a null pointer";
    case TUNED_NO_SUCH_VARIANT: return "the library has no such variant";
    case TUNED_FORKED: return "the session was created before a fork, which its threads do not survive";
    default: return "unknown error code";
    }
}
