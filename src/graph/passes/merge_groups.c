/* Merges a producer's group with its consumer's where memory traffic dominates: the tensor between them is
 * too large for a core's cache, and little is computed for each of its elements. Examples are a depthwise
 * convolution between two pointwise ones, and the scores of attention. The search can then compute that
 * tensor a block at a time or as a whole, so measurement decides.
 *
 * Open sizes count at their typical values. Scores of open shape count as large, and a tensor that grows with
 * the square of one is always merged, so that memory need not. */
#include "graph/passes/footprint.h"
#include "graph/passes/passes.h"
#include "graph/patterns.h"

enum {
    NO_READER = -1,
    MANY_READERS = -2,
    MIN_BYTES = 1 << 20,
    /* Reduction steps of both groups for each element of the tensor. With more, arithmetic hides the memory
     * traffic. */
    MAX_STEPS_PER_ELEMENT = 200,
    /* The tensor must be this many times as large as the weights, since each block reads all the weights
     * again. */
    BYTES_PER_WEIGHT_BYTE = 4,
    /* Groups in one merged task. Each adds to the recomputed halos and to the search space. */
    MAX_PARTS = 3,
};

typedef struct {
    int reader;         /* the one group that reads it, NO_READER or MANY_READERS */
    const Node *result; /* the largest node that is read there */
    double steps, weight_bytes;
    Footprint footprint;
    int parts;
    int merged_into; /* a later group, or itself */
    bool is_closed, has_softmax;
} GroupSummary;

static double bytes_of(const Node *node) {
    return sym_shape_typical_elements(&node->shape) * dtype_info(node->type)->bytes;
}

/* A tensor that grows with the square of an open size counts as larger than any other. */
static int compare_results(const Node *a, const Node *b) {
    int order = node_is_quadratic(a) - node_is_quadratic(b);
    return order ? order : (bytes_of(a) > bytes_of(b)) - (bytes_of(a) < bytes_of(b));
}

static void note_read(GroupSummary parts[], const Node *reader, Node *input) {
    const Node *source = node_storage(input);
    if (source->kind == NODE_CONSTANT)
        parts[reader->group].weight_bytes += bytes_of(source);
    if (source->kind != NODE_STAGE || source->group == reader->group)
        return;
    GroupSummary *part = &parts[source->group];
    bool is_only = part->reader == NO_READER || part->reader == reader->group;
    part->reader = is_only && source == input && !source->alias.whole ? reader->group : MANY_READERS;
    if (!part->result || compare_results(source, part->result) > 0)
        part->result = source;
}

static GroupSummary *describe_groups(Graph *graph) {
    GroupSummary *parts = ARENA_NEW(graph->arena, GroupSummary, graph->group_count);
    for (int g = 0; g < graph->group_count; g++)
        parts[g] = (GroupSummary){.reader = NO_READER, .parts = 1, .merged_into = g};

    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        if (node->kind != NODE_STAGE)
            continue;
        GroupSummary *part = &parts[node->group];
        part->steps += node->stage.reduce_count > 0 ? node_points(node) : 0;
        Footprint footprint = footprint_of(node);
        footprint_add(&part->footprint, &footprint);
        part->has_softmax |= node->stage.is_softmax_term;
        part->is_closed |= node->match && !node->match->pattern->is_open;
        for (int k = 0; k < node->input_count; k++)
            note_read(parts, node, node->inputs[k]);
    }

    for (guint i = 0; i < graph->outputs->len; i++) {
        const Node *node = node_storage(g_array_index(graph->outputs, GraphOutput, i).node);
        if (node->kind == NODE_STAGE)
            parts[node->group].reader = MANY_READERS;
    }
    return parts;
}

static bool is_worth_merging(const GroupSummary parts[], const GroupSummary *part) {
    if (part->reader < 0 || part->is_closed || parts[part->reader].is_closed)
        return false;
    if (node_is_quadratic(part->result))
        return true;

    const GroupSummary *reader = &parts[part->reader];
    double bytes = bytes_of(part->result);
    bool is_open_attention =
        (part->has_softmax || reader->has_softmax) && !sym_shape_is_fixed(&part->result->shape);
    return (bytes >= MIN_BYTES || is_open_attention) &&
           bytes >= BYTES_PER_WEIGHT_BYTE * (part->weight_bytes + reader->weight_bytes) &&
           part->steps + reader->steps <=
               MAX_STEPS_PER_ELEMENT * sym_shape_typical_elements(&part->result->shape);
}

static int larger_result_first(gconstpointer first, gconstpointer second) {
    return compare_results((*(GroupSummary *const *)second)->result, (*(GroupSummary *const *)first)->result);
}

static int final_group(const GroupSummary parts[], int group) {
    while (parts[group].merged_into != group)
        group = parts[group].merged_into;
    return group;
}

void graph_merge_groups(Graph *graph) {
    GroupSummary *parts = describe_groups(graph);
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    for (GroupSummary *part = parts; part < parts + graph->group_count; part++)
        if (is_worth_merging(parts, part))
            g_ptr_array_add(candidates, part);
    g_ptr_array_sort(candidates, larger_result_first);

    for (guint i = 0; i < candidates->len; i++) {
        GroupSummary *part = candidates->pdata[i], *whole = &parts[final_group(parts, part->reader)];
        if (part->parts + whole->parts > MAX_PARTS ||
            !footprint_fits_with(&whole->footprint, &part->footprint))
            continue;
        part->merged_into = (int)(whole - parts);
        whole->parts += part->parts;
        footprint_add(&whole->footprint, &part->footprint);
    }

    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind == NODE_STAGE)
            node->group = final_group(parts, node->group);
    }
}
