/* Statements as they are written, before names and types are resolved. */
#pragma once

#include "te/lexer.h"
#include "te/program.h"

typedef struct Syntax Syntax;

typedef struct {
    const Token *name; /* null for a dimension of a declaration */
    const Syntax *extent;
} AxisSyntax;

struct Syntax {
    const Token *token; /* the literal, name or symbol */
    TeOp op;            /* of a reduction, its reducer */
    DType cast_type;    /* TE_CAST and TE_BITCAST */
    bool is_negative;   /* TE_LITERAL */
    bool is_untyped;    /* made of bare numbers, so that its surroundings decide its type */
    bool needs_float;   /* is untyped, and makes no sense as an integer */
    int axis_count;     /* above 0 for a reduction */
    const AxisSyntax *axes;
    int count;
    const Syntax *args[SHAPE_MAX_RANK];
};

typedef struct {
    const Token *name;
    TeKind kind;
    bool is_output, is_in_place, is_cold;
    int rank;
    int64_t pitch; /* or 0 */
    DType type;    /* of all but a stage */
    AxisSyntax axes[SHAPE_MAX_RANK];
    const Syntax *body;    /* TE_STAGE */
    const Syntax **values; /* TE_TABLE */
    int value_count;
    /* Above 0 for `size n, m`, which has only this and `name`. Its names are every second token. */
    int symbol_count;
} Statement;

/* Reads the statement at `*cursor`, and moves past it. */
MUST_USE tn_status te_read_statement(Arena *arena, const Token **cursor, Statement *statement, Error *err);
