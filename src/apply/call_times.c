#include "apply/call_times.h"

#include "costmodel/estimate.h"
#include "graph/traffic.h"
#include "plan/teams.h"
#include "schedule/data/text.h"

#include <math.h>

/* Beyond so many threads, ever more counts share one estimate. */
enum { FINE_THREADS = 64 };

typedef struct {
    const ApplyRequest *request;
    const Kernels *kernels;
    GHashTable *known; /* a task and its sizes, as text, to their times or null */
} Estimator;

/* The estimate's own barrier is that of two threads. */
static double time_on(LoopTree *tree, const Target *target, int threads) {
    int phases = 0;
    for (int n = 0; n < tree->nest_count; n++)
        phases += !tree->nests[n]->region.in_prepare && !tree->nests[n]->region.parent;
    return estimate_loop_tree(tree, target, threads).ms +
           phases * fmax(tuned_barrier_ms(threads) - tuned_barrier_ms(2), 0);
}

static double *estimate_times(const Estimator *estimator, int task, const SizeValues *sizes) {
    const ApplyRequest *request = estimator->request;
    const TeProgram *program = request->model->tasks[task].program;
    if (sizes->count > 0 && size_values_check_timable(program, sizes, &(Error){0}) != TN_OK)
        return NULL;

    g_autoptr(Arena) arena = arena_new();
    const char *text = by_size_schedule_at(&estimator->kernels->items[task].schedules, program, sizes);
    Schedule *schedule;
    LoopTree *tree;
    if (schedule_parse(arena, te_program_typically_at(arena, program, sizes->items), text, &schedule,
                       &(Error){0}) != TN_OK ||
        loop_tree_build(arena, schedule, &tree, &(Error){0}) != TN_OK)
        return NULL;

    double *ms = g_new0(double, request->setting.threads + 1);
    for (int threads = 1; threads <= request->setting.threads; threads++)
        ms[threads] = threads % (threads / FINE_THREADS + 1) == 0 || threads == request->setting.threads
                          ? time_on(tree, &request->target, threads)
                          : ms[threads - 1];
    return ms;
}

static const double *times_of(void *context, const Call *call) {
    const Estimator *estimator = context;
    const Model *model = estimator->request->model;
    const OpenSizes *open = &model->graph.open;
    SizeValues sizes =
        call_sizes_at(&model->graph, call, open->typical_count ? open_sizes_usual(open) : NULL);

    g_autoptr(GString) key = g_string_new(NULL);
    g_string_printf(key, "%d", call->task);
    for (int s = 0; s < sizes.count; s++)
        g_string_append_printf(key, " %" G_GINT64_FORMAT, sizes.items[s]);
    if (!g_hash_table_contains(estimator->known, key->str))
        g_hash_table_insert(estimator->known, g_strdup(key->str),
                            estimate_times(estimator, call->task, &sizes));
    return g_hash_table_lookup(estimator->known, key->str);
}

tuned_team *call_times_choose_teams(Arena *arena, const ApplyRequest *request, const Kernels *kernels) {
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return teams_choose(arena, request->model, request->setting.threads, times_of,
                        &(Estimator){request, kernels, known});
}
