/* The weights hold only what kernels read, once each and in running order, so that a run streams through
 * them. */
#include "plan/planner.h"

#include "base/integer.h"
#include "plan/shape_checks.h"
#include "plan/teams.h"
#include "plan/working_memory.h"
#include "runtime/kernel.h"

enum { NOT_PLACED = -1 };

typedef struct {
    PlanDraft *draft;
    const CallGraph *graph;
    const TaskKernel *kernels;
    const tuned_team *teams; /* by call */
    const Moment *moments;
    WorkingMemory memory;
    int first_kernel, first_routine;
    GPtrArray *routines;
    int unused;           /* the plan's buffer for arguments that a kernel does not use */
    int *plan_buffers;    /* by buffer of the call graph, or NOT_PLACED */
    GHashTable *prepared; /* a task and its constants, as text, to the WeightPiece made of them */
    GSList **placements;  /* by moment: the ModelStates that are placed after it */
    WeightPiece *pieces;
    int piece_count;
} Planner;

static const WeightPiece *add_piece(Planner *planner, WeightPiece piece) {
    piece.buffer =
        plan_draft_add_buffer(planner->draft, (tuned_buffer){TUNED_IN_WEIGHTS, .bytes = piece.bytes});
    planner->pieces[planner->piece_count] = piece;
    return &planner->pieces[planner->piece_count++];
}

static void set_span(Planner *planner, int buffer, MemorySpan span) {
    tuned_buffer *own = plan_draft_buffer(planner->draft, buffer);
    own->region = span.block == NO_BLOCK ? TUNED_IN_MEMORY : TUNED_IN_BLOCK;
    own->tensor = span.block == NO_BLOCK ? 0 : (uint32_t)span.block;
    plan_draft_set(planner->draft, PLAN_BUFFER_OFFSET, buffer, span.offset);
}

/* Nothing reads the size of a buffer in a block, unless it is an output. */
static int add_span(Planner *planner, MemorySpan span) {
    int buffer = plan_draft_add_buffer(planner->draft, (tuned_buffer){0});
    set_span(planner, buffer, span);
    if (span.block == NO_BLOCK)
        plan_draft_set(planner->draft, PLAN_BUFFER_BYTES, buffer, span.bytes);
    return buffer;
}

/* Inputs and outputs got their buffers with their variant. The others get them when they are first used. */
static int place_buffer(Planner *planner, int index, int call) {
    const Buffer *buffer = &planner->graph->buffers[index];
    int *placed = &planner->plan_buffers[index];
    if (*placed != NOT_PLACED)
        return *placed;

    if (buffer->kind == BUFFER_CONSTANT && sym_shape_is_empty(&buffer->shape))
        *placed = planner->unused;
    else if (buffer->kind == BUFFER_CONSTANT)
        *placed =
            add_piece(planner, (WeightPiece){.bytes = buffer_bytes(buffer), .call = call, .constant = index})
                ->buffer;
    else
        *placed = add_span(planner, planner->memory.spans[index]);
    return *placed;
}

/* Calls of one task share what is prepared from the same constants, even if they differ in others, as the
 * steps of a recurrence do in their number. */
static int place_prepared(Planner *planner, int c, bool is_direct_part) {
    const Call *call = &planner->graph->calls[c];
    const TaskKernel *kernel = &planner->kernels[call->task];
    const KernelInfo *info = is_direct_part ? kernel->direct : kernel->info;
    if (info->prepared_bytes == 0)
        return planner->unused;

    g_autoptr(GString) key = g_string_new(NULL);
    g_string_printf(key, "%d %d", call->task, is_direct_part);
    for (int a = 0; a < call->buffer_count; a++)
        g_string_append_printf(key, " %d", info->prepares_argument[a] ? call->buffers[a] : -1);
    const WeightPiece *piece = g_hash_table_lookup(planner->prepared, key->str);
    if (!piece) {
        piece = add_piece(planner, (WeightPiece){.bytes = info->prepared_bytes,
                                                 .call = c,
                                                 .is_prepared = true,
                                                 .is_direct_part = is_direct_part});
        g_hash_table_insert(planner->prepared, g_strdup(key->str), (void *)piece);
    }
    return piece->buffer;
}

