/* What an operator's `build` function works with: one ONNX node, and helpers that turn it into stages.
 * operator.h says how the function is registered and tested.
 *
 * A Node is one tensor of our graph, with a type and a shape. A stage is a node that is defined by an
 * expression for one element (te/expr.h), like a Func in Halide or te.compute in TVM. In that expression,
 * te_axis(arena, d) is the element's index along dimension d, and access_at loads from another node.
 * Reduction axes are numbered from the stage's rank on. This would build y[i] = alpha * sum(k) x[i, k]:
 *
 *     static tn_status build_scaled_row_sum(Op *op) {
 *         Node *x = op->inputs[0], *sum = NULL;
 *         float alpha = op_float(op, "alpha", 1);
 *         if (x->shape.rank != 2)
 *             return error_set(op->err, "its input must be a matrix");
 *
 *         const TeExpr *at[] = {te_axis(op->arena, 0), te_axis(op->arena, 1)};
 *         Stage stage = {.body = access_at(op->graph, x, at),
 *                        .reducer = TE_ADD, .reduce_count = 1, .reduce_extents = {x->shape.dims[1]}};
 *         TRY(op_compute(op, &(SymShape){1, {x->shape.dims[0]}}, stage, &sum));
 *         op->outputs[0] = op_combine_number(op, sum, TE_MUL, alpha);
 *         return TN_OK;
 *     }
 *
 * - Index in ONNX's own order of dimensions, and use as many small stages as is clearest. The passes choose
 *   the layout and fuse the stages. A stage that reads only constants is folded at once.
 * - Read every attribute that the operator accepts, even one that changes nothing. A node with an attribute
 *   that was not read is refused, since that attribute might change its meaning.
 * - Check every rank, length and axis that comes from the file, and every type that the row does not. The
 *   te_ builders assert that their operands have equal types, and never convert by themselves.
 * - A dimension is a Size (base/size.h), which may be open. Compute with it, and put it into an expression
 *   with te_size. Check it with op_assume_equal and its like. If the operator needs a number, ask op_fixed,
 *   and say so in its row's `needs_fixed`.
 * - An index must be provably inside its tensor, given the te_select conditions around the load. An index
 *   that is itself loaded from a tensor is checked when the model runs.
 * - An error gets the node's name, type and input shapes in front, so a message speaks of "it" and "its".
 * - Nodes and expressions live in the graph's arena. Nothing is freed.
 *
 * shared/ has more helpers: compose.h for general use, formula.h for functions of one value, and window.h
 * for convolutions and pools. */
#pragma once

#include "graph/access.h"
#include "onnx/format/attribute_type.h"
#include "onnx/format/file.h"

typedef struct Operator Operator;

/* The importer's part of op_build_graph. */
typedef tn_status GraphImporter(void *context, const Onnx__Attribute *attribute, Graph *graph,
                                Node *const inputs[], int input_count, GPtrArray *outputs, Error *err);

/* One ONNX node while it is being built. */
typedef struct {
    Graph *graph;
    Arena *arena; /* the graph's */
    Error *err;
    const OnnxFile *file; /* its `opset` says which version of the operator is meant */
    const Onnx__Node *proto;
    const Operator *row; /* of the operator table */

    Node **inputs; /* null where one is omitted; op_input also allows an index beyond the last */
    /* For `build` to set. The first always exists; check `output_count` before setting a later one. One that
     * stays null is an error only if the model uses it. */
    Node **outputs;
    int input_count, output_count;
    Node **given_inputs; /* the inputs before f16 and bf16 were converted to f32 */

    GraphImporter *import_graph;
    void *importer; /* its context */

    /* Kept by the functions below. */
    bool *has_output_type; /* for each output, whether op_set_output has fixed its type */
    bool *was_read;        /* for each attribute */
} Op;

/* A list of axes, sizes or the like. */
typedef struct {
    const int64_t *items; /* null if the node does not give the list */
    int64_t count;
} Integers;

/* The same, of sizes that may be open. */
typedef struct {
    const Size *items;
    int64_t count;
} Sizes;

/* For the importer, which then fills `inputs`. */
Op op_start(Graph *graph, const OnnxFile *file, const Onnx__Node *proto, Error *err);

/* The same node, for building inside a branch or a loop (graph/control_flow.h). Its inputs still belong to
 * the graph around that, and must go through graph_capture. */
Op op_inside(const Op *op, Graph *body, Error *err);
/* Builds the graph in an attribute, on these inputs, and appends its outputs. */
MUST_USE tn_status op_build_graph(Op *op, const char *name, Node *const inputs[], int input_count,
                                  GPtrArray *outputs);

/* Inputs and outputs. */

/* An optional input, or null if the node omits it. */
Node *op_input(const Op *op, int index);
/* Fails if the input is given and is not known at compile time. Read a constant with node_element. */
MUST_USE tn_status op_require_constant(const Op *op, int index);
/* Sets an output whose type does not follow the first input's, and converts `node` to that type. By contrast,
 * an f32 node that is assigned to `outputs` is converted to f16 or bf16 if the first input was one. */
void op_set_output(Op *op, int index, Node *node, DType type);

/* Attributes. Each function marks the attribute as read. `otherwise` is the default. */

/* Null if the node has no attribute of this name and type. It is for types with no function below: a list of
 * floats is ATTRIBUTE_FLOATS, with the members `floats` and `n_floats`. */
