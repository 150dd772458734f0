/* Statements as they are written, before names and types are resolved. */
#pragma once

#include "te/lexer.h"
#include "te/program.h"

typedef struct {
    const Token *name;
    int64_t extent;
} AxisSyntax;

typedef struct Syntax Syntax;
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
    bool is_output;
    Shape shape;                     /* not yet checked against the limit on elements */
    int64_t pitch;                   /* or 0 */
    DType type;                      /* of all but a stage */
    AxisSyntax axes[SHAPE_MAX_RANK]; /* TE_STAGE */
    const Syntax *body;              /* TE_STAGE */
    const Syntax **values;           /* TE_TABLE */
    int value_count;
} Statement;

/* Reads the statement at `*cursor`, and moves past it. */
MUST_USE tn_status te_read_statement(Arena *arena, const Token **cursor, Statement *statement, Error *err);
