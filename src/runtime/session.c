/* A session resolves every argument to a pointer when it is created. A run fills in the caller's tensors and
 * wakes the pool once; each thread then goes through all the calls. */
#include "session.h"

#include "cores.h"
#include "huge_pages.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct tuned_session {
    const tuned_plan *plan;
    const tuned_variant *variant;
    tuned_pool *pool;
    void *mapping;
    size_t mapping_bytes;
    unsigned char *memory;
    unsigned char *spare_scratch; /* for more threads than the plan has room for; otherwise null */
    void **arguments;             /* by place */
    size_t *external_places;      /* those in an input or an output */
    size_t external_count;
    tuned_observer *observer; /* of the run under way, or null */
    void *context;
};

static size_t largest_scratch(const tuned_plan *plan, int threads) {
    size_t largest = 0;
    for (int c = 0; c < plan->call_count; c++) {
        const tuned_call *call = &plan->calls[c];
        size_t bytes = call->shared_scratch_bytes + (size_t)threads * call->thread_scratch_bytes;
        if (call->thread_scratch_bytes > 0 && bytes > largest)
            largest = bytes;
    }
    return largest;
}

/* The memory starts on a huge page, and is touched now so that the first run takes no page faults in it. */
static bool map_memory(tuned_session *session, int threads) {
    const tuned_plan *plan = session->plan;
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

static bool resolve_places(tuned_session *session) {
    const tuned_plan *plan = session->plan;
    session->arguments = calloc(plan->place_count + 1, sizeof(void *));
    session->external_places = calloc(plan->place_count + 1, sizeof(size_t));
    if (!session->arguments || !session->external_places)
        return false;
    for (size_t p = 0; p < plan->place_count; p++) {
        const tuned_place *place = &plan->places[p];
        if (place->region == TUNED_IN_WEIGHTS)
            session->arguments[p] = (void *)(plan->weights + place->position);
        else if (place->region == TUNED_IN_MEMORY)
            session->arguments[p] = session->memory + place->position;
        else if (place->region != TUNED_NOWHERE)
            session->external_places[session->external_count++] = p;
    }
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

TUNED_LINKAGE tuned_session *tuned_session_create(const tuned_plan *plan, int threads) {
    tuned_session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    threads = threads ? threads : tuned_default_threads("", plan->threads);
    session->plan = plan;
    session->variant = plan->variants;
    session->pool = tuned_pool_create_parked(threads);
    if (session->pool)
        activate_threads(session->pool);
    if (session->pool && map_memory(session, threads) && resolve_places(session))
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
    free(session->external_places);
    free(session);
}

static void show(const tuned_session *session, int call, int thread, int nthreads, tuned_barrier *barrier) {
    if (nthreads > 1)
        barrier->wait(barrier);
    if (thread == 0)
        session->observer(session->context, call,
                          call < 0 ? NULL : session->arguments + session->plan->calls[call].first_place);
}

/* A thread goes on after a failure, since the others will wait for it. That is safe: every kernel checks the
 * indices that it loads. */
static int call_kernels(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    const tuned_session *session = context;
    int status = TUNED_OK, first = session->variant->first_call;
    if (session->observer)
        show(session, -1, thread, nthreads, barrier);
    for (int c = first; c < first + session->variant->call_count; c++) {
        const tuned_call *call = &session->plan->calls[c];
        bool needs_spare = session->spare_scratch && call->thread_scratch_bytes > 0;
        void *scratch = needs_spare ? session->spare_scratch : session->memory + call->scratch_offset;
        if ((c > first || session->observer) && nthreads > 1)
            barrier->wait(barrier);
        int result = call->kernel(session->arguments + call->first_place, scratch, thread, nthreads, barrier);
        status = status ? status : result;
        if (session->observer)
            show(session, c, thread, nthreads, barrier);
    }
    return status;
}

static bool all_given(const tuned_tensor_info tensors[], int count, const void *const pointers[]) {
    for (int i = 0; i < count; i++)
        if (!pointers || (!pointers[i] && tensors[i].bytes > 0))
            return false;
    return true;
}

TUNED_LINKAGE int tuned_session_observe(tuned_session *session, const void *const inputs[],
                                        void *const outputs[], tuned_observer *observer, void *context) {
    if (!session)
        return TUNED_NULL_ARGUMENT;
    const tuned_plan *plan = session->plan;
    if (!all_given(session->variant->inputs, plan->input_count, inputs) ||
        !all_given(session->variant->outputs, plan->output_count, (const void *const *)outputs))
        return TUNED_NULL_ARGUMENT;
    if (tuned_pool_lost_threads(session->pool))
        return TUNED_FORKED;

    for (size_t e = 0; e < session->external_count; e++) {
        size_t p = session->external_places[e], number = plan->places[p].position;
        session->arguments[p] =
            plan->places[p].region == TUNED_IN_INPUT ? (void *)inputs[number] : outputs[number];
    }
    session->observer = observer;
    session->context = context;
    activate_threads(session->pool);
    return tuned_pool_run(session->pool, call_kernels, session);
}

TUNED_LINKAGE int tuned_session_run(tuned_session *session, const void *const inputs[],
                                    void *const outputs[]) {
    return tuned_session_observe(session, inputs, outputs, NULL, NULL);
}

TUNED_LINKAGE int tuned_session_select(tuned_session *session, int variant) {
    if (!session)
        return TUNED_NULL_ARGUMENT;
    if (variant < 0 || variant >= session->plan->variant_count)
        return TUNED_NO_SUCH_VARIANT;
    session->variant = &session->plan->variants[variant];
    return TUNED_OK;
}

TUNED_LINKAGE const tuned_variant *tuned_session_variant(const tuned_plan *plan,
                                                         const tuned_session *session) {
    return session ? session->variant : plan->variants;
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
