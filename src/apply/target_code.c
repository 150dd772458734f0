#include "apply/target_code.h"

#include "apply/call_times.h"

static tn_status make_plan(Arena *arena, TargetCode *code, ApplyReport *report, Error *err) {
    const ApplyRequest *request = code->request;
    const CallGraph *graph = &request->model->graph;
    const Kernels *kernels = &code->kernels;
    TaskKernel *infos = ARENA_NEW(arena, TaskKernel, kernels->count);
    for (int t = 0; t < kernels->count; t++) {
        const Kernel *kernel = &kernels->items[t];
        infos[t] = (TaskKernel){&kernel->info, kernel->direct ? &kernel->direct->info : NULL};
    }

    g_autoptr(PlanDraft) draft =
        plan_draft_new(request->setting.threads, graph->input_count, graph->output_count);
    PlannedModel planned = planner_add_model(arena, draft, graph, infos, kernels->count,
                                             call_times_choose_teams(arena, request, kernels));
    code->weights = weight_writer_new(request, kernels, planned.pieces, planned.piece_count);
    TRY(weights_place(code->weights, draft, &code->hot_weight_bytes, err));
    code->plan = plan_draft_finish(arena, draft);

    report->usual_values = graph->open.symbol_count > 0 ? open_sizes_usual(&graph->open) : NULL;
    report->working_bytes = planned.working_bytes;
    report->weight_bytes = code->plan->weight_bytes;
    report->peak_live_bytes = planned.peak_live_bytes;
    return TN_OK;
}

tn_status target_code_make(Arena *arena, const ApplyRequest *request, TargetCode **code, ApplyReport *report,
                           Error *err) {
    for (uint64_t weights_start = 0; request; request = request->fallback) {
        TargetCode *own = *code = ARENA_NEW(arena, TargetCode, 1);
        *own = (TargetCode){.request = request, .weights_start = weights_start};
        report->choices = ARENA_NEW(arena, Choice, request->model->task_count);
        TRY(kernels_compile(arena, request, report->choices, &own->kernels, err));
        TRY(make_plan(arena, own, report, err));

        weights_start += own->plan->weight_bytes;
        code = &own->fallback;
        report = report->fallback = request->fallback ? ARENA_NEW(arena, ApplyReport, 1) : NULL;
    }
    return TN_OK;
}

void target_code_free(TargetCode *code) {
    for (; code; code = code->fallback) {
        weight_writer_free(code->weights);
        kernels_clear(&code->kernels);
    }
}

uint64_t target_code_weight_bytes(const TargetCode *code) {
    while (code->fallback)
        code = code->fallback;
    return code->weights_start + code->plan->weight_bytes;
}
