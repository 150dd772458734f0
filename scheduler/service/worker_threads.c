#include "scheduler/service/worker_threads.h"

#include "scheduler/service/background_thread.h"
#include "scheduler/service/calibration_kernel.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    THREADS_PER_ROLE = 2,
    /* The compiler processes of one build thread. Each holds a copy of LLVM's state. */
    MAX_BUILDERS = 8,
    /* A job keeps one built batch ready, and one more for each so many runners. More would grow stale, since
     * a batch is proposed without the results that come in while it waits. */
    RUNNERS_PER_RESERVE = 4,
};

typedef struct {
    Service *service;
    BackgroundThread background;
    WorkItem *item; /* null while it is idle */
} SearchThread;

typedef struct {
    Service *service;
    BackgroundThread background;
    /* While it is busy, one of these two is set. */
    WorkItem *item;
    CalibrationKernel *kernel;
    WorkerOptions workers;
    Builder *builder; /* made when it is needed */
    GArray *failures; /* of FailedTrial: the item's candidates that did not compile */
} BuildThread;

struct WorkerThreads {
    Service *service;
    SearchThread searches[THREADS_PER_ROLE];
    BuildThread builds[THREADS_PER_ROLE];
};

/* On a search thread. */
static tn_status search(void *context, Error *err) {
    const WorkItem *item = ((SearchThread *)context)->item;
    return proposer_fill(item->owner->started->proposer, item->batch, err);
}

static void on_searched(void *context) {
    SearchThread *thread = context;
    WorkItem *item = g_steal_pointer(&thread->item);
    item->owner->spent.search_ms += thread->background.elapsed_ms;
    thread->service->totals.search_ms += thread->background.elapsed_ms;

    item->stage = WORK_SEARCHED;
    active_job_survives(item->owner, thread->background.status, &thread->background.error);
    service_wake(thread->service);
}

static void keep_failure(void *failures, int64_t trial, const Measurement *result) {
    FailedTrial failure = {trial, "local", *result};
    g_array_append_val((GArray *)failures, failure);
}

/* On a build thread. */
static tn_status build(void *context, Error *err) {
    BuildThread *thread = context;
    BundlerTools tools = {thread->builder, &thread->workers};
    if (thread->kernel)
        return calibration_kernel_build(thread->kernel, &tools, err);

    WorkItem *item = thread->item;
    if (!item->batch)
        return selection_build(item->owner->selection, thread->builder, &item->bundle, err);
    return bundler_make(item->owner->started->bundler, &tools, item->arena, &item->batch->order, keep_failure,
                        thread->failures, &item->bundle, err);
}

static void finish_build(BuildThread *thread, WorkItem *item) {
    ActiveJob *active = item->owner;
    active->spent.build_ms += thread->background.elapsed_ms;
    active->served_ms += thread->background.elapsed_ms;
    if (item->batch)
        active->started->has_reference[item->batch->task] |= thread->background.status == TN_OK;

    item->unstored_count = (int)thread->failures->len;
    if (item->unstored_count)
        item->unstored =
            arena_copy(item->arena, thread->failures->data, thread->failures->len * sizeof(FailedTrial));

    if (thread->background.status != TN_OK)
        work_item_abandon(item, thread->background.error.message);
    else if (active->has_ended || work_item_drop_duplicates(item, &(Error){0}) == TN_OK)
        work_item_release(item);
}

static void on_built(void *context) {
    BuildThread *thread = context;
    eventfd_read(thread->workers.cancel_fd, &(eventfd_t){0}); /* a cancellation must not hit the next build */
    thread->service->totals.build_ms += thread->background.elapsed_ms;

    if (thread->kernel)
        calibration_kernel_finish(g_steal_pointer(&thread->kernel), thread->background.status,
                                  &thread->background.error);
    else
        finish_build(thread, g_steal_pointer(&thread->item));

    g_array_set_size(thread->failures, 0);
    service_wake(thread->service);
}

WorkerThreads *worker_threads_new(Service *service) {
    WorkerThreads *threads = g_new0(WorkerThreads, 1);
    threads->service = service;
    for (int t = 0; t < THREADS_PER_ROLE; t++) {
        threads->searches[t] =
            (SearchThread){service, .background = {search, on_searched, .context = &threads->searches[t]}};
        threads->builds[t] =
            (BuildThread){service, .background = {build, on_built, .context = &threads->builds[t]},
                          .workers = {service->options->worker_program,
                                      eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), WORKER_PATIENCE_MS},
                          .failures = g_array_new(FALSE, FALSE, sizeof(FailedTrial))};
        background_init(&threads->searches[t].background, service->loop);
        background_init(&threads->builds[t].background, service->loop);
    }
    return threads;
}

void worker_threads_close(WorkerThreads *threads) {
    for (int t = 0; t < THREADS_PER_ROLE; t++) {
        eventfd_write(threads->builds[t].workers.cancel_fd, 1);
        background_close(&threads->searches[t].background);
        background_close(&threads->builds[t].background);
    }
}

