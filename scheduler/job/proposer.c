#include "scheduler/job/proposer.h"

#include "tuner/search/default.h"
#include "tuner/search/size_group.h"

/* Each is made when it is first needed. */
typedef struct {
    Search *search;
    SizeGroup *group; /* of an open task; only the first of its sizes has it */
} TaskSearch;

struct Proposer {
    SizedTasks tasks;
    const Target *target;
    int threads;
    const SearchOptions *options;
    uint64_t seed;
    CostModel *model;
    TaskSearch searches[];
};

Proposer *proposer_new(SizedTasks tasks, const Target *target, int threads, const SearchOptions *options,
                       uint64_t seed) {
    Proposer *proposer = g_malloc0(sizeof *proposer + (size_t)tasks.count * sizeof(TaskSearch));
    *proposer = (Proposer){tasks, target, threads, options, seed, cost_model_new()};
    return proposer;
}

void proposer_free(Proposer *proposer) {
    for (int t = 0; t < proposer->tasks.count; t++) {
        g_clear_pointer(&proposer->searches[t].search, search_free);
        g_clear_pointer(&proposer->searches[t].group, size_group_free);
    }
    cost_model_free(proposer->model);
    g_free(proposer);
}

static int first_of_task(SizedTasks tasks, int t) {
    while (t > 0 && tasks.items[t - 1].number == tasks.items[t].number)
        t--;
    return t;
}

/* Null for a task with fixed sizes. */
static SizeGroup *group_of(Proposer *proposer, int t) {
    int first = first_of_task(proposer->tasks, t), count = 0;
    const SizedTask *own = &proposer->tasks.items[first];
    if (own->sizes.count == 0 || proposer->searches[first].group)
        return proposer->searches[first].group;

    WantedSizes wanted[MAX_POINTS_OF_A_TASK];
    for (; first + count < proposer->tasks.count && own[count].number == own->number; count++)
        wanted[count] = (WantedSizes){own[count].sizes, sized_task_stake(&own[count])};
    return proposer->searches[first].group = size_group_new(
               own->task.program, wanted, count, own->leader - first, proposer->target, proposer->threads);
}

static Search *search_of(Proposer *proposer, int t) {
    const Task *task = &proposer->tasks.items[t].task;
    if (proposer->searches[t].search)
        return proposer->searches[t].search;

    SizeGroup *group = group_of(proposer, t);
    int member = t - first_of_task(proposer->tasks, t);
    uint64_t seed = (proposer->seed ^ g_str_hash(task->key)) + (uint64_t)member;
    Search *search = group ? search_new_in_group(group, member, proposer->model, proposer->options, seed)
                           : search_new(task->program, proposer->target, proposer->threads, proposer->model,
                                        proposer->options, seed);
    if (task->sibling && !group)
        search_set_sibling(search, task->sibling->program);
    return proposer->searches[t].search = search;
}

/* The schedule that the task's search would propose first. */
static const char *default_of(Proposer *proposer, Arena *arena, int t) {
    const Task *task = &proposer->tasks.items[t].task;
    SizeGroup *group = group_of(proposer, t);
    if (group)
        return arena_printf(arena, "%s", size_group_default(group, t - first_of_task(proposer->tasks, t)));

    const TeProgram *first = task->sibling ? task->sibling->program : task->program;
    const char *schedule = default_schedule(arena, first, proposer->target, proposer->threads, NULL);
    return task->sibling ? sibling_schedule(arena, task->program, first, schedule, proposer->target,
                                            proposer->threads, NULL)
                         : schedule;
}

tn_status proposer_fill(Proposer *proposer, TrialBatch *batch, Error *err) {
    for (guint i = 0; i < batch->request.observations->len; i++) {
        const Observation *seen = batch->request.observations->pdata[i];
        search_observe(search_of(proposer, seen->task), seen->schedule, seen->comparable_ms);
    }
    if (!(proposer->options->without & PART_LEARNING))
        TRY(cost_model_update(proposer->model, err));
    batch->proposals.rates = cost_model_rates(proposer->model);
    for (int q = 0; q < batch->request.question_count; q++)
        batch->request.questions[q].schedule =
            default_of(proposer, batch->arena, batch->request.questions[q].task);

    Search *search = search_of(proposer, batch->task);
    for (int i = 0; i < batch->hints.tried_count; i++)
        search_exclude(search, batch->hints.tried[i]);
    if (batch->request.settles_packing && group_of(proposer, batch->task))
        size_group_settle(group_of(proposer, batch->task));
    if (batch->request.descends)
        search_begin_descent(search);
    search_set_prior_records(search, batch->hints.prior_records, batch->hints.prior_record_count);

    return search_propose(search, batch->arena, batch->request.wanted, batch->proposals.items,
                          &batch->proposals.count, err);
}
