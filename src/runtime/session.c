/* A session resolves every argument to a pointer when it is created, and again when its shapes change. A run
 * fills in the caller's tensors and wakes the pool once; each thread then goes through the calls. At a
 * control they meet, and thread 0 finds out where all go on. */
#include "cores.h"
#include "huge_pages.h"
#include "session_state.h"

#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Memory that grows gets this fraction more, so that shapes that keep rising seldom have it mapped anew. */
enum { HEADROOM_DIVISOR = 4 };
/* A session with states reads a long prompt, and then makes many short steps. It gives memory back after so
 * many runs that each leave so much of it unused. */
enum { SMALL_RUNS_BEFORE_RELEASE = 4, MIN_RELEASED_BYTES = 4 << 20 };

/* Whether the session has more threads than the call's scratch memory has room for. A block has room for
 * all. */
static bool needs_spare_scratch(const tuned_session *session, int c) {
    const tuned_plan *plan = session->program.plan;
    const tuned_call *call = &tuned_plan_calls(plan)[c];
    int32_t scratch = tuned_plan_arguments(plan)[call->first_argument + call->argument_count - 1];
    return session->threads > plan->threads && tuned_plan_scratch_sizes(plan)[c].thread_bytes > 0 &&
           tuned_plan_buffers(plan)[scratch].region != TUNED_IN_BLOCK;
}

/* It follows the plan's own memory. */
static size_t spare_scratch_bytes(const tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    const tuned_scratch_size *sizes = tuned_plan_scratch_sizes(plan);
    size_t largest = 0;
    for (int c = 0; session->threads > plan->threads && c < plan->call_count; c++) {
        size_t bytes = sizes[c].shared_bytes + (size_t)session->threads * sizes[c].thread_bytes;
        if (needs_spare_scratch(session, c) && bytes > largest)
            largest = bytes;
    }
    return largest;
}

size_t tuned_session_memory_bytes(const tuned_session *session) {
    return session->program.plan->memory_bytes + spare_scratch_bytes(session);
}

/* Of an output in the room. */
static size_t aligned_bytes(const tuned_buffer *buffer) {
    if (buffer->region == TUNED_IN_BLOCK)
        return 0;
    return (buffer->bytes + TUNED_ALIGNMENT_BYTES - 1) / TUNED_ALIGNMENT_BYTES * TUNED_ALIGNMENT_BYTES;
}

/* Two halves, each for all outputs of any variant. */
static size_t output_room_bytes(const tuned_plan *plan) {
    size_t largest = 0;
    for (int v = 0; v < plan->variant_count; v++) {
        const tuned_buffer *tensors = &tuned_plan_buffers(plan)[tuned_plan_variants(plan)[v].first_buffer];
        size_t bytes = 0;
        for (int o = 0; o < tuned_caller_outputs(plan); o++)
            bytes += aligned_bytes(&tensors[plan->input_count + o]);
        largest = bytes > largest ? bytes : largest;
    }
    return 2 * largest;
}

/* Leaves `larger` alone if `mapping` is large enough. */
static bool map_larger(const tuned_session *session, const tuned_mapping *mapping, size_t bytes,
                       tuned_mapping *larger) {
    bool may_stay_unused = mapping == &session->output_room;
    return (mapping->start && bytes <= mapping->bytes) ||
           (session->own.plan && tuned_map(larger, bytes + bytes / HEADROOM_DIVISOR, may_stay_unused)) ||
           tuned_map(larger, bytes, may_stay_unused);
}

/* No page of the new memory is touched before the old is gone. */
static bool grow_memory(tuned_session *session) {
    tuned_mapping memory = {0}, room = {0};
    if (!map_larger(session, &session->memory, tuned_session_memory_bytes(session), &memory) ||
        (session->program.tensors &&
         !map_larger(session, &session->output_room, output_room_bytes(session->program.plan), &room))) {
        tuned_unmap(&memory);
        return false;
    }

    if (memory.start) {
        tuned_unmap(&session->memory);
        session->memory = memory;
    }
    if (room.start) {
        if (session->holds_outputs)
            session->old_output_room = session->output_room;
        else
            tuned_unmap(&session->output_room);
        session->output_room = room;
        session->holds_outputs = false;
    }
    return true;
}

/* Resolves a call's weights and working memory. Appends its inputs and outputs to `caller_arguments`, which
 * has `count` entries so far, and returns the new count. */