void worker_threads_trim(WorkerThreads *threads) {
    for (int t = 0; t < THREADS_PER_ROLE; t++)
        if (!background_is_running(&threads->builds[t].background))
            g_clear_pointer(&threads->builds[t].builder, builder_free);
}

void worker_threads_free(WorkerThreads *threads) {
    worker_threads_trim(threads);
    for (int t = 0; t < THREADS_PER_ROLE; t++) {
        close(threads->builds[t].workers.cancel_fd);
        g_array_unref(threads->builds[t].failures);
    }
    g_free(threads);
}

bool worker_threads_are_busy(const WorkerThreads *threads) {
    for (int t = 0; t < THREADS_PER_ROLE; t++)
        if (background_is_running(&threads->searches[t].background) ||
            background_is_running(&threads->builds[t].background))
            return true;
    return false;
}

bool worker_threads_cancel(WorkerThreads *threads, const ActiveJob *active) {
    bool is_used = false;
    for (int t = 0; t < THREADS_PER_ROLE; t++) {
        const WorkItem *searched = threads->searches[t].item, *built = threads->builds[t].item;
        if (built && built->owner == active)
            eventfd_write(threads->builds[t].workers.cancel_fd, 1);
        is_used |= (built && built->owner == active) || (searched && searched->owner == active);
    }
    return is_used;
}

static SearchThread *idle_search_thread(WorkerThreads *threads) {
    for (int t = 0; t < THREADS_PER_ROLE; t++)
        if (!background_is_running(&threads->searches[t].background))
            return &threads->searches[t];
    return NULL;
}

static BuildThread *idle_build_thread(WorkerThreads *threads) {
    for (int t = 0; t < THREADS_PER_ROLE; t++)
        if (!background_is_running(&threads->builds[t].background))
            return &threads->builds[t];
    return NULL;
}

static void start_build(BuildThread *thread) {
    if (!thread->builder)
        thread->builder = builder_new(&thread->workers, MIN(machine_cpus(), MAX_BUILDERS));
    background_start(&thread->background);
}

static void build_calibration_kernels(WorkerThreads *threads) {
    const GPtrArray *kernels = threads->service->calibration_kernels;
    BuildThread *thread = NULL;
    for (guint k = 0; k < kernels->len && (thread = idle_build_thread(threads)); k++) {
        CalibrationKernel *kernel = kernels->pdata[k];
        if (kernel->state != CALIBRATION_KERNEL_WANTED)
            continue;
        kernel->state = CALIBRATION_KERNEL_BUILDING;
        thread->kernel = kernel;
        start_build(thread);
    }
}

static WorkItem *first_searched(const ActiveJob *active) {
    for (guint i = 0; i < active->work_items->len; i++)
        if (((WorkItem *)active->work_items->pdata[i])->stage == WORK_SEARCHED)
            return active->work_items->pdata[i];
    return NULL;
}

static void build_next(WorkerThreads *threads, ActiveJob *active, int runners) {
    BuildThread *thread = idle_build_thread(threads);
    WorkItem *item = first_searched(active);
    if (!thread || !item || work_item_count(active, WORK_BUILDING) ||
        work_item_count(active, WORK_READY) > runners / RUNNERS_PER_RESERVE)
        return;

    Error err;
    if (item->batch &&
        !active_job_survives(active, job_issue_trials(active->started->job, item->batch, &err), &err))
        return;
    if (item->batch && !item->batch->order.count) {
        work_item_release(item);
        return;
    }

    item->stage = WORK_BUILDING;
    item->started_ms = machine_now_ms();
    thread->item = item;
    start_build(thread);
}

static void search_next(WorkerThreads *threads, ActiveJob *active) {
    SearchThread *thread = idle_search_thread(threads);
    if (!thread || work_item_count(active, WORK_SEARCHING) || work_item_count(active, WORK_SEARCHED))
        return;

    thread->item = work_item_next(active);
    if (thread->item)
        background_start(&thread->background);
}

static int compare_served(const void *a, const void *b) {
    const ActiveJob *one = *(ActiveJob *const *)a, *other = *(ActiveJob *const *)b;
    return (one->served_ms > other->served_ms) - (one->served_ms < other->served_ms);
}

void worker_threads_fill(WorkerThreads *threads) {
    build_calibration_kernels(threads);

    g_autoptr(GPtrArray) jobs = g_ptr_array_copy(threads->service->active_jobs, NULL, NULL);
    g_ptr_array_sort(jobs, compare_served);
    for (guint j = 0; j < jobs->len; j++) {
        ActiveJob *active = jobs->pdata[j];
        int runners = active->started ? fleet_count_serving(threads->service->fleet, active) : 0;
        if (runners)
            build_next(threads, active, runners);
        if (runners && !active->has_ended)
            search_next(threads, active);
    }
}
