/* Computes only the positions that are read. A backward sweep finds the nodes whose readers all need the same
 * few positions of a dimension: one row, a slice, or every second row. A forward sweep makes each of them
 * anew, with only those. It reaches from a decoder's last logits, or an encoder's first token, up to the last
 * layer's queries.
 */
#include "graph/access.h"
#include "graph/passes/passes.h"

/* A node that would keep more of its elements is left whole, and so keeps the forms that other passes know.
 */
static const double MAX_KEPT_SHARE = 0.75;

/* The positions first, first + step, and so on. A step of 0 stands for the whole dimension. */
typedef struct {
    Size first, count;
    int64_t step;
} Positions;

typedef struct {
    Positions dims[SHAPE_MAX_RANK];
    bool is_read;
    bool is_known; /* it follows from constants alone */
    Node *narrowed;
} Need;

typedef struct {
    Graph *graph;
    Need *needs;      /* by id */
    const Node *node; /* the stage being rewritten */
} Narrowing;

static const Positions ALL = {0};

static bool same_positions(Positions a, Positions b) {
    return a.step == b.step && size_equal(a.first, b.first) && size_equal(a.count, b.count);
}

static void add_need(Narrowing *pass, const Node *node, const Positions dims[]) {
    Need *need = &pass->needs[node->id];
    for (int d = 0; d < node->shape.rank; d++) {
        bool is_part = dims && !size_equal(dims[d].count, node->shape.dims[d]);
        need->dims[d] = is_part && (!need->is_read || same_positions(need->dims[d], dims[d])) ? dims[d] : ALL;
    }
    need->is_read = true;
}

/* The axis of an index of the form `axis * step + offset`, or -1. */
static int read_index(const TeExpr *index, int64_t *step, Size *offset) {
    Size term;
    *offset = size_of(0);
    for (; (index->op == TE_ADD || index->op == TE_SUB) && te_is_size(index->args[1], &term);
         index = index->args[0])
        *offset = index->op == TE_ADD ? size_add(*offset, term) : size_sub(*offset, term);
    bool is_scaled = index->op == TE_MUL && index->args[1]->op == TE_LITERAL;
    *step = is_scaled ? index->args[1]->value.integer : 1;
    index = is_scaled ? index->args[0] : index;
    return index->op == TE_AXIS && *step > 0 && *step <= INT32_MAX ? index->index : -1;
}

static Positions axis_positions(const Narrowing *pass, const Node *stage, int axis) {
    Positions own = axis < stage->shape.rank ? pass->needs[stage->id].dims[axis] : ALL;
    return own.step ? own : (Positions){size_of(0), node_axis_extent(stage, axis), 1};
}

static bool guards_a_load(const TeExpr *expr) {
    for (int i = 0; expr->has_load && i < expr->count; i++)
        if ((expr->op == TE_SELECT && i > 0 && expr->args[i]->has_load) || guards_a_load(expr->args[i]))
            return true;
    return false;
}

/* What one index reads of a dimension of this length. Only under a select may it pass the dimension's ends.
 */
static Positions index_positions(const Narrowing *pass, const Node *stage, const TeExpr *index, Size length) {
    Positions read = {.count = size_of(1), .step = 1};
    if (!te_is_size(index, &read.first)) {
        int64_t step;
        Size offset;
        int axis = read_index(index, &step, &offset);
        if (axis < 0)
            return ALL;
        Positions own = axis_positions(pass, stage, axis);
        read = (Positions){size_add(size_times(own.first, step), offset), own.count,
                           size_is(own.count, 1) ? 1 : own.step * step};
    }

    Size last = size_add(read.first, size_times(size_plus(read.count, -1), read.step));
    if (!size_is_valid(last) || read.step > INT32_MAX)
        return ALL;
    bool is_inside = size_at_most(size_of(0), read.first) && size_at_most(size_plus(last, 1), length);
    return is_inside || !guards_a_load(stage->stage.body) ? read : ALL;
}

