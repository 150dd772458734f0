/* Private to scheduler/: a job from its submission to its end, and its batches on their way to a runner. */
#pragma once

#include "scheduler/job/proposer.h"
#include "scheduler/selection/selection.h"
#include "scheduler/service/service.h"

typedef struct Run Run;

typedef enum {
    PARCEL_SEARCHING,
    PARCEL_SEARCHED,
    PARCEL_BUILDING,
    PARCEL_READY,
    PARCEL_LEASED,
    PARCEL_STORING, /* it has something to store, and another program has locked the database */
} ParcelStage;

/* A trial that has failed without a word from a runner: it did not compile, or runners were lost on it. */
typedef struct {
    int64_t trial;
    const char *runner;
    Measurement result;
} FailedTrial;

typedef struct {
    Run *run;
    Arena *arena; /* the batch's, or the selection's */
    Batch *batch; /* null for a selection */
    ParcelStage stage;
    double started_ms; /* when its search, its build or its lease began */
    Bundle bundle;     /* once it is built; a candidate leaves it with its result */
    int strikes;       /* runners that were lost on the first trial that is left */

    const FailedTrial *unstored; /* in `arena`; parcel_release stores them */
    int unstored_count;

    /* The runners that could not run the bundle, and why the last of them could not. */
    int64_t refusers[3];
    int refuser_count;
    const char *refusal;
    double unwanted_ms; /* since no other runner is there to try */
} Parcel;

struct Run {
    Service *service;
    Arena *arena; /* owns this */
    int64_t id;
    Submission asked; /* with the service's defaults filled in */
    Target target;
    JobSpec spec; /* its device is "" and its threads are 0 until a runner decides them */
    bool outlives, is_watched;
    int trials_before;                   /* when it was submitted */
    double used_seconds, seconds_before; /* of its time limit: now, and when its job was opened */
    bool is_waiting;                     /* as the database has it */

    /* Null until it starts. */
    Job *job;
    Proposer *proposer;
    Bundler *bundler;
    bool *has_reference; /* by task: a batch of it was built, so its reference output is known */
    int *lethal_streaks; /* by task: trials in a row that were given up */

    Selection *selection;   /* while it lasts */
    bool has_had_selection; /* since the last batch, whether or not it worked */
    bool is_closing;        /* what is left of its time limit is the selection's */

    GPtrArray *parcels;
    double started_ms, served_ms; /* the second is its recent use of builders and runners */
    Durations spent;
    double notified_ms;
    Error abandonment; /* why the first task that was given up could not be measured */
    bool has_ended;
};

/* Copies the submission, which has a target, a precision, trials and a search. */
MUST_USE tn_status run_new(Service *service, const Submission *submission, Run **run, Error *err);
void run_free(Run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Run, run_free)

bool run_is_bound(const Run *run);
bool run_has_trials_left(Run *run);
bool run_has_work_left(Run *run); /* trials, or a selection */
bool run_is_out_of_time(const Run *run);

/* Leaves the run as it is while the database is locked. */
void run_start(Run *run);

/* Stores the end and tells the watcher. The service frees the run later, once no thread uses it. */
void run_end(Run *run, JobEnd end);

/* The same for a failure. Returns whether the run goes on. */
bool run_survives(Run *run, tn_status status, const Error *cause);

/* For a write that can be tried again. Returns whether it was made; any failure but a lock ends the run. */
bool run_has_stored(Run *run, tn_status status, const Error *cause);

/* Ends the run if another process has cancelled its job in the database. Returns whether it did. */
bool run_obeys_cancellation(Run *run);

void run_notify(Run *run);
int run_count_parcels(const Run *run, ParcelStage stage);

/* A batch for the search to fill. Null if there is none to plan now; the run ends if there never will be. */
Parcel *run_plan(Run *run);

/* Takes the trials out of a new bundle whose machine code is not new. A failure ends the run. */
MUST_USE tn_status parcel_drop_twins(Parcel *parcel, Error *err);

/* Stores the result, and takes the trial out of the bundle if it is there. A failure ends the run, unless
 * its cause is that the database is locked. */
MUST_USE tn_status parcel_accept(Parcel *parcel, int64_t trial, const char *runner, const Measurement *result,
                                 Error *err);

/* Each of these may free the parcel. The first offers what is left of it to the runners. The last gives up
 * its task or its selection, and may free others of that task too. */
void parcel_release(Parcel *parcel);
void parcel_blame(Parcel *parcel, const char *lost_runner);
void parcel_abandon(Parcel *parcel, const char *problem);
