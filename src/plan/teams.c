/* Any run of consecutive calls falls into branches, which share no data with each other. Dynamic programming
 * cuts the model into the runs that take the least time, each a single call or a group. */
#include "plan/teams.h"

#include "graph/open_sizes.h"

#include <math.h>

/* All tensors of a group are alive throughout it, so a longer one would take more memory. */
enum { MAX_GROUP_CALLS = 16 };
/* A team cannot help a slower one, so a group counts as this much slower than its estimate. */
static const double GROUP_RISK = 1.05;

typedef struct {
    const Model *model;
    int threads;
    CallTimes *times_of;
    void *context;
    uint32_t *sources; /* by call: bit D is set if it must follow the call D before it */
    bool *stays_alone; /* by call: it may be in no group */
    bool *starts_run;  /* by call: a control or the start of a variant precedes it */
} Grouper;

typedef struct {
    int branch_count;
    int branches[MAX_GROUP_CALLS]; /* by call */
    int threads[MAX_GROUP_CALLS];  /* by branch */
    double ms[MAX_GROUP_CALLS];
} BranchGroup;

static bool writes(const Model *model, const Call *call, int argument) {
    const TeProgram *program = model->tasks[call->task].program;
    int tensors[TE_MAX_TENSORS];
    te_arguments(program, tensors);
    return program->tensors[tensors[argument]].is_output;
}

/* Whether one reads a buffer of which the other writes a part. Calls that both write one, as those of a
 * concatenation do, write different elements. */
static bool must_keep_order(const Model *model, const Call *one, const Call *other) {
    const CallGraph *graph = &model->graph;
    for (int a = 0; a < one->buffer_count; a++)
        for (int b = 0; b < other->buffer_count; b++)
            if (call_graph_whole(graph, one->buffers[a]) == call_graph_whole(graph, other->buffers[b]) &&
                writes(model, one, a) != writes(model, other, b))
                return true;
    return false;
}

/* Later calls read a state's new rows under another name, and all threads meet to place them. */
static bool touches_placement(const CallGraph *graph, const Call *call) {
    for (int a = 0; a < call->buffer_count; a++) {
        int whole = call_graph_whole(graph, call->buffers[a]);
        for (int s = 0; s < graph->state_count; s++)
            if (graph->states[s].axis >= 0 &&
                (whole == graph->states[s].rows || whole == graph->states[s].starts))
                return true;
    }
    return false;
}

static bool depends_on(const Call *call, Size symbol) {
    for (int s = 0; s < call->size_count; s++)
        if (size_has_symbol(call->sizes[s], symbol))
            return true;
    return false;
}

/* No team can be balanced for a size that depends on data. */
static bool has_dynamic_size(const OpenSizes *open, const Call *call) {
    for (int d = 0; d < open->dynamic_count; d++)
        if (depends_on(call, open->dynamic[d].symbol))
            return true;
    return false;
}

static void describe_calls(const Grouper *grouper) {
    const CallGraph *graph = &grouper->model->graph;
    for (int c = 0; c < graph->call_count; c++) {
        for (int distance = 1; distance <= MIN(c, MAX_GROUP_CALLS - 1); distance++)
            if (must_keep_order(grouper->model, &graph->calls[c - distance], &graph->calls[c]))
                grouper->sources[c] |= 1U << distance;
        grouper->stays_alone[c] =
            touches_placement(graph, &graph->calls[c]) || has_dynamic_size(&graph->open, &graph->calls[c]);
    }
    for (int v = 0; v < graph->variant_count; v++)
        grouper->starts_run[graph->first_calls[v]] = true;
    for (int k = 0; k < graph->control_count; k++)
        grouper->starts_run[graph->controls[k].call] = true;
}

/* Numbers the branches in the order of their first calls. */
static void find_branches(const uint32_t sources[], int count, BranchGroup *group) {
    int roots[MAX_GROUP_CALLS];
    for (int c = 0; c < count; c++) {
        roots[c] = c;
        for (int source = 0; source < c; source++) {
            int kept = MIN(roots[source], roots[c]), joined = MAX(roots[source], roots[c]);
            for (int other = 0; (sources[c] >> (c - source) & 1) && other <= c; other++)
                roots[other] = roots[other] == joined ? kept : roots[other];
        }
    }
    for (int c = 0; c < count; c++)
        group->branches[c] = roots[c] == c ? group->branch_count++ : group->branches[roots[c]];
}

static void enlarge_team(BranchGroup *group, int branch, const double *const times[], int count) {
    group->threads[branch]++;
    group->ms[branch] = 0;
    for (int c = 0; c < count; c++)
        group->ms[branch] += group->branches[c] == branch ? times[c][group->threads[branch]] : 0;
}

static int slowest_branch(const BranchGroup *group) {
    int slowest = 0;
    for (int b = 1; b < group->branch_count; b++)
        slowest = group->ms[b] > group->ms[slowest] ? b : slowest;
    return slowest;
}

