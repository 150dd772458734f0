#include "scheduler/job/proposer.h"

struct Proposer {
    const Workload *workload;
    const Target *target;
    int threads;
    const SearchOptions *options;
    uint64_t seed;
    CostModel *model;
    Search *searches[]; /* by task; made when first needed */
};

Proposer *proposer_new(const Workload *workload, const Target *target, int threads,
                       const SearchOptions *options, uint64_t seed) {
    Proposer *proposer = g_malloc0(sizeof *proposer + (size_t)workload->task_count * sizeof(Search *));
    *proposer = (Proposer){workload, target, threads, options, seed, cost_model_new()};
    return proposer;
}

void proposer_free(Proposer *proposer) {
    for (int t = 0; t < proposer->workload->task_count; t++)
        g_clear_pointer(&proposer->searches[t], search_free);
    cost_model_free(proposer->model);
    g_free(proposer);
}

static Search *search_of(Proposer *proposer, int t) {
    const Task *task = &proposer->workload->tasks[t];
    if (proposer->searches[t])
        return proposer->searches[t];

    Search *search = search_new(task->program, proposer->target, proposer->threads, proposer->model,
                                proposer->options, proposer->seed ^ g_str_hash(task->key));
    if (task->sibling)
        search_set_sibling(search, task->sibling->program);
    return proposer->searches[t] = search;
}

tn_status proposer_fill(Proposer *proposer, TrialBatch *batch, Error *err) {
    for (guint i = 0; i < batch->request.observations->len; i++) {
        const Observation *seen = batch->request.observations->pdata[i];
        search_observe(search_of(proposer, seen->task), seen->schedule, seen->comparable_ms);
    }
    if (!(proposer->options->without & PART_LEARNING))
        TRY(cost_model_update(proposer->model, err));

    Search *search = search_of(proposer, batch->task);
    for (int i = 0; i < batch->hints.tried_count; i++)
        search_exclude(search, batch->hints.tried[i]);
    if (batch->request.descends)
        search_begin_descent(search);
    search_set_prior_records(search, batch->hints.prior_records, batch->hints.prior_record_count);

    return search_propose(search, batch->arena, batch->request.wanted, batch->proposals.items,
                          &batch->proposals.count, err);
}