/* Of the call that was added last. */
static void set_call_sizes(PlanDraft *draft, const Call *call, const CallScratch *scratch) {
    plan_draft_set(draft, PLAN_SHARED_SCRATCH, 0, scratch->shared_bytes);
    plan_draft_set(draft, PLAN_THREAD_SCRATCH, 0, scratch->thread_bytes);
    plan_draft_set_call_sizes(draft, (int64_t[TE_MAX_SYMBOLS]){0}, call->size_count);
    for (int s = 0; s < call->size_count; s++)
        plan_draft_set(draft, PLAN_CALL_SIZE, s, size_program_add(plan_draft_steps(draft), call->sizes[s]));
}

static void finish_call(Planner *planner, int m, int kernel, const int arguments[], int count) {
    const CallScratch *scratch = &planner->memory.scratch[m];
    plan_draft_add_call(planner->draft, kernel, arguments, count, add_span(planner, scratch->span));
    set_call_sizes(planner->draft, planner->moments[m].call, scratch);
}

static void add_call(Planner *planner, int m) {
    const Call *call = planner->moments[m].call;
    int c = (int)(call - planner->graph->calls);
    const TaskKernel *kernel = &planner->kernels[call->task];
    int arguments[TE_MAX_TENSORS + 2], count = call->buffer_count;

    arguments[count++] =
        place_prepared(planner, c, false); /* first, since that is its order in the weights */
    for (int a = 0; a < call->buffer_count; a++) {
        bool is_constant = planner->graph->buffers[call->buffers[a]].kind == BUFFER_CONSTANT;
        bool is_used = !is_constant || kernel->info->uses_argument[a];
        arguments[a] = is_used ? place_buffer(planner, call->buffers[a], c) : planner->unused;
    }
    if (kernel->direct)
        arguments[count++] = place_prepared(planner, c, true);
    finish_call(planner, m, planner->first_kernel + call->task, arguments, count);
    plan_draft_set_call_team(planner->draft, planner->teams[c]);
}

static int step_of(const Planner *planner, Size size) {
    return size_program_add(plan_draft_steps(planner->draft), size);
}

static int variable_of(const Planner *planner, Size symbol) {
    int step = step_of(planner, symbol);
    return (int)size_program_steps(plan_draft_steps(planner->draft), &(int){0})[step].right;
}

/* A routine becomes a call, after an update that does nothing, so that controls keep their numbers. */
static tuned_control translate_control(const Planner *planner, const Control *control, const int buffers[]) {
    switch (control->kind) {
    case CONTROL_SET:
        return (tuned_control){TUNED_CONTROL_SET, .target = variable_of(planner, control->set.symbol),
                               .step = step_of(planner, control->set.value)};
    case CONTROL_READ: {
        int64_t bytes = dtype_info(planner->graph->buffers[control->buffers[0]].type)->bytes;
        return (tuned_control){TUNED_CONTROL_READ, .target = variable_of(planner, control->read.symbol),
                               .source = buffers[0], .step = step_of(planner, size_of(bytes)),
                               .source_offset = step_of(planner, size_of(control->read.element * bytes))};
    }
    case CONTROL_JUMP:
        return (tuned_control){TUNED_CONTROL_JUMP, .target = control->jump.target,
                               .step = step_of(planner, control->jump.unless)};
    case CONTROL_COPY:
        return (tuned_control){TUNED_CONTROL_COPY,
                               0,
                               buffers[1],
                               buffers[0],
                               step_of(planner, control->copy.bytes),
                               step_of(planner, control->copy.to_offset),
                               step_of(planner, control->copy.from_offset)};
    case CONTROL_DRAW: return (tuned_control){TUNED_CONTROL_DRAW, .target = buffers[0]};
    default: return (tuned_control){.op = TUNED_CONTROL_UPDATE};
    }
}

