/* One ONNX node while it is built: its inputs and attributes, and shorthand for its stages. */
#pragma once

#include "graph/access.h"
#include "onnx/file.h"

typedef struct Operator Operator;

typedef struct {
    Graph *graph;
    Arena *arena;
    Error *err;
    const OnnxFile *file;
    const Onnx__Node *proto;
    const Operator *row;
    Node **inputs;  /* null where omitted */
    Node **outputs; /* to be filled; at least one */
    int input_count, output_count;
    Node **given_inputs;   /* as they were before f16 and bf16 were widened */
    bool *has_output_type; /* by output; see op_set_output */
    bool *was_read; /* by attribute. One that nothing reads is refused, since it might change the meaning. */
} Op;

typedef enum {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
} AttributeType;

typedef struct {
    const int64_t *items; /* null if not given */
    int64_t count;
} Integers;

/* Its inputs are still to be filled. */
Op op_start(Graph *graph, const OnnxFile *file, const Onnx__Node *proto, Error *err);

/* Null if omitted. */
Node *op_input(const Op *op, int index);
/* Gives an output a type of its own. Any other output in f32 is narrowed if the first input was widened. */
void op_set_output(Op *op, int index, Node *node, DType type);
/* Fails if the input is there and its values are not known. */
MUST_USE tn_status op_require_constant(const Op *op, int index);

const Onnx__Attribute *op_attribute(Op *op, const char *name, AttributeType type);
int64_t op_int(Op *op, const char *name, int64_t otherwise);
float op_float(Op *op, const char *name, float otherwise);
const char *op_string(Op *op, const char *name, const char *otherwise);
/* Which of `choices` a string attribute is. They end with a null, and the first is the default. */
MUST_USE tn_status op_choice(Op *op, const char *name, const char *const choices[], int *choice);
Integers op_ints(Op *op, const char *name);
/* A list that older opsets give as the attribute `name`, and newer ones as a constant input. */
MUST_USE tn_status op_list(Op *op, const char *name, int input, Integers *list);

/* Checks an axis, which may count from the end. */
MUST_USE tn_status op_axis(const Op *op, int64_t given, int rank, int *axis);
/* Checks distinct axes, and sets a bit for each. */
MUST_USE tn_status op_axis_set(const Op *op, Integers axes, int rank, uint32_t *set);
MUST_USE tn_status op_shape_from(const Op *op, Integers dims, Shape *shape);
/* Widens `shape` so that `other` broadcasts to it. */
MUST_USE tn_status op_broadcast(const Op *op, const Shape *other, Shape *shape);
/* Fails unless `node` broadcasts to exactly `shape`. */
MUST_USE tn_status op_require_broadcast(const Op *op, const Node *node, const Shape *shape);

/* Checks the shape, and computes the stage. */
MUST_USE tn_status op_compute(Op *op, const Shape *shape, Stage stage, Node **result);
Node *op_map(Op *op, const Shape *shape, const TeExpr *body);
/* Both convert. After op_cast to f16 or bf16, later arithmetic still reads the f32 value; op_round forgets
 * it. */
Node *op_cast(Op *op, Node *node, DType type);
Node *op_round(Op *op, Node *node, DType type);
/* `a how b`, where `b` broadcasts to the shape of `a`. */
Node *op_combine(Op *op, Node *a, TeOp how, Node *b);
Node *op_combine_number(Op *op, Node *a, TeOp how, double b);
/* Reduces the set of axes to length 1. */
Node *op_reduce(Op *op, Node *node, TeOp reducer, uint32_t axes);
Node *op_mean(Op *op, Node *node, uint32_t axes);
/* A vector of one value for each channel, shaped to broadcast along dimension 1 of `like`. */
MUST_USE tn_status op_per_channel(Op *op, int input, const Node *like, Node **result);

/* The whole of `node` at the stage's own indices. */
const TeExpr *op_load(Op *op, const Node *node);
/* `index * scale + offset`. */
const TeExpr *op_affine(Op *op, const TeExpr *index, int64_t scale, int64_t offset);
/* `condition`, and that an axis of this extent is in [begin, end). Leaves out what always holds. */
const TeExpr *op_within(Op *op, const TeExpr *condition, int axis, int64_t extent, int64_t begin,
                        int64_t end);
