/* Temporaries and scratch share working memory by their lifetimes. The weights hold only what kernels read,
 * once each, in running order, so that a run streams through them. */
#include "apply/layout.h"

#include "apply/packing.h"
#include "base/integer.h"

typedef struct {
    Arena *arena;
    const Model *model;
    const Kernel *kernels;
    Layout layout;
    tuned_place *homes;   /* by buffer; TUNED_NOWHERE until it has one */
    GHashTable *prepared; /* a task and its constants, as text, to the WeightPiece made of them */
} Planner;

int layout_argument_count(const Model *model, const Call *call) {
    int tensors[TE_MAX_TENSORS];
    return te_arguments(model->tasks[call->task].program, tensors);
}

/* A block for each buffer of the calls from `first` to `end`. An input is alive from the start, and an output
 * to the end. */
static void find_lifetimes(const Model *model, int first, int end, Block blocks[]) {
    for (int c = first; c < end; c++) {
        const Call *call = &model->graph.calls[c];
        for (int a = 0, count = layout_argument_count(model, call); a < count; a++) {
            int whole = call_graph_whole(&model->graph, call->buffers[a]);
            const Buffer *buffer = &model->graph.buffers[whole];
            Block *block = &blocks[whole];
            if (buffer->kind == BUFFER_CONSTANT)
                continue;
            if (block->bytes == 0)
                block->first = buffer->kind == BUFFER_INPUT ? first : c;
            block->bytes = shape_bytes(&buffer->shape, buffer->type);
            block->last = buffer->kind == BUFFER_OUTPUT ? end - 1 : c;
        }
    }
}

/* Whether a call's argument is the last use of a whole temporary. */
static bool dies_at(const Model *model, const Block blocks[], int c, int argument) {
    const Call *call = &model->graph.calls[c];
    int index = call->buffers[argument];
    for (int a = 0, count = layout_argument_count(model, call); a < count; a++)
        if (a != argument && call_graph_whole(&model->graph, call->buffers[a]) == index)
            return false;
    return model->graph.buffers[index].kind == BUFFER_TEMPORARY && !model->graph.buffers[index].is_part &&
           blocks[index].last == c;
}

/* Lets results take the place of the temporaries that they may overwrite. Returns, by buffer, the one whose
 * block it uses. */
static const int *share_blocks(const Planner *planner, Block blocks[]) {
    const Model *model = planner->model;
    int *owners = ARENA_NEW(planner->arena, int, model->graph.buffer_count);
    for (int b = 0; b < model->graph.buffer_count; b++)
        owners[b] = b;
    for (int c = 0; c < model->graph.call_count; c++) {
        const Call *call = &model->graph.calls[c];
        const KernelInfo *info = &planner->kernels[call->task].info;
        for (int a = 0, count = layout_argument_count(model, call); a < count; a++) {
            if (!info->overwritten_by[a] || !dies_at(model, blocks, c, a))
                continue;
            int result = call->buffers[info->overwritten_by[a] - 1];
            if (model->graph.buffers[result].kind != BUFFER_TEMPORARY ||
                model->graph.buffers[result].is_part || owners[result] != result)
                continue;
            owners[result] = owners[call->buffers[a]];
            blocks[owners[result]].last = blocks[result].last;
            blocks[result].bytes = 0;
        }
    }
    return owners;
}

static void plan_memory(Planner *planner, int threads) {
    const Model *model = planner->model;
    Layout *layout = &planner->layout;
    int steps = MAX(model->graph.call_count, 1), count = model->graph.buffer_count + model->graph.call_count;
    Block *blocks = ARENA_NEW(planner->arena, Block, count), *scratch = blocks + model->graph.buffer_count;
    for (int v = 0; v < model->graph.variant_count; v++)
        find_lifetimes(model, model->graph.first_calls[v], model->graph.first_calls[v + 1], blocks);
    layout->peak_live_bytes = blocks_peak(blocks, model->graph.buffer_count, steps);
    for (int b = 0; b < model->graph.buffer_count; b++)
        if (model->graph.buffers[b].kind != BUFFER_TEMPORARY)
            blocks[b].bytes = 0;
    const int *owners = share_blocks(planner, blocks);
    for (int c = 0; c < model->graph.call_count; c++) {
        const KernelInfo *info = &planner->kernels[model->graph.calls[c].task].info;
        layout->calls[c].shared_scratch_bytes = info->shared_scratch_bytes;
        layout->calls[c].thread_scratch_bytes = info->thread_scratch_bytes;
        scratch[c] =
            (Block){.bytes = info->shared_scratch_bytes + (size_t)threads * info->thread_scratch_bytes,
                    .first = c,
                    .last = c};
    }
    layout->memory_bytes = blocks_pack(blocks, count, steps);
    for (int c = 0; c < model->graph.call_count; c++)
        layout->calls[c].scratch_offset = scratch[c].offset;
    for (int b = 0; b < model->graph.buffer_count; b++) {
        const Buffer *buffer = &model->graph.buffers[b];
        size_t within = (size_t)(buffer->offset * dtype_info(buffer->type)->bytes);
        if (buffer->kind == BUFFER_TEMPORARY)
            planner->homes[b] = (tuned_place){
                TUNED_IN_MEMORY, blocks[owners[call_graph_whole(&model->graph, b)]].offset + within};
    }
}

