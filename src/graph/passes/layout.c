/* Layout propagation. Each value gets an order of its dimensions in memory, and a new node that holds it in
 * that order.
 *
 * A convolution asks for channels last, and other stages take the order of what they read, so one order
 * spreads through whole regions. A transpose takes its input's order too, which turns it into a plain copy
 * that is then removed. Constants are rearranged for each reader. A real copy is needed only for an output,
 * or for a reshape that merges dimensions which are not adjacent in memory. */
#include "graph/access.h"
#include "graph/passes/flatten.h"
#include "graph/passes/inline_slices.h"
#include "graph/passes/passes.h"

#include <string.h>

typedef struct {
    int order[SHAPE_MAX_RANK]; /* the value's dimensions, outermost in memory first */
    Node *stored;              /* has them in that order, without those of length 1 */
} StoredValue;

typedef struct {
    Graph *graph;
    StoredValue *placements; /* by id */
    const Node *node;        /* the stage being rewritten */
} LayoutPass;

static void set_row_major(int order[SHAPE_MAX_RANK]) {
    for (int d = 0; d < SHAPE_MAX_RANK; d++)
        order[d] = d;
}

static SymShape stored_shape(const SymShape *shape, const int order[]) {
    SymShape stored = {0};
    for (int i = 0; i < shape->rank; i++)
        if (!size_is(shape->dims[order[i]], 1))
            stored.dims[stored.rank++] = shape->dims[order[i]];
    return stored;
}

/* Sets positions[D] to the stored node's dimension for dimension D, or -1 for one of length 1. */
static void stored_positions(const SymShape *shape, const int order[], int positions[SHAPE_MAX_RANK]) {
    for (int i = 0, next = 0; i < shape->rank; i++)
        positions[order[i]] = size_is(shape->dims[order[i]], 1) ? -1 : next++;
}

static bool is_row_major(const SymShape *shape, const int order[]) {
    for (int i = 0, last = -1; i < shape->rank; i++) {
        if (size_is(shape->dims[order[i]], 1))
            continue;
        if (order[i] < last)
            return false;
        last = order[i];
    }
    return true;
}

/* The stored node of `value` in another order. */
static Node *rearrange(LayoutPass *layout, const Node *value, const int order[]) {
    const StoredValue *placement = &layout->placements[value->id];
    int positions[SHAPE_MAX_RANK] = {0}, moves[SHAPE_MAX_RANK] = {0}, count = 0;
    stored_positions(&value->shape, placement->order, positions);
    for (int i = 0; i < value->shape.rank; i++)
        if (positions[order[i]] >= 0)
            moves[count++] = positions[order[i]];
    return access_transpose(layout->graph, placement->stored, moves);
}

static Node *in_row_major(LayoutPass *layout, const Node *value) {
    int order[SHAPE_MAX_RANK];
    set_row_major(order);
    if (is_row_major(&value->shape, layout->placements[value->id].order))
        return layout->placements[value->id].stored;
    layout->graph->label = "transpose";
    return rearrange(layout, value, order);
}

/* The load whose order a stage takes: the one that uses most axes, and among those one that is not
 * row-major. */
static const TeExpr *dominant_load(const LayoutPass *layout, const Node *node) {
    const TeExpr *dominant = NULL;
    int best = -1;
    for (int i = 0; i < node->load_count; i++) {
        const Node *input = graph_loaded(layout->graph, node->loads[i]);
        int score = 2 * __builtin_popcount(node->loads[i]->axes) +
                    !is_row_major(&input->shape, layout->placements[input->id].order);
        if (input->kind != NODE_CONSTANT && score > best) {
            dominant = node->loads[i];
            best = score;
        }
    }
    return dominant;
}

/* Sorts the axes that `load` uses as it meets them in memory. The others keep their places. */
static void follow_load(const LayoutPass *layout, const TeExpr *load, int rank, int order[]) {
    int met[SHAPE_MAX_RANK] = {0}, count = 0;
    uint32_t seen = 0;
    for (int i = 0; i < load->count; i++) {
        int d = layout->placements[load->index].order[i];
        uint32_t axes = load->args[d]->axes;
        if (load->count == rank && !(load->axes >> d & 1) && !(axes & ((1U << rank) - 1)))
            axes = 1U << d; /* a dimension of 1 keeps its place, in case padding makes it grow */
        for (int axis = 0; axis < rank; axis++)
            if ((axes & ~seen) >> axis & 1)
                met[count++] = axis;
        seen |= axes;
    }
    for (int axis = 0, next = 0; axis < rank; axis++)
        order[axis] = seen >> axis & 1 ? met[next++] : axis;
}