static int32_t resolve_call(tuned_session *session, int c, int32_t count) {
    const tuned_plan *plan = session->program.plan;
    const tuned_call *call = &tuned_plan_calls(plan)[c];
    const int32_t *buffers = tuned_plan_arguments(plan);
    int32_t end = call->first_argument + call->argument_count;
    for (int32_t a = call->first_argument; a < end; a++) {
        const tuned_buffer *buffer = &tuned_plan_buffers(plan)[buffers[a]];
        if (buffer->region == TUNED_IN_WEIGHTS)
            session->arguments[a] = (void *)(session->program.weights + buffer->offset);
        else if (buffer->region == TUNED_IN_MEMORY)
            session->arguments[a] = session->memory.start + buffer->offset;
        else if (buffer->region == TUNED_IN_BLOCK)
            session->arguments[a] = session->control.blocks[buffer->tensor].mapping.start + buffer->offset;
        else if (buffer->region == TUNED_IN_CALLER)
            session->caller_arguments[count++] = (CallerArgument){a, buffer->tensor};
    }

    if (needs_spare_scratch(session, c))
        session->arguments[end - 1] = session->memory.start + plan->memory_bytes;
    return count;
}

void tuned_session_resolve(tuned_session *session) {
    int32_t *firsts = session->first_caller_arguments;
    for (int c = 0; c < session->program.plan->call_count; c++)
        firsts[c + 1] = resolve_call(session, c, firsts[c]);
}

unsigned char *tuned_session_address(const tuned_session *session, int buffer) {
    const tuned_plan *plan = session->program.plan;
    const tuned_buffer *own = &tuned_plan_buffers(plan)[buffer];
    uint32_t input_count = (uint32_t)plan->input_count;
    switch (own->region) {
    case TUNED_IN_WEIGHTS: return (unsigned char *)session->program.weights + own->offset;
    case TUNED_IN_MEMORY: return session->memory.start + own->offset;
    case TUNED_IN_BLOCK: return session->control.blocks[own->tensor].mapping.start + own->offset;
    default:
        return own->tensor < input_count ? (void *)session->inputs[own->tensor]
                                         : session->outputs[own->tensor - input_count];
    }
}

static bool has_states(const tuned_session *session) {
    return session->program.plan->state_count > 0;
}

bool tuned_session_follow_plan(tuned_session *session) {
    if ((has_states(session) && !tuned_states_grow(session)) || !grow_memory(session))
        return false;
    tuned_session_resolve(session);
    return true;
}

static bool has_controls(const tuned_session *session) {
    return session->program.plan->control_count > 0;
}

/* No block is ever null, so that an empty tensor has an address too. */
static bool allocate_control_state(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    ControlState *control = &session->control;
    control->variables = calloc((size_t)plan->variable_count + 1, sizeof(int64_t));
    control->blocks = calloc((size_t)plan->block_count + 1, sizeof(Block));
    for (int b = 0; control->blocks && b < plan->block_count; b++)
        if (!tuned_map(&control->blocks[b].mapping, 0, false))
            return false;
    return control->variables && control->blocks;
}

static bool allocate_tables(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    session->inputs = calloc((size_t)plan->input_count + 1, sizeof(void *));
    session->outputs = calloc((size_t)plan->output_count + 1, sizeof(void *));
    session->arguments = calloc((size_t)plan->argument_count + 1, sizeof(void *));
    session->caller_arguments = calloc((size_t)plan->argument_count + 1, sizeof(CallerArgument));
    session->first_caller_arguments = calloc((size_t)plan->call_count + 1, sizeof(int32_t));
    return session->inputs && session->outputs && session->arguments && session->caller_arguments &&
           session->first_caller_arguments;
}

/* Memory of a fixed size is touched now, so that the first run takes no page faults in it. */
static bool take_fixed_shapes(tuned_session *session) {
    session->has_shapes = tuned_session_follow_plan(session);
    if (session->has_shapes)
        memset(session->memory.start, 0, session->memory.bytes + TUNED_PADDING_BYTES);
    return session->has_shapes;
}

/* Threads that shared a CPU would take turns at every barrier, and a context switch costs more than a small
 * kernel. So a run uses one thread for each CPU at most, and the others join if they gain CPUs. The
 * caller's own mask says nothing of that: a thread keeps the mask that it was started with. */
static void activate_threads(tuned_pool *pool) {
    const pthread_t *parked = tuned_pool_next_parked(pool);
    if (parked)
        tuned_pool_activate(pool, tuned_allowed_cpus(*parked));
}

