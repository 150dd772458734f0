/* The schedules that the choice by size considers, from records and static searches, and their times. */
#include "schedule/data/text.h"
#include "tuner/search/size_table.h"
#include "tuner/search/static_search.h"

#include <math.h>

enum {
    MAX_PACKINGS = 4,          /* that the records at one point, or one search, offer */
    MAX_CLOSE_RECORDS = 32,    /* at one point, among which those packings are looked for */
    MAX_CLOSE_RESULTS = 24,    /* the same, of a search */
    MAX_VARIANTS_SEARCHED = 2, /* of Winograd's method, since a user waits */
};
static const double CLOSE_RECORD_RATIO = 1.5, CLOSE_RESULT_RATIO = 1.1;
/* A slower direct record is likely to be worse than the default, and may not have been checked on hard data.
 */
static const double MAX_DIRECT_SLOWDOWN = 5;
/* Where there are records, a schedule that has none is taken to be at least this much slower than the best.
 */
static const double UNMEASURED_RATIO = 1.05;
/* A record of another setting is trusted over the estimate by this factor, at its own sizes. */
static const double ADAPTED_ADVANTAGE = 1.3;
/* A static search that takes this static_search_effort is too slow to make at two sizes. */
static const double MAX_REPEATED_EFFORT = 1.5;
/* A schedule that was found at tiny sizes can serve those that cost this many times as much. */
static const double TINY_REACH = 2;
/* In FLOPs for a byte: one query of sixteen heads to a key of 16 bits. */
static const double MAX_STEP_INTENSITY = 20;

/* The time of the schedule's record at a point, or 0. */
static double recorded_ms(const SizeTable *table, const char *schedule, int p) {
    const BySizeRequest *request = table->request;
    for (int r = 0; r < request->record_count; r++)
        if (size_values_equal(&request->records[r].sizes, &table->points[p].sizes) &&
            g_str_equal(request->records[r].schedule, schedule))
            return request->records[r].ms;
    return 0;
}

static int nearest_measured(const SizeTable *table, int p) {
    int nearest = -1;
    double least = INFINITY;
    for (int other = 0; other < table->point_count; other++) {
        double distance = size_values_distance(&table->points[p].sizes, &table->points[other].sizes);
        if (table->points[other].best_ms > 0 && distance < least) {
            least = distance;
            nearest = other;
        }
    }
    return nearest;
}

/* The estimate is taken to be as wrong about the option as it is at the nearest point that has records. */
static void correct_times(const SizeTable *table, SizeOption *option) {
    for (int p = 0; p < table->point_count; p++) {
        int q = nearest_measured(table, p);
        option->ms[p] = option->estimates_ms[p];
        if (q < 0 || !isfinite(option->estimates_ms[q]))
            continue;

        const SizePoint *known = &table->points[q];
        double ms = recorded_ms(table, option->schedule, q);
        if (ms == 0)
            ms = fmax(option->estimates_ms[q] * known->scale, UNMEASURED_RATIO * known->best_ms);
        option->ms[p] *= ms / option->estimates_ms[q];
    }
}

static double estimate_at(const SizeTable *table, const char *schedule, int p) {
    return CALL_MS + estimate_schedule_ms(table->points[p].task, schedule, table->request->target,
                                          table->request->threads);
}

static bool is_usable(const SizeTable *table, WeightLayout layout) {
    return layout.packing && !(layout.is_guarded && table->request->must_be_direct);
}

static bool is_large_enough(const SizeTable *table, int p) {
    return !table->points[p].is_tiny ||
           TINY_REACH * table->points[p].cost >= table->points[table->largest].cost;
}

SizeOption *size_table_add_option(SizeTable *table, const char *schedule, int home) {
    SizeOption *option = NULL;
    for (guint o = 0; o < table->options->len; o++)
        option = g_str_equal(option_at(table, o)->schedule, schedule) ? option_at(table, o) : option;

    if (!option) {
        WeightLayout layout = weight_layout_of(table->arena, table->request->task, schedule);
        if (!is_usable(table, layout))
            return NULL;
        option = ARENA_NEW(table->arena, SizeOption, 1);
        *option = (SizeOption){.schedule = schedule, .layout = layout};
        for (int p = 0; p < table->point_count; p++)
            option->estimates_ms[p] = estimate_at(table, schedule, p);
        correct_times(table, option);
        g_ptr_array_add(table->options, option);
    }
    option->homes |= 1U << home;
    option->needs_few_rows |= schedule_needs_few_rows(table->points[home].task, schedule);
    option->can_be_large = (option->can_be_large || is_large_enough(table, home)) && !option->needs_few_rows;
    return option;
}