/* The dimension of a reshape's source that is its own dimension `axis`; or -1. */
static int dimension_before(const Node *reshape, int axis) {
    const SymShape *from = &reshape->inputs[0]->shape;
    Size outer = size_of(1), taken = size_of(1);
    for (int d = 0; d < axis; d++)
        outer = size_mul(outer, reshape->shape.dims[d]);
    for (int d = 0; d < from->rank; taken = size_mul(taken, from->dims[d++]))
        if (size_equal(taken, outer) && size_equal(from->dims[d], reshape->shape.dims[axis]))
            return d;
    return -1;
}

/* Passes recognise padding by its whole form, and likewise weights that are dequantised or unpacked. */
static bool can_narrow(const Narrowing *pass, const Node *node, int axis) {
    if (node->kind == NODE_RESHAPE)
        return dimension_before(node, axis) >= 0;
    for (int i = 0; i < node->load_count; i++) {
        const Node *source = graph_loaded(pass->graph, node->loads[i]);
        bool is_unfolded = source->kind != NODE_CONSTANT || source->is_in_place;
        if (node->stage.reduce_count > 0 && (node->loads[i]->axes >> axis & 1) && is_unfolded &&
            pass->needs[source->id].is_known)
            return false;
    }
    return node->kind == NODE_STAGE && !node->stage.is_padding;
}

static SymShape needed_shape(const Narrowing *pass, const Node *node) {
    SymShape shape = node->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] =
            pass->needs[node->id].dims[d].step ? pass->needs[node->id].dims[d].count : shape.dims[d];
    return shape;
}

static void settle_need(Narrowing *pass, const Node *node) {
    Need *need = &pass->needs[node->id];
    for (int d = 0; d < node->shape.rank; d++)
        need->dims[d] = need->dims[d].step && can_narrow(pass, node, d) ? need->dims[d] : ALL;

    /* One of an open number of positions is worth it even where that number is typically 1. */
    SymShape shape = needed_shape(pass, node);
    bool fixes_a_size = false;
    for (int d = 0; d < shape.rank; d++)
        fixes_a_size |= size_is_fixed(shape.dims[d]) && !size_is_fixed(node->shape.dims[d]);
    if (!fixes_a_size &&
        sym_shape_typical_elements(&shape) > MAX_KEPT_SHARE * sym_shape_typical_elements(&node->shape))
        add_need(pass, node, NULL);
}

static void pass_on_need(Narrowing *pass, const Node *node) {
    Positions dims[SHAPE_MAX_RANK] = {0};
    if (node->kind == NODE_RESHAPE) {
        for (int d = 0; d < node->shape.rank; d++)
            if (pass->needs[node->id].dims[d].step)
                dims[dimension_before(node, d)] = pass->needs[node->id].dims[d];
        add_need(pass, node->inputs[0], dims);
    }
    for (int i = 0; i < node->load_count; i++) {
        const Node *source = graph_loaded(pass->graph, node->loads[i]);
        for (int d = 0; d < source->shape.rank; d++)
            dims[d] = index_positions(pass, node, node->loads[i]->args[d], source->shape.dims[d]);
        add_need(pass, source, dims);
    }
}

static const TeExpr *position_at(Arena *arena, Positions positions, int axis) {
    if (size_is(positions.count, 1))
        return te_size(arena, positions.first);
    return access_offset(arena,
                         te_binary(arena, TE_MUL, te_axis(arena, axis), te_index(arena, positions.step)),
                         positions.first);
}

/* These positions of a node that others need whole. */
static Node *slice(Graph *graph, const Node *node, const Positions dims[]) {
    SymShape shape = node->shape;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape.rank; d++) {
        indices[d] = dims[d].step ? position_at(graph->arena, dims[d], d) : te_axis(graph->arena, d);
        shape.dims[d] = dims[d].step ? dims[d].count : shape.dims[d];
    }
    return graph_compute(graph, &shape, (Stage){.body = access_at(graph, node, indices)});
}

/* Whether the stage is a narrowed product, whose loads must stay plain for other passes to know it. A
 * convolution may have a stride. */
static bool needs_slice(const Narrowing *pass, const TeExpr *load) {
    const Node *node = pass->node;
    bool is_weights = graph_loaded(pass->graph, load)->kind == NODE_CONSTANT;
    return node->stage.reduce_count > 0 && access_is_plain(pass->graph, load) &&
           (is_weights || node->stage.layout != LAYOUT_CHANNELS_LAST);
}