tuned_session *tuned_session_create(const tuned_program *program, int threads) {
    tuned_session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;

    session->program = *program;
    session->threads = threads ? threads : tuned_default_threads("", program->plan->threads);
    session->pool = tuned_pool_create_parked(session->threads);
    if (session->pool)
        activate_threads(session->pool);
    bool is_open = program->plan->step_count > 0;
    session->variant = tuned_plan_variants(program->plan);
    if (!session->pool || !allocate_tables(session) ||
        (has_controls(session) && !allocate_control_state(session)) ||
        (has_states(session) && !tuned_states_start(session)) ||
        !(is_open ? tuned_session_own_shapes(session) : take_fixed_shapes(session))) {
        tuned_session_destroy(session);
        return NULL;
    }
    return session;
}

void tuned_session_destroy(tuned_session *session) {
    if (!session)
        return;
    tuned_pool_destroy(session->pool);
    if (has_controls(session))
        tuned_blocks_free(session);
    if (has_states(session))
        tuned_states_free(session);
    free(session->control.variables);
    tuned_session_free_shapes(session);
    tuned_unmap(&session->memory);
    tuned_unmap(&session->output_room);
    tuned_unmap(&session->old_output_room);
    free((void *)session->inputs);
    free(session->outputs);
    free(session->arguments);
    free(session->caller_arguments);
    free(session->first_caller_arguments);
    free(session);
}

int tuned_session_select(tuned_session *session, int variant) {
    if (!session)
        return TUNED_NULL_ARGUMENT;
    if (variant < 0 || variant >= session->program.plan->variant_count)
        return TUNED_NO_SUCH_VARIANT;
    session->variant = &tuned_plan_variants(session->program.plan)[variant];
    return TUNED_OK;
}

int tuned_session_variant(const tuned_session *session) {
    return session ? (int)(session->variant - tuned_plan_variants(session->program.plan)) : 0;
}

void tuned_session_seed(tuned_session *session, uint64_t seed) {
    if (!session)
        return;
    session->seed = seed;
    session->draws = 0;
}

void tuned_session_set_stop(tuned_session *session, bool stops) {
    if (session)
        atomic_store_explicit(&session->stops, stops, memory_order_relaxed);
}

const int64_t *tuned_session_variables(const tuned_session *session) {
    return session->control.variables;
}

void tuned_session_observe(tuned_session *session, const tuned_observer *observer) {
    session->observer = observer ? *observer : (tuned_observer){0};
}

void tuned_session_idle(tuned_session *session) {
    if (session)
        tuned_pool_idle(session->pool);
}

void tuned_session_activate_all(tuned_session *session) {
    tuned_pool_activate(session->pool, INT_MAX);
}

/* An empty tensor needs no address, and neither does one that the session has room for. */
static bool all_given(const tuned_buffer buffers[], int count, const void *const pointers[], bool has_room) {
    for (int i = 0; i < count; i++)
        if (!pointers || (!pointers[i] && buffers[i].bytes > 0 && !has_room))
            return false;
    return true;
}

/* Whether an input is an output that the last run left in the first bytes of the room. */
static bool reads_room(const tuned_session *session, size_t bytes) {
    const tuned_mapping *room = &session->output_room;
    for (int i = 0; room->start && i < tuned_caller_inputs(session->program.plan); i++)
        if ((uintptr_t)session->inputs[i] - (uintptr_t)room->start < bytes &&
            tuned_session_tensors(session)[i].bytes > 0)
            return true;
    return false;
}

/* The first half of the room, unless an input lies there. */
static unsigned char *free_half(const tuned_session *session) {
    const tuned_mapping *room = &session->output_room;
    size_t half = room->bytes / 2 / TUNED_ALIGNMENT_BYTES * TUNED_ALIGNMENT_BYTES;
    return reads_room(session, half) ? room->start + half : room->start;
}

static void release_spare_memory(tuned_session *session) {
    SessionStates *states = &session->states;
    size_t memory = tuned_session_memory_bytes(session), room = output_room_bytes(session->program.plan);
    states->memory_peak = memory > states->memory_peak ? memory : states->memory_peak;
    states->room_peak = room > states->room_peak ? room : states->room_peak;
    bool is_small = states->memory_peak + states->room_peak > 2 * (memory + room) + MIN_RELEASED_BYTES;
    states->small_runs = is_small ? states->small_runs + 1 : 0;
    if (states->small_runs < SMALL_RUNS_BEFORE_RELEASE)
        return;

    /* Whole huge pages, so that the one in use stays one. */
    tuned_release_from(&session->memory, (memory / TUNED_HUGE_PAGE_BYTES + 1) * TUNED_HUGE_PAGE_BYTES);
    if (!reads_room(session, session->output_room.bytes))
        tuned_release_from(&session->output_room, 0);
    states->memory_peak = states->room_peak = 0;
}