static void choose_order(const LayoutPass *layout, const Node *node, int order[]) {
    const TeExpr *dominant = dominant_load(layout, node);
    int rank = node->shape.rank;
    if (node->stage.layout == LAYOUT_CHANNELS_LAST)
        for (int i = 1; i < rank; i++)
            order[i] = i + 1 < rank ? i + 1 : 1;
    else if (node->stage.layout == LAYOUT_OF_INPUT && dominant)
        follow_load(layout, dominant, rank, order);
}

/* The order in which a stage, its axes already renumbered, walks a constant: reduction axes, then its own. */
static void order_for_reader(const TeExpr *load, int rank, int order[]) {
    int count = 0;
    for (int step = 0; step < TE_MAX_AXES; step++)
        for (int d = 0; d < load->count; d++)
            if (load->args[d]->op == TE_AXIS && load->args[d]->index == (rank + step) % TE_MAX_AXES)
                order[count++] = d;
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->op != TE_AXIS)
            order[count++] = d;
}

static const TeExpr *load_stored(const TeExpr *load, void *context) {
    LayoutPass *layout = context;
    if (load->op != TE_LOAD)
        return load;
    const Node *value = graph_loaded(layout->graph, load);
    StoredValue *placement = &layout->placements[value->id], own = *placement;

    if (value->kind == NODE_CONSTANT && access_is_plain(layout->graph, load)) {
        const Node *reader = layout->node;
        order_for_reader(load, stored_shape(&reader->shape, layout->placements[reader->id].order).rank,
                         own.order);
        own.stored = rearrange(layout, value, own.order);
        *placement = own; /* the next reader of shared weights most likely wants the same */
    }

    const TeExpr *indices[SHAPE_MAX_RANK];
    int count = 0;
    for (int i = 0; i < load->count; i++) {
        int d = own.order[i];
        if (!size_is(value->shape.dims[d], 1))
            indices[count++] = load->args[d];
    }
    for (int d = 0; d < load->count; d++) {
        if (size_is(value->shape.dims[d], 1) && load->args[d]->has_load && count < SHAPE_MAX_RANK) {
            SymShape shape = own.stored->shape; /* an index from the data is still checked against 1 */
            shape.dims[shape.rank++] = size_of(1);
            own.stored = graph_reshape(layout->graph, own.stored, &shape);
            indices[count++] = load->args[d];
        }
    }
    return access_at(layout->graph, own.stored, indices);
}

static void place_stage(LayoutPass *layout, const Node *node, StoredValue *placement) {
    Arena *arena = layout->graph->arena;
    choose_order(layout, node, placement->order);
    SymShape shape = stored_shape(&node->shape, placement->order);
    int positions[SHAPE_MAX_RANK] = {0};
    stored_positions(&node->shape, placement->order, positions);
    const TeExpr *axes[TE_MAX_AXES];
    for (int d = 0; d < node->shape.rank; d++)
        axes[d] = positions[d] < 0 ? te_index(arena, 0) : te_axis(arena, positions[d]);
    for (int r = 0; r < node->stage.reduce_count; r++)
        axes[node->shape.rank + r] = te_axis(arena, shape.rank + r);
    Stage stage = node->stage;
    layout->node = node;
    stage.body = te_rewrite(arena, te_substitute(arena, stage.body, axes), load_stored, layout);
    placement->stored = graph_compute(layout->graph, &shape, stage);
    if (placement->stored->kind != NODE_STAGE || placement->stored->tensor.name)
        return;
    placement->stored->tensor = node->tensor;
    memcpy(placement->stored->tensor.order, placement->order, sizeof placement->order);
}

/* A reshape merges and splits runs of dimensions. If each run of the source lies together in memory, in
 * order, the result is the same memory, with its own runs in the same places. */
