/* In-place concatenation. If the producer of each piece writes straight into the concatenation's memory, no
 * task has to copy. The producer then becomes an alias of that part. Along the first dimension a part is
 * contiguous. Along the last it is a range of columns, which a row pitch expresses.
 *
 * Concatenations are visited from last to first. A nested one thus knows its own alias before it places its
 * pieces. If its pieces already lie side by side in a later concatenation, it becomes an alias of that
 * part. */
#include "graph/access.h"
#include "graph/passes/concat.h"
#include "graph/passes/passes.h"

/* Limits the search through nested concatenations, since a chain of them may be as long as the model. */
enum { MAX_NESTING = 4 };

typedef struct {
    bool is_output;
    bool is_regrouped; /* a reshape gives it rows of another length, so it cannot have a pitch */
    bool is_stored;    /* it is a reduction or follows one, so it reaches memory whatever reads it */
} NodeUse;

typedef struct {
    Graph *graph;
    NodeUse *uses; /* by id, of the nodes from before the pass */
} ConcatPlacer;

static void find_uses(const Graph *graph, NodeUse uses[]) {
    for (guint i = 0; i < graph->outputs->len; i++)
        uses[node_storage(g_array_index(graph->outputs, GraphOutput, i).node)->id].is_output = true;
    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        if (node->kind == NODE_RESHAPE)
            uses[node->inputs[0]->id].is_regrouped |=
                !size_equal(te_row_length(&node->shape), te_row_length(&node->inputs[0]->shape));
        ConcatPieces pieces;
        bool is_concatenation = concat_find_pieces(node, &pieces);
        uses[node->id].is_stored = node->stage.reduce_count > 0;
        for (int k = 0; k < node->load_count; k++)
            if (is_concatenation || access_is_one_to_one(graph, node->loads[k], node))
                uses[node->id].is_stored |= uses[node->loads[k]->index].is_stored;
    }
}

/* Finds the pieces if all of them can be aliases. A single column cannot: its last dimension would be
 * strided. Nor can columns whose number is open, since a pitch is a number. */
static bool find_placeable_pieces(const Node *node, ConcatPieces *pieces) {
    if (!concat_find_pieces(node, pieces) || (pieces->axis != 0 && pieces->axis != node->shape.rank - 1))
        return false;
    for (int p = 0; pieces->axis > 0 && p < pieces->count; p++) {
        Size columns = size_sub(pieces->items[p].end, pieces->items[p].begin);
        if (size_is(columns, 1) || !size_is_fixed(columns))
            return false;
    }
    return true;
}

/* A part whose place or whole only a run can tell would have to wait for that. Columns need neither. */
static bool is_placed_too_late(const Graph *graph, const Node *node, const ConcatPieces *pieces) {
    return pieces->axis == 0 && graph_checks_late(graph, sym_shape_elements(&node->shape));
}

static int64_t pitch_unless_dense(const SymShape *shape, int64_t pitch) {
    Size length = te_row_length(shape);
    return size_is(length, pitch) || size_equal(sym_shape_elements(shape), length) ? 0 : pitch;
}

/* The alias of a piece, given that of its concatenation. */
static Alias alias_of_piece(const Node *node, Alias alias, int axis, const ConcatPiece *piece) {
    Size row = alias.pitch ? size_of(alias.pitch) : te_row_length(&node->shape), start = piece->begin;
    for (int d = axis + 1; d < node->shape.rank; d++)
        start = size_mul(start, d == node->shape.rank - 1 ? row : node->shape.dims[d]);

    SymShape shape = concat_piece_shape(node, axis, piece);
    int64_t pitch =
        size_is_fixed(row) ? pitch_unless_dense(&shape, size_value(row)) : 0; /* open rows stay whole */
    return (Alias){alias.whole, size_add(alias.offset, start), pitch};
}

static bool can_alias(const ConcatPlacer *placer, const Node *node, Alias alias) {
    const NodeUse *use = &placer->uses[node->id];
    return node->kind == NODE_STAGE && !node->alias.whole && !use->is_output &&
           !(alias.pitch && use->is_regrouped);
}

/* The memory that holds the node's elements, by the aliases chosen so far. `whole` is null unless they form
 * one part of a concatenation. */
