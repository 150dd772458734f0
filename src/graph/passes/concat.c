#include "graph/passes/concat.h"

#include "graph/access.h"

static bool is_same_index(const TeExpr *a, const TeExpr *b) {
    Shift one, other;
    return te_equal(a, b) || (access_shift(a, &one) && access_shift(b, &other) && one.axis == other.axis &&
                              one.offset == other.offset);
}

static bool is_same_load(const TeExpr *a, const TeExpr *b) {
    bool is_same = a->index == b->index;
    for (int d = 0; is_same && d < a->count; d++)
        is_same = is_same_index(a->args[d], b->args[d]);
    return is_same;
}

static bool add_piece(ConcatPieces *pieces, const TeExpr *load, int64_t end) {
    ConcatPiece *last = pieces->count ? &pieces->items[pieces->count - 1] : NULL;
    int64_t begin = last ? last->end : 0;
    if (load->op != TE_LOAD || end <= begin || pieces->count == MAX_PIECES)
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
        if (test->op != TE_LT || test->args[0]->op != TE_AXIS || test->args[1]->op != TE_LITERAL ||
            (pieces->count && test->args[0]->index != pieces->axis) ||
            !add_piece(pieces, rest->args[1], test->args[1]->value.integer))
            return false;
        pieces->axis = test->args[0]->index;
    }
    return add_piece(pieces, rest, node->shape.dims[pieces->axis]);
}

Shape concat_piece_shape(const Node *node, int axis, const ConcatPiece *piece) {
    Shape shape = node->shape;
    shape.dims[axis] = piece->end - piece->begin;
    return shape;
}

Node *concat_piece_source(const Graph *graph, const Node *node, int axis, const ConcatPiece *piece) {
    Node *source = graph_loaded(graph, piece->load);
    Shape shape = concat_piece_shape(node, axis, piece);
    int next = 0;
    for (int d = 0; d < shape.rank; d++) {
        if (shape.dims[d] == 1) /* the source has no such dimension */
            continue;
        Shift shift;
        if (next == source->shape.rank || source->shape.dims[next] != shape.dims[d] ||
            !access_shift(piece->load->args[next], &shift) || shift.axis != d ||
            shift.offset != (d == axis ? -piece->begin : 0))
            return NULL;
        next++;
    }
    return next == source->shape.rank ? source : NULL;
}

const TeExpr *concat_body(Arena *arena, const ConcatPieces *pieces) {
    const TeExpr *body = pieces->items[pieces->count - 1].load, *position = te_axis(arena, pieces->axis);
    for (int p = pieces->count - 2; p >= 0; p--) {
        const ConcatPiece *piece = &pieces->items[p];
        body = te_select(arena, te_binary(arena, TE_LT, position, te_index(arena, piece->end)), piece->load,
                         body);
    }
    return body;
}
