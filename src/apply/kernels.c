/* Adapting records, making defaults and compiling take the time, and run on a pool. */
#include "apply/kernels.h"

#include "apply/cached.h"
#include "apply/safeguards.h"
#include "apply/siblings.h"
#include "apply/task_records.h"
#include "schedule/data/text.h"

/* A slower record is likely to be worse than the default, and may not have been checked on hard data. */
static const double MAX_DIRECT_SLOWDOWN = 5;

typedef struct Work Work;
struct Work {
    int task;
    const Work *sibling; /* that of the task's sibling, or null */
    const Work *leader;  /* once all are compiled: that whose layout of weights it adopts, or null */
    const TaskRecords *known;
    Choice *choice;
    Kernel *kernel;
    Error *failure; /* with `status` OK: why a record was passed over */
    tn_status status;
};

const char *kernel_symbol(Arena *arena, const ApplyRequest *request, int task) {
    return arena_printf(arena, "%s_kernel_%d", request->name,
                        request->position * request->model->task_count + task);
}

const char *kernel_prepare_symbol(Arena *arena, int task, bool is_direct_part) {
    return arena_printf(arena, "prepare_%d%s", task, is_direct_part ? "_direct" : "");
}

static BySizeChoice copy_schedules(const BySizeChoice *schedules) {
    BySizeChoice copy = {g_strdup(schedules->schedule), g_strdup(schedules->direct),
                         .alternative_count = schedules->alternative_count};
    for (int a = 0; a < copy.alternative_count; a++)
        copy.alternatives[a] = (ScheduleForSizes){g_strdup(schedules->alternatives[a].schedule),
                                                  schedules->alternatives[a].slack};
    return copy;
}

static void kernel_clear(Kernel *kernel) {
    g_free((char *)kernel->schedules.schedule);
    g_free((char *)kernel->schedules.direct);
    for (int a = 0; a < kernel->schedules.alternative_count; a++)
        g_free((char *)kernel->schedules.alternatives[a].schedule);
    kernel->schedules = (BySizeChoice){0};

    g_clear_pointer(&kernel->code, g_bytes_unref);
    g_clear_pointer(&kernel->prepare, g_bytes_unref);
    if (kernel->direct)
        kernel_clear(kernel->direct);
    g_clear_pointer(&kernel->direct, g_free);
}

void kernels_clear(Kernels *kernels) {
    for (int t = 0; t < kernels->count; t++)
        kernel_clear(&kernels->items[t]);
    g_free(kernels->items);
}

static tn_status compile_prepare(Arena *arena, const ApplyRequest *request, int task, const char *schedule,
                                 bool is_direct_part, Kernel *kernel, Error *err) {
    Target host = target_on_host(&request->target);
    CompileRequest prepare = {.task = request->model->tasks[task].program,
                              .schedule = schedule,
                              .target = &host,
                              .prepare_symbol = kernel_prepare_symbol(arena, task, is_direct_part),
                              .format = COMPILE_OBJECT};
    KernelInfo info;
    return cached_compile(request, &prepare, &kernel->prepare, is_direct_part ? &kernel->info : &info, err);
}

static tn_status compile_kernel(Arena *arena, const ApplyRequest *request, Work *work,
                                const BySizeChoice *schedules, Error *err) {
    const char *schedule = schedules->schedule, *direct_schedule = schedules->direct;
    ScheduleAlternative alternatives[MAX_SCHEDULES_BY_SIZE];
    for (int a = 0; a < schedules->alternative_count; a++)
        alternatives[a] =
            (ScheduleAlternative){schedules->alternatives[a].schedule, schedules->alternatives[a].slack};

    Kernel *kernel = work->kernel;
    kernel_clear(kernel);
    kernel->schedules = copy_schedules(schedules);
    CompileRequest code = {.task = request->model->tasks[work->task].program,
                           .schedule = schedule,
                           .direct_schedule = direct_schedule,
                           .alternatives = alternatives,
                           .alternative_count = schedules->alternative_count,
                           .has_nonfinite_constants =
                               safeguards_need_padding_products(request->model, work->task),
                           .target = &request->target,
                           .kernel_symbol = kernel_symbol(arena, request, work->task),
                           .hidden = true,
                           .format = COMPILE_OBJECT};
    TRY(cached_compile(request, &code, &kernel->code, &kernel->info, err));
    if (kernel->info.prepared_bytes > 0)
        TRY(compile_prepare(arena, request, work->task, schedule, false, kernel, err));
    if (!direct_schedule)
        return TN_OK;

    kernel->direct = g_new0(Kernel, 1);
    return compile_prepare(arena, request, work->task, direct_schedule, true, kernel->direct, err);
}

