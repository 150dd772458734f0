/* Circular and hyperbolic functions and their inverses, in forms that keep their relative accuracy near zero
 * and near the ends of their domains, and that overflow only where the result does. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/formula.h"

#include <math.h>

/* From here on, x * x + 1 is x * x even in f64. */
static const double LARGE = 0x1p28;

static const TeExpr *call(Op *op, TeOp function, const TeExpr *x) {
    return te_unary(op->arena, function, x);
}

static const TeExpr *plus(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_ADD, a, b);
}

static const TeExpr *over(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_DIV, a, b);
}

static const TeExpr *one_plus(Op *op, const TeExpr *x) {
    return formula_number(op, x, TE_ADD, 1);
}

static const TeExpr *one_minus(Op *op, const TeExpr *x) {
    return te_binary(op->arena, TE_SUB, te_number(op->arena, x->type, 1), x);
}

static const TeExpr *halved(Op *op, const TeExpr *x) {
    return formula_number(op, x, TE_MUL, 0.5);
}

static const TeExpr *direct(Op *op, const TeExpr *x) {
    return call(op, op->row->te_op, x);
}

static const TeExpr *tangent(Op *op, const TeExpr *x) {
    return over(op, call(op, TE_SIN, x), call(op, TE_COS, x));
}

static const TeExpr *arc_sine(Op *op, const TeExpr *x) {
    const TeExpr *cosine = call(op, TE_SQRT, formula_product(op, one_minus(op, x), one_plus(op, x)));
    return call(op, TE_ATAN, over(op, x, cosine));
}

static const TeExpr *arc_cosine(Op *op, const TeExpr *x) {
    const TeExpr *half_tangent = call(op, TE_SQRT, over(op, one_minus(op, x), one_plus(op, x)));
    return formula_number(op, call(op, TE_ATAN, half_tangent), TE_MUL, 2);
}

/* 2 * sinh(x / 2) * cosh(x / 2) */
static const TeExpr *hyperbolic_sine(Op *op, const TeExpr *x) {
    double overflow = x->type == DTYPE_F32 ? 100 : 1000; /* of the result, but not yet of `growth` */
    const TeExpr *size = formula_number(op, call(op, TE_ABS, x), TE_MIN, overflow);
    const TeExpr *excess = call(op, TE_EXPM1, halved(op, size)), *growth = one_plus(op, excess);
    const TeExpr *sine = halved(op, plus(op, excess, over(op, excess, growth)));
    const TeExpr *result = formula_product(op, sine, plus(op, growth, formula_reciprocal(op, growth)));
    return formula_product(op, result, formula_sign(op, x));
}

static const TeExpr *hyperbolic_cosine(Op *op, const TeExpr *x) {
    const TeExpr *growth = call(op, TE_EXP, halved(op, call(op, TE_ABS, x)));
    const TeExpr *rising = formula_product(op, halved(op, growth), growth);
    return plus(op, rising, over(op, te_number(op->arena, x->type, 0.25), rising));
}

/* log(1 + excess), where that sum is 2 * x for a large x. */
static const TeExpr *area(Op *op, const TeExpr *x, const TeExpr *excess) {
    Arena *arena = op->arena;
    const TeExpr *is_large = formula_number(op, x, TE_GT, LARGE);
    return plus(op, call(op, TE_LOG1P, te_select(arena, is_large, formula_number(op, x, TE_SUB, 1), excess)),
                te_select(arena, is_large, te_number(arena, x->type, M_LN2), te_number(arena, x->type, 0)));
}

static const TeExpr *area_sine(Op *op, const TeExpr *x) {
    const TeExpr *size = call(op, TE_ABS, x), *square = formula_square(op, x);
    const TeExpr *excess =
        plus(op, size, over(op, square, one_plus(op, call(op, TE_SQRT, one_plus(op, square)))));
    return formula_product(op, area(op, size, excess), formula_sign(op, x));
}

static const TeExpr *area_cosine(Op *op, const TeExpr *x) {
    const TeExpr *above = formula_number(op, x, TE_SUB, 1);
    const TeExpr *root = formula_product(op, call(op, TE_SQRT, above), call(op, TE_SQRT, one_plus(op, x)));
    return area(op, x, plus(op, above, root));
}

static const TeExpr *area_tangent(Op *op, const TeExpr *x) {
    const TeExpr *size = call(op, TE_ABS, x);
    const TeExpr *twice = call(op, TE_LOG1P, over(op, plus(op, size, size), one_minus(op, size)));
    return formula_product(op, halved(op, twice), formula_sign(op, x));
}

const Operator TRIGONOMETRY_OPERATORS[] = {
    {"Acos", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = arc_cosine},
    {"Acosh", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = area_cosine},
    {"Asin", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = arc_sine},
    {"Asinh", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = area_sine},
    {"Atan", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .te_op = TE_ATAN, .formula = direct},
    {"Atanh", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = area_tangent},
    {"Cos", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .te_op = TE_COS, .formula = direct},
    {"Cosh", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = hyperbolic_cosine},
    {"Sin", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .te_op = TE_SIN, .formula = direct},
    {"Sinh", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = hyperbolic_sine},
    {"Tan", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = tangent},
    {"Tanh", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .te_op = TE_TANH, .formula = direct},
    {0},
};
