/* Recognises a concatenation: a stage that selects among loads by its position along one axis. Each of those
 * loads, with the range that it fills, is a piece. */
#pragma once

#include "graph/graph.h"

enum { MAX_PIECES = 32 };

typedef struct {
    const TeExpr *load; /* at the concatenation's axes */
    Size begin, end;    /* along its axis */
} ConcatPiece;

typedef struct {
    int axis, count;
    ConcatPiece items[MAX_PIECES];
} ConcatPieces;

/* Neighbouring slices of one value count as one piece. */
bool concat_find_pieces(const Node *node, ConcatPieces *pieces);

/* The shape of a piece, of the rank of its concatenation. */
SymShape concat_piece_shape(const Node *node, int axis, const ConcatPiece *piece);

/* The node whose elements the piece is, all of them and in their order; or null. */
Node *concat_piece_source(const Graph *graph, const Node *node, int axis, const ConcatPiece *piece);

/* The body of the stage that has these pieces. */
const TeExpr *concat_body(Arena *arena, const ConcatPieces *pieces);
