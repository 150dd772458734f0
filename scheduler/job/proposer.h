/* A job's searches and the cost model that they share. It touches neither the job nor the database, so it can
 * work on another thread. One thread uses it at a time. */
#pragma once

#include "scheduler/job/batch.h"
#include "scheduler/job/sized_task.h"

typedef struct Proposer Proposer;

/* Borrows the items of `tasks`, `target` and `options`. */
Proposer *proposer_new(SizedTasks tasks, const Target *target, int threads, const SearchOptions *options,
                       uint64_t seed);
void proposer_free(Proposer *proposer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proposer, proposer_free)

/* Learns from the batch's observations, then writes its proposals. */
MUST_USE tn_status proposer_fill(Proposer *proposer, TrialBatch *batch, Error *err);
