/* A member of a pattern stands for one operator of the model, which may be several stages. A match is a chain
 * of them. Its inner values may have other readers: they then become outputs of the task. If such a reader
 * feeds back into the match, the task would have to run before itself, and the match is dropped. */
#include "graph/passes/pattern_match.h"

#include "graph/access.h"
#include "graph/passes/footprint.h"

/* Limits the backtracking from one node. Optional members make the worst case exponential. */
enum { MAX_STEPS = 2000 };

typedef struct {
    Graph *graph;
    GSList **readers;       /* by id, in the graph's order */
    const int *group_sizes; /* by group, after fusion */
    PatternMatch attempt;
    Node *nodes[MAX_GROUP_TENSORS];
    int steps;
} Matcher;

static void matcher_clear(Matcher *matcher) {
    for (guint i = 0; i < matcher->graph->order->len; i++)
        g_slist_free(matcher->readers[((Node *)matcher->graph->order->pdata[i])->id]);
    g_free((void *)matcher->readers);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Matcher, matcher_clear)

static Matcher matcher_new(Graph *graph, const int group_sizes[]) {
    Matcher matcher = {graph, g_new0(GSList *, graph->nodes->len), .group_sizes = group_sizes};
    for (guint i = graph->order->len; i-- > 0;) {
        Node *node = graph->order->pdata[i];
        for (int k = 0; node->kind == NODE_STAGE && k < node->input_count; k++)
            matcher.readers[node->inputs[k]->id] =
                g_slist_prepend(matcher.readers[node->inputs[k]->id], node);
    }
    return matcher;
}

static bool is_own_padding(const Node *node) {
    return node->kind == NODE_STAGE && node->stage.is_padding && node->reader_count == 1 && node->reader;
}

static bool is_elementwise(const Graph *graph, const Node *node) {
    bool follows_input = false;
    for (int i = 0; i < node->load_count; i++) {
        if (!access_is_plain(graph, node->loads[i]))
            return false;
        follows_input |= access_is_identity(graph, node->loads[i], &node->shape);
    }
    return follows_input && !node->stage.reduce_count && node->stage.body->op != TE_LOAD;
}

static void give_up_to(Matcher *matcher, int count) {
    while (matcher->attempt.count > count)
        matcher->nodes[--matcher->attempt.count]->match = NULL;
}

/* Adds the node to the match. Fails if a member would read another through a reshape, since a task cannot see
 * one of its own stages under another shape. */
static bool take_node(Matcher *matcher, Node *node) {
    PatternMatch *attempt = &matcher->attempt;
    Footprint own = footprint_of(node), taken = {0};
    for (int n = 0; n < attempt->count; n++) {
        Footprint member = footprint_of(matcher->nodes[n]);
        footprint_add(&taken, &member);
    }
    if (node->match || !footprint_fits_with(&taken, &own) ||
        (attempt->count && (matcher->group_sizes ? node->group != matcher->nodes[0]->group
                                                 : node->epoch != matcher->nodes[0]->epoch)))
        return false;
    node->match = attempt;
    matcher->nodes[attempt->count++] = node;
    for (int n = 0; n < attempt->count; n++)
        for (int k = 0; k < matcher->nodes[n]->input_count; k++)
            if (matcher->nodes[n]->inputs[k]->kind == NODE_RESHAPE &&
                node_storage(matcher->nodes[n]->inputs[k])->match == attempt)
                return false;
    return true;
}

static bool is_same_operator(const Node *one, const Node *other) {
    return one->origin == other->origin && g_strcmp0(one->label, other->label) == 0;
}

/* Takes `first`, its padding, and the later stages of its operator. */
static bool take_operator(Matcher *matcher, Node *first, const PatternMember *member) {
    bool is_named = first->label && g_strv_contains(member->words, first->label);
    if (first->stage.is_padding || !(is_named || g_strv_contains(member->words, PATTERN_ELEMENTWISE)))
        return false;

    for (int k = 0; k < first->input_count; k++)
        if (is_own_padding(first->inputs[k]) && !take_node(matcher, first->inputs[k]))
            return false;
    int next = matcher->attempt.count;
    if (!take_node(matcher, first))
        return false;

    for (; next < matcher->attempt.count; next++) {
        const Node *node = matcher->nodes[next];
        if (!is_named && !is_elementwise(matcher->graph, node))
            return false;
        for (const GSList *link = matcher->readers[node->id]; link; link = link->next) {
            Node *reader = link->data;
            if (reader->match != &matcher->attempt && is_same_operator(reader, node) &&
                !take_node(matcher, reader))
                return false;
        }
    }
    return true;
}

static bool match_rest(Matcher *matcher, int position, bool is_met, int last_operator);

static bool match_at(Matcher *matcher, Node *node, int position) {
    const PatternMember *member = &matcher->attempt.pattern->members[position];
    int before = matcher->attempt.count;
    if (++matcher->steps <= MAX_STEPS && take_operator(matcher, node, member) &&
        match_rest(matcher, position + !member->repeats, member->repeats, before))
        return true;
    give_up_to(matcher, before);
    return false;
}

/* Goes on among the readers of the nodes from `last_operator` on. The longest match is tried first. `is_met`:
 * the member at `position` repeats, and has matched once. */
static bool match_rest(Matcher *matcher, int position, bool is_met, int last_operator) {
    const PatternMatch *attempt = &matcher->attempt;
    if (position == attempt->pattern->member_count)
        return !matcher->group_sizes || matcher->group_sizes[matcher->nodes[0]->group] == attempt->count;
    for (int n = last_operator, end = attempt->count; n < end; n++) {
        for (const GSList *link = matcher->readers[matcher->nodes[n]->id]; link; link = link->next) {
            Node *reader = link->data;
            if (match_at(matcher, is_own_padding(reader) ? reader->reader : reader, position))
                return true;
        }
    }
    return (is_met || attempt->pattern->members[position].is_optional) &&
           match_rest(matcher, position + 1, false, last_operator);
}

static void match_from(Matcher *matcher, Node *node, const FusionPattern *pattern) {
    matcher->attempt = (PatternMatch){pattern, matcher->nodes, 0};
    matcher->steps = 0;
    for (int position = 0; position < pattern->member_count; position++)
        if (match_at(matcher, node, position) || !pattern->members[position].is_optional)
            break;
    if (!matcher->attempt.count)
        return;
    Arena *arena = matcher->graph->arena;
    PatternMatch *match = arena_copy(arena, &matcher->attempt, sizeof *match);
    match->nodes = arena_copy(arena, (const void *)matcher->nodes, (size_t)match->count * sizeof(Node *));
    for (int n = 0; n < match->count; n++)
        match->nodes[n]->match = match;
}

static void match_all(Graph *graph, const int group_sizes[]) {
    g_auto(Matcher) matcher = matcher_new(graph, group_sizes);
    for (int p = 0; p < graph->patterns.count; p++) {
        const FusionPattern *pattern = &graph->patterns.items[p];
        for (guint i = 0; pattern->is_leftover == (group_sizes != NULL) && i < graph->order->len; i++) {
            Node *node = graph->order->pdata[i];
            if (node->kind == NODE_STAGE && !node->match)
                match_from(&matcher, node, pattern);
        }
    }
}

void match_patterns(Graph *graph) {
    match_all(graph, NULL);
}

void match_leftovers(Graph *graph) {
    g_autofree int *sizes = g_new0(int, graph->group_count + 1);
    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        if (node->kind == NODE_STAGE)
            sizes[node->group]++;
    }
    match_all(graph, sizes);
}
