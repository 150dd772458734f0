#include "plan/working_memory.h"

#include "plan/blocks.h"
#include "plan/layout.h"

typedef struct {
    Arena *arena;
    PlanDraft *draft;
    SizeProgram *program;
    const CallGraph *graph;
    const Moment *moments;
    const TaskKernel *kernels;
    const Lifetime *groups; /* by moment: the moments that may run beside it, with itself */
    /* These are for each buffer, and then for the scratch memory of each moment. */
    LayoutBlock *tenants;
    bool *is_dynamic;
    int *blocks;
    int count;
} MemoryPlanner;

/* In a region that is not entered, an open size may be anything. */
static bool is_checked_late(const SizeProgram *program, int bytes, int entry) {
    return size_program_level(program, bytes) > 0 ||
           (entry > 0 && !size_program_is_number(program, bytes, &(int64_t){0}));
}

static const Lifetime *find_groups(Arena *arena, const CallGraph *graph, const Moment moments[],
                                   const tuned_team teams[]) {
    Lifetime *groups = ARENA_NEW(arena, Lifetime, MAX(moment_count(graph), 1));
    for (int m = 0; m < moment_count(graph); m++) {
        int calls = moments[m].control ? 0 : teams[moments[m].call - graph->calls].calls_left;
        groups[m] =
            m > 0 && groups[m - 1].last >= m ? groups[m - 1] : (Lifetime){true, m, m + MAX(calls - 1, 0)};
    }
    return groups;
}

/* Teams keep no common pace, so what is alive at one call of a group is alive throughout it. */
static LayoutBlock tenant_during(const MemoryPlanner *planner, int bytes, int first, int last) {
    return (LayoutBlock){bytes, planner->groups[first].first, planner->groups[last].last, 0};
}

static void describe_buffers(const MemoryPlanner *planner) {
    const CallGraph *graph = planner->graph;
    const Lifetime *lifetimes = moments_find_lifetimes(planner->arena, graph, planner->moments);
    for (int t = 0; t < planner->count; t++)
        planner->tenants[t].bytes = size_program_number(planner->program, 0);

    for (int b = 0; b < graph->buffer_count; b++) {
        const Buffer *buffer = &graph->buffers[b];
        if (buffer->kind == BUFFER_CONSTANT || !lifetimes[b].is_used)
            continue;
        int bytes = size_program_add_bytes(planner->program, &buffer->shape, buffer->type);
        planner->tenants[b] = tenant_during(planner, bytes, lifetimes[b].first, lifetimes[b].last);
        planner->is_dynamic[b] =
            buffer->kind == BUFFER_TEMPORARY &&
            (buffer->may_grow || is_checked_late(planner->program, bytes, buffer->entry));
    }
}

/* Whether a call's argument is the last use of a whole temporary, and no other team may be reading it. */
static bool dies_at(const MemoryPlanner *planner, int m, int argument) {
    const CallGraph *graph = planner->graph;
    const Call *call = planner->moments[m].call;
    int index = call->buffers[argument];
    for (int a = 0; a < call->buffer_count; a++)
        if (a != argument && call_graph_whole(graph, call->buffers[a]) == index)
            return false;
    return graph->buffers[index].kind == BUFFER_TEMPORARY && !graph->buffers[index].is_part &&
           planner->tenants[index].last == m && planner->groups[m].first == m;
}

/* Lets results take the place of the temporaries that they may overwrite. Returns, by buffer, the one whose
 * place it has. */
static const int *share_places(const MemoryPlanner *planner) {
    const CallGraph *graph = planner->graph;
    LayoutBlock *tenants = planner->tenants;
    int *owners = ARENA_NEW(planner->arena, int, graph->buffer_count);
    for (int b = 0; b < graph->buffer_count; b++)
        owners[b] = b;

    for (int m = 0; m < moment_count(graph); m++) {
        const Call *call = planner->moments[m].call;
        for (int a = 0; !planner->moments[m].control && a < call->buffer_count; a++) {
            const KernelInfo *info = planner->kernels[call->task].info;
            if (!info->overwritten_by[a] || !dies_at(planner, m, a))
                continue;
            int result = call->buffers[info->overwritten_by[a] - 1], owner = owners[call->buffers[a]];
            if (graph->buffers[result].kind != BUFFER_TEMPORARY || graph->buffers[result].is_part ||
                owners[result] != result || planner->is_dynamic[result] != planner->is_dynamic[owner])
                continue;

            owners[result] = owner;
            tenants[owner].last = tenants[result].last;
            if (!planner->is_dynamic[owner])
                tenants[owner].bytes = size_program_apply(planner->program, TUNED_STEP_MAXIMUM,
                                                          tenants[owner].bytes, tenants[result].bytes);
            tenants[result].bytes = size_program_number(planner->program, 0);
        }
    }

    for (int b = 0; b < graph->buffer_count; b++)
        planner->is_dynamic[b] &= owners[b] == b;
    return owners;
}

