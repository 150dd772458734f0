#include "apply/open_task.h"

#include "apply/safeguards.h"
#include "schedule/data/text.h"

G_STATIC_ASSERT((int)MAX_POINTS_OF_A_TASK <= (int)MAX_WANTED_SIZES);

struct OpenTask {
    int task;
    BySizeRequest request;
};

/* The range of each of the task's symbols, over all its calls. */
static void find_ranges(const CallGraph *graph, int task, BySizeRequest *request) {
    for (int s = 0; s < TE_MAX_SYMBOLS; s++)
        request->least.items[s] = SHAPE_MAX_ELEMENTS;
    for (const Call *call = graph->calls; call < graph->calls + graph->call_count; call++) {
        for (int s = 0; call->task == task && s < call->size_count; s++) {
            SizeBounds bounds = size_bounds(call->sizes[s]);
            request->least.count = request->most.count = call->size_count;
            request->least.items[s] = MIN(request->least.items[s], MAX(bounds.low, 0));
            request->most.items[s] = MAX(request->most.items[s], MIN(bounds.high, SHAPE_MAX_ELEMENTS));
        }
    }
}

static void add_wanted(Arena *arena, Traffic traffic, BySizeRequest *request) {
    g_autoptr(Arena) scratch = arena_new();
    WantedSizes *wanted = ARENA_NEW(arena, WantedSizes, traffic.count);
    for (int p = 0; p < traffic.count; p++) {
        const TrafficPoint *point = &traffic.points[p];
        double cost = te_rough_cost(te_program_typically_at(scratch, request->task, point->sizes.items));
        wanted[p] = (WantedSizes){point->sizes, point->worth * cost};
    }
    request->wanted = wanted;
    request->wanted_count = traffic.count;
}

tn_status open_task_read(Arena *arena, const ApplyRequest *request, Traffic traffic, int task,
                         OpenTask **result, Choice *choice, Error *err) {
    OpenTask *open = *result = ARENA_NEW(arena, OpenTask, 1);
    *open = (OpenTask){.task = task,
                       .request = {.task = request->model->tasks[task].program,
                                   .target = &request->target,
                                   .threads = request->setting.threads}};
    find_ranges(&request->model->graph, task, &open->request);
    add_wanted(arena, traffic_of_task(traffic, task), &open->request);

    choice->source = SOURCE_DEFAULT;
    (void)err;
    return TN_OK;
}

static tn_status allows_winograd(Arena *arena, const Model *model, int task, const char *text,
                                 bool *is_allowed, Error *err) {
    const TeProgram *program = model->tasks[task].program;
    Schedule *schedule;
    WinogradUse use;
    TRY(schedule_parse(arena, program, text, &schedule, err));
    TRY(winograd_find_use(arena, program, schedule->program, &use, err));
    *is_allowed = safeguards_allow_winograd(model, task, &use.convolution);
    return TN_OK;
}

tn_status open_task_choose(Arena *arena, const ApplyRequest *request, const OpenTask *open, bool uses_records,
                           BySizeChoice *schedules, Choice *choice, Error *err) {
    BySizeRequest own = open->request;
    own.record_count = uses_records ? own.record_count : 0;
    *schedules = choose_by_size(arena, &own);

    bool is_allowed = true;
    if (schedules->direct)
        TRY(allows_winograd(arena, request->model, open->task, schedules->schedule, &is_allowed, err));
    choice->avoids_winograd = own.avoids_winograd = !is_allowed;
    if (!is_allowed)
        *schedules = choose_by_size(arena, &own);
    return TN_OK;
}
