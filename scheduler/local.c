/* The loop's thread owns the job. Searching, building and timing block, so they run on libuv's pool, in
 * turns:
 *
 *     build batch 1  | time batch 1 | build batch 2  | time batch 2
 *     search batch 2 |              | search batch 3 |
 *
 * A result is handed to the loop, and its sender waits until it is stored: even that must not disturb a
 * timing.
 */
#include "scheduler/local.h"

#include "measure/machine.h"
#include "scheduler/proposer.h"

#include <math.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <uv.h>

enum { TICK_MS = 500, MAX_BUILDERS = 8 /* each holds a copy of LLVM's state */ };
static const double PATIENCE_MS = 3000; /* far beyond any pause that a busy machine imposes */
static const char RUNNER_NAME[] = "local";

typedef struct Driver Driver;

/* Something that runs off the loop. */
typedef struct {
    uv_work_t request;
    Driver *driver;
    tn_status (*run)(Driver *driver, Error *err);
    bool is_running;
    tn_status status;
    Error error;
    double started_ms, *total_ms;
} Activity;

typedef struct {
    GMutex lock;
    GCond emptied;
    int64_t id;
    const Measurement *result; /* null when empty */
} Mailbox;

struct Driver {
    Job *job;
    const LocalOptions *options;
    Proposer *proposer;
    Bundler *bundler;
    Runner *runner;
    int cancel_fd;

    uv_loop_t loop;
    uv_async_t mail;
    uv_signal_t interrupt, terminate;
    uv_timer_t deadline, tick;
    Mailbox mailbox;

    Activity search, build, timing;
    Batch *next, *current; /* being searched, or waiting; being built or timed */
    Bundle bundle;         /* of `current` */

    bool is_stopping;
    JobEnd end;
    Error error;       /* for JOB_FAILED */
    Error abandonment; /* why the first task that was given up could not be measured */
    double started_ms;
    Durations spent;
};

static void stop(Driver *driver, JobEnd end) {
    if (driver->is_stopping)
        return;
    driver->is_stopping = true;
    driver->end = end;
    eventfd_write(driver->cancel_fd, 1);
}

static void stop_on_failure(Driver *driver, tn_status status, const Error *err) {
    if (status == TN_OK || driver->end == JOB_FAILED)
        return;
    stop(driver, JOB_FAILED);
    driver->end = JOB_FAILED;
    driver->error = *err;
}

static void notify(Driver *driver) {
    driver->spent.total_ms = machine_now_ms() - driver->started_ms;
    if (driver->options->watch)
        driver->options->watch(driver->options->context, job_status(driver->job), &driver->spent);
}

static void post_result(void *context, int64_t id, const Measurement *result) {
    Driver *driver = context;
    Mailbox *mailbox = &driver->mailbox;
    g_mutex_lock(&mailbox->lock);
    mailbox->id = id;
    mailbox->result = result;
    uv_async_send(&driver->mail);
    while (mailbox->result)
        g_cond_wait(&mailbox->emptied, &mailbox->lock);
    g_mutex_unlock(&mailbox->lock);
}

static void on_mail(uv_async_t *handle) {
    Driver *driver = handle->loop->data;
    Mailbox *mailbox = &driver->mailbox;
    Error err;
    g_mutex_lock(&mailbox->lock);
    if (mailbox->result) {
        stop_on_failure(driver, job_accept(driver->job, mailbox->id, RUNNER_NAME, mailbox->result, &err),
                        &err);
        notify(driver);
    }
    mailbox->result = NULL;
    g_cond_signal(&mailbox->emptied);
    g_mutex_unlock(&mailbox->lock);
}

static tn_status run_search(Driver *driver, Error *err) {
    return proposer_fill(driver->proposer, driver->next, err);
}

static tn_status run_build(Driver *driver, Error *err) {
    Batch *batch = driver->current;
    return bundler_make(driver->bundler, batch->arena, &batch->order, post_result, driver, &driver->bundle,
                        err);
}

static tn_status run_timing(Driver *driver, Error *err) {
    return runner_measure(driver->runner, &driver->bundle, post_result, driver, err);
}

static void advance(Driver *driver);

static void close_batch(Driver *driver, Batch **batch) {
    Error err;
    stop_on_failure(driver, job_close_batch(driver->job, g_steal_pointer(batch), &err), &err);
}

static void on_work(uv_work_t *request) {
    Activity *activity = request->data;
    activity->status = activity->run(activity->driver, &activity->error);
}

static void on_work_done(uv_work_t *request, int cancelled) {
    (void)cancelled;
    Activity *activity = request->data;
    Driver *driver = activity->driver;
    activity->is_running = false;
    *activity->total_ms += machine_now_ms() - activity->started_ms;
    if (activity == &driver->search) {
        stop_on_failure(driver, activity->status, &activity->error);
    } else if (activity->status != TN_OK && !driver->is_stopping) {
        job_abandon_task(driver->job, driver->current->task, activity->error.message);
        if (!driver->abandonment.message[0])
            driver->abandonment = activity->error;
        close_batch(driver, &driver->current);
    } else if (activity == &driver->timing) {
        close_batch(driver, &driver->current);
    }
    advance(driver);
}

static void launch(Activity *activity) {
    activity->is_running = true;
    activity->started_ms = machine_now_ms();
    activity->request.data = activity;
    uv_queue_work(&activity->driver->loop, &activity->request, on_work, on_work_done);
}

