/* Private to scheduler/service: a job that this service has accepted and not yet ended. It wraps the Job of
 * scheduler/job with what driving that takes: a search, a compiler, a time limit, and work items. */
#pragma once

#include "scheduler/job/proposer.h"
#include "scheduler/selection/selection.h"
#include "scheduler/service/service.h"

/* The parts that a job gets only when it starts, since they take much memory. */
typedef struct {
    Job *job;
    Proposer *proposer;
    Bundler *bundler;
    bool *has_reference; /* by task: a batch of it was built, so its reference output is known */
    int *lethal_streaks; /* by task: trials in a row that were given up because runners were lost on them */
    double started_ms;
    double seconds_before; /* of the time limit, that were used before the start */
} StartedJob;

typedef struct {
    Service *service;
    Arena *arena; /* owns this */
    int64_t id;
    Submission asked; /* with the service's defaults filled in */
    Target target;
    JobSpec spec;      /* its device is "" and its threads are 0 until it is bound to a runner's */
    bool outlives;     /* its submission is stored, so the next service resumes it */
    bool is_watched;   /* the ServiceWatcher hears of its progress and its end */
    int trials_before; /* when it was submitted */

    StartedJob *started;   /* null until it starts */
    GPtrArray *work_items; /* of WorkItem, oldest first */
    bool is_waiting;       /* as the database has it */
    bool has_ended;
    Error abandonment; /* why the first task that was given up could not be measured */

    Selection *selection;   /* while whole-model selection lasts */
    bool has_had_selection; /* since the last batch, whether or not it worked */
    bool is_closing;        /* it gets no more batches: the rest of its time limit is for the selection */

    double used_seconds; /* of its time limit */
    double served_ms;    /* its recent use of build threads and runners; the least served job goes first */
    Durations spent;
    double notified_ms; /* when the watcher last heard of it */
} ActiveJob;

/* Copies the submission, which has a target, a precision, trials and a search. */
MUST_USE tn_status active_job_new(Service *service, const Submission *submission, ActiveJob **active,
                                  Error *err);
void active_job_free(ActiveJob *active);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ActiveJob, active_job_free)

/* Opens its Job. Changes nothing while the database is locked; any other failure ends the job. */
void active_job_start(ActiveJob *active);

/* Null until it starts. Valid until the job next changes. */
const JobStatus *active_job_status(const ActiveJob *active);

/* Whether its device and thread count are decided. */
bool active_job_is_bound(const ActiveJob *active);
bool active_job_has_trials_left(ActiveJob *active);

/* Whether whole-model selection is possible, and has not been tried since the last trial. */
bool active_job_wants_selection(ActiveJob *active);

/* Whether it has trials to make, results to store, or a selection to run. */
bool active_job_has_work_left(ActiveJob *active);
bool active_job_is_out_of_time(const ActiveJob *active);
const Durations *active_job_time_spent(ActiveJob *active);

/* Tells the watcher of its progress. */
void active_job_notify(ActiveJob *active);

/* The rest are in job_end.c. */

/* Stores the end and tells the watcher. The service frees the job later, once no thread uses it. */
void active_job_end(ActiveJob *active, JobEnd end);

/* Ends the job as failed unless `status` is TN_OK. Returns whether the job goes on. */
bool active_job_survives(ActiveJob *active, tn_status status, const Error *cause);

/* The same for a write that can be tried again: a locked database does not end the job. Returns whether the
 * write was made and the job goes on. */
bool active_job_has_stored(ActiveJob *active, tn_status status, const Error *cause);

/* Ends the job if another process has cancelled it in the database. Returns whether it did. */
bool active_job_end_if_cancelled(ActiveJob *active);
