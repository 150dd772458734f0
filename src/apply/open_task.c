#include "apply/open_task.h"

#include "apply/cached.h"
#include "apply/safeguards.h"
#include "apply/task_records.h"
#include "db/history.h"
#include "db/records.h"
#include "schedule/data/text.h"

G_STATIC_ASSERT((int)MAX_POINTS_OF_A_TASK <= (int)MAX_WANTED_SIZES);

enum { MAX_RECORDS_AT_ONE_SIZE = 256 };
/* The best record won side by side, and a pick inside the model, so each is ahead whatever the times say. */
static const double WINNER_RATIO = 0.99;

struct OpenTask {
    int task;
    BySizeRequest request;
    /* By set of sizes: its best record, and where its records start in the request's. */
    BestRecord bests[MAX_RECORDED_SIZES];
    int firsts[MAX_RECORDED_SIZES], best_count;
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

static bool is_in_setting_of(const BestRecord *record, const BestRecord *other) {
    return g_str_equal(record->setting.target, other->setting.target) &&
           g_str_equal(record->setting.device, other->setting.device) &&
           record->setting.threads == other->setting.threads;
}

static tn_status add_runners_up(Arena *arena, const ApplyRequest *request, const char *key,
                                const BestRecord *best, const SizeValues *sizes, GArray *records,
                                Error *err) {
    Record *fastest = NULL;
    int count = 0;
    TRY(db_fastest_records(request->db, arena, (TaskIn){key, &request->setting, best->sizes},
                           MAX_RECORDS_AT_ONE_SIZE, &fastest, &count, err));
    for (const Record *record = fastest; record < fastest + count; record++)
        if (record->id != best->trial)
            g_array_append_vals(
                records,
                &(RecordAtSizes){record->schedule, *sizes,
                                 MAX(record->comparable_ms, best->comparable_ms / WINNER_RATIO)},
                1);
    return TN_OK;
}

/* Those of this setting, or else the best ones of the nearest setting that has any. */
static tn_status read_records(Arena *arena, const ApplyRequest *request, OpenTask *open, Choice *choice,
                              Error *err) {
    const Task *task = &request->model->tasks[open->task];
    BestRecord *bests = NULL;
    int count = 0;
    TRY(db_best_at_all_sizes(request->db, arena, task->key, &request->setting, &bests, &count, err));
    bool is_exact = count > 0;
    if (!is_exact)
        TRY(db_best_elsewhere(request->db, arena, task->key, &request->setting, &bests, &count, err));

    g_autoptr(GArray) records = g_array_new(true, false, sizeof(RecordAtSizes));
    TeSymbols symbols = te_symbols(task->program);
    for (const BestRecord *best = bests; best < bests + MIN(count, MAX_RECORDED_SIZES); best++) {
        RecordAtSizes record = {best->schedule, .ms = is_exact ? best->comparable_ms : 0};
        if (!is_in_setting_of(best, bests) ||
            (!is_exact && !record_may_be_adapted(task->program, best, &request->setting)) ||
            size_values_parse(best->sizes, &symbols, &record.sizes, &(Error){0}) != TN_OK ||
            size_values_check_timable(task->program, &record.sizes, &(Error){0}) != TN_OK)
            continue;
        open->firsts[open->best_count] = (int)records->len;
        open->bests[open->best_count++] = *best;
        g_array_append_val(records, record);
        if (is_exact)
            TRY(add_runners_up(arena, request, task->key, best, &record.sizes, records, err));
    }

    open->request.records = arena_copy(arena, records->data, (records->len + 1) * sizeof(RecordAtSizes));
    open->request.record_count = (int)records->len;
    if (open->best_count > 0)
        choice->source = is_exact ? SOURCE_EXACT : SOURCE_ADAPTED;

    const char **faulty = NULL;
    TRY(db_faulty_schedules(request->db, arena, task->key, &request->setting, &faulty, err));
    open->request.faulty = faulty;
    return TN_OK;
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
    return request->db ? read_records(arena, request, open, choice, err) : TN_OK;
}

void open_task_prefer(Arena *arena, OpenTask *open, const Pick *pick) {
    int b = 0;
    while (b < open->best_count && !g_str_equal(open->bests[b].sizes, pick->sizes))
        b++;
    if (b == open->best_count)
        return;

    BySizeRequest *request = &open->request;
    RecordAtSizes *records = ARENA_NEW(arena, RecordAtSizes, request->record_count + 1);
    for (int r = 0; r <= request->record_count; r++)
        records[r] = request->records[r - (r > open->firsts[b])];
    records[open->firsts[b]].schedule = open->bests[b].schedule = pick->schedule;
    records[open->firsts[b]].ms *= WINNER_RATIO;
    open->bests[b].latency_ms = pick->latency_ms;

    request->records = records;
    request->record_count++;
    for (int later = b + 1; later < open->best_count; later++)
        open->firsts[later]++;
}

/* Reports the measured time of the schedule that runs at some recorded sizes: the first that have one. */
static void report_latency(const OpenTask *open, const BySizeChoice *schedules, Choice *choice) {
    const BySizeRequest *request = &open->request;
    for (int b = 0; b < open->best_count; b++) {
        const RecordAtSizes *best = &request->records[open->firsts[b]];
        const char *schedule = by_size_schedule_at(schedules, request->task, &best->sizes);
        for (const RecordAtSizes *record = best; record < request->records + request->record_count;
             record++) {
            if (size_values_equal(&record->sizes, &best->sizes) && g_str_equal(record->schedule, schedule)) {
                choice->latency_ms = open->bests[b].latency_ms * record->ms / best->ms;
                choice->sizes = open->bests[b].sizes;
                return;
            }
        }
    }
}

static tn_status check_some_record_is_usable(const OpenTask *open, Error *err) {
    for (int b = 0; b < open->best_count; b++) {
        g_autoptr(Arena) arena = arena_new();
        Schedule *schedule;
        LoopTree *tree;
        if (schedule_parse(arena, open->request.task, open->bests[b].schedule, &schedule, err) == TN_OK &&
            loop_tree_build(arena, schedule, &tree, err) == TN_OK)
            return TN_OK;
    }
    return error_context(err, "schedule");
}

tn_status open_task_choose(Arena *arena, const ApplyRequest *request, const OpenTask *open, bool uses_records,
                           BySizeChoice *schedules, Choice *choice, Error *err) {
    if (uses_records)
        TRY(check_some_record_is_usable(open, err));
    BySizeRequest own = open->request;
    own.record_count = uses_records ? own.record_count : 0;
    *schedules = cached_choose_by_size(arena, request, &own);

    bool is_allowed = true;
    if (schedules->direct)
        TRY(safeguards_test_weights(request->model, open->task,
                                    guarded_program(arena, own.task, schedules->schedule), &is_allowed, err));
    choice->must_be_direct = own.must_be_direct = !is_allowed;
    if (!is_allowed)
        *schedules = cached_choose_by_size(arena, request, &own);

    if (uses_records) {
        choice->recorded_in = open->bests->setting;
        choice->runner = open->bests->runner;
    }
    if (choice->source == SOURCE_EXACT)
        report_latency(open, schedules, choice);
    return TN_OK;
}