/* What one list of schedules, the fastest first, has offered so far. */
typedef struct {
    const char *packings[MAX_PACKINGS + 1];
    int count;
    bool has_direct;
} PackingOffers;

/* Whether the schedule is the list's best of a new packing. One that is not `close` to the list's best is
 * wanted only as the first direct one. */
static bool is_new_offer(SizeTable *table, PackingOffers *offers, const char *schedule, bool is_close) {
    is_close &= offers->count < MAX_PACKINGS;
    if (!is_close && offers->has_direct)
        return false;
    WeightLayout layout = weight_layout_of(table->arena, table->request->task, schedule);
    if (!is_usable(table, layout) || (!is_close && layout.is_guarded))
        return false;
    for (int i = 0; i < offers->count; i++)
        if (g_str_equal(offers->packings[i], layout.packing))
            return false;

    offers->packings[offers->count++] = layout.packing;
    offers->has_direct |= !layout.is_guarded;
    return true;
}

static void add_records_at(SizeTable *table, int p) {
    const BySizeRequest *request = table->request;
    SizePoint *point = &table->points[p];
    PackingOffers offers = {0};
    double fastest_ms = 0;
    int seen = 0;
    for (int r = 0; r < request->record_count; r++) {
        const RecordAtSizes *record = &request->records[r];
        if (record->ms == 0 || !size_values_equal(&record->sizes, &point->sizes) ||
            (request->faulty && g_strv_contains(request->faulty, record->schedule)))
            continue;
        fastest_ms = seen++ ? fastest_ms : record->ms;
        bool is_close = seen <= MAX_CLOSE_RECORDS && record->ms <= CLOSE_RECORD_RATIO * fastest_ms;
        if (record->ms > MAX_DIRECT_SLOWDOWN * fastest_ms ||
            !is_new_offer(table, &offers, record->schedule, is_close))
            continue;

        const SizeOption *option = size_table_add_option(table, record->schedule, p);
        if (point->best_ms == 0 && isfinite(option->estimates_ms[p])) {
            point->best_ms = record->ms;
            point->scale = record->ms / option->estimates_ms[p];
        }
    }
}

static void add_adapted(SizeTable *table, const RecordAtSizes *record) {
    int p = size_table_find_point(table, &record->sizes);
    const char *repaired = p < 0 ? NULL
                                 : repair_schedule(table->arena, table->points[p].task, record->schedule,
                                                   table->request->target, table->request->threads);
    SizeOption *option = repaired ? size_table_add_option(table, repaired, p) : NULL;
    if (option)
        option->ms[p] = option->estimates_ms[p] / ADAPTED_ADVANTAGE;
}

static void add_records(SizeTable *table) {
    const BySizeRequest *request = table->request;
    for (int p = 0; p < table->point_count; p++)
        add_records_at(table, p);
    for (guint o = 0; o < table->options->len; o++)
        correct_times(table, option_at(table, o));

    for (int r = 0; r < request->record_count; r++)
        if (request->records[r].ms == 0)
            add_adapted(table, &request->records[r]);
}

static void add_search_results(SizeTable *table, int p, bool is_direct) {
    const BySizeRequest *request = table->request;
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(Pool) pool = pool_new(space_for_all_sizes(scratch, request, table->points[p].task,
                                                        is_direct ? 0 : MAX_VARIANTS_SEARCHED, random));
    const SearchCandidate *best = static_search(pool);
    SizeOption *option = size_table_add_option(table, schedule_print(table->arena, best->schedule), p);
    if (option && option->needs_few_rows) { /* and so do all of the task's schedules */
        option->needs_few_rows = false;
        option->can_be_large = is_large_enough(table, p);
    }
    for (int program = 0; program < pool->space->program_count; program++)
        if (pool->space->variants[program].tiles[0] > 0 && pool_best(pool, program))
            size_table_add_option(table, schedule_print(table->arena, pool_best(pool, program)->schedule), p);

    PackingOffers offers = {0};
    for (guint c = 0; te_has_weights(request->task) && c < MIN(pool->candidates->len, MAX_CLOSE_RESULTS);
         c++) {
        const SearchCandidate *candidate = pool->candidates->pdata[c];
        if (candidate->predicted_ms > CLOSE_RESULT_RATIO * best->predicted_ms || offers.count == MAX_PACKINGS)
            break;
        const char *schedule = schedule_print(table->arena, candidate->schedule);
        if (candidate->program == best->program && is_new_offer(table, &offers, schedule, true))
            size_table_add_option(table, schedule, p);
    }
}