static bool is_direct(Arena *arena, const TeProgram *task, const char *text) {
    Schedule *schedule;
    LoopTree *tree;
    Error ignored;
    return schedule_parse(arena, task, text, &schedule, &ignored) == TN_OK &&
           !method_is_guarded(task, schedule->program) &&
           loop_tree_build(arena, schedule, &tree, &ignored) == TN_OK;
}

/* The task's best direct schedule. Its latency is 0 if it has none recorded. */
static Record best_direct(Arena *arena, const ApplyRequest *request, const Work *work) {
    const TeProgram *task = request->model->tasks[work->task].program;
    for (int r = 0; r < work->known->fastest_count; r++)
        if (work->known->fastest[r].comparable_ms <=
                MAX_DIRECT_SLOWDOWN * work->known->fastest[0].comparable_ms &&
            is_direct(arena, task, work->known->fastest[r].schedule))
            return work->known->fastest[r];
    return (Record){.schedule = cached_default_direct_schedule(arena, request, task)};
}

static Record follow(Arena *arena, const ApplyRequest *request, const Work *work, const char *own,
                     const char *leaders) {
    return siblings_follow(arena, request, (ScheduledTask){work->task, own},
                           (ScheduledTask){work->leader->task, leaders}, work->known->fastest,
                           work->known->fastest_count);
}

/* A schedule for a guarded kernel's direct part that shares the leader's weights; or else `own`. */
static const char *shared_direct(Arena *arena, const ApplyRequest *request, const Work *work,
                                 const char *own) {
    const char *leaders = work->leader ? work->leader->kernel->schedules.direct : NULL;
    const char *shared = leaders ? follow(arena, request, work, own, leaders).schedule : NULL;
    return shared ? shared : own;
}

/* A guarded schedule comes with a direct one, or gives way to it if the weights do not suit the method. */
static tn_status compile_schedule(Arena *arena, const ApplyRequest *request, Work *work, const char *schedule,
                                  Error *err) {
    const TeProgram *task = request->model->tasks[work->task].program,
                    *program = guarded_program(arena, task, schedule);
    work->choice->must_be_direct = false;
    if (!program)
        return compile_kernel(arena, request, work, &(BySizeChoice){.schedule = schedule}, err);

    bool are_suited = false;
    TRY(safeguards_test_weights(request->model, work->task, program, &are_suited, err));
    Record direct = best_direct(arena, request, work);
    if (are_suited)
        return compile_kernel(
            arena, request, work,
            &(BySizeChoice){schedule, .direct = shared_direct(arena, request, work, direct.schedule)}, err);
    work->choice->must_be_direct = true;
    work->choice->latency_ms = direct.comparable_ms;
    return compile_kernel(arena, request, work, &(BySizeChoice){.schedule = direct.schedule}, err);
}

/* The scratch memory of several schedules together may be too long an expression. One then serves alone. */
static tn_status compile_by_size(Arena *arena, const ApplyRequest *request, Work *work, bool uses_records,
                                 Error *err) {
    BySizeChoice schedules;
    TRY(open_task_choose(arena, request, work->known->open, uses_records, &schedules, work->choice, err));
    tn_status status = compile_kernel(arena, request, work, &schedules, err);
    if (status != TN_OK && schedules.alternative_count > 0) {
        bool is_guarded =
            guarded_program(arena, request->model->tasks[work->task].program, schedules.for_any_size);
        schedules = (BySizeChoice){schedules.for_any_size, .direct = is_guarded ? schedules.direct : NULL};
        status = compile_kernel(arena, request, work, &schedules, err);
    }
    work->choice->alternatives = schedules.alternative_count;
    return status;
}