/* Its span has no place yet. */
static CallScratch scratch_of(const MemoryPlanner *planner, const Moment *moment) {
    SizeProgram *program = planner->program;
    const Control *control = moment->control;
    const KernelInfo *info = control ? NULL : planner->kernels[moment->call->task].info;
    int shared = control ? size_program_add(program, control->routine.shared_bytes)
                         : size_program_add_in_task(program, info->shared_scratch_bytes, moment->call->sizes),
        own = control ? size_program_add(program, control->routine.thread_bytes)
                      : size_program_add_in_task(program, info->thread_scratch_bytes, moment->call->sizes),
        all_own =
            size_program_apply_number(program, TUNED_STEP_PRODUCT, own, plan_draft_threads(planner->draft));
    return (CallScratch){
        shared, own, {.bytes = size_program_apply(program, TUNED_STEP_SUM, shared, all_own)}};
}

static CallScratch *describe_scratch(const MemoryPlanner *planner) {
    const CallGraph *graph = planner->graph;
    CallScratch *scratch = ARENA_NEW(planner->arena, CallScratch, moment_count(graph));
    for (int m = 0, t = graph->buffer_count; m < moment_count(graph); m++, t++) {
        if (!planner->moments[m].call)
            continue;
        scratch[m] = scratch_of(planner, &planner->moments[m]);
        planner->tenants[t] = tenant_during(planner, scratch[m].span.bytes, m, m);
        planner->is_dynamic[t] =
            is_checked_late(planner->program, scratch[m].span.bytes, planner->moments[m].call->region.entry);
    }
    return scratch;
}

/* Where a temporary, or a part of a concatenation, lies in its place. It is clipped to that one's end. */
static MemorySpan span_in_memory(SizeProgram *program, const LayoutBlock *place, const Buffer *buffer) {
    int bytes = size_program_add_bytes(program, &buffer->shape, buffer->type);
    if (size_is(buffer->offset, 0))
        return (MemorySpan){NO_BLOCK, place->offset,
                            size_program_apply(program, TUNED_STEP_MINIMUM, bytes, place->bytes)};

    int within =
        size_program_apply_number(program, TUNED_STEP_PRODUCT, size_program_add(program, buffer->offset),
                                  dtype_info(buffer->type)->bytes);
    within = size_program_apply(program, TUNED_STEP_MINIMUM, within, place->bytes);
    int rest = size_program_subtract(program, place->bytes, within);
    int offset = size_program_apply(program, TUNED_STEP_SUM, place->offset, within);
    return (MemorySpan){NO_BLOCK, offset, size_program_apply(program, TUNED_STEP_MINIMUM, bytes, rest)};
}

/* A part has a fixed offset there. */
static MemorySpan span_in_block(const MemoryPlanner *planner, int block, const Buffer *buffer) {
    SizeProgram *program = planner->program;
    int bytes = size_program_add_bytes(program, &buffer->shape, buffer->type),
        zero = size_program_number(program, 0);
    if (!buffer->is_part)
        plan_draft_add_need(planner->draft, (tuned_need){block, bytes, zero}, buffer->entry);
    return (MemorySpan){
        block, size_program_number(program, size_value(buffer->offset) * dtype_info(buffer->type)->bytes),
        bytes};
}

