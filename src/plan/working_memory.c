#include "plan/working_memory.h"

#include "plan/packing.h"

/* A block for each buffer of the calls from `first` to `end`. An input is alive from the start, and an output
 * to the end. */
static void find_lifetimes(const CallGraph *graph, int first, int end, MemoryBlock blocks[]) {
    for (int c = first; c < end; c++) {
        const Call *call = &graph->calls[c];
        for (int a = 0; a < call->buffer_count; a++) {
            int whole = call_graph_whole(graph, call->buffers[a]);
            const Buffer *buffer = &graph->buffers[whole];
            MemoryBlock *block = &blocks[whole];
            if (buffer->kind == BUFFER_CONSTANT)
                continue;
            if (block->bytes == 0)
                block->first = buffer->kind == BUFFER_INPUT ? first : c;
            block->bytes = buffer_bytes(buffer);
            block->last = buffer->kind == BUFFER_OUTPUT ? end - 1 : c;
        }
    }
}

/* Whether a call's argument is the last use of a whole temporary. */
static bool dies_at(const CallGraph *graph, const MemoryBlock blocks[], int c, int argument) {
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
static const int *share_blocks(Arena *arena, const CallGraph *graph, const TaskKernel kernels[],
                               MemoryBlock blocks[]) {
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
            MemoryBlock *shared = &blocks[owners[result]];
            shared->last = blocks[result].last;
            shared->bytes = MAX(shared->bytes, blocks[result].bytes);
            blocks[result].bytes = 0;
        }
    }
    return owners;
}

/* Where a temporary, or a part of a concatenation, lies in its block. It is clipped to the block's end. */
static tuned_buffer temporary_in(const MemoryBlock *block, const Buffer *buffer) {
    size_t within = MIN((size_t)(size_value(buffer->offset) * dtype_info(buffer->type)->bytes), block->bytes);
    return (tuned_buffer){TUNED_IN_MEMORY, .offset = block->offset + within,
                          .bytes = MIN(buffer_bytes(buffer), block->bytes - within)};
}

WorkingMemory working_memory_place(Arena *arena, const CallGraph *graph, const TaskKernel kernels[],
                                   int threads) {
    int steps = MAX(graph->call_count, 1), count = graph->buffer_count + graph->call_count;
    MemoryBlock *blocks = ARENA_NEW(arena, MemoryBlock, count),
                *scratch_blocks = blocks + graph->buffer_count;
    for (int v = 0; v < graph->variant_count; v++)
        find_lifetimes(graph, graph->first_calls[v], graph->first_calls[v + 1], blocks);
    size_t peak_live_bytes = blocks_peak(blocks, graph->buffer_count, steps);

    for (int b = 0; b < graph->buffer_count; b++)
        if (graph->buffers[b].kind != BUFFER_TEMPORARY)
            blocks[b].bytes = 0;
    const int *owners = share_blocks(arena, graph, kernels, blocks);
    for (int c = 0; c < graph->call_count; c++) {
        const KernelInfo *info = kernels[graph->calls[c].task].info;
        size_t bytes =
            size_value(info->shared_scratch_bytes) + (size_t)threads * size_value(info->thread_scratch_bytes);
        scratch_blocks[c] = (MemoryBlock){.bytes = bytes, .first = c, .last = c};
    }
    size_t total_bytes = blocks_pack(blocks, count, steps);

    tuned_buffer *temporaries = ARENA_NEW(arena, tuned_buffer, graph->buffer_count);
    for (int b = 0; b < graph->buffer_count; b++)
        if (graph->buffers[b].kind == BUFFER_TEMPORARY)
            temporaries[b] = temporary_in(&blocks[owners[call_graph_whole(graph, b)]], &graph->buffers[b]);
    tuned_buffer *scratch = ARENA_NEW(arena, tuned_buffer, graph->call_count);
    for (int c = 0; c < graph->call_count; c++)
        scratch[c] = (tuned_buffer){TUNED_IN_MEMORY, .offset = scratch_blocks[c].offset,
                                    .bytes = scratch_blocks[c].bytes};
    return (WorkingMemory){temporaries, scratch, total_bytes, peak_live_bytes};
}
