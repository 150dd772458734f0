/* Operator fusion: divides the stages into groups, each of which becomes one task. It takes two sweeps.
 *
 * The forward sweep fuses epilogues. A stage joins the latest group that it reads, if it reads that group's
 * results element by element. Its other inputs are ready by then, so groups cannot form a cycle. Both
 * branches of an elementwise diamond end up in one group, and a residual sum joins the later of its two
 * convolutions.
 *
 * The backward sweep fuses producers. A group with no reduction, such as padding, moves into the group that
 * is its only reader.
 *
 * The match of a fusion pattern is a group from the start. Unless the pattern is open, neither sweep adds to
 * it. The forward sweep keeps to one epoch, since an operation may have to run between the two. */
#include "graph/access.h"
#include "graph/operation.h"
#include "graph/passes/footprint.h"
#include "graph/passes/passes.h"
#include "graph/passes/pattern_match.h"

enum { NO_GROUP = -1, MANY_GROUPS = -2 };

typedef struct {
    GSList *stages;
    const PatternMatch *match;
    Footprint footprint;
    int epoch;
    bool has_reduction;
    bool is_heavy; /* has a reduction that reuses its operands, and so decides the task's loops */
    int reader;    /* the one group that reads it, NO_GROUP or MANY_GROUPS */
} FusionGroup;

static bool has_room(const FusionGroup *group, const Footprint *more) {
    return (!group->match || group->match->pattern->is_open) && footprint_fits_with(&group->footprint, more);
}

static bool is_heavy(const Node *node) {
    for (int i = 0; node->stage.reduce_count > 0 && i < node->load_count; i++)
        if (!access_reads_once(node->loads[i], node))
            return true;
    return false;
}

static int group_of(Node *node) {
    const Node *storage = node_storage(node);
    return storage->kind == NODE_STAGE ? storage->group : NO_GROUP;
}

/* Whether `node` may join the group as an epilogue. A group whose reductions are not heavy, such as a
 * softmax, also accepts further such reductions, and stages that broadcast their results. */
static bool can_follow(const Graph *graph, const Node *node, const FusionGroup *group, int index) {
    bool is_light = group->has_reduction && !group->is_heavy;
    if (node->epoch != group->epoch || is_heavy(node) || (node->stage.reduce_count > 0 && !is_light))
        return false;
    for (int i = 0; i < node->load_count; i++) {
        const TeExpr *load = node->loads[i];
        Node *input = graph_loaded(graph, load);
        if (group_of(input) != index)
            continue;
        if (input->kind == NODE_RESHAPE ||
            !(is_light ? access_is_plain(graph, load) : access_is_one_to_one(graph, load, node)))
            return false;
    }
    return true;
}

static void join_producers(Graph *graph, FusionGroup groups[]) {
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind != NODE_STAGE)
            continue;
        Footprint footprint = footprint_of(node);
        int last = NO_GROUP;
        for (int k = 0; k < node->input_count; k++)
            last = MAX(last, group_of(node->inputs[k]));
        if (node->match)
            node->group = node == node->match->nodes[0] ? graph->group_count++ : node->match->nodes[0]->group;
        else
            node->group = last != NO_GROUP && has_room(&groups[last], &footprint) &&
                                  can_follow(graph, node, &groups[last], last)
                              ? last
                              : graph->group_count++;
        FusionGroup *group = &groups[node->group];
        group->match = node->match ? node->match : group->match;
        group->epoch = node->epoch;
        group->stages = g_slist_prepend(group->stages, node);
        footprint_add(&group->footprint, &footprint);
        group->has_reduction |= node->stage.reduce_count > 0;
        group->is_heavy |= is_heavy(node);
        group->reader = NO_GROUP;
    }
}

/* Records the final group of `node` as a reader of each earlier group that it reads. `own` is its group
 * before the backward sweep. */
static void note_reads(const Node *node, int own, FusionGroup groups[]) {
    for (int i = 0; i < node->input_count; i++) {
        int index = group_of(node->inputs[i]);
        if (index == NO_GROUP || index >= own)
            continue;
        FusionGroup *group = &groups[index];
        bool is_only = group->reader == NO_GROUP || group->reader == node->group;
        group->reader = is_only && node->inputs[i]->kind != NODE_RESHAPE ? node->group : MANY_GROUPS;
    }
}

static void join_readers(Graph *graph, FusionGroup groups[]) {
    for (guint i = 0; i < graph->outputs->len; i++) {
        int index = group_of(g_array_index(graph->outputs, GraphOutput, i).node);
        if (index != NO_GROUP)
            groups[index].reader = MANY_GROUPS;
    }
    for (int index = graph->group_count - 1; index >= 0; index--) {
        const FusionGroup *group = &groups[index];
        bool moves = !group->has_reduction && !group->match && group->reader >= 0 &&
                     has_room(&groups[group->reader], &group->footprint);
        if (moves)
            footprint_add(&groups[group->reader].footprint, &group->footprint);
        for (const GSList *link = group->stages; link; link = link->next) {
            Node *node = link->data;
            node->group = moves ? group->reader : index;
            note_reads(node, index, groups);
        }
        g_slist_free(group->stages);
    }
}

void graph_fuse(Graph *graph) {
    g_autofree FusionGroup *groups = g_new0(FusionGroup, graph->order->len + 1);
    graph_find_epochs(graph);
    match_patterns(graph);
    match_sort_graph(graph);
    join_producers(graph, groups);
    join_readers(graph, groups);
    graph_merge_groups(graph);
    match_leftovers(graph);
}