static void place_outputs(tuned_session *session, unsigned char *room, const tuned_buffer buffers[],
                          void *const outputs[]) {
    session->holds_outputs = false;
    size_t offset = 0;
    for (int o = 0; o < tuned_caller_outputs(session->program.plan); o++) {
        bool stays = room && !outputs[o];
        session->outputs[o] = stays ? room + offset : outputs[o];
        session->holds_outputs |= stays;
        offset += stays ? aligned_bytes(&buffers[o]) : 0;
    }
}

static int check_tensors(const tuned_session *session, const void *const inputs[], void *const outputs[]) {
    const tuned_plan *plan = session->program.plan;
    const tuned_buffer *tensors = tuned_session_buffer(session, 0);
    if (!session->has_shapes)
        return TUNED_NO_SHAPES;
    if (!all_given(tensors, tuned_caller_inputs(plan), inputs, false) ||
        !all_given(tensors + plan->input_count, tuned_caller_outputs(plan), (const void *const *)outputs,
                   session->output_room.start != NULL))
        return TUNED_NULL_ARGUMENT;
    for (int o = 0; o < tuned_caller_outputs(plan); o++)
        if (tensors[plan->input_count + o].region == TUNED_IN_BLOCK && outputs[o])
            return TUNED_DYNAMIC_OUTPUT;
    return TUNED_OK;
}

int tuned_session_bind(tuned_session *session, const void *const inputs[], void *const outputs[]) {
    const tuned_plan *plan = session->program.plan;
    const tuned_variant *variant = session->variant;
    int status = has_states(session) ? tuned_session_follow_states(session, outputs) : TUNED_OK;
    status = status == TUNED_OK ? check_tensors(session, inputs, outputs) : status;
    if (status != TUNED_OK)
        return status;

    for (int i = 0; i < tuned_caller_inputs(plan); i++)
        session->inputs[i] = inputs[i];
    if (has_states(session)) {
        release_spare_memory(session);
        tuned_states_bind(session);
    }
    if (has_controls(session))
        tuned_blocks_spare_inputs(session, session->inputs);
    session->control.failure = TUNED_OK;
    place_outputs(session, free_half(session), tuned_session_buffer(session, plan->input_count), outputs);
    const int32_t *firsts = &session->first_caller_arguments[variant->first_call];
    uint32_t input_count = (uint32_t)plan->input_count;
    for (int32_t i = firsts[0]; i < firsts[variant->call_count]; i++) {
        CallerArgument given = session->caller_arguments[i];
        session->arguments[given.argument] = given.tensor < input_count
                                                 ? (void *)session->inputs[given.tensor]
                                                 : session->outputs[given.tensor - input_count];
    }
    return TUNED_OK;
}