static void add_control(Planner *planner, int m) {
    const Moment *moment = &planner->moments[m];
    int buffers[TE_MAX_TENSORS] = {0};
    for (int a = 0; a < moment->buffer_count; a++)
        buffers[a] = place_buffer(planner, moment->buffers[a], moment->control->call);
    plan_draft_add_control(planner->draft, translate_control(planner, moment->control, buffers));

    guint routine = 0;
    if (moment->call && g_ptr_array_find(planner->routines, moment->control->routine.routine, &routine))
        finish_call(planner, m, planner->first_routine + (int)routine, buffers, moment->buffer_count);
}

/* The call graph's buffer for one of a variant's tensors, counting the inputs and then the outputs. */
static int tensor_buffer(const CallGraph *graph, int variant, int tensor) {
    return tensor < graph->input_count ? call_graph_inputs(graph, variant)[tensor]
                                       : call_graph_outputs(graph, variant)[tensor - graph->input_count];
}

/* A state's new rows lie at the address of its input. */
static void add_states(Planner *planner) {
    const CallGraph *graph = planner->graph;
    for (int s = 0; s < graph->state_count; s++) {
        const ModelState *state = &graph->states[s];
        int rows = 0;
        if (state->axis >= 0) {
            const Buffer *buffer = &graph->buffers[state->rows];
            uint32_t input = (uint32_t)(graph->input_count - graph->state_count + s);
            rows = planner->plan_buffers[state->rows] =
                plan_draft_add_buffer(planner->draft, (tuned_buffer){TUNED_IN_CALLER, .tensor = input});
            plan_draft_set(
                planner->draft, PLAN_BUFFER_BYTES, rows,
                size_program_add_bytes(plan_draft_steps(planner->draft), &buffer->shape, buffer->type));
        }
        plan_draft_add_state(planner->draft, (tuned_state){state->axis, rows, state->carried});
    }
}

/* A state is placed once both its new rows and their starts are written. */
static GSList **find_placements(Arena *arena, const Planner *planner) {
    const CallGraph *graph = planner->graph;
    GSList **placed = ARENA_NEW(arena, GSList *, moment_count(graph));
    const Lifetime *lifetimes = moments_find_lifetimes(arena, graph, planner->moments);
    for (const ModelState *state = graph->states; state && state < graph->states + graph->state_count;
         state++) {
        if (state->starts < 0)
            continue;
        bool is_computed = graph->buffers[state->starts].kind != BUFFER_CONSTANT;
        int m = MAX(lifetimes[state->rows].first, is_computed ? lifetimes[state->starts].first : 0);
        placed[m] = g_slist_prepend(placed[m], (void *)state);
    }
    return placed;
}

/* Frees the list. */
static void add_placements(Planner *planner, int m, GSList *states) {
    const CallGraph *graph = planner->graph;
    for (const GSList *link = states; link; link = link->next) {
        const ModelState *state = link->data;
        int starts = place_buffer(planner, state->starts, (int)(planner->moments[m].call - graph->calls));
        plan_draft_add_placement(planner->draft, (tuned_placement){.state = (int)(state - graph->states),
                                                                   .starts = starts,
                                                                   .kind = (int32_t)state->placement});
    }
    g_slist_free(states);
}

static void add_variant(Planner *planner, int variant) {
    const CallGraph *graph = planner->graph;
    int count = graph->input_count + graph->output_count;
    g_autofree size_t *unset_bytes = g_new0(size_t, count + 1);
    int first_buffer = plan_draft_add_variant(planner->draft, unset_bytes);
    for (int t = 0; t < count; t++) {
        const Buffer *buffer = &graph->buffers[tensor_buffer(graph, variant, t)];
        plan_draft_set(
            planner->draft, PLAN_BUFFER_BYTES, first_buffer + t,
            size_program_add_bytes(plan_draft_steps(planner->draft), &buffer->shape, buffer->type));
        if (planner->memory.spans[tensor_buffer(graph, variant, t)].block != NO_BLOCK)
            set_span(planner, first_buffer + t, planner->memory.spans[tensor_buffer(graph, variant, t)]);
        planner->plan_buffers[tensor_buffer(graph, variant, t)] = first_buffer + t;
    }

    for (int m = moment_of_variant(graph, variant); m < moment_of_variant(graph, variant + 1); m++) {
        (planner->moments[m].control ? add_control : add_call)(planner, m);
        add_placements(planner, m, planner->placements[m]);
    }
}

