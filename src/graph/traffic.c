#include "graph/traffic.h"

#include "graph/open_sizes.h"

#include <math.h>

/* Sizes this few doublings apart have the same best schedule. */
static const double SAME_DISTANCE = 0.4;
/* The best schedule changes this many times as fast among tiny sizes as among large ones. */
static const double TINY_SENSITIVITY = 3;
/* Tuning lowers a mean of two things: the average request's time, and each request's time relative to what it
 * was. This is the weight of the second. */
static const double RELATIVE_SHARE = 0.5;
/* A branch that no sample takes is still tuned a little. */
static const double MIN_REPEATS = 0.01;

typedef struct {
    TrafficPoint point;
    double cost; /* te_rough_cost of one call; 0 if it cannot be timed */
    bool is_tiny;
    double relative; /* the sum over its calls of their request's share divided by that request's cost */
} Visit;

SizeValues call_sizes_at(const CallGraph *graph, const Call *call, const int64_t values[]) {
    SizeValues sizes = {.count = call->size_count};
    for (int s = 0; s < call->size_count; s++) {
        Size value = open_sizes_typically(&graph->open, call->sizes[s], values);
        sizes.items[s] = size_is_fixed(value) ? size_value(value) : -1;
    }
    return sizes;
}

double call_repeats(const CallGraph *graph, const Call *call, const TypicalSizes *request) {
    if (request->repeats)
        return fmax(request->repeats[call - graph->calls], MIN_REPEATS);
    if (call->region.entry == 0)
        return 1;
    Size trips = open_sizes_typically(&graph->open, call->region.trips, request->values);
    return fmax(call->region.share * (size_is_fixed(trips) ? (double)size_value(trips) : 1), MIN_REPEATS);
}

/* Nothing is timed at a size of 0, so 1 stands in for it. */
static Visit *find_visit(Arena *arena, const Model *model, GPtrArray *visits, int task, SizeValues sizes) {
    for (int s = 0; s < sizes.count; s++)
        sizes.items[s] += sizes.items[s] == 0;
    for (guint v = 0; v < visits->len; v++)
        if (size_values_equal(&((Visit *)visits->pdata[v])->point.sizes, &sizes))
            return visits->pdata[v];

    const TeProgram *program = model->tasks[task].program;
    Visit *visit = ARENA_NEW(arena, Visit, 1);
    visit->point = (TrafficPoint){.task = task, .sizes = sizes};
    if (size_values_check_timable(program, &sizes, &(Error){0}) == TN_OK) {
        program = sizes.count ? te_program_typically_at(arena, program, sizes.items) : program;
        visit->cost = te_rough_cost(program);
        visit->is_tiny = sizes.count > 0 && te_is_typically_tiny(program);
    }
    g_ptr_array_add(visits, visit);
    return visit;
}

/* Adds one request's calls to the visits of their tasks, and returns its cost. */
static double add_request(Arena *arena, const Model *model, int variant, TypicalSizes request,
                          GPtrArray *visits[]) {
    const CallGraph *graph = &model->graph;
    g_autoptr(GPtrArray) own = g_ptr_array_new();
    double cost = 0;
    for (int c = graph->first_calls[variant]; c < graph->first_calls[variant + 1]; c++) {
        const Call *call = &graph->calls[c];
        Visit *visit = find_visit(arena, model, visits[call->task], call->task,
                                  call_sizes_at(graph, call, request.values));
        g_ptr_array_add(own, visit);
        cost += visit->cost * call_repeats(graph, call, &request);
    }

    for (guint v = 0; v < own->len; v++) {
        Visit *visit = own->pdata[v];
        double share =
            request.share * call_repeats(graph, &graph->calls[graph->first_calls[variant] + v], &request);
        visit->point.calls += share;
        visit->point.worth += share;
        visit->relative += share / fmax(cost, 1);
    }
    return cost;
}

static double stake(const Visit *visit) {
    return visit->point.worth * visit->cost;
}

/* Lets one point stand for another: one that is all but equal or, if there are too many, the one that loses
 * least by it. Returns whether it did. */