/* A record that this version cannot compile is passed over, unless records are required. */
static tn_status pass_over_record(const ApplyRequest *request, Work *work, Error *err) {
    if (request->require_tuned) {
        error_format_hint(err, "tune the model into a new database, or leave out --require-tuned");
        return error_context(err, "its record cannot be used");
    }
    if (work->choice->source == SOURCE_EXACT)
        work->failure = g_memdup2(err, sizeof *err);
    return TN_OK;
}

static tn_status compile_open_task(Arena *arena, const ApplyRequest *request, Work *work, Error *err) {
    if (work->choice->source != SOURCE_DEFAULT) {
        if (compile_by_size(arena, request, work, true, err) == TN_OK)
            return TN_OK;
        TRY(pass_over_record(request, work, err));
    }
    *work->choice = (Choice){.source = SOURCE_DEFAULT};
    return compile_by_size(arena, request, work, false, err);
}

static tn_status compile_task(const ApplyRequest *request, Work *work, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = request->model->tasks[work->task].program;
    bool is_exact = work->choice->source == SOURCE_EXACT;
    TRY(apply_check_interrupt(request, err));
    if (work->known->open)
        return compile_open_task(arena, request, work, err);
    for (int r = 0; r < work->known->record_count; r++) {
        const BestRecord *record = &work->known->records[r];
        if (!is_exact && !record_may_be_adapted(program, record, &request->setting))
            continue;
        const char *schedule =
            is_exact ? record->schedule : cached_adapted_schedule(arena, request, program, record->schedule);
        work->choice->latency_ms = is_exact ? record->latency_ms : 0;
        if (schedule && compile_schedule(arena, request, work, schedule, err) == TN_OK) {
            work->choice->recorded_in = record->setting;
            work->choice->runner = record->runner;
            return TN_OK;
        }
        TRY(pass_over_record(request, work, err));
    }
    work->choice->source = SOURCE_DEFAULT;
    work->choice->latency_ms = 0;
    const Work *sibling = work->sibling;
    const char *followed = sibling ? sibling->kernel->schedules.schedule : NULL;
    const char *schedule =
        followed ? cached_sibling_schedule(arena, request, program,
                                           request->model->tasks[sibling->task].program, followed)
                 : cached_default_schedule(arena, request, program);
    return compile_schedule(arena, request, work, schedule, err);
}

static tn_status follow_leader(const ApplyRequest *request, Work *work, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    TRY(apply_check_interrupt(request, err));
    const BySizeChoice *own = &work->kernel->schedules;
    Record shared = follow(arena, request, work, own->schedule, work->leader->kernel->schedules.schedule);
    if (!shared.schedule) {
        const char *direct = own->direct ? shared_direct(arena, request, work, own->direct) : NULL;
        BySizeChoice schedules = {arena_printf(arena, "%s", own->schedule), .direct = direct};
        return direct == own->direct ? TN_OK : compile_kernel(arena, request, work, &schedules, err);
    }

    work->choice->follows_sibling = true;
    work->choice->latency_ms = shared.comparable_ms;
    if (work->choice->source == SOURCE_EXACT && shared.comparable_ms == 0)
        work->choice->source = SOURCE_ADAPTED;
    return compile_schedule(arena, request, work, shared.schedule, err);
}

typedef struct {
    const ApplyRequest *request;
    atomic_int compiled; /* tasks so far */
} Compilation;

static void do_work(void *item, void *context) {
    Work *work = item;
    Compilation *compilation = context;
    const ApplyRequest *request = compilation->request;
    Error err = {0};
    work->status = work->leader ? follow_leader(request, work, &err) : compile_task(request, work, &err);
    if (work->status != TN_OK) {
        g_free(work->failure);
        work->failure = g_memdup2(&err, sizeof err);
    }
    if (!work->leader)
        apply_show_progress(request, "compiling tasks", ++compilation->compiled, request->model->task_count);
}

