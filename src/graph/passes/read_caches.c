/* Between a cache and the products of attention, exporters put transposes, reshapes, a broadcast that repeats
 * each key head for its group, and a scale. Each would go through the whole cache in every step. So a product
 * follows its operand back to the cache, and loads from there.
 *
 * Where a head's index would need a division, the product gets one axis for the key head and one for the
 * group's member instead. So do the stages after it, up to the product with the values, since fusion ends at
 * a reshape. */
#include "graph/access.h"
#include "graph/operation.h"
#include "graph/passes/axis_split.h"
#include "graph/passes/passes.h"

#include <math.h>

/* A scale moves from the cache to the other operand only within this range. It then cannot overflow there,
 * and can underflow only for values that are nearly subnormal. */
static const double MIN_MOVED_SCALE = 1.0 / 256, MAX_MOVED_SCALE = 1;

typedef struct {
    int axis; /* of the product */
    Size extent;
} Digit;

/* An element of a node, in the axes of the product. Each index is a number with mixed radices. */
typedef struct {
    const Node *node;
    Digit digits[TE_MAX_AXES];
    int firsts[SHAPE_MAX_RANK + 1]; /* by dimension, its first digit; and then their number */
    const TeExpr *scale;            /* a constant that it has been multiplied by, or null */
    AxisSplit wanted; /* if the axis is not -1: with this split, the element could be followed further */
} Element;

/* Takes the same digits into the dimensions of a reshape's source. */
static bool follow_reshape(Element *element) {
    int count = element->firsts[element->node->shape.rank], next = 0;
    const SymShape *shape = &(element->node = element->node->inputs[0])->shape;
    for (int d = 0; d < shape->rank; element->firsts[++d] = next) {
        for (Size rest = shape->dims[d], inner; !size_is(rest, 1); rest = inner, next++) {
            if (next == count)
                return false;
            Digit digit = element->digits[next];
            if (size_divide_exactly(rest, digit.extent, &inner))
                continue;
            if (size_divide_exactly(digit.extent, rest, &inner) && size_is_fixed(inner))
                element->wanted = (AxisSplit){digit.axis, rest, inner};
            return false;
        }
    }
    return next == count;
}

/* Of a plain load in the element's node. It may take only the start of a dimension. */
static bool follow_load(const Graph *graph, const TeExpr *load, Element *element) {
    Element own = *element;
    element->node = graph_loaded(graph, load);
    for (int d = 0, next = 0; d < load->count; element->firsts[++d] = next) {
        if (load->args[d]->op != TE_AXIS)
            continue;
        int axis = load->args[d]->index, first = next;
        for (int digit = own.firsts[axis]; digit < own.firsts[axis + 1]; digit++)
            element->digits[next++] = own.digits[digit];
        if (next == first + 1)
            element->digits[first].extent = element->node->shape.dims[d];
        else if (!size_equal(own.node->shape.dims[axis], element->node->shape.dims[d]))
            return false;
    }
    return true;
}

static bool follow_stage(const Graph *graph, Element *element) {
    const TeExpr *body = element->node->stage.body;
    for (int side = 0; side < 2 && body->op == TE_MUL && body->type == DTYPE_F32 && !element->scale; side++) {
        double scale = fabs(access_scalar(graph, body->args[side]));
        if (scale >= MIN_MOVED_SCALE && scale <= MAX_MOVED_SCALE) {
            element->scale = body->args[side];
            body = body->args[!side];
        }
    }
    if (body->op == TE_CAST && body->type == DTYPE_F32 && dtype_is_half(body->args[0]->type))
        body = body->args[0];
    return element->node->stage.reduce_count == 0 && access_is_plain(graph, body) &&
           follow_load(graph, body, element);
}

/* Whether an operand of a product is an element of a cache. */
static bool find_in_cache(const Graph *graph, const TeExpr *load, Element *element) {
    *element = (Element){.wanted.axis = -1};
    if (!access_is_plain(graph, load))
        return false;

    element->node = graph_loaded(graph, load);
    for (int d = 0, next = 0; d < load->count; element->firsts[++d] = next)
        if (load->args[d]->op == TE_AXIS)
            element->digits[next++] = (Digit){load->args[d]->index, element->node->shape.dims[d]};

    while (!node_is_cache(element->node)) {
        NodeKind kind = element->node->kind;
        if (!(kind == NODE_RESHAPE ? follow_reshape(element)
                                   : kind == NODE_STAGE && follow_stage(graph, element)))
            return false;
    }
    return true;
}

