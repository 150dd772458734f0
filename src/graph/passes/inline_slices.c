/* Inlines slices into their readers. A slice is a stage that copies elements at affine indices without
 * reordering them. It remains a stage only if it is an output, or is read by a reshape that merges
 * dimensions. */
#include "graph/passes/inline_slices.h"

#include "graph/access.h"
#include "graph/passes/concat.h"
#include "graph/passes/passes.h"

static bool is_affine(const TeExpr *index) {
    if (index->op == TE_ADD || index->op == TE_SUB)
        return is_affine(index->args[0]) && is_affine(index->args[1]);
    if (index->op == TE_MUL)
        return is_affine(index->args[0]) && index->args[1]->op == TE_LITERAL;
    return index->op == TE_AXIS || index->op == TE_LITERAL || index->op == TE_SIZE;
}

bool slices_can_redirect(const TeExpr *load) {
    for (int d = 0; d < load->count; d++)
        if (!is_affine(load->args[d]))
            return false;
    return true;
}

static bool is_copy(const Node *node) {
    return node->kind == NODE_STAGE && node->stage.reduce_count == 0 && node->stage.body->op == TE_LOAD;
}

static bool is_slice(const Node *node) {
    if (!is_copy(node) || !slices_can_redirect(node->stage.body))
        return false;
    uint32_t seen = 0;
    for (int d = 0; d < node->stage.body->count; d++) {
        uint32_t axes = node->stage.body->args[d]->axes;
        if (axes && axes <= seen)
            return false;
        seen |= axes;
    }
    return seen == (1U << node->shape.rank) - 1;
}

bool slices_falls_short(Size product, Size wanted) {
    Size quotient;
    if (size_is_fixed(product) && size_is_fixed(wanted))
        return size_value(product) < size_value(wanted);
    return !size_divide_exactly(product, wanted, &quotient);
}

bool slices_only_splits(const Node *reshape) {
    const SymShape *from = &reshape->inputs[0]->shape, *to = &reshape->shape;
    for (int f = 0, t = 0; f < from->rank; f++) {
        Size length = size_of(1);
        for (; slices_falls_short(length, from->dims[f]) && t < to->rank; t++) {
            if (!size_is(length, 1) && !size_is_fixed(to->dims[t]))
                return false;
            length = size_mul(length, to->dims[t]);
        }
        if (!size_equal(length, from->dims[f]))
            return false;
    }
    return true;
}

static const TeExpr *load_before_split(Graph *graph, const Node *reshape, const TeExpr *load) {
    Arena *arena = graph->arena;
    const Node *source = reshape->inputs[0];
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int f = 0, t = 0; f < source->shape.rank; f++) {
        indices[f] = te_index(arena, 0);
        for (Size length = size_of(1); !size_equal(length, source->shape.dims[f]);
             length = size_mul(length, reshape->shape.dims[t++])) {
            const TeExpr *outer =
                te_binary(arena, TE_MUL, indices[f], te_size(arena, reshape->shape.dims[t]));
            indices[f] = te_binary(arena, TE_ADD, outer, load->args[t]);
        }
    }
    return access_at(graph, source, indices);
}

typedef struct {
    Graph *graph;
    const Node *reader;
} SliceInliner;

/* Whether to load from a reshape's source directly. Besides slices, this helps a concatenation that is only
 * split and rearranged, as in a channel shuffle: without the reshape between them, the two fuse. */
static bool looks_through(const SliceInliner *inliner, const Node *reshape) {
    const Node *source = reshape->inputs[0];
    ConcatPieces pieces;
    bool is_shuffled = is_copy(inliner->reader) && reshape->reader_count == 1 && source->reader_count == 1 &&
                       concat_find_pieces(source, &pieces);
    return (is_slice(source) || is_shuffled) && slices_only_splits(reshape);
}

static const TeExpr *load_in_place(const TeExpr *load, void *context) {
    const SliceInliner *inliner = context;
    Graph *graph = inliner->graph;
    if (load->op != TE_LOAD || !slices_can_redirect(load))
        return load;
    const Node *node = graph_loaded(graph, load);
    if (node->kind == NODE_RESHAPE && looks_through(inliner, node)) {
        load = load_before_split(graph, node, load);
        node = node->inputs[0];
    }
    return is_slice(node) ? access_substitute(graph, node->stage.body, load->args) : load;
}

void graph_inline_slices(Graph *graph) {
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind != NODE_STAGE)
            continue;
        const TeExpr *before = node->stage.body;
        const TeExpr *after = te_rewrite(graph->arena, before, load_in_place, &(SliceInliner){graph, node});
        if (te_equal(before, after))
            continue;
        graph_set_body(graph, node, after);
        /* Inlining keeps a guarded load in range, but the verifier may no longer be able to prove that. */
        if (!node_is_verified(node))
            graph_set_body(graph, node, before);
    }
}
