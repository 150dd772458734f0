/* A kernel chooses its schedule by one measure of its sizes: the work of the task, or one of its symbols. The
 * points are put in the order of that measure and cut into ranges, each with one schedule. */
#include "tuner/search/size_table.h"

#include <math.h>

/* What a further schedule must take off the weighted loss, to pay for its code and its time to compile: 5% at
 * sizes that are a quarter of the traffic. */
static const double PRICE_OF_A_SCHEDULE = 0.0125;
/* The work is the safer measure, since it is large whenever any size is. */
static const double PRICE_OF_A_SYMBOL = 0.01;
enum { BISECTIONS = 5 };
/* Of the work, up to which a schedule that needs few rows may run. */
enum { MAX_WORK_OF_FEW_ROWS = 1 << 18 };

typedef struct {
    Size measure;
    int order[MAX_SIZE_POINTS], point_count;
    int64_t values[MAX_SIZE_POINTS]; /* of the measure, by place in `order` */
    /* Range N has the places from starts[N] to before starts[N + 1]. */
    int starts[MAX_SCHEDULES_BY_SIZE + 1], count;
    const SizeOption *options[MAX_SCHEDULES_BY_SIZE];
    double loss;
} SizeDivision;

/* The product of the open extents of the stage with most steps. */
static Size work_measure(const SizeTable *table) {
    const TeProgram *task = table->request->task, *large = table->points[table->largest].task;
    Size work = size_of(1);
    double most = 0;
    for (int t = 0; t < task->count; t++) {
        const TeTensor *stage = &task->tensors[t];
        if (stage->kind != TE_STAGE || !te_open_axes(stage) || te_stage_points(&large->tensors[t]) <= most)
            continue;
        most = te_stage_points(&large->tensors[t]);
        work = size_of(1);
        for (int axis = 0; axis < te_axis_count(stage); axis++)
            if (te_open_axes(stage) >> axis & 1)
                work = size_mul(work, te_axis_size(stage, axis));
    }
    return size_is_valid(work) ? work : size_of(1);
}

static int64_t measure_at(const SizeTable *table, Size measure, const SizeValues *sizes) {
    TeSymbols symbols = te_symbols(table->request->task);
    Size value = te_size_at(measure, &symbols, sizes->items);
    return size_is_fixed(value) ? size_value(value) : INT64_MAX;
}

static SizeDivision order_points(const SizeTable *table, Size measure, bool with_corners) {
    SizeDivision division = {.measure = measure, .loss = INFINITY};
    for (int p = 0; p < table->point_count; p++) {
        if (table->points[p].kind == POINT_CORNER && !with_corners)
            continue;
        int64_t value = measure_at(table, measure, &table->points[p].sizes);
        int place = division.point_count++;
        for (; place > 0 && division.values[place - 1] > value; place--) {
            division.order[place] = division.order[place - 1];
            division.values[place] = division.values[place - 1];
        }
        division.order[place] = p;
        division.values[place] = value;
    }
    return division;
}

typedef struct {
    const SizeTable *table;
    GPtrArray *options;               /* of the kernel's packings */
    double least_ms[MAX_SIZE_POINTS]; /* among those */
} Divider;

/* Gives the range its best option, and returns that one's loss. */
static double fill_range(const Divider *divider, SizeDivision *division, int range) {
    double least = INFINITY;
    division->options[range] = NULL;
    for (guint o = 0; o < divider->options->len; o++) {
        const SizeOption *option = divider->options->pdata[o];
        if (range == division->count - 1 && !option->can_be_large)
            continue;

        double loss = 0;
        for (int place = division->starts[range]; place < division->starts[range + 1]; place++) {
            int p = division->order[place];
            if (isfinite(divider->least_ms[p]))
                loss += divider->table->points[p].weight * (option->ms[p] / divider->least_ms[p] - 1);
        }
        if (loss < least || !division->options[range]) {
            least = loss;
            division->options[range] = option;
        }
    }
    return least;
}

/* Tries the division with its last range reaching to the end, and then with each way to cut that range. */
static void try_cuts(const Divider *divider, SizeDivision division, double price, SizeDivision *best) {
    division.starts[division.count] = division.point_count;
    division.loss = price;
    for (int range = 0; range < division.count; range++)
        division.loss += fill_range(divider, &division, range);
    if (division.loss < best->loss || best->count == 0)
        *best = division;
    if (division.count == MAX_SCHEDULES_BY_SIZE)
        return;

    for (int cut = division.starts[division.count - 1] + 1; cut < division.point_count; cut++) {
        SizeDivision finer = division;
        finer.starts[finer.count++] = cut;
        if (division.values[cut - 1] < division.values[cut])
            try_cuts(divider, finer, price + PRICE_OF_A_SCHEDULE, best);
    }
}

static double between(double from, double to, double share) {
    return from * pow(to / from, share);
}

