/* Sorts the graph topologically so that the nodes of each pattern match are next to each other.
 *
 * If a node outside a match both reads it and feeds it, the match's task would have to run before itself. The
 * sort meets that as a cycle, and drops the match. */
#include "graph/passes/pattern_match.h"

typedef enum { UNSEEN, ON_PATH, PLACED } SortMark;

/* A depth-first sort, in which a match counts as one node. */
typedef struct {
    SortMark *marks;  /* by id */
    guint *positions; /* by id, in the old order */
    GPtrArray *path, *order;
} MatchSorter;

static Node *const *unit_of(Node *const *node, int *count) {
    *count = (*node)->match ? (*node)->match->count : 1;
    return (*node)->match ? (*node)->match->nodes : node;
}

static void mark_unit(MatchSorter *sorter, Node *node, SortMark mark) {
    int count = 0;
    Node *const *nodes = unit_of(&node, &count);
    for (int n = 0; n < count; n++)
        sorter->marks[nodes[n]->id] = mark;
}

static Node *first_missing_input(const MatchSorter *sorter, Node *node) {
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

static void place_unit(MatchSorter *sorter, Node *node) {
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
static void drop_last_match(MatchSorter *sorter) {
    for (const PatternMatch *match = NULL; !match;) {
        Node *node = g_ptr_array_steal_index(sorter->path, sorter->path->len - 1);
        mark_unit(sorter, node, UNSEEN);
        match = node->match;
        for (int n = 0; match && n < match->count; n++)
            match->nodes[n]->match = NULL;
    }
}

static void place(MatchSorter *sorter, Node *root) {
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

void match_sort_graph(Graph *graph) {
    g_autoptr(GPtrArray) given = graph->order;
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    MatchSorter sorter = {.path = path, .order = graph->order = g_ptr_array_sized_new(given->len)};
    sorter.marks = g_new0(SortMark, graph->nodes->len);
    sorter.positions = g_new0(guint, graph->nodes->len);
    for (guint i = 0; i < given->len; i++)
        sorter.positions[((Node *)given->pdata[i])->id] = i;
    for (guint i = 0; i < given->len; i++)
        place(&sorter, given->pdata[i]);
    g_free(sorter.marks);
    g_free(sorter.positions);
}