static Alias current_alias(const ConcatPlacer *placer, const Node *node, int depth) {
    ConcatPieces pieces;
    if (node->alias.whole || depth == MAX_NESTING || !find_placeable_pieces(node, &pieces))
        return node->alias;
    Alias alias = {0};
    for (int p = 0; p < pieces.count; p++) {
        Node *source = concat_piece_source(placer->graph, node, pieces.axis, &pieces.items[p]);
        Alias found = source ? current_alias(placer, node_storage(source), depth + 1) : (Alias){0};
        if (!found.whole || (found.pitch && !size_at_most(te_row_length(&node->shape), size_of(found.pitch))))
            return (Alias){0};
        if (p == 0)
            alias = (Alias){found.whole, found.offset, pitch_unless_dense(&node->shape, found.pitch)};
        Alias wanted = alias_of_piece(node, alias, pieces.axis, &pieces.items[p]);
        if (found.whole != wanted.whole || !size_equal(found.offset, wanted.offset) ||
            found.pitch != wanted.pitch)
            return (Alias){0};
    }
    return can_alias(placer, node, alias) ? alias : (Alias){0};
}

/* Sets producers[P] to the node that can be computed in place as piece P, or to null if that piece must be
 * copied. Returns whether this saves memory traffic. It does not if a piece must be copied anyway and fusion
 * could inline the concatenation into its reader. */
static bool choose_producers(const ConcatPlacer *placer, const Node *node, Alias alias,
                             const ConcatPieces *pieces, Node *producers[]) {
    bool saves = false, copies = false;
    for (int p = 0; p < pieces->count; p++) {
        Node *source = concat_piece_source(placer->graph, node, pieces->axis, &pieces->items[p]);
        source = source ? node_storage(source) : NULL;
        bool moves =
            source && can_alias(placer, source, alias_of_piece(node, alias, pieces->axis, &pieces->items[p]));
        for (int earlier = 0; earlier < p; earlier++)
            moves &= producers[earlier] != source;
        producers[p] = moves ? source : NULL;
        saves |= moves &&
                 (placer->uses[source->id].is_stored || source->reader != node || source->reader_count > 1);
        copies |= !moves;
    }
    bool can_fuse = !node->alias.whole && node->reader_count == 1 && node->reader->kind == NODE_STAGE &&
                    node->reader->stage.reduce_count == 0;
    return saves && !(copies && can_fuse);
}

/* Makes a stage that copies the piece, and points the piece at it. */
static Node *copy_piece(Graph *graph, const Node *node, int axis, ConcatPiece *piece) {
    Arena *arena = graph->arena;
    const TeExpr *axes[SHAPE_MAX_RANK], *begin = te_size(arena, piece->begin);
    SymShape shape = concat_piece_shape(node, axis, piece);
    access_axes(graph, shape.rank, axes);
    axes[axis] = te_binary(arena, TE_ADD, te_axis(arena, axis), begin);
    graph_resume_operator(graph, node);
    Node *copy = graph_append(graph, &shape, (Stage){.body = access_substitute(graph, piece->load, axes)});
    axes[axis] = te_binary(arena, TE_SUB, te_axis(arena, axis), begin);
    piece->load = access_at(graph, copy, axes);
    return copy;
}

static void place_pieces(const ConcatPlacer *placer, Node *node) {
    Graph *graph = placer->graph;
    ConcatPieces pieces;
    if (placer->uses[node->id].is_output || !find_placeable_pieces(node, &pieces) ||
        is_placed_too_late(graph, node, &pieces))
        return;

    Alias alias = current_alias(placer, node, 0);
    if (alias.whole && !node->alias.whole) {
        node->alias = alias;
        node->is_in_place_concat = true;
        return;
    }

    alias = alias.whole ? alias : (Alias){.whole = node};
    Node *producers[MAX_PIECES];
    if (!choose_producers(placer, node, alias, &pieces, producers))
        return;

    for (int p = 0; p < pieces.count; p++) {
        Node *part = producers[p] ? producers[p] : copy_piece(graph, node, pieces.axis, &pieces.items[p]);
        part->alias = alias_of_piece(node, alias, pieces.axis, &pieces.items[p]);
    }
    graph_set_body(graph, node, concat_body(graph->arena, &pieces));
    node->is_in_place_concat = true;
}

void graph_concat_in_place(Graph *graph) {
    g_autofree NodeUse *uses = g_new0(NodeUse, graph->nodes->len + 1);
    find_uses(graph, uses);
    for (guint i = graph->order->len; i-- > 0;)
        place_pieces(&(ConcatPlacer){graph, uses}, graph->order->pdata[i]);
}
