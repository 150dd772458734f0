/* A member of a pattern stands for one operator of the model, which may be several stages. A match is a chain
 * of them. Its inner values may have other readers: they then become outputs of the task. If such a reader
 * feeds back into the match, the task would have to run before itself, and the match is dropped. */
#include "graph/passes/match.h"

#include "graph/access.h"

/* Of backtracking from one node. Optional members make the worst case exponential. */
enum { MAX_STEPS = 2000 };

typedef struct {
    Graph *graph;
    GSList **readers;       /* by id, in the graph's order */
    const int *group_sizes; /* by group, after fusion */
    Match attempt;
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

/* A task cannot see one of its own stages under another shape. */
static bool take_node(Matcher *matcher, Node *node) {
    Match *attempt = &matcher->attempt;
    int tensors = node_tensors(node);
    for (int n = 0; n < attempt->count; n++)
        tensors += node_tensors(matcher->nodes[n]);
    if (node->match || tensors > MAX_GROUP_TENSORS ||
        (matcher->group_sizes && attempt->count && node->group != matcher->nodes[0]->group))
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
    const Match *attempt = &matcher->attempt;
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

static void match_from(Matcher *matcher, Node *node, const Pattern *pattern) {
    matcher->attempt = (Match){pattern, matcher->nodes, 0};
    matcher->steps = 0;
    for (int position = 0; position < pattern->member_count; position++)
        if (match_at(matcher, node, position) || !pattern->members[position].is_optional)
            break;
    if (!matcher->attempt.count)
        return;
    Arena *arena = matcher->graph->arena;
    Match *match = arena_copy(arena, &matcher->attempt, sizeof *match);
    match->nodes = arena_copy(arena, (const void *)matcher->nodes, (size_t)match->count * sizeof(Node *));
    for (int n = 0; n < match->count; n++)
        match->nodes[n]->match = match;
}

static void match_all(Graph *graph, const int group_sizes[]) {
    g_auto(Matcher) matcher = matcher_new(graph, group_sizes);
    for (int p = 0; p < graph->patterns.count; p++) {
        const Pattern *pattern = &graph->patterns.items[p];
        for (guint i = 0; pattern->is_leftover == (group_sizes != NULL) && i < graph->order->len; i++) {
            Node *node = graph->order->pdata[i];
            if (node->kind == NODE_STAGE && !node->match)
                match_from(&matcher, node, pattern);
        }
    }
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

typedef enum { UNSEEN, ON_PATH, PLACED } Mark;

/* A depth-first sort, in which a match counts as one node. */
typedef struct {
    Mark *marks;      /* by id */
    guint *positions; /* by id, in the old order */
    GPtrArray *path, *order;
} Sorter;

static Node *const *unit_of(Node *const *node, int *count) {
    *count = (*node)->match ? (*node)->match->count : 1;
    return (*node)->match ? (*node)->match->nodes : node;
}

static void mark_unit(Sorter *sorter, Node *node, Mark mark) {
    int count = 0;
    Node *const *nodes = unit_of(&node, &count);
    for (int n = 0; n < count; n++)
        sorter->marks[nodes[n]->id] = mark;
}

static Node *first_missing_input(const Sorter *sorter, Node *node) {
    int count = 0;
    Node *const *nodes = unit_of(&node, &count);
    for (int n = 0; n < count; n++) {
        for (int k = 0; k < nodes[n]->input_count; k++) {
            Node *input = nodes[n]->inputs[k];
            if (sorter->marks[input->id] != PLACED && !(node->match && input->match == node->match))
                return input;
        }
    }
    return NULL;
}

static int compare_positions(const void *a, const void *b, void *positions) {
    return (int)((guint *)positions)[(*(Node *const *)a)->id] -
           (int)((guint *)positions)[(*(Node *const *)b)->id];
}

static void place_unit(Sorter *sorter, Node *node) {
    if (node->match)
        g_qsort_with_data((void *)node->match->nodes, node->match->count, sizeof(Node *), compare_positions,
                          sorter->positions);
    int count = 0;
    Node *const *nodes = unit_of(&node, &count);
    for (int n = 0; n < count; n++)
        g_ptr_array_add(sorter->order, nodes[n]);
    mark_unit(sorter, node, PLACED);
}

/* The graph itself has no cycle, so one that closes at the path's end goes through its last match. */
static void drop_last_match(Sorter *sorter) {
    for (const Match *match = NULL; !match;) {
        Node *node = g_ptr_array_steal_index(sorter->path, sorter->path->len - 1);
        mark_unit(sorter, node, UNSEEN);
        match = node->match;
        for (int n = 0; match && n < match->count; n++)
            match->nodes[n]->match = NULL;
    }
}

static void place(Sorter *sorter, Node *root) {
    while (sorter->marks[root->id] != PLACED || sorter->path->len) {
        Node *next = sorter->path->len
                         ? first_missing_input(sorter, sorter->path->pdata[sorter->path->len - 1])
                         : root;
        if (!next) {
            place_unit(sorter, g_ptr_array_steal_index(sorter->path, sorter->path->len - 1));
        } else if (sorter->marks[next->id] == ON_PATH) {
            drop_last_match(sorter);
        } else {
            mark_unit(sorter, next, ON_PATH);
            g_ptr_array_add(sorter->path, next);
        }
    }
}

void match_patterns(Graph *graph) {
    match_all(graph, NULL);
    g_autoptr(GPtrArray) given = graph->order;
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    Sorter sorter = {.path = path, .order = graph->order = g_ptr_array_sized_new(given->len)};
    sorter.marks = g_new0(Mark, graph->nodes->len);
    sorter.positions = g_new0(guint, graph->nodes->len);
    for (guint i = 0; i < given->len; i++)
        sorter.positions[((Node *)given->pdata[i])->id] = i;
    for (guint i = 0; i < given->len; i++)
        place(&sorter, given->pdata[i]);
    g_free(sorter.marks);
    g_free(sorter.positions);
}