static bool merge_one(GPtrArray *visits) {
    Visit *kept = NULL, *dropped = NULL;
    double least = INFINITY;
    for (guint a = 0; a < visits->len; a++) {
        for (guint b = 0; b < visits->len; b++) {
            Visit *one = visits->pdata[a], *other = visits->pdata[b];
            double distance = size_values_distance(&one->point.sizes, &other->point.sizes);
            double loss = distance * stake(other) * (one->is_tiny || other->is_tiny ? TINY_SENSITIVITY : 1);
            if (a == b || stake(one) < stake(other) || loss >= least ||
                (distance > SAME_DISTANCE && visits->len <= MAX_POINTS_OF_A_TASK))
                continue;
            least = loss;
            kept = one;
            dropped = other;
        }
    }
    if (!kept)
        return false;

    kept->point.calls += dropped->point.calls * dropped->cost / kept->cost;
    kept->point.worth += stake(dropped) / kept->cost;
    return g_ptr_array_remove(visits, dropped);
}

static int compare_costs(const void *a, const void *b) {
    const Visit *one = *(Visit *const *)a, *other = *(Visit *const *)b;
    return (one->cost > other->cost) - (one->cost < other->cost);
}

static void add_points(const Model *model, GPtrArray *visits, double average_cost, GArray *points) {
    /* Where nothing says how often each variant runs, only relative gains can be compared. */
    double relative_share =
        model->graph.variant_count > 1 && !model->graph.variant_shares ? 1 : RELATIVE_SHARE;
    for (guint v = visits->len; v-- > 0;) {
        Visit *visit = visits->pdata[v];
        TrafficPoint *point = &visit->point;
        if (model->graph.variant_count > 1 || model->graph.open.typical_count > 1)
            point->worth += relative_share * (visit->relative * average_cost - point->worth);
        if (point->sizes.count == 0 && (model->graph.control_count == 0 || model->graph.variant_count > 1))
            point->calls = model->tasks[point->task].weight;
        if (point->sizes.count > 0 && !(stake(visit) > 0))
            g_ptr_array_remove_index(visits, v);
    }

    while (merge_one(visits))
        continue;
    g_ptr_array_sort(visits, compare_costs);
    for (guint v = 0; v < visits->len; v++)
        g_array_append_val(points, ((Visit *)visits->pdata[v])->point);
}

Traffic traffic_of(Arena *arena, const Model *model) {
    static const int64_t NO_VALUES[TE_MAX_SYMBOLS] = {0};
    const CallGraph *graph = &model->graph;
    g_autoptr(Arena) scratch = arena_new();
    GPtrArray **visits = ARENA_NEW(scratch, GPtrArray *, model->task_count);
    for (int t = 0; t < model->task_count; t++)
        visits[t] = g_ptr_array_new();

    double average_cost = 0;
    for (int variant = 0; variant < graph->variant_count; variant++) {
        double share = graph->variant_shares ? graph->variant_shares[variant] : 1.0 / graph->variant_count;
        for (int set = 0; set < MAX(graph->open.typical_count, 1); set++) {
            TypicalSizes request =
                graph->open.typical_count ? graph->open.typical[set] : (TypicalSizes){NO_VALUES, 1, NULL};
            request.share *= share;
            average_cost += request.share * add_request(scratch, model, variant, request, visits);
        }
    }

    g_autoptr(GArray) points = g_array_new(true, false, sizeof(TrafficPoint));
    for (int t = 0; t < model->task_count; t++) {
        add_points(model, visits[t], average_cost, points);
        g_ptr_array_unref(visits[t]);
    }
    return (Traffic){arena_copy(arena, points->data, (points->len + 1) * sizeof(TrafficPoint)),
                     (int)points->len};
}

Traffic traffic_of_task(Traffic traffic, int task) {
    int first = 0, end = traffic.count;
    while (first < end) {
        int middle = (first + end) / 2;
        if (traffic.points[middle].task < task)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < traffic.count && traffic.points[end].task == task)
        end++;
    return (Traffic){traffic.points + first, end - first};
}

double *traffic_usual_flops(Arena *arena, const Model *model) {
    const CallGraph *graph = &model->graph;
    double *flops = ARENA_NEW(arena, double, model->task_count);
    for (const Call *call = graph->calls; call < graph->calls + graph->call_count; call++) {
        const Task *task = &model->tasks[call->task];
        if (call->size_count == 0) {
            flops[call->task] = task->flops;
            continue;
        }
        g_autoptr(Arena) scratch = arena_new();
        SizeValues sizes = call_sizes_at(graph, call, open_sizes_usual(&graph->open));
        if (size_values_check(task->program, &sizes, &(Error){0}) == TN_OK)
            flops[call->task] += te_flops(te_program_at(scratch, task->program, sizes.items)) / task->weight;
    }
    return flops;
}
