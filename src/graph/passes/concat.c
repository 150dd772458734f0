#include "graph/passes/concat.h"

#include "graph/access.h"

static bool is_same_index(const TeExpr *a, const TeExpr *b) {
    Shift one, other;
    return te_equal(a, b) || (access_shift(a, &one) && access_shift(b, &other) && one.axis == other.axis &&
                              size_equal(one.offset, other.offset));
}

static bool is_same_load(const TeExpr *a, const TeExpr *b) {
    bool is_same = a->index == b->index;
    for (int d = 0; is_same && d < a->count; d++)
        is_same = is_same_index(a->args[d], b->args[d]);
    return is_same;
}

static bool add_piece(ConcatPieces *pieces, const TeExpr *load, Size end) {
    ConcatPiece *last = pieces->count ? &pieces->items[pieces->count - 1] : NULL;
    Size begin = last ? last->end : size_of(0);
    if (load->op != TE_LOAD || !size_at_most(begin, end) || size_equal(begin, end) ||
        pieces->count == MAX_PIECES)
        return false;
    if (last && is_same_load(last->load, load))
        last->end = end;
    else
        pieces->items[pieces->count++] = (ConcatPiece){load, begin, end};
    return true;
}

bool concat_find_pieces(const Node *node, ConcatPieces *pieces) {
    const TeExpr *rest = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count > 0 || rest->op != TE_SELECT)
        return false;
    pieces->count = 0;
    for (; rest->op == TE_SELECT; rest = rest->args[2]) {
        const TeExpr *test = rest->args[0];
        Size end;
        if (test->op != TE_LT || test->args[0]->op != TE_AXIS || !te_is_size(test->args[1], &end) ||
            (pieces->count && test->args[0]->index != pieces->axis) || !add_piece(pieces, rest->args[1], end))
            return false;
        pieces->axis = test->args[0]->index;
    }
    return add_piece(pieces, rest, node->shape.dims[pieces->axis]);
}

SymShape concat_piece_shape(const Node *node, int axis, const ConcatPiece *piece) {
    SymShape shape = node->shape;
    shape.dims[axis] = size_sub(piece->end, piece->begin);
    return shape;
}

Node *concat_piece_source(const Graph *graph, const Node *node, int axis, const ConcatPiece *piece) {
    Node *source = graph_loaded(graph, piece->load);
    SymShape shape = concat_piece_shape(node, axis, piece);
    int next = 0;
    for (int d = 0; d < shape.rank; d++) {
        if (size_is(shape.dims[d], 1)) /* the source has no such dimension */
            continue;
        Shift shift;
        if (next == source->shape.rank || !size_equal(source->shape.dims[next], shape.dims[d]) ||
            !access_shift(piece->load->args[next], &shift) || shift.axis != d ||
            !size_equal(shift.offset, size_times(piece->begin, d == axis ? -1 : 0)))
            return NULL;
        next++;
    }
    return next == source->shape.rank ? source : NULL;
}

const TeExpr *concat_body(Arena *arena, const ConcatPieces *pieces) {
    const TeExpr *body = pieces->items[pieces->count - 1].load, *position = te_axis(arena, pieces->axis);
    for (int p = pieces->count - 2; p >= 0; p--) {
        const ConcatPiece *piece = &pieces->items[p];
        body = te_select(arena, te_binary(arena, TE_LT, position, te_size(arena, piece->end)), piece->load,
                         body);
    }
    return body;
}