static void start_building(Driver *driver) {
    Error err;
    driver->current = g_steal_pointer(&driver->next);
    stop_on_failure(driver, job_dispatch(driver->job, driver->current, &err), &err);
    if (driver->current->order.count)
        launch(&driver->build);
    else
        close_batch(driver, &driver->current);
}

static bool is_busy(const Driver *driver) {
    return driver->search.is_running || driver->build.is_running || driver->timing.is_running;
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    uv_close(handle, NULL);
}

/* Starts whatever may start now. When nothing is under way after that, the run is over. */
static void advance(Driver *driver) {
    if (!driver->is_stopping && !driver->current && driver->next && !driver->search.is_running)
        start_building(driver);
    bool may_search = !driver->current || driver->build.is_running;
    if (!driver->is_stopping && !driver->next && may_search && (driver->next = job_plan(driver->job)))
        launch(&driver->search);
    if (!driver->is_stopping && driver->current && !is_busy(driver))
        launch(&driver->timing);
    if (is_busy(driver))
        return;
    if (driver->current)
        close_batch(driver, &driver->current);
    if (driver->next)
        close_batch(driver, &driver->next);
    uv_walk(&driver->loop, close_handle, NULL);
}

static void on_signal(uv_signal_t *handle, int number) {
    (void)number;
    stop(handle->loop->data, JOB_INTERRUPTED);
}

static void on_deadline(uv_timer_t *handle) {
    stop(handle->loop->data, JOB_OUT_OF_TIME);
}

static void on_tick(uv_timer_t *handle) {
    Driver *driver = handle->loop->data;
    if (!driver->timing.is_running)
        notify(driver);
}

static tn_status run_loop(Driver *driver, Error *err) {
    int code = driver->cancel_fd < 0 ? UV_EMFILE : uv_loop_init(&driver->loop);
    if (code < 0)
        return error_set(err, "cannot start the event loop: %s", uv_strerror(code));
    driver->loop.data = driver;
    uv_async_init(&driver->loop, &driver->mail, on_mail);
    uv_signal_init(&driver->loop, &driver->interrupt);
    uv_signal_start(&driver->interrupt, on_signal, SIGINT);
    uv_signal_init(&driver->loop, &driver->terminate);
    uv_signal_start(&driver->terminate, on_signal, SIGTERM);
    uv_timer_init(&driver->loop, &driver->tick);
    uv_timer_start(&driver->tick, on_tick, 0, TICK_MS);
    uv_timer_init(&driver->loop, &driver->deadline);
    if (isfinite(driver->options->time_limit_ms))
        uv_timer_start(&driver->deadline, on_deadline, (uint64_t)fmax(driver->options->time_limit_ms, 0), 0);
    advance(driver);
    uv_run(&driver->loop, UV_RUN_DEFAULT);
    uv_loop_close(&driver->loop);
    return TN_OK;
}

/* Sets the end of a run that nothing stopped, or that was stopped too late to matter. */
static void judge(Driver *driver) {
    const JobStatus *status = job_status(driver->job);
    bool is_spent = status->trials_done >= status->spec->trials || !status->spec->workload->task_count;
    if (!driver->is_stopping || (driver->end == JOB_OUT_OF_TIME && is_spent))
        driver->end = is_spent ? JOB_DONE : JOB_EXHAUSTED;
    if (driver->end == JOB_FAILED || driver->end == JOB_INTERRUPTED)
        return;
    if (driver->abandonment.message[0] && status->trials_done == status->trials_before) {
        driver->end = JOB_FAILED;
        driver->error = driver->abandonment;
        error_prefix(&driver->error, "%s: nothing could be measured", status->spec->workload->name);
    } else if (status->trials_done && !status->timed_tasks) {
        driver->end = JOB_FAILED;
        error_format(&driver->error, "%s: every trial failed", status->spec->workload->name);
        error_format_hint(&driver->error,
                          "a larger --trials, or see the causes: SELECT status, error FROM trials");
    }
}

tn_status local_tune(Job *job, const LocalOptions *options, JobEnd *end, Durations *spent, Error *err) {
    const JobSpec *spec = job_status(job)->spec;
    WorkerOptions workers = {options->worker_program, eventfd(0, EFD_CLOEXEC), PATIENCE_MS};
    g_autoptr(Builder) builder = builder_new(&workers, MIN(machine_cores(), MAX_BUILDERS));
    g_autoptr(Runner) runner = runner_new(&workers);
    g_autoptr(Bundler) bundler = bundler_new(builder, runner, spec->target, spec->setting.threads);
    g_autoptr(Proposer) proposer =
        proposer_new(spec->workload, spec->target, spec->setting.threads, &options->search, options->seed);
    Driver driver = {.job = job,
                     .options = options,
                     .proposer = proposer,
                     .bundler = bundler,
                     .runner = runner,
                     .cancel_fd = workers.cancel_fd,
                     .search = {.driver = &driver, .run = run_search, .total_ms = &driver.spent.search_ms},
                     .build = {.driver = &driver, .run = run_build, .total_ms = &driver.spent.build_ms},
                     .timing = {.driver = &driver, .run = run_timing, .total_ms = &driver.spent.timing_ms},
                     .started_ms = machine_now_ms()};
    stop_on_failure(&driver, run_loop(&driver, err), err);
    close(workers.cancel_fd);
    judge(&driver);
    stop_on_failure(&driver, job_end(job, driver.end, err), err);
    *end = driver.end;
    *spent = driver.spent;
    spent->total_ms = machine_now_ms() - driver.started_ms;
    *err = driver.error;
    return driver.end == JOB_FAILED ? TN_FAILED : TN_OK;
}
