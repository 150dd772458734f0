/* The sizes at which schedules are compared. Typical sizes never limit what runs, so a small, a very small
 * and a very large set join those that are wanted or recorded. */
#include "tuner/search/size_table.h"

#include <math.h>

/* The wanted sizes weigh 1 together, and so do the recorded ones. */
static const double SMALL_WEIGHT = 0.1, SMALLEST_WEIGHT = 0.02, LARGEST_WEIGHT = 0.08, CORNER_WEIGHT = 0.02;
/* Where only the number of rows is open, one row is a likely request even if it is not typical. */
static const double ONE_ROW_WEIGHT = 0.12;
/* A record speaks for the sizes within so many doublings of its own. */
static const double RECORD_REACH = 0.6;
/* The largest point costs at least this many times as much as any other. */
static const double LARGEST_OVER_OTHERS = 3;
/* Several sizes shrink together only this far: nobody runs an image of one pixel. */
static const double MAX_SHRINKAGE = 1024;
enum { MAX_DOUBLINGS = 12 };

static SizePoint point_at(const SizeTable *table, SizePointKind kind, SizeValues sizes, double weight) {
    const TeProgram *task = te_program_typically_at(table->arena, table->request->task, sizes.items);
    return (SizePoint){kind, sizes, task, weight, te_rough_cost(task), te_is_typically_tiny(task), 0, 0};
}

int size_table_find_point(const SizeTable *table, const SizeValues *sizes) {
    for (int p = 0; p < table->point_count; p++)
        if (size_values_equal(&table->points[p].sizes, sizes))
            return p;
    return -1;
}

static int add_point(SizeTable *table, SizePoint point) {
    int p = size_table_find_point(table, &point.sizes);
    if (p >= 0) {
        table->points[p].weight += point.kind == POINT_CORNER ? 0 : point.weight;
        return p;
    }
    table->points[table->point_count] = point;
    return table->point_count++;
}

static void add_recorded(SizeTable *table) {
    const BySizeRequest *request = table->request;
    for (int r = 0; r < request->record_count && table->point_count < MAX_RECORDED_SIZES; r++)
        if (size_table_find_point(table, &request->records[r].sizes) < 0)
            add_point(table, point_at(table, POINT_WANTED, request->records[r].sizes, 0));
    for (int p = 0; p < table->point_count; p++)
        table->points[p].weight = 1.0 / table->point_count;
}

static void add_wanted(SizeTable *table) {
    const BySizeRequest *request = table->request;
    int recorded = table->point_count, count = MIN(request->wanted_count, MAX_WANTED_SIZES);
    double total = 0;
    for (int w = 0; w < count; w++)
        total += request->wanted[w].weight;

    for (int w = 0; w < count; w++) {
        const WantedSizes *wanted = &request->wanted[w];
        SizeValues sizes = wanted->sizes;
        double reach = RECORD_REACH;
        for (int p = 0; p < recorded; p++) {
            double distance = size_values_distance(&wanted->sizes, &table->points[p].sizes);
            sizes = distance < reach ? table->points[p].sizes : sizes;
            reach = fmin(reach, distance);
        }
        add_point(table, point_at(table, POINT_WANTED, sizes, wanted->weight / total));
    }

    if (table->point_count == 0)
        add_point(table, point_at(table, POINT_WANTED, size_values_typical(request->task), 1));
}

/* Multiplies each value, as far as its range allows. Returns how many changed. */
static int scale_sizes(const BySizeRequest *request, double factor, SizeValues *sizes) {
    int changed = 0;
    for (int s = 0; s < sizes->count; s++) {
        int64_t old = sizes->items[s], least = MIN(MAX(request->least.items[s], 1), old);
        int64_t scaled = (int64_t)((double)old * factor), most = MAX(request->most.items[s], old);
        sizes->items[s] = CLAMP(scaled, least, most);
        changed += sizes->items[s] != old;
    }
    return changed;
}

static double product_of(const SizeValues *sizes) {
    double product = 1;
    for (int s = 0; s < sizes->count; s++)
        product *= (double)sizes->items[s];
    return product;
}

/* Sizes on the way down may break a condition that smaller ones meet again. */
static SizePoint find_smallest(const SizeTable *table, const SizePoint *start) {
    SizeValues sizes = start->sizes, smallest = sizes;
    for (int changed; (changed = scale_sizes(table->request, 0.5, &sizes)) > 0;) {
        if (changed > 1 && product_of(&sizes) * MAX_SHRINKAGE < product_of(&start->sizes))
            break;
        if (size_values_check_timable(table->request->task, &sizes, &(Error){0}) == TN_OK)
            smallest = sizes;
    }
    bool is_one_row = smallest.count == 1 && smallest.items[0] == 1;
    return point_at(table, POINT_SMALLEST, smallest, is_one_row ? ONE_ROW_WEIGHT : SMALLEST_WEIGHT);
}