static bool has_large_direct(const SizeTable *table) {
    for (guint o = 0; o < table->options->len; o++)
        if (option_at(table, o)->can_be_large && !option_at(table, o)->layout.is_guarded)
            return true;
    return false;
}

static bool has_guarded(const SizeTable *table) {
    for (guint o = 0; o < table->options->len; o++)
        if (option_at(table, o)->layout.is_guarded)
            return true;
    return false;
}

/* The wanted points that are large enough to choose a packing at. Where there is none, all three are the
 * largest point. */
typedef struct {
    int weightiest, cheapest, costliest;
} SearchPoints;

static SearchPoints find_search_points(const SizeTable *table) {
    SearchPoints found = {table->largest, table->largest, table->largest};
    const SizePoint *points = table->points;
    for (int p = 0, count = 0; p < table->point_count; p++) {
        if (points[p].kind != POINT_WANTED || !is_large_enough(table, p))
            continue;
        if (count++ == 0)
            found = (SearchPoints){p, p, p};
        found.weightiest = points[p].weight > points[found.weightiest].weight ? p : found.weightiest;
        found.cheapest = points[p].cost < points[found.cheapest].cost ? p : found.cheapest;
        found.costliest = points[p].cost > points[found.costliest].cost ? p : found.costliest;
    }
    return found;
}

/* A schedule for large sizes can be cut down to smaller ones, but one for small sizes seldom grows into a
 * good one for large. Winograd's method gains most at large sizes too, which leaves the small ones to the
 * direct method, and its search is too slow to make twice. */
static void add_defaults(SizeTable *table) {
    SearchPoints at = find_search_points(table);
    const TeProgram *costliest = table->points[at.costliest].task;
    bool is_direct = table->request->must_be_direct;
    if (table->points[at.costliest].best_ms == 0)
        add_search_results(table, at.costliest, is_direct);
    if (table->points[at.weightiest].best_ms == 0 && at.weightiest != at.costliest && !has_guarded(table) &&
        static_search_effort(costliest) < MAX_REPEATED_EFFORT)
        add_search_results(table, at.weightiest, is_direct);
    bool is_new = at.cheapest != at.costliest && at.cheapest != at.weightiest &&
                  table->points[at.cheapest].best_ms == 0;
    if (!has_large_direct(table) || (is_new && te_has_weights(costliest)))
        add_search_results(table, at.cheapest, true);
}

/* A step streams the cache once, and a prompt rereads it, so no schedule of one grows into a good one for the
 * other. A step is a point at which the task does little for each byte of its arguments. */
static void add_default_for_steps(SizeTable *table) {
    int step = -1;
    for (int p = 0; te_has_cold_input(table->request->task) && p < table->point_count; p++) {
        const SizePoint *point = &table->points[p];
        if (point->kind == POINT_WANTED &&
            te_flops(point->task) <= MAX_STEP_INTENSITY * te_argument_bytes(point->task) &&
            (step < 0 || point->cost > table->points[step].cost))
            step = p;
    }
    if (step < 0 || table->points[step].best_ms > 0)
        return;

    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    Space *space = space_for_all_sizes(scratch, table->request, table->points[step].task, 0, random);
    space->serves_own_sizes = true;
    g_autoptr(Pool) pool = pool_new(space);
    size_table_add_option(table, schedule_print(table->arena, static_search(pool)->schedule), step);
}

void size_table_add_first_options(SizeTable *table) {
    add_records(table);
    add_defaults(table);
    add_default_for_steps(table);
}