/* A cache is read for each new row, so the rows of a long context decide where a step becomes a prompt. */
static SizeValues sizes_between(const SizeTable *table, Size measure, int from, int to, double share) {
    TeSymbols symbols = te_symbols(table->request->task);
    bool moves_all = !te_has_cold_input(table->request->task) || !size_as_symbol(measure);
    SizeValues sizes = table->points[from].sizes;
    for (int s = 0; s < sizes.count; s++) {
        int64_t first = sizes.items[s], last = table->points[to].sizes.items[s];
        sizes.items[s] = moves_all || size_equal(symbols.items[s], measure)
                             ? llround(between((double)MAX(first, 1), (double)MAX(last, 1), share))
                             : MAX(first, last);
    }
    return sizes;
}

/* The estimate there, with a correction that lies between those at the two points. */
static double time_between(const SizeTable *table, const SizeOption *option, const SizeValues *sizes,
                           int from, int to, double share) {
    const BySizeRequest *request = table->request;
    g_autoptr(Arena) arena = arena_new();
    return estimate_schedule_ms(te_program_typically_at(arena, request->task, sizes->items), option->schedule,
                                request->target, request->threads) *
           between(option->ms[from] / option->estimates_ms[from], option->ms[to] / option->estimates_ms[to],
                   share);
}

/* The greatest measure that belongs to the range: where the time of its schedule crosses the next one's. */
static int64_t find_threshold(const SizeTable *table, const SizeDivision *division, int range) {
    int cut = division->starts[range + 1], from = division->order[cut - 1], to = division->order[cut];
    double low = 0, high = 1;
    for (int step = 0; step < BISECTIONS; step++) {
        double middle = (low + high) / 2;
        SizeValues sizes = sizes_between(table, division->measure, from, to, middle);
        bool is_ahead = time_between(table, division->options[range], &sizes, from, to, middle) <
                        time_between(table, division->options[range + 1], &sizes, from, to, middle);
        *(is_ahead ? &low : &high) = middle;
    }

    SizeValues sizes = sizes_between(table, division->measure, from, to, low);
    int64_t threshold = measure_at(table, division->measure, &sizes);
    return CLAMP(threshold, division->values[cut - 1], division->values[cut] - 1);
}

/* A range of one symbol does not limit the others, with which the schedule's buffers may grow. */
static ScheduleForSizes alternative_for(const SizeTable *table, const SizeOption *option, Size slack) {
    if (option->needs_few_rows)
        slack = size_min(slack, size_sub(size_of(MAX_WORK_OF_FEW_ROWS), work_measure(table)));
    return (ScheduleForSizes){option->schedule, slack};
}

/* Only the main schedule can have a direct one beside it, so it is one that is guarded, if any
 * does. The ranges below it are tested from the lowest up, and those above it from the highest down. */
static BySizeChoice write_choice(const SizeTable *table, const SizeDivision *division) {
    int last = division->count - 1, main = last;
    g_assert(last >= 0);
    for (int range = 0; range <= last; range++) {
        g_assert(division->options[range]);
        main = division->options[range]->layout.is_guarded ? range : main;
    }

    BySizeChoice choice = {.schedule = division->options[main]->schedule,
                           .for_any_size = division->options[last]->schedule};
    for (int range = 0; range < main; range++)
        choice.alternatives[choice.alternative_count++] =
            alternative_for(table, division->options[range],
                            size_sub(size_of(find_threshold(table, division, range)), division->measure));
    for (int range = last; range > main; range--)
        choice.alternatives[choice.alternative_count++] =
            (ScheduleForSizes){division->options[range]->schedule,
                               size_plus(division->measure, -find_threshold(table, division, range - 1) - 1)};
    return choice;
}

BySizeChoice size_table_divide(const SizeTable *table, KernelPackings packings) {
    g_autoptr(GPtrArray) options = g_ptr_array_new();
    for (guint o = 0; o < table->options->len; o++)
        if (packings_allow(packings, table->options->pdata[o]))
            g_ptr_array_add(options, table->options->pdata[o]);
    Divider divider = {.table = table, .options = options};
    for (int p = 0; p < table->point_count; p++) {
        divider.least_ms[p] = INFINITY;
        for (guint o = 0; o < options->len; o++)
            divider.least_ms[p] = fmin(divider.least_ms[p], ((const SizeOption *)options->pdata[o])->ms[p]);
    }

    /* A range of one symbol holds all values of the others, so it is judged at the corners too. */
    TeSymbols symbols = te_symbols(table->request->task);
    int measures = symbols.count > 1 && symbols.count <= MAX_CORNERS ? symbols.count : 0;
    SizeDivision best = {0};
    /* A step at a long context and a short prompt have equal work, and need different schedules. */
    for (int s = measures > 0 && te_has_cold_input(table->request->task) ? 0 : -1; s < measures; s++) {
        SizeDivision whole = order_points(table, s < 0 ? work_measure(table) : symbols.items[s], s >= 0);
        whole.count = 1;
        try_cuts(&divider, whole, s < 0 ? 0 : PRICE_OF_A_SYMBOL, &best);
    }
    return write_choice(table, &best);
}

const char *by_size_schedule_at(const BySizeChoice *choice, const TeProgram *task, const SizeValues *sizes) {
    TeSymbols symbols = te_symbols(task);
    for (int a = 0; a < choice->alternative_count; a++)
        if (size_at_most(size_of(0), te_size_at(choice->alternatives[a].slack, &symbols, sizes->items)))
            return choice->alternatives[a].schedule;
    return choice->schedule;
}
