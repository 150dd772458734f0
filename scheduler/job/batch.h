/* Some trials of one task, on their way from the job through the search to a runner. Each step in job.h's
 * diagram writes one part of the batch. The job owns it, and one thread uses it at a time. */
#pragma once

#include "costmodel/rates.h"
#include "measure/compile/bundler.h"
#include "tuner/search/search.h"

/* A finished trial that the search has not seen yet. */
typedef struct {
    int task;
    double comparable_ms; /* see Record in db/history.h; 0 for a failure */
    char schedule[];
} Observation;

/* Asks which schedule a task has if it is not tuned. */
typedef struct {
    int task;
    const char *schedule; /* the answer, from proposer_fill */
} DefaultQuestion;

/* What the job asks of the search. */
typedef struct {
    int wanted;                 /* the most schedules to propose */
    bool descends;              /* start with single changes to the best schedule: see search_begin_descent */
    bool settles_packing;       /* of an open task: see size_group_settle */
    GPtrArray *observations;    /* of Observation, for any task: those that came since the previous batch */
    DefaultQuestion *questions; /* about any tasks */
    int question_count;
} BatchRequest;

/* What the database can tell the search before it starts. */
typedef struct {
    PriorRecord *prior_records; /* best schedules of similar tasks, to start from */
    uint64_t *tried; /* digests of schedules to avoid: they have records that the search never saw */
    int prior_record_count, tried_count;
} BatchHints;

/* The search's answer. */
typedef struct {
    Proposal *items; /* with room for BatchRequest.wanted */
    int count;
    Rates rates; /* of the measuring machine, as the cost model has them by now */
} BatchProposals;

typedef struct {
    Arena *arena; /* lives as long as the batch */
    int task;     /* its index among the job's sized tasks */
    int round;    /* the batch's number within its job, from 1 */
    int reserved; /* trials of the job's budget that the batch still holds */

    BatchRequest request;     /* from job_reserve_batch */
    BatchHints hints;         /* from job_load_hints */
    BatchProposals proposals; /* from proposer_fill */
    Order order;              /* from job_issue_trials: what to compile and time */
    int64_t incumbent;        /* from job_issue_trials: the record of the order's incumbent, or 0 */
} TrialBatch;