/* Null if an index would not be affine. */
static const TeExpr *load_element(Graph *graph, const Element *element) {
    Arena *arena = graph->arena;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < element->node->shape.rank; d++) {
        indices[d] = te_index(arena, 0);
        for (int n = element->firsts[d]; n < element->firsts[d + 1]; n++) {
            Digit digit = element->digits[n];
            if (n > element->firsts[d] && !size_is_fixed(digit.extent))
                return NULL;
            const TeExpr *own = te_axis(arena, digit.axis);
            indices[d] =
                n == element->firsts[d]
                    ? own
                    : te_binary(arena, TE_ADD,
                                te_binary(arena, TE_MUL, indices[d], te_size(arena, digit.extent)), own);
        }
    }
    return access_at(graph, element->node, indices);
}

static bool is_product(const Node *node) {
    const TeExpr *body = node->stage.body;
    return node->stage.reduce_count > 0 && node->stage.reducer == TE_ADD && body->op == TE_MUL &&
           body->args[0]->op == TE_LOAD && body->args[1]->op == TE_LOAD;
}

static const TeExpr *load_scaled(Graph *graph, const TeExpr *load, const TeExpr *scale) {
    const Node *source = graph_loaded(graph, load);
    const TeExpr *body =
        te_binary(graph->arena, TE_MUL, access_broadcast(graph, source, source->shape.rank), scale);
    graph->origin = source->origin;
    graph->label = "mul";
    return access_at(graph, graph_compute(graph, &source->shape, (Stage){.body = body}), load->args);
}

/* Makes one operand of a product a load from a cache, if it can be. Returns that load, or null. */
static const TeExpr *load_from_cache(Graph *graph, Node *product, int side) {
    Element element;
    const TeExpr *before = product->stage.body, *operands[] = {before->args[0], before->args[1]};
    const TeExpr *load =
        find_in_cache(graph, operands[side], &element) ? load_element(graph, &element) : NULL;
    if (!load)
        return NULL;

    operands[side] = te_cast(graph->arena, before->type, load);
    if (element.scale)
        operands[!side] = load_scaled(graph, operands[!side], element.scale);
    graph_set_body(graph, product, te_with_arguments(graph->arena, before, operands));
    if (node_is_verified(product))
        return load;
    graph_set_body(graph, product, before);
    return NULL;
}

static const TeExpr *read_cache(Graph *graph, Node *node) {
    const TeExpr *load = is_product(node) ? load_from_cache(graph, node, 1) : NULL;
    return load || !is_product(node) ? load : load_from_cache(graph, node, 0);
}

/* The split of the scores that the node reads, in its own axes. */
static bool find_split(const Graph *graph, GHashTable *split_scores, const Node *node, AxisSplit *split) {
    for (int i = 0; i < node->load_count; i++) {
        const TeExpr *load = node->loads[i];
        const AxisSplit *own = g_hash_table_lookup(split_scores, graph_loaded(graph, load));
        if (own && load->args[own->axis]->op == TE_AXIS) {
            *split = (AxisSplit){load->args[own->axis]->index, own->outer, own->inner};
            return axis_split_fits(*split, &node->shape);
        }
    }
    return false;
}

/* Splits a product as far as that lets it load from a cache. Null if no split does. */
static Node *split_for_cache(Graph *graph, const Node *node, AxisSplit *split, const TeExpr **load) {
    for (int side = 1; side >= 0 && is_product(node); side--) {
        Element element;
        find_in_cache(graph, node->stage.body->args[side], &element);
        *split = element.wanted;
        Node *apart = split->axis >= 0 && axis_split_fits(*split, &node->shape)
                          ? axis_split_stage(graph, node, *split)
                          : NULL;
        if (apart && (*load = read_cache(graph, apart)))
            return apart;
    }
    return NULL;
}

static bool is_copy(const Node *node) {
    return node->kind == NODE_STAGE && node->stage.reduce_count == 0 && node->stage.body->op == TE_LOAD;
}

/* A later pass folds such a transpose into the product, if no reshape is between them. */
static bool is_transposed(const Node *product) {
    return product->reader_count == 1 && product->reader && is_copy(product->reader);
}

void graph_read_caches(Graph *graph) {
    g_autoptr(GHashTable) split_scores = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint i = 0; graph->states->len > 0 && i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        graph_refresh(graph, node);
        if (node->kind != NODE_STAGE)
            continue;

        AxisSplit split;
        Node *apart =
            find_split(graph, split_scores, node, &split) ? axis_split_stage(graph, node, split) : NULL;
        const TeExpr *load = read_cache(graph, apart ? apart : node);
        if (!apart && !load)
            apart = split_for_cache(graph, node, &split, &load);
        if (!apart)
            continue;

        Node *whole = graph_reshape(graph, apart, &node->shape);
        graph_replace(node, whole);
        bool keeps_positions = load && (load->args[0]->axes & ((1U << apart->shape.rank) - 1));
        if (is_product(node) ? keeps_positions || is_transposed(node) : !is_copy(node))
            g_hash_table_insert(split_scores, whole, g_memdup2(&split, sizeof split));
    }
}
