#include "scheduler/selection/model_bundle.h"

#include "base/integer.h"
#include "measure/compile/inputs.h"
#include "plan/planner.h"
#include "runtime/kernel.h"

/* The weights' offsets wrap around at this size, to save memory. It exceeds the caches, so they stay cold. */
enum { MAX_FILLER_BYTES = 256 << 20 };

/* The weights that may hold indices. A filler would be out of range as an index, so they get zeros. */
typedef struct {
    bool *calls;     /* by call: its prepared memory */
    bool *constants; /* by buffer */
} IndexWeights;

static IndexWeights find_index_weights(Arena *arena, const Workload *workload) {
    const CallGraph *graph = &workload->graph;
    bool *tasks = ARENA_NEW(arena, bool, workload->task_count);
    for (int t = 0; t < workload->task_count; t++)
        tasks[t] = inputs_have_constant_indices(workload->tasks[t].program);

    IndexWeights found = {ARENA_NEW(arena, bool, graph->call_count),
                          ARENA_NEW(arena, bool, graph->buffer_count)};
    for (int c = 0; c < graph->call_count; c++) {
        const Call *call = &graph->calls[c];
        found.calls[c] = tasks[call->task];
        for (int a = 0; a < call->buffer_count; a++)
            found.constants[call->buffers[a]] |= found.calls[c];
    }
    return found;
}

static bool holds_indices(const IndexWeights *weights, const WeightPiece *piece) {
    return piece->is_prepared ? weights->calls[piece->call] : weights->constants[piece->constant];
}

/* Moves the pieces that hold indices to the start of the weights, and the others behind them. Returns how
 * many bytes the first kind takes. */
static size_t move_weights(PlanDraft *draft, const Workload *workload, const PlannedModel models[],
                           int count) {
    g_autoptr(Arena) arena = arena_new();
    IndexWeights indices = find_index_weights(arena, workload);
    size_t zero_bytes = 0;
    for (const PlannedModel *model = models; model < models + count; model++)
        for (const WeightPiece *piece = model->pieces; piece < model->pieces + model->piece_count; piece++)
            if (holds_indices(&indices, piece))
                zero_bytes = MAX(zero_bytes, (size_t)round_up((int64_t)piece->bytes, TUNED_ALIGNMENT_BYTES));

    for (const PlannedModel *model = models; model < models + count; model++) {
        for (const WeightPiece *piece = model->pieces; piece < model->pieces + model->piece_count; piece++) {
            tuned_buffer *buffer = plan_draft_buffer(draft, piece->buffer);
            buffer->offset =
                holds_indices(&indices, piece) ? 0 : zero_bytes + buffer->offset % MAX_FILLER_BYTES;
        }
    }
    return zero_bytes;
}

Bundle model_bundle_new(Arena *arena, const Workload *workload, int threads, const BuildItem *const items[],
                        int configuration_count) {
    g_autoptr(Arena) scratch = arena_new();
    int tasks = workload->task_count, count = configuration_count * tasks;
    BundleKernel *kernels = ARENA_NEW(arena, BundleKernel, count);
    TaskKernel *needs = ARENA_NEW(scratch, TaskKernel, count);
    Bundle bundle = {
        .kernels = kernels, .candidates = ARENA_NEW(arena, BundleCandidate, count), .candidate_count = count};
    for (int k = 0; k < count; k++) {
        kernels[k] = build_item_kernel(arena, items[k]);
        needs[k].info = &items[k]->info;
        bundle.candidates[k] = (BundleCandidate){.id = k + 1, .kernel = k};
    }

    const CallGraph *graph = &workload->graph;
    for (const Call *call = graph->calls; call < graph->calls + graph->call_count; call++) {
        const Task *task = &workload->tasks[call->task];
        SizeValues sizes = call_sizes_at(graph, call, NULL);
        bundle.flops += sizes.count ? te_flops(te_program_typically_at(scratch, task->program, sizes.items))
                                    : task->flops;
    }

    g_autoptr(PlanDraft) draft = plan_draft_new(threads, graph->input_count, graph->output_count);
    PlannedModel models[MAX_CONFIGURATIONS];
    for (int c = 0; c < configuration_count; c++)
        models[c] = planner_add_model(scratch, draft, graph, needs + (ptrdiff_t)c * tasks, tasks, NULL);
    bundle.model.zero_weight_bytes = move_weights(draft, workload, models, configuration_count);
    bundle.plan = plan_draft_finish(arena, draft);
    return bundle;
}
