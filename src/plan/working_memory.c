#include "plan/working_memory.h"

#include "plan/layout.h"

/* A block for each buffer of the calls from `first` to `end`; the blocks start empty. An input is alive from
 * the start, and an output to the end. */
static void find_lifetimes(SizeProgram *program, const CallGraph *graph, int first, int end,
                           LayoutBlock blocks[]) {
    int empty = size_program_number(program, 0);
    for (int c = first; c < end; c++) {
        const Call *call = &graph->calls[c];
        for (int a = 0; a < call->buffer_count; a++) {
            int whole = call_graph_whole(graph, call->buffers[a]);
            const Buffer *buffer = &graph->buffers[whole];
            LayoutBlock *block = &blocks[whole];
            if (buffer->kind == BUFFER_CONSTANT)
                continue;
            if (block->bytes == empty)
                block->first = buffer->kind == BUFFER_INPUT ? first : c;
            block->bytes = size_program_add_bytes(program, &buffer->shape, buffer->type);
            block->last = buffer->kind == BUFFER_OUTPUT ? end - 1 : c;
        }
    }
}

/* Whether a call's argument is the last use of a whole temporary. */
static bool dies_at(const CallGraph *graph, const LayoutBlock blocks[], int c, int argument) {
    const Call *call = &graph->calls[c];
    int index = call->buffers[argument];
    for (int a = 0; a < call->buffer_count; a++)
        if (a != argument && call_graph_whole(graph, call->buffers[a]) == index)
            return false;
    return graph->buffers[index].kind == BUFFER_TEMPORARY && !graph->buffers[index].is_part &&
           blocks[index].last == c;
}

/* Lets results take the place of the temporaries that they may overwrite. Returns, by buffer, the one whose
 * block it uses. */
static const int *share_blocks(Arena *arena, SizeProgram *program, const CallGraph *graph,
                               const TaskKernel kernels[], LayoutBlock blocks[]) {
    int *owners = ARENA_NEW(arena, int, graph->buffer_count);
    for (int b = 0; b < graph->buffer_count; b++)
        owners[b] = b;

    for (int c = 0; c < graph->call_count; c++) {
        const Call *call = &graph->calls[c];
        const KernelInfo *info = kernels[call->task].info;
        for (int a = 0; a < call->buffer_count; a++) {
            if (!info->overwritten_by[a] || !dies_at(graph, blocks, c, a))
                continue;
            int result = call->buffers[info->overwritten_by[a] - 1];
            if (graph->buffers[result].kind != BUFFER_TEMPORARY || graph->buffers[result].is_part ||
                owners[result] != result)
                continue;

            owners[result] = owners[call->buffers[a]];
            LayoutBlock *shared = &blocks[owners[result]];
            shared->last = blocks[result].last;
            shared->bytes =
                size_program_apply(program, TUNED_STEP_MAXIMUM, shared->bytes, blocks[result].bytes);
            blocks[result].bytes = size_program_number(program, 0);
        }
    }
    return owners;
}

/* Where a temporary, or a part of a concatenation, lies in its block. It is clipped to the block's end. */
static MemorySpan temporary_in(SizeProgram *program, const LayoutBlock *block, const Buffer *buffer) {
    int bytes = size_program_add_bytes(program, &buffer->shape, buffer->type);
    if (size_is(buffer->offset, 0))
        return (MemorySpan){block->offset,
                            size_program_apply(program, TUNED_STEP_MINIMUM, bytes, block->bytes)};

    int within =
        size_program_apply_number(program, TUNED_STEP_PRODUCT, size_program_add(program, buffer->offset),
                                  dtype_info(buffer->type)->bytes);
    within = size_program_apply(program, TUNED_STEP_MINIMUM, within, block->bytes);
    int rest = size_program_subtract(program, block->bytes, within);
    int offset = size_program_apply(program, TUNED_STEP_SUM, block->offset, within);
    return (MemorySpan){offset, size_program_apply(program, TUNED_STEP_MINIMUM, bytes, rest)};
}

/* Its span has no offset yet. */
static CallScratch scratch_of(PlanDraft *draft, const Call *call, const KernelInfo *info) {
    SizeProgram *program = plan_draft_steps(draft);
    int shared = size_program_add_in_task(program, info->shared_scratch_bytes, call->sizes),
        own = size_program_add_in_task(program, info->thread_scratch_bytes, call->sizes),
        all_own = size_program_apply_number(program, TUNED_STEP_PRODUCT, own, plan_draft_threads(draft));
    return (CallScratch){
        shared, own, {.bytes = size_program_apply(program, TUNED_STEP_SUM, shared, all_own)}};
}

static int64_t *usual_step_values(const SizeProgram *program, const OpenSizes *open) {
    return size_program_values_at(program, open ? open_sizes_usual(open) : NULL);
}

WorkingMemory working_memory_place(Arena *arena, PlanDraft *draft, const CallGraph *graph,
                                   const OpenSizes *open, const TaskKernel kernels[]) {
    SizeProgram *program = plan_draft_steps(draft);
    int calls = MAX(graph->call_count, 1), count = graph->buffer_count + graph->call_count;
    LayoutBlock *blocks = ARENA_NEW(arena, LayoutBlock, count),
                *scratch_blocks = blocks + graph->buffer_count;
    for (int b = 0; b < graph->buffer_count; b++)
        blocks[b].bytes = size_program_number(program, 0);
    for (int v = 0; v < graph->variant_count; v++)
        find_lifetimes(program, graph, graph->first_calls[v], graph->first_calls[v + 1], blocks);
    g_autofree int64_t *tensor_values = usual_step_values(program, open);
    size_t peak_live_bytes = layout_peak(blocks, graph->buffer_count, calls, tensor_values);

    for (int b = 0; b < graph->buffer_count; b++)
        if (graph->buffers[b].kind != BUFFER_TEMPORARY)
            blocks[b].bytes = size_program_number(program, 0);
    const int *owners = share_blocks(arena, program, graph, kernels, blocks);
    CallScratch *scratch = ARENA_NEW(arena, CallScratch, graph->call_count);
    for (int c = 0; c < graph->call_count; c++) {
        scratch[c] = scratch_of(draft, &graph->calls[c], kernels[graph->calls[c].task].info);
        scratch_blocks[c] = (LayoutBlock){.bytes = scratch[c].span.bytes, .first = c, .last = c};
    }
    int bytes = layout_place(program, open, blocks, count, calls);

    MemorySpan *temporaries = ARENA_NEW(arena, MemorySpan, graph->buffer_count);
    for (int b = 0; b < graph->buffer_count; b++)
        if (graph->buffers[b].kind == BUFFER_TEMPORARY)
            temporaries[b] =
                temporary_in(program, &blocks[owners[call_graph_whole(graph, b)]], &graph->buffers[b]);
    for (int c = 0; c < graph->call_count; c++)
        scratch[c].span.offset = scratch_blocks[c].offset;
    g_autofree int64_t *values = usual_step_values(program, open);
    return (WorkingMemory){temporaries, scratch, bytes, (size_t)MAX(values[bytes], 0), peak_live_bytes};
}
