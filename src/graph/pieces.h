/* Recognises a concatenation: a stage that selects among loads by its position along one axis. */
#pragma once

#include "graph/graph.h"

enum { MAX_PIECES = 32 };

typedef struct {
    const TeExpr *load; /* at the concatenation's axes */
    int64_t begin, end; /* along its axis */
} Piece;

typedef struct {
    int axis, count;
    Piece items[MAX_PIECES];
} Pieces;

/* Neighbouring slices of one value count as one piece. */
bool pieces_find(const Node *node, Pieces *pieces);

/* The shape of a piece, of the rank of its concatenation. */
Shape piece_shape(const Node *node, int axis, const Piece *piece);

/* The node whose elements the piece is, all of them and in their order; or null. */
Node *piece_source(const Graph *graph, const Node *node, int axis, const Piece *piece);

/* The body of the stage that has these pieces. */
const TeExpr *pieces_body(Arena *arena, const Pieces *pieces);