static bool has_room(const TeProgram *task) {
    for (int t = 0; t < task->count; t++)
        if (sym_shape_typical_elements(&task->tensors[t].shape) > (double)SHAPE_MAX_ELEMENTS)
            return false;
    return true;
}

/* It is only estimated and never run, so it need not meet the task's conditions. */
static SizePoint find_largest(const SizeTable *table, const SizePoint *start) {
    SizePoint largest = point_at(table, POINT_LARGEST, start->sizes, LARGEST_WEIGHT);
    for (int step = 0; step < MAX_DOUBLINGS; step++) {
        SizeValues sizes = largest.sizes;
        if ((!largest.is_tiny && largest.cost >= LARGEST_OVER_OTHERS * start->cost) ||
            scale_sizes(table->request, 2, &sizes) == 0)
            break;

        SizePoint next = point_at(table, POINT_LARGEST, sizes, LARGEST_WEIGHT);
        if (!has_room(next.task))
            break;
        largest = next;
    }
    return largest;
}

void size_table_add_points(SizeTable *table) {
    add_recorded(table);
    add_wanted(table);

    const SizePoint *cheapest = table->points, *costliest = table->points;
    for (const SizePoint *point = table->points; point < table->points + table->point_count; point++) {
        cheapest = point->cost < cheapest->cost ? point : cheapest;
        costliest = point->cost > costliest->cost ? point : costliest;
    }
    SizePoint smallest = find_smallest(table, cheapest), largest = find_largest(table, costliest);
    SizeValues halves = cheapest->sizes;
    if (scale_sizes(table->request, 0.5, &halves) > 0)
        add_point(table, point_at(table, POINT_SMALL, halves, SMALL_WEIGHT));
    add_point(table, smallest);
    table->largest = add_point(table, largest);

    int symbols = largest.sizes.count;
    for (int s = 0; symbols > 1 && symbols <= MAX_CORNERS && s < symbols; s++) {
        SizeValues corner = smallest.sizes;
        for (int p = 0; p < table->point_count; p++)
            corner.items[s] = MAX(corner.items[s], table->points[p].sizes.items[s]);
        add_point(table, point_at(table, POINT_CORNER, corner, CORNER_WEIGHT));
    }
}

/* The task at the wanted sizes that halve the weight of those which are not tiny, in the order of their
 * costs; or null. */
static const TeProgram *median_task(Arena *arena, const BySizeRequest *request) {
    const TeProgram *tasks[MAX_WANTED_SIZES], *median = NULL;
    double weights[MAX_WANTED_SIZES], total = 0;
    int count = MIN(request->wanted_count, MAX_WANTED_SIZES);
    for (int w = 0; w < count; w++) {
        tasks[w] = te_program_typically_at(arena, request->task, request->wanted[w].sizes.items);
        weights[w] = te_is_typically_tiny(tasks[w]) ? 0 : request->wanted[w].weight;
        total += weights[w];
    }

    for (int w = 0; w < count; w++) {
        double cost = te_rough_cost(tasks[w]), below = 0;
        for (int other = 0; other < count; other++)
            below += te_rough_cost(tasks[other]) <= cost ? weights[other] : 0;
        if (weights[w] > 0 && 2 * below >= total && (!median || cost < te_rough_cost(median)))
            median = tasks[w];
    }
    return median;
}

/* The tiles that suit the largest sizes have weights several times as large, which are slow to read at the
 * others and fill the library. */
Space *space_for_all_sizes(Arena *arena, const BySizeRequest *request, const TeProgram *task, int most,
                           GRand *random) {
    Space *space = space_new_direct(arena, task, request->target, request->threads, random);
    const TeProgram *median = median_task(arena, request), *source = space->winograd_source;
    if (median) {
        TeSymbols symbols = te_symbols(median);
        source = te_program_substitute(arena, source, &space->symbols, symbols.items);
    }

    WinogradVariant variants[MAX_WINOGRAD_VARIANTS];
    int count =
        winograd_choose_variants(arena, source, request->target->vector_bytes / (int)sizeof(float), variants);
    for (int v = 0; v < MIN(count, most); v++)
        space_add_winograd(space, arena, variants[v]);
    return space;
}
