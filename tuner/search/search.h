/* The search for one task's schedule. Schedules come and go as text, and equal schedules have equal text.
 * The searches that share a cost model are used by one thread at a time. */
#pragma once

#include "costmodel/model.h"
#include "schedule/target/target.h"
#include "te/program.h"
#include "tuner/search/options.h"
#include "tuner/search/size_group.h"

typedef struct Search Search;

typedef struct {
    const char *schedule;
    /* A static word: "default", "transfer", "other_size", "sample", "explore", "descent", or the mutation
     * that made it. */
    const char *origin;
    double predicted_ms;
} Proposal;

/* The best schedule of another task, or of the same one for other sizes, or another target, thread count or
 * device. */
typedef struct {
    const char *task, *schedule; /* as text */
    bool is_of_other_setting;
    const char *sizes; /* at which it ran, as size_values_text gives them */
} PriorRecord;

/* Borrows `task` and `model`. */
Search *search_new(const TeProgram *task, const Target *target, int threads, CostModel *model,
                   const SearchOptions *options, uint64_t seed);
/* For a task with open sizes, at the sizes of one of the group's members. It borrows the group too. */
Search *search_new_in_group(SizeGroup *group, int member, CostModel *model, const SearchOptions *options,
                            uint64_t seed);
void search_free(Search *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Search, search_free)

/* Makes the default schedule follow that of the task's sibling (see Task), which is borrowed. Call it before
 * search_propose. */
void search_set_sibling(Search *search, const TeProgram *sibling);

/* The next search_propose tries the nearest of these that are new to it. They are borrowed until then. */
void search_set_prior_records(Search *search, const PriorRecord prior_records[], int count);

/* The next search_propose starts with single changes to the best schedule. */
void search_begin_descent(Search *search);

/* Rules out the schedule whose text has this digest (base/digest.h). Returns whether it was new. */
bool search_exclude(Search *search, uint64_t digest);

/* Writes up to `count` schedules that were never proposed or observed, and sets `*proposed`; 0 means that the
 * space is exhausted. The first of all is the task's default schedule. The text lives in `arena`. */
MUST_USE tn_status search_propose(Search *search, Arena *arena, int count, Proposal proposals[],
                                  int *proposed, Error *err);

/* Hands a trial's result, new or from the database, to the cost model. A latency of 0 is a failure. */
void search_observe(Search *search, const char *schedule, double latency_ms);

/* The work in one run of the task, before any search: with Winograd's method if that promises to be
 * faster. */
typedef struct {
    double flops;
    size_t derived_bytes; /* of transformed weights, which a run reads in place of the task's own */
} WorkEstimate;

WorkEstimate search_estimate_work(const TeProgram *task, const Target *target);
