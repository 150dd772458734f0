/* One row of the operator table: how an ONNX operator is checked and turned into tensor expressions.
 *
 * To add an operator:
 *
 * 1. Write its `build` function with the helpers of op.h, and add a row to the table at the end of a file in
 *    families/. A function of one value needs only a formula (shared/formula.h):
 *
 *        {"Softsign", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = softsign},
 *
 *    For a new file, copy families/softmax.c and see families/table.h.
 * 2. Add an example to a table in tests/onnx, such as {"y = Abs a", "[3]", "1.5 0.5 2.5"}.
 * 3. Run scripts/operator-table, which rewrites the list in docs/operators.md.
 *
 * format/catalog.c lists the opset that introduced each standard operator, so that older files are refused,
 * and the reason that users are given for each one that is not supported.
 *
 * Nothing else is needed. The shapes of the stages that `build` makes are the shape inference, and constant
 * folding, layout, fusion, scheduling and code generation all work on those stages. */
#pragma once

#include "onnx/operators/op.h"

/* As `max_inputs`: the operator is variadic, and none of its inputs may be omitted. As `same_type_inputs`:
 * all. */
enum { ANY_COUNT = G_MAXINT };

/* A sequence or an optional is a Node with this id, which is in no graph (shared/container.h). */
enum { CONTAINER_ID = -1 };

static inline bool node_is_container(const Node *node) {
    return node && node->id == CONTAINER_ID;
}

struct Operator {
    /* ONNX's op_type. In snake case, it is also the default label of the operator's stages. */
    const char *name;
    /* The first `min_inputs` are never null in `build`. Read the optional ones with op_input. */
    int min_inputs, max_inputs;
    /* The types that the first input may have. If it is f16 or bf16, `build` sees it, and every other input
     * of its type, as f32, and f32 outputs are converted back. TE_TAKES_ANY turns that conversion off, which
     * suits operators that only move values. */
    TeOperands takes;
    /* How many inputs, from the first on, must have the type of the first. `build` checks the types of the
     * rest. */
    int same_type_inputs;
    /* Checks shapes and attributes, and sets op->outputs. See op.h. */
    tn_status (*build)(Op *op);
    /* The sizes that `build` refuses if they are open, in words for users; or null. */
    const char *needs_fixed;
    /* Null for a standard operator. Any other names its domain, which for ONNX Runtime's may be "". */
    const char *domain;
    /* Whether `build` accepts sequences and optionals, as inputs and from its graphs, and checks them itself.
     */
    bool takes_containers;
    /* Whether it accepts integers of 2 and 4 bits, which it gets as i8 or u8 with the node's `bits` set. */
    bool takes_small_integers;
    bool keeps_bits; /* likewise, and its output holds the integers of its first input */

    /* Parameters for a `build` that several rows share. It reads them from op->row. */
    TeOp te_op;
    const TeExpr *(*formula)(Op *op, const TeExpr *x);
};

/* Checks the number and the types of the node's inputs against the row, and calls its `build`. Fails if the
 * node has an attribute that `build` did not read. */
MUST_USE tn_status operator_build(const Operator *row, Op *op);
/* The same for a part of a larger operator, which may leave attributes for other parts to read. */
MUST_USE tn_status operator_build_part(const Operator *row, Op *op);