static MemorySpan *find_spans(const MemoryPlanner *planner, const int owners[]) {
    const CallGraph *graph = planner->graph;
    MemorySpan *spans = ARENA_NEW(planner->arena, MemorySpan, graph->buffer_count);
    for (int b = 0; b < graph->buffer_count; b++) {
        const Buffer *buffer = &graph->buffers[b];
        int owner = owners[call_graph_whole(graph, b)];
        spans[b].block = NO_BLOCK;
        if (buffer->kind == BUFFER_OUTPUT && sym_shape_is_dynamic(&buffer->shape))
            spans[b] = span_in_block(planner, plan_draft_add_blocks(planner->draft, 2), buffer);
        else if (planner->is_dynamic[owner])
            spans[b] = span_in_block(planner, planner->blocks[owner], buffer);
        else if (buffer->kind == BUFFER_TEMPORARY)
            spans[b] = span_in_memory(planner->program, &planner->tenants[owner], buffer);
    }
    return spans;
}

static void place_scratch(const MemoryPlanner *planner, CallScratch scratch[]) {
    const CallGraph *graph = planner->graph;
    for (int m = 0, t = graph->buffer_count; m < moment_count(graph); m++, t++) {
        scratch[m].span.block = planner->is_dynamic[t] ? planner->blocks[t] : NO_BLOCK;
        scratch[m].span.offset =
            planner->is_dynamic[t] ? size_program_number(planner->program, 0) : planner->tenants[t].offset;
        if (planner->is_dynamic[t])
            plan_draft_add_need(
                planner->draft,
                (tuned_need){planner->blocks[t], scratch[m].shared_bytes, scratch[m].thread_bytes},
                planner->moments[m].call->region.entry);
    }
}

static int64_t *usual_step_values(const MemoryPlanner *planner) {
    const OpenSizes *open = &planner->graph->open;
    return size_program_values_at(planner->program, open->typical_count ? open_sizes_usual(open) : NULL);
}

/* Takes the dynamic tenants out of the layout. Returns the size of their blocks at the usual values. */
static size_t share_blocks(const MemoryPlanner *planner, int moments) {
    g_autofree int64_t *values = usual_step_values(planner);
    int first = plan_draft_add_blocks(planner->draft, 0),
        count = blocks_share(planner->tenants, planner->is_dynamic, planner->count, moments, values, first,
                             planner->blocks) -
                first;
    plan_draft_add_blocks(planner->draft, count);

    g_autofree int64_t *largest = g_new0(int64_t, count + 1);
    size_t total = 0;
    for (int t = 0; t < planner->count; t++) {
        if (!planner->is_dynamic[t])
            continue;
        int64_t *own = &largest[planner->blocks[t] - first],
                bytes = MIN(values[planner->tenants[t].bytes], PLAN_MAX_REGION_BYTES);
        total += (size_t)MAX(bytes - *own, 0);
        *own = MAX(*own, bytes);
        planner->tenants[t].bytes = size_program_number(planner->program, 0);
    }
    return total;
}

WorkingMemory working_memory_place(Arena *arena, PlanDraft *draft, const CallGraph *graph,
                                   const Moment moments[], const TaskKernel kernels[],
                                   const tuned_team teams[]) {
    int length = MAX(moment_count(graph), 1), count = graph->buffer_count + moment_count(graph);
    MemoryPlanner planner = {arena,
                             draft,
                             plan_draft_steps(draft),
                             graph,
                             moments,
                             kernels,
                             find_groups(arena, graph, moments, teams),
                             ARENA_NEW(arena, LayoutBlock, count),
                             ARENA_NEW(arena, bool, count),
                             ARENA_NEW(arena, int, count),
                             count};
    describe_buffers(&planner);
    g_autofree int64_t *tensor_values = usual_step_values(&planner);
    size_t peak_live_bytes = layout_peak(planner.tenants, graph->buffer_count, length, tensor_values);

    for (int b = 0; b < graph->buffer_count; b++)
        if (graph->buffers[b].kind != BUFFER_TEMPORARY)
            planner.tenants[b].bytes = size_program_number(planner.program, 0);
    const int *owners = share_places(&planner);
    CallScratch *scratch = describe_scratch(&planner);
    size_t block_bytes = share_blocks(&planner, length);
    int bytes = layout_place(planner.program, graph->open.symbol_count ? &graph->open : NULL, planner.tenants,
                             count, length);

    const MemorySpan *spans = find_spans(&planner, owners);
    place_scratch(&planner, scratch);
    g_autofree int64_t *values = usual_step_values(&planner);
    return (WorkingMemory){spans, scratch, bytes, (size_t)MAX(values[bytes], 0) + block_bytes,
                           peak_live_bytes};
}