/* Gives each thread to the branch that is slowest so far. Returns the time that the group saves, if any. */
static double form_group(const Grouper *grouper, int first, int count, BranchGroup *group) {
    *group = (BranchGroup){0};
    find_branches(&grouper->sources[first], count, group);
    if (group->branch_count < 2 || group->branch_count > grouper->threads)
        return 0;

    const double *times[MAX_GROUP_CALLS];
    double serial_ms = 0;
    for (int c = 0; c < count; c++) {
        times[c] = grouper->times_of(grouper->context, &grouper->model->graph.calls[first + c]);
        if (!times[c])
            return 0;
        serial_ms += times[c][grouper->threads];
    }

    for (int t = 0; t < grouper->threads; t++)
        enlarge_team(group, t < group->branch_count ? t : slowest_branch(group), times, count);

    /* Its last barrier is one of all threads. */
    int slowest = slowest_branch(group);
    double ms =
        group->ms[slowest] - tuned_barrier_ms(group->threads[slowest]) + tuned_barrier_ms(grouper->threads);
    return fmax(serial_ms - GROUP_RISK * ms, 0);
}

/* The most calls that a group from this one on may have. */
static int reach_from(const Grouper *grouper, int first) {
    int end = first, limit = MIN(first + MAX_GROUP_CALLS, grouper->model->graph.call_count);
    while (end < limit && !grouper->stays_alone[end] && (end == first || !grouper->starts_run[end]))
        end++;
    return end - first;
}

/* Sets, for each call, the length of the run that best starts there. */
static void find_best_runs(const Grouper *grouper, int lengths[]) {
    int calls = grouper->model->graph.call_count;
    g_autofree double *saved_ms = g_new0(double, calls + 1); /* from a call to the end */
    for (int c = calls - 1; c >= 0; c--) {
        lengths[c] = 1;
        saved_ms[c] = saved_ms[c + 1];
        for (int count = 2, reach = reach_from(grouper, c); count <= reach; count++) {
            double own_ms = form_group(grouper, c, count, &(BranchGroup){0});
            if (own_ms > 0 && own_ms + saved_ms[c + count] > saved_ms[c]) {
                lengths[c] = count;
                saved_ms[c] = own_ms + saved_ms[c + count];
            }
        }
    }
}

static void assign_teams(const Grouper *grouper, int first, int count, tuned_team teams[]) {
    BranchGroup group;
    form_group(grouper, first, count, &group);
    int first_threads[MAX_GROUP_CALLS] = {0};
    for (int b = 1; b < group.branch_count; b++)
        first_threads[b] = first_threads[b - 1] + group.threads[b - 1];
    for (int c = 0; c < count; c++)
        teams[c] =
            (tuned_team){first_threads[group.branches[c]], group.threads[group.branches[c]], count - c};
}

tuned_team *teams_choose(Arena *arena, const Model *model, int threads, CallTimes *times_of, void *context) {
    int calls = model->graph.call_count;
    tuned_team *teams = ARENA_NEW(arena, tuned_team, calls);
    g_autoptr(Arena) scratch = arena_new();
    Grouper grouper = {model,
                       threads,
                       times_of,
                       context,
                       ARENA_NEW(scratch, uint32_t, calls),
                       ARENA_NEW(scratch, bool, calls),
                       ARENA_NEW(scratch, bool, calls + 1)};
    describe_calls(&grouper);

    int *lengths = ARENA_NEW(scratch, int, calls);
    find_best_runs(&grouper, lengths);
    for (int c = 0; c < calls; c += lengths[c])
        if (lengths[c] > 1)
            assign_teams(&grouper, c, lengths[c], &teams[c]);
    return teams;
}

static bool concerns_teams(const CallGraph *graph, const tuned_team teams[], Size symbol) {
    for (int c = 0; c < graph->call_count; c++)
        if (teams[c].calls_left > 0 && depends_on(&graph->calls[c], symbol))
            return true;
    return false;
}

/* Near means that no size is off by more than a third of its usual value. */
int teams_add_condition(SizeProgram *program, const CallGraph *graph, const tuned_team teams[]) {
    const OpenSizes *open = &graph->open;
    int least = size_program_number(program, 1);
    for (int s = 0; s < open->symbol_count; s++) {
        if (!concerns_teams(graph, teams, open->symbols[s]))
            continue;
        int64_t usual = open_sizes_usual(open)[s], margin = usual / 3 + 1;
        int value = size_program_add(program, open->symbols[s]);
        int above = size_program_apply_number(program, TUNED_STEP_SUM, value, margin - usual),
            below = size_program_subtract(program, size_program_number(program, usual + margin), value);
        least = size_program_apply(program, TUNED_STEP_MINIMUM, least,
                                   size_program_apply(program, TUNED_STEP_MINIMUM, above, below));
    }
    return size_program_apply_number(program, TUNED_STEP_MAXIMUM, least, 0);
}
