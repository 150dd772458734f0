#include "onnx/operators/shared/formula.h"

const TeExpr *formula_number(Op *op, const TeExpr *x, TeOp how, double number) {
    return te_binary(op->arena, how, x, te_number(op->arena, x->type, number));
}

const TeExpr *formula_product(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_MUL, a, b);
}

const TeExpr *formula_square(Op *op, const TeExpr *x) {
    return formula_product(op, x, x);
}

const TeExpr *formula_reciprocal(Op *op, const TeExpr *x) {
    return te_binary(op->arena, TE_DIV, te_number(op->arena, x->type, 1), x);
}

const TeExpr *formula_sign(Op *op, const TeExpr *x) {
    Arena *arena = op->arena;
    const TeExpr *others =
        te_select(arena, formula_number(op, x, TE_LT, 0), te_number(arena, x->type, -1), x);
    return te_select(arena, formula_number(op, x, TE_GT, 0), te_number(arena, x->type, 1), others);
}

Node *formula_map(Op *op, const TeExpr *(*formula)(Op *op, const TeExpr *x), const Node *x) {
    return op_map(op, &x->shape, formula(op, op_load(op, x)));
}

Node *formula_apply(Op *op, TeOp function, const Node *x) {
    return op_map(op, &x->shape, te_unary(op->arena, function, op_load(op, x)));
}

tn_status formula_build(Op *op) {
    op->outputs[0] = formula_map(op, op->row->formula, op->inputs[0]);
    return TN_OK;
}
