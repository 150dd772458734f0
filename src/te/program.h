/* A program of the tensor language: tensors in an order in which each stage reads only earlier ones. */
#pragma once

#include "te/expr.h"

enum {
    TE_MAX_AXES = 24,       /* of one stage: its dimensions and its reduction axes */
    TE_MAX_TENSORS = 256,   /* of one program */
    TE_MAX_SYMBOLS = 32,    /* of one program's sizes */
    TE_MAX_EXPR_SIZE = 4096 /* nodes in one stage's body */
};

/* A reduction keeps its axes with length 1, and a set of axes is a uint32_t. */
G_STATIC_ASSERT(TE_MAX_AXES >= 2 * SHAPE_MAX_RANK && TE_MAX_AXES < 32);

typedef enum {
    TE_INPUT,
    TE_CONST, /* known at compile time, so it may be repacked; its values are no part of the program */
    TE_TABLE, /* a few values written out in the program, such as a transform's matrix */
    TE_STAGE,
} TeKind;

typedef struct {
    const char *name;
    TeKind kind;
    DType type;
    SymShape shape;    /* a constant's is fixed; a fixed dimension is not 0, but an open one may be */
    const void *table; /* TE_TABLE: dense elements */
    /* Of an input or an output that is some columns of a wider tensor: the elements from the start of one row
     * of its last dimension to the start of the next. 0 if it is dense. What lies between is not its own. */
    int64_t pitch;
    /* Of a TE_CONST: it is read where it lies. Nothing copies or widens it at compile time. */
    bool is_in_place;
    /* Of a TE_INPUT: it comes from main memory, as weights do. A decoder's cache is such an input. */
    bool is_cold;

    /* TE_STAGE. Axis N is dimension N below the rank, and a reduction axis from there on. */
    bool is_output; /* an output may also be read by later stages */
    int reduce_count;
    Size reduce_extents[TE_MAX_AXES];
    TeOp reducer;                        /* TE_ADD, TE_MUL, TE_MIN or TE_MAX, when reduce_count > 0 */
    const char *axis_names[TE_MAX_AXES]; /* null: i0, i1... and r0, r1... */
    const TeExpr *body;                  /* of the stage's type; a reduction folds it over its axes */
} TeTensor;

typedef struct {
    Arena *arena; /* borrowed; holds the program and all that it points to */
    TeTensor *tensors;
    int count, capacity;
} TeProgram;

TeProgram *te_program_new(Arena *arena);
/* Appends a copy of `tensor` and returns its index. Pointers to the program's tensors do not survive this. */
int te_program_add(TeProgram *program, const TeTensor *tensor);
/* The index of the tensor with this name, or -1. */
int te_program_find(const TeProgram *program, const char *name);

/* The length of the last dimension; 1 for rank 0. */
Size te_row_length(const SymShape *shape);
/* Where a tensor's elements are in memory: the distance from its first element to just past its last, and,
 * for a fixed shape, its strides and the place of the element at a row-major position. All count elements. */
Size te_span(const TeTensor *tensor);
void te_strides(const TeTensor *tensor, int64_t strides[SHAPE_MAX_RANK]);
int64_t te_place(const TeTensor *tensor, int64_t position);
/* Of a tensor whose shape is fixed. */
int64_t te_fixed_elements(const TeTensor *tensor);
size_t te_fixed_bytes(const TeTensor *tensor);

static inline int te_axis_count(const TeTensor *stage) {
    return stage->shape.rank + stage->reduce_count;
}

static inline Size te_axis_size(const TeTensor *stage, int axis) {
    int rank = stage->shape.rank;
    return axis < rank ? stage->shape.dims[axis] : stage->reduce_extents[axis - rank];
}

const char *te_axis_name(const TeTensor *stage, int axis);
/* The axes whose sizes are open, as bits. */
uint32_t te_open_axes(const TeTensor *stage);

/* For heuristics: these, and the flops and bytes below, take open sizes at their typical values. */
int64_t te_typical_extent(const TeTensor *stage, int axis);
/* The product of all axis extents. */
double te_stage_points(const TeTensor *stage);
/* The terms of each element: 1 without a reduction. */
double te_reduction_length(const TeTensor *stage);

/* The arguments of a program are its inputs, constants and outputs, in the program's order. Writes their
 * tensor indices and returns their number. */
int te_arguments(const TeProgram *program, int tensors[TE_MAX_TENSORS]);
bool te_is_argument(const TeTensor *tensor);

/* Whether its shape or its values depend on an open size. */
bool te_is_open(const TeTensor *tensor);
/* By tensor: whether it can be known before the run, which an output, an open tensor and a constant
 * that is read in place cannot. */
void te_find_constants(const TeProgram *program, bool constants[TE_MAX_TENSORS]);

bool te_has_cold_input(const TeProgram *program);
/* Whether the expression has loads, and all are of constants that are read in place. */
bool te_loads_only_in_place(const TeProgram *program, const TeExpr *expr);

/* Arithmetic on values, a multiply-add counting two. Indices, selects and casts count nothing, and
 * neither does the unpacking and scaling of weights. */
double te_stage_flops(const TeTensor *stage);
double te_flops(const TeProgram *program);
/* The size of all arguments. */
double te_argument_bytes(const TeProgram *program);