/* Returns the pieces in the order of their offsets. */
static WeightPiece *place_weights(Arena *arena, const Planner *planner) {
    WeightPiece *ordered = ARENA_NEW(arena, WeightPiece, planner->piece_count), *next = ordered;
    size_t offset = 0;
    for (int is_direct_part = 0; is_direct_part <= 1; is_direct_part++) {
        for (const WeightPiece *piece = planner->pieces; piece < planner->pieces + planner->piece_count;
             piece++) {
            if (piece->is_direct_part != is_direct_part)
                continue;
            *next++ = *piece;
            plan_draft_buffer(planner->draft, piece->buffer)->offset = offset;
            offset += (size_t)round_up((int64_t)piece->bytes, TUNED_ALIGNMENT_BYTES);
        }
    }
    return ordered;
}

static bool has_teams(const CallGraph *graph, const tuned_team teams[]) {
    for (int c = 0; c < graph->call_count; c++)
        if (teams[c].calls_left > 0)
            return true;
    return false;
}

GPtrArray *planner_list_routines(const CallGraph *graph) {
    GPtrArray *routines = g_ptr_array_new();
    for (const Control *control = graph->controls;
         control && control < graph->controls + graph->control_count; control++)
        if (control->kind == CONTROL_ROUTINE && !g_ptr_array_find(routines, control->routine.routine, NULL))
            g_ptr_array_add(routines, (void *)control->routine.routine);
    return routines;
}

PlannedModel planner_add_model(Arena *arena, PlanDraft *draft, const CallGraph *graph,
                               const TaskKernel kernels[], int task_count, const tuned_team teams[]) {
    bool is_open = graph->open.symbol_count + graph->control_count > 0;
    if (is_open)
        shape_checks_begin(draft, graph);

    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(GHashTable) prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) routines = planner_list_routines(graph);
    const Moment *moments = moments_of(scratch, graph);
    teams = teams ? teams : ARENA_NEW(scratch, tuned_team, graph->call_count);
    Planner planner = {.draft = draft,
                       .graph = graph,
                       .kernels = kernels,
                       .teams = teams,
                       .moments = moments,
                       .routines = routines,
                       .memory = working_memory_place(scratch, draft, graph, moments, kernels, teams),
                       .unused = plan_draft_add_buffer(draft, (tuned_buffer){.region = TUNED_NOWHERE}),
                       .plan_buffers = ARENA_NEW(scratch, int, graph->buffer_count),
                       .prepared = prepared,
                       .pieces =
                           ARENA_NEW(scratch, WeightPiece, graph->buffer_count + 2 * graph->call_count)};
    for (int b = 0; b < graph->buffer_count; b++)
        planner.plan_buffers[b] = NOT_PLACED;
    plan_draft_set(draft, PLAN_MEMORY_BYTES, 0, planner.memory.bytes);
    if (has_teams(graph, teams))
        plan_draft_set(draft, PLAN_USES_TEAMS, 0, teams_add_condition(plan_draft_steps(draft), graph, teams));

    for (int k = 0; k < task_count + (int)routines->len; k++)
        planner.first_kernel = plan_draft_add_kernel(draft, (tuned_scratch_size){0}) - k;
    planner.first_routine = planner.first_kernel + task_count;
    planner.placements = find_placements(scratch, &planner);
    add_states(&planner);
    for (int v = 0; v < graph->variant_count; v++)
        add_variant(&planner, v);
    if (is_open)
        shape_checks_end(draft, graph, planner.memory.bytes);

    return (PlannedModel){place_weights(arena, &planner), planner.piece_count, planner.memory.usual_bytes,
                          planner.memory.peak_live_bytes};
}