/* The first failure in the model's order, whichever thread met one first. */
static tn_status collect_results(Arena *arena, const Model *model, Work works[], Error *err) {
    tn_status status = TN_OK;
    for (int t = 0; t < model->task_count; t++) {
        g_autofree Error *failure = works[t].failure;
        if (failure)
            works[t].choice->note = arena_printf(arena, "%s", failure->message);
        if (!failure || works[t].status == TN_OK || status != TN_OK)
            continue;
        *err = *failure;
        status = works[t].status;
        if (status != TN_INTERRUPTED)
            error_prefix(err, "task %d (%s)", t, model->tasks[t].name);
    }
    return status;
}

/* Each needs the schedules of the one before. */
typedef enum { ROUND_WITHOUT_SIBLING, ROUND_WITH_SIBLING, ROUND_OF_FOLLOWERS, ROUND_COUNT } CompileRound;

static bool enter_round(const Model *model, Work works[], int t, CompileRound round) {
    if (round != ROUND_OF_FOLLOWERS)
        return (works[t].sibling != NULL) == (round == ROUND_WITH_SIBLING);
    int leader = model->graph.variant_count > 1 ? siblings_leader(model, t) : -1;
    if (leader >= 0 && works[t].status == TN_OK && works[leader].status == TN_OK)
        works[t].leader = &works[leader];
    return works[t].leader != NULL;
}

static int count_reduction_axes(const TeProgram *task) {
    int count = 0;
    for (const TeTensor *stage = task->tensors; stage < task->tensors + task->count; stage++)
        for (int axis = stage->shape.rank; axis < te_axis_count(stage); axis++)
            count += te_typical_extent(stage, axis) > 1;
    return count;
}

/* Windows and chains of reductions take longest to search and compile. Started last, they would leave threads
 * idle. */
static int compare_slowest_first(const void *a, const void *b, void *model) {
    const Task *tasks = ((const Model *)model)->tasks;
    return count_reduction_axes(tasks[(*(Work *const *)b)->task].program) -
           count_reduction_axes(tasks[(*(Work *const *)a)->task].program);
}

/* Returns when the round's tasks are done. */
static tn_status compile_tasks(Compilation *compilation, Work works[], CompileRound round, Error *err) {
    const ApplyRequest *request = compilation->request;
    g_autoptr(GPtrArray) entered = g_ptr_array_new();
    for (int t = 0; t < request->model->task_count; t++)
        if (enter_round(request->model, works, t, round))
            g_ptr_array_add(entered, &works[t]);
    g_ptr_array_sort_with_data(entered, compare_slowest_first, (void *)request->model);

    g_autoptr(GError) cause = NULL;
    GThreadPool *pool = g_thread_pool_new(do_work, compilation, request->jobs, TRUE, &cause);
    for (guint w = 0; !cause && w < entered->len; w++)
        g_thread_pool_push(pool, entered->pdata[w], NULL);
    if (pool)
        g_thread_pool_free(pool, FALSE, TRUE);
    return cause ? error_set(err, "cannot start threads: %s", cause->message) : TN_OK;
}

tn_status kernels_compile(Arena *arena, const ApplyRequest *request, Choice choices[], Kernels *kernels,
                          Error *err) {
    int count = request->model->task_count;
    *kernels = (Kernels){count, g_new0(Kernel, count)};
    TaskRecords *known = ARENA_NEW(arena, TaskRecords, count);
    TRY(task_records_read(arena, request, known, choices, err));

    Work *works = ARENA_NEW(arena, Work, count);
    for (int t = 0; t < count; t++) {
        const Task *sibling = request->model->tasks[t].sibling;
        works[t] = (Work){.task = t,
                          .sibling = sibling ? &works[sibling - request->model->tasks] : NULL,
                          .known = &known[t],
                          .choice = &choices[t],
                          .kernel = &kernels->items[t]};
    }

    Compilation compilation = {.request = request};
    tn_status started = TN_OK;
    for (CompileRound round = 0; started == TN_OK && round < ROUND_COUNT; round++)
        started = compile_tasks(&compilation, works, round, err);
    TRY(collect_results(arena, request->model, works, err));
    return started;
}