static WeightPiece *add_piece(Layout *layout, size_t bytes, int buffer, int call) {
    WeightPiece *piece = &layout->pieces[layout->piece_count++];
    *piece = (WeightPiece){layout->weight_bytes, bytes, buffer, call, false};
    layout->weight_bytes += (size_t)round_up((int64_t)bytes, TUNED_ALIGNMENT_BYTES);
    return piece;
}

static tuned_place place_buffer(Planner *planner, int index, int call) {
    const Buffer *buffer = &planner->model->graph.buffers[index];
    if (buffer->kind == BUFFER_CONSTANT && planner->homes[index].region == TUNED_NOWHERE) {
        const WeightPiece *piece =
            add_piece(&planner->layout, shape_bytes(&buffer->shape, buffer->type), index, call);
        planner->homes[index] = (tuned_place){TUNED_IN_WEIGHTS, piece->offset};
    }
    return planner->homes[index];
}

/* Calls of one task share what is prepared from the same constants, even if they differ in others, as the
 * steps of a recurrence do in their number. */
static tuned_place place_prepared(Planner *planner, int c, bool is_direct_part) {
    const Model *model = planner->model;
    const Call *call = &model->graph.calls[c];
    const Kernel *kernel = &planner->kernels[call->task];
    const KernelInfo *info = is_direct_part ? &kernel->direct->info : &kernel->info;
    size_t bytes = info->prepared_bytes;
    if (bytes == 0)
        return (tuned_place){TUNED_NOWHERE, 0};
    g_autoptr(GString) key = g_string_new(NULL);
    g_string_printf(key, "%d %d", call->task, is_direct_part);
    for (int a = 0, count = layout_argument_count(model, call); a < count; a++)
        g_string_append_printf(key, " %d", info->prepares_argument[a] ? call->buffers[a] : -1);
    WeightPiece *piece = g_hash_table_lookup(planner->prepared, key->str);
    if (!piece) {
        piece = add_piece(&planner->layout, bytes, -1, c);
        piece->is_direct_part = is_direct_part;
        g_hash_table_insert(planner->prepared, g_strdup(key->str), piece);
    }
    return (tuned_place){TUNED_IN_WEIGHTS, piece->offset};
}

static void place_arguments(Planner *planner, int c) {
    const Call *call = &planner->model->graph.calls[c];
    tuned_place *places = &planner->layout.places[planner->layout.calls[c].first_place];
    int count = layout_argument_count(planner->model, call);
    places[count] = place_prepared(planner, c, false);
    for (int a = 0; a < count; a++) {
        bool is_constant = planner->model->graph.buffers[call->buffers[a]].kind == BUFFER_CONSTANT;
        if (!is_constant || planner->kernels[call->task].info.uses_argument[a])
            places[a] = place_buffer(planner, call->buffers[a], c);
    }
}

Layout layout_plan(Arena *arena, const Model *model, const Kernel kernels[], int threads) {
    g_autoptr(GHashTable) prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Planner planner = {.arena = arena,
                       .model = model,
                       .kernels = kernels,
                       .homes = ARENA_NEW(arena, tuned_place, model->graph.buffer_count),
                       .prepared = prepared};
    Layout *layout = &planner.layout;
    layout->calls = ARENA_NEW(arena, tuned_call, model->graph.call_count);
    for (int c = 0; c < model->graph.call_count; c++) {
        layout->calls[c].first_place = layout->place_count;
        layout->place_count += (size_t)layout_argument_count(model, &model->graph.calls[c]) + 1;
        layout->place_count += kernels[model->graph.calls[c].task].direct != NULL;
    }
    layout->places = ARENA_NEW(arena, tuned_place, layout->place_count);
    layout->pieces = ARENA_NEW(arena, WeightPiece, model->graph.buffer_count + 2 * model->graph.call_count);
    for (int i = 0; i < model->graph.variant_count * model->graph.input_count; i++)
        planner.homes[model->graph.inputs[i]] =
            (tuned_place){TUNED_IN_INPUT, (size_t)(i % model->graph.input_count)};
    for (int i = 0; i < model->graph.variant_count * model->graph.output_count; i++)
        planner.homes[model->graph.outputs[i]] =
            (tuned_place){TUNED_IN_OUTPUT, (size_t)(i % model->graph.output_count)};
    plan_memory(&planner, threads);
    for (int c = 0; c < model->graph.call_count; c++)
        place_arguments(&planner, c);
    for (int c = 0; c < model->graph.call_count; c++) {
        size_t place =
            layout->calls[c].first_place + (size_t)layout_argument_count(model, &model->graph.calls[c]) + 1;
        if (kernels[model->graph.calls[c].task].direct)
            layout->places[place] = place_prepared(&planner, c, true);
    }
    return *layout;
}