const Onnx__Attribute *op_attribute(Op *op, const char *name, AttributeType type);
int64_t op_int(Op *op, const char *name, int64_t otherwise);
float op_float(Op *op, const char *name, float otherwise);
const char *op_string(Op *op, const char *name, const char *otherwise);
/* Finds the index of a string attribute in `choices`, which end with a null. The first is the default. */
MUST_USE tn_status op_choice(Op *op, const char *name, const char *const choices[], int *choice);
Integers op_ints(Op *op, const char *name);

/* Open sizes. Each op_assume_ function returns false if what it says cannot hold, and the operator then gives
 * its error. What may or may not hold becomes a condition that is checked before each run. */

bool op_assume_equal(const Op *op, Size a, Size b);
bool op_assume_at_most(const Op *op, Size a, Size b);
bool op_assume_multiple(const Op *op, Size size, int64_t factor);
bool op_assume_shape(const Op *op, const SymShape *a, const SymShape *b);
/* Replaces `size` by the result of broadcasting it with `other`. An open size counts as not 1. */
bool op_assume_broadcast(const Op *op, Size other, Size *size);
/* Both fail for an open size, and say how to fix it. `axes` is a set. */
MUST_USE tn_status op_fixed(const Op *op, Size size, int64_t *value);
MUST_USE tn_status op_require_fixed(const Op *op, const SymShape *shape, uint32_t axes);
/* Adds that advice to an error, and fails. */
MUST_USE tn_status op_suggest_fixing(const Op *op, Size size);

/* Sizes that depend on data. */

/* An element of a node with a fixed shape, as an expression without axes: a literal if it is constant, and
 * without loads if it follows from sizes. */
const TeExpr *op_element(Op *op, const Node *node, int64_t index);
/* The value of such an expression, which is an integer or a bool, as a size. That is a dynamic one if it must
 * be, and the run then fails if it is negative. `bound` is the most that it can be, or invalid; `guess` is a
 * typical value. Both may be in other sizes. */
MUST_USE tn_status op_read_size(Op *op, const TeExpr *value, Size bound, Size guess, Size *size);

/* Axes and shapes. Each function fails with a message for the user. */

/* Turns an axis in [-rank, rank), where a negative one counts from the end, into one in [0, rank). */
MUST_USE tn_status op_axis(const Op *op, int64_t given, int rank, int *axis);
/* The same for a list of distinct axes. The result is a set: bit d stands for axis d. */
MUST_USE tn_status op_axis_set(const Op *op, Integers axes, int rank, uint32_t *set);
/* Fails if the shape is beyond the limits on rank and size, or has a negative dimension. */
MUST_USE tn_status op_check_shape(const Op *op, const SymShape *shape);
/* Makes a shape of a list of lengths, and checks it. */
MUST_USE tn_status op_shape_from(const Op *op, Sizes dims, SymShape *shape);
/* Replaces `shape` by the result of broadcasting it with `other`, by NumPy's rule. */
MUST_USE tn_status op_broadcast(const Op *op, const SymShape *other, SymShape *shape);
/* Fails unless `node` broadcasts to exactly `shape`. */
MUST_USE tn_status op_require_broadcast(const Op *op, const Node *node, const SymShape *shape);

/* Stages. Each function adds to the graph and gives the node of the result. */

/* Any stage. Fails if the shape is beyond the limits on rank and size. */
MUST_USE tn_status op_compute(Op *op, const SymShape *shape, Stage stage, Node **result);
/* A stage without a reduction. The shape must be valid already, as that of any node is. */
Node *op_map(Op *op, const SymShape *shape, const TeExpr *body);
/* Converts to another type. After a conversion from f32 to f16 or bf16, later arithmetic still reads the f32
 * values (graph/unrounded.h). */
Node *op_cast(Op *op, Node *node, DType type);
/* The same, but later arithmetic reads the rounded values. */
Node *op_round(Op *op, Node *node, DType type);
/* A binary operation, such as TE_ADD, on each element. `b` broadcasts to the shape of `a`. */
Node *op_combine(Op *op, Node *a, TeOp how, Node *b);
Node *op_combine_number(Op *op, Node *a, TeOp how, double b);
/* Reduces over a set of axes, which stay with length 1. `reducer` is TE_ADD, TE_MUL, TE_MIN or TE_MAX. */
Node *op_reduce(Op *op, Node *node, TeOp reducer, uint32_t axes);
Node *op_mean(Op *op, Node *node, uint32_t axes);
/* Takes an input that has one value for each channel of `like`, whose shape is [batch, channel, ...]. Gives
 * it the type of `like`, and a shape that broadcasts along the channels. */
MUST_USE tn_status op_per_channel(Op *op, int input, const Node *like, Node **result);

/* Expressions, for the body of a stage. */

/* Loads the element of `node` at the stage's own indices. The stage has the rank of `node`. */
const TeExpr *op_load(Op *op, const Node *node);
/* The index `index * scale + offset`. */
const TeExpr *op_affine(Op *op, const TeExpr *index, int64_t scale, int64_t offset);
/* The index `index + offset`. */
const TeExpr *op_shift(Op *op, const TeExpr *index, Size offset);
/* A size as a value of any type. */
const TeExpr *op_size_as(Op *op, DType type, Size size);
/* `condition && begin <= i && i < end`, where i is the stage's axis `axis` and runs from 0 to `extent`. A
 * comparison that always holds is left out. */
const TeExpr *op_within(Op *op, const TeExpr *condition, int axis, Size extent, Size begin, Size end);