int tuned_session_enter(tuned_session *session, tuned_work *work, void *context) {
    if (tuned_pool_lost_threads(session->pool))
        return TUNED_FORKED;
    if (session->observer.run_threads)
        return session->observer.run_threads(session->observer.context, session->threads, work, context);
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

/* All threads have finished the call. */
static int make_placements(tuned_session *session, int call, int thread, int nthreads,
                           tuned_barrier *barrier) {
    if (!tuned_placements_are_due(session, call))
        return TUNED_OK;
    int status = thread == 0 ? tuned_placements_make(session, call) : TUNED_OK;
    if (nthreads > 1)
        barrier->wait(barrier);
    return status;
}

static int make_call(const tuned_session *session, int c, int thread, int nthreads, tuned_barrier *barrier) {
    const tuned_plan *plan = session->program.plan;
    const tuned_call *call = &tuned_plan_calls(plan)[c];
    void *const *arguments = session->arguments + call->first_argument;
    if (session->observer.hear_start)
        session->observer.hear_start(session->observer.context, c, arguments);
    return session->program.kernels[call->kernel](arguments, arguments[call->argument_count - 1], thread,
                                                  nthreads, barrier,
                                                  tuned_plan_sizes(plan) + call->first_size);
}

/* Makes the calls of this thread's team, in the group that starts at `first`. */
static int make_group(const tuned_session *session, int first, int thread, int nthreads,
                      tuned_barrier *barrier) {
    const tuned_call *calls = tuned_plan_calls(session->program.plan);
    int status = TUNED_OK;
    bool has_joined = false;
    for (int c = first; c < first + calls[first].team.calls_left; c++) {
        tuned_team team = calls[c].team;
        if (thread < team.first_thread || thread >= team.first_thread + team.threads)
            continue;
        if (has_joined)
            barrier->wait(barrier);
        else
            barrier->join_team(barrier, team.first_thread, team.threads);
        has_joined = true;
        int result = make_call(session, c, thread - team.first_thread, team.threads, barrier);
        status = status ? status : result;
    }
    barrier->join_team(barrier, 0, nthreads);
    return status;
}

/* Makes the calls up to `end`. A thread goes on after a failure, since the others will wait for it. That is
 * safe: every kernel checks the indices that it loads. */
static int make_calls(tuned_session *session, int first, int end, int thread, int nthreads,
                      tuned_barrier *barrier) {
    const tuned_plan *plan = session->program.plan;
    const tuned_call *calls = tuned_plan_calls(plan);
    const tuned_observer *observer = session->observer.hear ? &session->observer : NULL;
    const int32_t *placements = has_states(session) ? session->states.first_placements : NULL;
    bool uses_teams =
        plan->uses_teams && !observer && nthreads == plan->threads && nthreads == session->threads;
    int status = TUNED_OK;
    for (int c = first; c < end; c++) {
        bool is_group = uses_teams && calls[c].team.calls_left > 0;
        int result = (is_group ? make_group : make_call)(session, c, thread, nthreads, barrier);
        status = status ? status : result;
        c += is_group ? calls[c].team.calls_left - 1 : 0;

        bool places = placements && placements[c] < placements[c + 1];
        if (observer)
            tell_observer(observer, c, session->arguments + calls[c].first_argument, thread, nthreads,
                          barrier);
        else if ((c + 1 < end || places) && nthreads > 1)
            barrier->wait(barrier);
        result = places ? make_placements(session, c, thread, nthreads, barrier) : TUNED_OK;
        status = status ? status : result;
    }
    return status;
}

/* All threads wait while thread 0 performs the controls at `at`. False if the run has failed: what a failed
 * kernel has left must decide no size and no jump. */
static bool meet_at_controls(tuned_session *session, RunPosition *at, int thread, int nthreads,
                             tuned_barrier *barrier) {
    ControlState *control = &session->control;
    if (nthreads > 1)
        barrier->wait(barrier);
    if (thread == 0) {
        int status = atomic_load_explicit(&control->failure, memory_order_relaxed);
        control->next = *at;
        status = status ? status : tuned_control_perform(session, &control->next);
        atomic_store_explicit(&control->failure, status, memory_order_relaxed);
        control->has_failed = status != TUNED_OK;
    }
    if (nthreads > 1)
        barrier->wait(barrier);
    *at = control->next;
    return !control->has_failed;
}

int tuned_session_execute(tuned_session *session, int thread, int nthreads, tuned_barrier *barrier) {
    const tuned_variant *variant = session->variant;
    const tuned_control *controls = tuned_plan_controls(session->program.plan);
    RunPosition at = {variant->first_call, variant->first_control};
    if (session->observer.hear)
        tell_observer(&session->observer, -1, NULL, thread, nthreads, barrier);

    while (at.control < variant->first_control + variant->control_count) {
        int status = make_calls(session, at.call, controls[at.control].call, thread, nthreads, barrier);
        if (status != TUNED_OK)
            atomic_store_explicit(&session->control.failure, status, memory_order_relaxed);
        if (!meet_at_controls(session, &at, thread, nthreads, barrier))
            return atomic_load_explicit(&session->control.failure, memory_order_relaxed);
    }
    return make_calls(session, at.call, variant->first_call + variant->call_count, thread, nthreads, barrier);
}

static int execute_once(void *session, int thread, int nthreads, tuned_barrier *barrier) {
    return tuned_session_execute(session, thread, nthreads, barrier);
}

int tuned_session_run(tuned_session *session, const void *const inputs[], void *const outputs[]) {
    int status = session ? tuned_session_bind(session, inputs, outputs) : TUNED_NULL_ARGUMENT;
    if (status != TUNED_OK)
        return status;

    status = tuned_session_enter(session, execute_once, session);
    tuned_unmap(&session->old_output_room);
    if (has_controls(session))
        tuned_session_note_outputs(session, status == TUNED_OK);
    return has_states(session) ? tuned_states_finish(session, status) : status;
}

const void *tuned_session_output_data(const tuned_session *session, int index) {
    return session && index >= 0 && index < tuned_caller_outputs(session->program.plan)
               ? session->outputs[index]
               : NULL;
}