/* An expression of the stage, in the axes of what is kept of it. */
static const TeExpr *rewrite(const Narrowing *pass, const TeExpr *expr) {
    Graph *graph = pass->graph;
    const Positions *own = pass->needs[pass->node->id].dims;
    if (expr->op == TE_AXIS)
        return expr->index < pass->node->shape.rank && own[expr->index].step
                   ? position_at(graph->arena, own[expr->index], expr->index)
                   : expr;
    if (expr->count == 0)
        return expr;

    const TeExpr *args[SHAPE_MAX_RANK];
    for (int i = 0; i < expr->count; i++)
        args[i] = rewrite(pass, expr->args[i]);
    if (expr->op != TE_LOAD)
        return te_with_arguments(graph->arena, expr, args);

    const Need *source = &pass->needs[expr->index];
    Positions sliced[SHAPE_MAX_RANK] = {0};
    bool is_sliced = false;
    for (int d = 0; d < expr->count; d++) {
        int axis = read_index(expr->args[d], &(int64_t){0}, &(Size){0});
        if (source->narrowed && source->dims[d].step) {
            args[d] = axis < 0 ? te_index(graph->arena, 0) : te_axis(graph->arena, axis);
        } else if (axis >= 0 && axis < pass->node->shape.rank && own[axis].step && needs_slice(pass, expr)) {
            args[d] = te_axis(graph->arena, axis);
            sliced[d] = own[axis];
            is_sliced = true;
        }
    }
    Node *read = source->narrowed ? source->narrowed : graph_loaded(graph, expr);
    return access_at(graph, is_sliced ? slice(graph, read, sliced) : read, args);
}

static Node *remake(Narrowing *pass, const Node *node) {
    Graph *graph = pass->graph;
    SymShape shape = needed_shape(pass, node);
    graph_resume_operator(graph, node);
    if (node->kind == NODE_STAGE) {
        pass->node = node;
        Stage stage = node->stage;
        stage.body = rewrite(pass, stage.body);
        return graph_compute(graph, &shape, stage);
    }

    /* The source may have kept more, for another reader. */
    const Need *source = &pass->needs[node->inputs[0]->id];
    Positions rest[SHAPE_MAX_RANK] = {0};
    for (int d = 0; d < shape.rank; d++)
        if (pass->needs[node->id].dims[d].step && !source->dims[dimension_before(node, d)].step)
            rest[dimension_before(node, d)] = pass->needs[node->id].dims[d];
    return graph_reshape(graph, slice(graph, source->narrowed, rest), &shape);
}

/* Narrowing pays only where it reaches a reduction. Other nodes are fused with their readers anyway. */
static void narrow(Narrowing *pass, Node *node) {
    bool reads_narrowed = false;
    for (int i = 0; i < node->input_count; i++)
        reads_narrowed |= pass->needs[node->inputs[i]->id].narrowed != NULL;
    SymShape shape = needed_shape(pass, node);
    bool is_part = !sym_shape_equal(&shape, &node->shape);
    if (is_part && (reads_narrowed || node->stage.reduce_count > 0)) {
        pass->needs[node->id].narrowed = remake(pass, node);
    } else if (reads_narrowed) {
        Node *whole = remake(pass, node);
        whole->tensor = whole->tensor.name || whole->kind != NODE_STAGE ? whole->tensor : node->tensor;
        graph_replace(node, whole);
    }
}

void graph_narrow(Graph *graph) {
    g_autofree Need *needs = g_new0(Need, graph->nodes->len + 1);
    Narrowing pass = {.graph = graph, .needs = needs};
    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        needs[node->id].is_known = node->kind != NODE_INPUT;
        for (int k = 0; k < node->input_count; k++)
            needs[node->id].is_known &= needs[node->inputs[k]->id].is_known;
    }

    for (guint o = 0; o < graph->outputs->len; o++)
        add_need(&pass, g_array_index(graph->outputs, GraphOutput, o).node, NULL);
    for (guint i = graph->order->len; i-- > 0;) {
        settle_need(&pass, graph->order->pdata[i]);
        pass_on_need(&pass, graph->order->pdata[i]);
    }
    for (guint i = 0; i < graph->order->len; i++)
        narrow(&pass, graph->order->pdata[i]);
}
