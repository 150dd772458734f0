#include "scheduler/selection/staging.h"

#include "apply/layout.h"
#include "base/integer.h"
#include "measure/compile/inputs.h"

/* Weights start over at this offset, which is beyond the caches that one model gets to use. */
enum { MAX_FILLER_BYTES = 256 << 20 };

typedef struct {
    Contest *contest;
    const Model *model;
    Layout layout;
    const size_t *output_offsets; /* by buffer, from the end of the layout's memory */
} Stage;

static Place take(Contest *contest, Area area, size_t offset, size_t bytes) {
    contest->area_bytes[area] = MAX(contest->area_bytes[area], offset + bytes);
    return (Place){area, offset};
}

/* A filler would be out of range as an index. */
static Place place_weights(const Stage *stage, tuned_place planned, size_t bytes, bool holds_indices) {
    if (planned.region == TUNED_NOWHERE)
        return (Place){AREA_NONE, 0};
    return holds_indices ? take(stage->contest, AREA_ZEROS, 0, bytes)
                         : take(stage->contest, AREA_FILLER, planned.position % MAX_FILLER_BYTES, bytes);
}

static Place place_buffer(const Stage *stage, int index, tuned_place planned, bool holds_indices) {
    const Buffer *buffer = &stage->model->graph.buffers[index];
    size_t bytes = shape_bytes(&buffer->shape, buffer->type);
    switch (buffer->kind) {
    case BUFFER_INPUT: return take(stage->contest, AREA_ZEROS, 0, bytes);
    case BUFFER_OUTPUT:
        return take(stage->contest, AREA_MEMORY, stage->layout.memory_bytes + stage->output_offsets[index],
                    bytes);
    case BUFFER_CONSTANT: return place_weights(stage, planned, bytes, holds_indices);
    case BUFFER_TEMPORARY: break;
    }
    return (Place){AREA_MEMORY, planned.position};
}

static Stop stop_of(Arena *arena, const Stage *stage, int c, const KernelInfo *info) {
    const Call *call = &stage->model->graph.calls[c];
    const tuned_place *planned = &stage->layout.places[stage->layout.calls[c].first_place];
    bool holds_indices = inputs_have_constant_indices(stage->model->tasks[call->task].program);
    int count = layout_argument_count(stage->model, call);
    Place *places = ARENA_NEW(arena, Place, count + 1);
    for (int a = 0; a < count; a++)
        places[a] = place_buffer(stage, call->buffers[a], planned[a], holds_indices);
    places[count] = place_weights(stage, planned[count], info->prepared_bytes, holds_indices);
    return (Stop){call->task, stage->layout.calls[c].scratch_offset, places, count + 1};
}

static const size_t *place_outputs(Arena *arena, const Model *model) {
    size_t *offsets = ARENA_NEW(arena, size_t, model->graph.buffer_count), next = 0;
    for (int b = 0; b < model->graph.buffer_count; b++) {
        offsets[b] = next;
        if (model->graph.buffers[b].kind == BUFFER_OUTPUT)
            next += (size_t)round_up(model->graph.buffers[b].shape.dims[0], TUNED_ALIGNMENT_BYTES);
    }
    return offsets;
}

void staging_plan(Arena *arena, const Workload *workload, const BuildItem *const lineups[], int lineup_count,
                  Bundle *bundle) {
    const Wiring *wiring = &workload->wiring;
    int tasks = workload->task_count, calls = wiring->call_count;
    /* Variants share no temporaries, so they can run one after another as if they were one. */
    Model model = {.tasks = (Task *)workload->tasks,
                   .task_count = tasks,
                   .graph = {.buffers = wiring->buffers,
                             .calls = wiring->calls,
                             .first_calls = (int[]){0, calls},
                             .buffer_count = wiring->buffer_count,
                             .call_count = calls,
                             .variant_count = 1}};
    Stop *stops = ARENA_NEW(arena, Stop, lineup_count * calls);
    bundle->contest = (Contest){.lineup_count = lineup_count, .stop_count = calls, .stops = stops};
    bundle->candidates = ARENA_NEW(arena, BundleCandidate, lineup_count * tasks);
    for (int lineup = 0; lineup < lineup_count; lineup++) {
        g_autoptr(Arena) scratch = arena_new();
        Kernel *kernels = ARENA_NEW(scratch, Kernel, tasks);
        for (int t = 0; t < tasks; t++) {
            const BuildItem *item = lineups[lineup * tasks + t];
            BundleCall call = {.kernel = item->kernel, .prepare = item->prepare};
            int index = bundle->candidate_count++;
            bundle->candidates[index] = (BundleCandidate){
                .id = index + 1, .calls = arena_copy(arena, &call, sizeof call), .call_count = 1};
            kernels[t].info = item->info;
        }
        Stage stage = {&bundle->contest, &model, layout_plan(scratch, &model, kernels, bundle->threads),
                       place_outputs(scratch, &model)};
        take(&bundle->contest, AREA_MEMORY, 0, stage.layout.memory_bytes);
        for (int c = 0; c < calls; c++, stops++) {
            *stops = stop_of(arena, &stage, c, &kernels[model.graph.calls[c].task].info);
            stops->candidate += lineup * tasks;
        }
    }
}
