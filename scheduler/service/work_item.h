/* Private to scheduler/service: the unit of work that goes to the worker threads and then to a runner. It is
 * one batch of trials, or a job's whole-model selection. service.h draws its stages. */
#pragma once

#include "scheduler/service/active_job.h"

/* In the order in which a batch passes them. */
typedef enum {
    WORK_SEARCHING,
    WORK_SEARCHED, /* it waits for a build thread; a selection starts here, and returns for each bundle */
    WORK_BUILDING,
    WORK_READY, /* it waits for a runner */
    WORK_LEASED,
    WORK_STORING, /* it has something to store, and another program has locked the database */
} WorkStage;

/* A failure that no runner reported: the candidate did not compile, or runners were lost on it. */
typedef struct {
    int64_t trial;
    const char *runner;
    Measurement result;
} FailedTrial;

/* The runners that could not run a bundle at all, for want of memory, say. They are not offered it again. */
typedef struct {
    int64_t runners[3]; /* their numbers; the work is given up when this is full */
    int count;
    const char *last_reason;
    double unwanted_ms; /* for how long there has been no other runner to try */
} BundleRefusals;

typedef struct {
    ActiveJob *owner;
    Arena *arena;      /* the batch's, or the selection's */
    TrialBatch *batch; /* null for a selection */
    WorkStage stage;
    double started_ms; /* when its search, its build or its lease began */

    Bundle bundle;    /* once it is built; a candidate is removed when its result is stored */
    int lost_runners; /* that were lost on the first trial that is left */
    BundleRefusals refusals;

    const FailedTrial *unstored; /* in `arena`; work_item_release stores them */
    int unstored_count;
} WorkItem;

/* next_work.c: adds an item with a new batch for the search to fill. Null if the job needs no batch now. If
 * it never will, and has no other items, this begins its whole-model selection or ends it. */
WorkItem *work_item_next(ActiveJob *active);

int work_item_count(const ActiveJob *active, WorkStage stage);

/* Removes from a new bundle the trials whose machine code the task has had before. A failure ends the job. */
MUST_USE tn_status work_item_drop_duplicates(WorkItem *item, Error *err);

/* Stores the result, and takes the trial out of the bundle if it is there. A failure ends the job, unless
 * its cause is that the database is locked. */
MUST_USE tn_status work_item_accept(WorkItem *item, int64_t trial, const char *runner,
                                    const Measurement *result, Error *err);

/* For an item that a build thread or a runner has let go of. Stores its failed trials, and offers the others
 * to the runners. Frees the item if nothing is left of it. */
void work_item_release(WorkItem *item);

/* The same after its runner was lost, which counts against the trial that was being measured. */
void work_item_blame(WorkItem *item, const char *lost_runner);

/* Gives up the item's task, or its selection. This may free the item, and others of that task too. */
void work_item_abandon(WorkItem *item, const char *problem);
