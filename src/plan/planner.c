/* The weights hold only what kernels read, once each and in running order, so that a run streams through
 * them. */
#include "plan/planner.h"

#include "base/integer.h"
#include "plan/working_memory.h"
#include "runtime/kernel.h"

enum { NOT_PLACED = -1 };

typedef struct {
    PlanDraft *draft;
    const CallGraph *graph;
    const TaskKernel *kernels;
    WorkingMemory memory;
    int first_kernel;
    int unused;           /* the plan's buffer for arguments that a kernel does not use */
    int *plan_buffers;    /* by buffer of the call graph, or NOT_PLACED */
    GHashTable *prepared; /* a task and its constants, as text, to the WeightPiece made of them */
    WeightPiece *pieces;
    int piece_count;
} Planner;

static const WeightPiece *add_piece(Planner *planner, WeightPiece piece) {
    piece.buffer =
        plan_draft_add_buffer(planner->draft, (tuned_buffer){TUNED_IN_WEIGHTS, .bytes = piece.bytes});
    planner->pieces[planner->piece_count] = piece;
    return &planner->pieces[planner->piece_count++];
}

/* Inputs and outputs got their buffers with their variant. The others get them when they are first used. */
static int place_buffer(Planner *planner, int index, int call) {
    const Buffer *buffer = &planner->graph->buffers[index];
    int *placed = &planner->plan_buffers[index];
    if (*placed != NOT_PLACED)
        return *placed;

    WeightPiece piece = {.bytes = buffer_bytes(buffer), .call = call, .constant = index};
    *placed = buffer->kind == BUFFER_CONSTANT
                  ? add_piece(planner, piece)->buffer
                  : plan_draft_add_buffer(planner->draft, planner->memory.temporaries[index]);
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

static void add_call(Planner *planner, int c) {
    const Call *call = &planner->graph->calls[c];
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

    int scratch = plan_draft_add_buffer(planner->draft, planner->memory.scratch[c]);
    plan_draft_add_call(planner->draft, planner->first_kernel + call->task, arguments, count, scratch);
}

/* The call graph's buffer for one of a variant's tensors, counting the inputs and then the outputs. */
static int tensor_buffer(const CallGraph *graph, int variant, int tensor) {
    return tensor < graph->input_count ? call_graph_inputs(graph, variant)[tensor]
                                       : call_graph_outputs(graph, variant)[tensor - graph->input_count];
}

static void add_variant(Planner *planner, int variant) {
    const CallGraph *graph = planner->graph;
    int count = graph->input_count + graph->output_count;
    g_autofree size_t *tensor_bytes = g_new(size_t, count + 1);
    for (int t = 0; t < count; t++) {
        const Buffer *buffer = &graph->buffers[tensor_buffer(graph, variant, t)];
        tensor_bytes[t] = buffer_bytes(buffer);
    }

    int first_buffer = plan_draft_add_variant(planner->draft, tensor_bytes);
    for (int t = 0; t < count; t++)
        planner->plan_buffers[tensor_buffer(graph, variant, t)] = first_buffer + t;
    for (int c = graph->first_calls[variant]; c < graph->first_calls[variant + 1]; c++)
        add_call(planner, c);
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

PlannedModel planner_add_model(Arena *arena, PlanDraft *draft, const CallGraph *graph,
                               const TaskKernel kernels[], int task_count) {
    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(GHashTable) prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Planner planner = {.draft = draft,
                       .graph = graph,
                       .kernels = kernels,
                       .memory = working_memory_place(scratch, graph, kernels, plan_draft_threads(draft)),
                       .unused = plan_draft_add_buffer(draft, (tuned_buffer){.region = TUNED_NOWHERE}),
                       .plan_buffers = ARENA_NEW(scratch, int, graph->buffer_count),
                       .prepared = prepared,
                       .pieces =
                           ARENA_NEW(scratch, WeightPiece, graph->buffer_count + 2 * graph->call_count)};
    for (int b = 0; b < graph->buffer_count; b++)
        planner.plan_buffers[b] = NOT_PLACED;
    plan_draft_reserve_memory(draft, planner.memory.bytes);

    for (int t = 0; t < task_count; t++) {
        const KernelInfo *info = kernels[t].info;
        tuned_scratch_size size = {size_value(info->shared_scratch_bytes),
                                   size_value(info->thread_scratch_bytes)};
        planner.first_kernel = plan_draft_add_kernel(draft, size) - t;
    }
    for (int v = 0; v < graph->variant_count; v++)
        add_variant(&planner, v);

    return (PlannedModel){place_weights(arena, &planner), planner.piece_count,
                          planner.memory.peak_live_bytes};
}