static bool order_as_view(const SymShape *from, const int from_order[], const SymShape *to, int order[]) {
    int positions[SHAPE_MAX_RANK] = {0}, run_position[SHAPE_MAX_RANK] = {0};
    stored_positions(from, from_order, positions);
    Size taken = size_of(1), given = size_of(1);
    for (int t = 0, f = 0, start = -1, last = -1; t < to->rank; t++) {
        if (size_equal(taken, given))
            start = -1;
        given = size_mul(given, to->dims[t]);
        for (; slices_falls_short(taken, given) && f < from->rank; taken = size_mul(taken, from->dims[f++])) {
            if (positions[f] < 0)
                continue;
            if (start >= 0 && positions[f] != last + 1)
                return false;
            start = start < 0 ? positions[f] : start;
            last = positions[f];
        }
        run_position[t] = start;
    }

    for (int position = -1, count = 0; position < from->rank; position++)
        for (int t = 0; t < to->rank; t++)
            if (run_position[t] == position)
                order[count++] = t;
    return true;
}

/* Whether a reshape to `to` puts dimensions `first` to `last` of `from` into one run. */
static bool is_one_run(const SymShape *from, int first, int last, const SymShape *to) {
    Size taken = size_of(1), given = size_of(1);
    for (int f = 0, t = 0; f < last; f++) {
        taken = size_mul(taken, from->dims[f]);
        while (slices_falls_short(given, taken) && t < to->rank)
            given = size_mul(given, to->dims[t++]);
        if (f >= first && size_equal(given, taken))
            return false;
    }
    return true;
}

/* The source's order, with neighbours in memory sorted where the reshape merges them. */
static void order_within_runs(const SymShape *from, const int from_order[], const SymShape *to, int order[]) {
    int count = 0;
    for (int d = 0; d < from->rank; d++)
        if (size_is(from->dims[d], 1))
            order[count++] = d;
    for (int i = 0, first = count; i < from->rank; i++) {
        int d = from_order[i], place = count;
        if (size_is(from->dims[d], 1))
            continue;
        for (; place > first && order[place - 1] > d && is_one_run(from, d, order[place - 1], to); place--)
            order[place] = order[place - 1];
        order[place] = d;
        count++;
    }
}

/* The copy that a reshape needs. If its runs lie together, only their insides move, so a channel shuffle
 * stays channels-last. An output would need a second copy after that. */
static Node *copy_for_reshape(LayoutPass *layout, const Node *node, int order[]) {
    const Node *source = node->inputs[0];
    int sorted[SHAPE_MAX_RANK] = {0};
    order_within_runs(&source->shape, layout->placements[source->id].order, &node->shape, sorted);
    if (!node->reader || is_row_major(&source->shape, sorted) ||
        !order_as_view(&source->shape, sorted, &node->shape, order))
        return in_row_major(layout, source);
    layout->graph->label = "transpose";
    return rearrange(layout, source, sorted);
}

static void place_reshape(LayoutPass *layout, Node *node, StoredValue *placement) {
    const Node *source = node->inputs[0];
    const StoredValue *from = &layout->placements[source->id];
    Node *memory = from->stored;
    if (!is_row_major(&source->shape, from->order) &&
        !order_as_view(&source->shape, from->order, &node->shape, placement->order) &&
        !flatten_absorb(layout->graph, node, from->order))
        memory = copy_for_reshape(layout, node, placement->order);
    SymShape shape = stored_shape(&node->shape, placement->order);
    placement->stored = graph_reshape(layout->graph, memory, &shape);
}

static void place_as_given(LayoutPass *layout, Node *node) {
    StoredValue *placement = &layout->placements[node->id];
    set_row_major(placement->order);
    SymShape shape = stored_shape(&node->shape, placement->order);
    placement->stored = graph_reshape(layout->graph, node, &shape);
}

void graph_apply_layout(Graph *graph) {
    g_autoptr(GArray) placements = g_array_sized_new(false, true, sizeof(StoredValue), graph->nodes->len);
    LayoutPass layout = {.graph = graph, .placements = &g_array_index(placements, StoredValue, 0)};
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        g_array_set_size(placements, graph->nodes->len);
        layout.placements = &g_array_index(placements, StoredValue, 0);
        graph_resume_operator(graph, node);
        for (int k = 0; k < node->input_count; k++)
            if (!layout.placements[node->inputs[k]->id].stored) /* weights that flatten_absorb made */
                place_as_given(&layout, node->inputs[k]);
        StoredValue *placement = &layout.placements[node->id];
        set_row_major(placement->order);
        if (node->kind == NODE_STAGE)
            place_stage(&layout, node, placement);
        else if (node->kind == NODE_RESHAPE)
            place_reshape(&layout, node, placement);
        else
            place_as_given(&layout, node);
    }

    for (guint i = 0; i < graph->outputs->len; i++) {
        GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        graph->origin = output->node->origin;
        output->node = in_row_major(&layout, output->node);
    }
}
