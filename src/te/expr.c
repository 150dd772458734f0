#include "te/expr.h"

#include "te/scalar.h"

#include <assert.h>
#include <string.h>

enum { SIZE_CEILING = 1 << 24 };

static const TeOpInfo OPS[TE_OP_COUNT] = {
    [TE_LITERAL] = {"", 0, 0, TE_TAKES_ANY, false, 0},
    [TE_AXIS] = {"", 0, 0, TE_TAKES_ANY, false, 0},
    [TE_SIZE] = {"", 0, 0, TE_TAKES_ANY, false, 0},
    [TE_LOAD] = {"", 0, 0, TE_TAKES_INTEGER, false, 0},
    [TE_CAST] = {"", 1, 0, TE_TAKES_ANY, false, 1},
    [TE_SELECT] = {"select", 3, 0, TE_TAKES_ANY, false, 1},
    [TE_ADD] = {"+", 2, 5, TE_TAKES_NUMBER, false, 1},
    [TE_SUB] = {"-", 2, 5, TE_TAKES_NUMBER, false, 1},
    [TE_MUL] = {"*", 2, 6, TE_TAKES_NUMBER, false, 1},
    [TE_DIV] = {"/", 2, 6, TE_TAKES_NUMBER, false, 8},
    [TE_MOD] = {"%", 2, 6, TE_TAKES_INTEGER, false, 8},
    [TE_MIN] = {"min", 2, 0, TE_TAKES_NUMBER, false, 1},
    [TE_MAX] = {"max", 2, 0, TE_TAKES_NUMBER, false, 1},
    [TE_POW] = {"pow", 2, 0, TE_TAKES_FLOAT, false, 140},
    [TE_LT] = {"<", 2, 4, TE_TAKES_NUMBER, true, 1},
    [TE_LE] = {"<=", 2, 4, TE_TAKES_NUMBER, true, 1},
    [TE_GT] = {">", 2, 4, TE_TAKES_NUMBER, true, 1},
    [TE_GE] = {">=", 2, 4, TE_TAKES_NUMBER, true, 1},
    [TE_EQ] = {"==", 2, 3, TE_TAKES_ANY, true, 1},
    [TE_NE] = {"!=", 2, 3, TE_TAKES_ANY, true, 1},
    [TE_AND] = {"&&", 2, 2, TE_TAKES_BOOL, true, 1},
    [TE_OR] = {"||", 2, 1, TE_TAKES_BOOL, true, 1},
    [TE_NOT] = {"!", 1, 7, TE_TAKES_BOOL, true, 1},
    [TE_NEG] = {"-", 1, 7, TE_TAKES_NUMBER, false, 1},
    [TE_ABS] = {"abs", 1, 0, TE_TAKES_NUMBER, false, 1},
    [TE_FLOOR] = {"floor", 1, 0, TE_TAKES_FLOAT, false, 1},
    [TE_CEIL] = {"ceil", 1, 0, TE_TAKES_FLOAT, false, 1},
    [TE_ROUND] = {"round", 1, 0, TE_TAKES_FLOAT, false, 1},
    [TE_SQRT] = {"sqrt", 1, 0, TE_TAKES_FLOAT, false, 10},
    [TE_EXP] = {"exp", 1, 0, TE_TAKES_FLOAT, false, 16},
    [TE_LOG] = {"log", 1, 0, TE_TAKES_FLOAT, false, 30},
    [TE_TANH] = {"tanh", 1, 0, TE_TAKES_FLOAT, false, 32},
    [TE_ERF] = {"erf", 1, 0, TE_TAKES_FLOAT, false, 32},
    [TE_SIN] = {"sin", 1, 0, TE_TAKES_FLOAT, false, 20},
    [TE_COS] = {"cos", 1, 0, TE_TAKES_FLOAT, false, 20},
    [TE_EXPM1] = {"expm1", 1, 0, TE_TAKES_FLOAT, false, 32},
    [TE_LOG1P] = {"log1p", 1, 0, TE_TAKES_FLOAT, false, 48},
    [TE_ATAN] = {"atan", 1, 0, TE_TAKES_FLOAT, false, 32},
    [TE_FMOD] = {"fmod", 2, 0, TE_TAKES_FLOAT, false, 300},
    [TE_BIT_AND] = {"bit_and", 2, 0, TE_TAKES_INTEGER, false, 1},
    [TE_BIT_OR] = {"bit_or", 2, 0, TE_TAKES_INTEGER, false, 1},
    [TE_BIT_XOR] = {"bit_xor", 2, 0, TE_TAKES_INTEGER, false, 1},
    [TE_SHIFT_LEFT] = {"shift_left", 2, 0, TE_TAKES_INTEGER, false, 2},
    [TE_SHIFT_RIGHT] = {"shift_right", 2, 0, TE_TAKES_INTEGER, false, 2},
    [TE_BITCAST] = {"", 1, 0, TE_TAKES_ANY, false, 0},
};

const TeOpInfo *te_op_info(TeOp op) {
    return &OPS[op];
}

bool te_takes(TeOperands takes, DType type) {
    switch (takes) {
    case TE_TAKES_NUMBER: return type != DTYPE_BOOL;
    case TE_TAKES_FLOAT: return dtype_info(type)->is_float;
    case TE_TAKES_INTEGER: return type != DTYPE_BOOL && !dtype_info(type)->is_float;
    case TE_TAKES_BOOL: return type == DTYPE_BOOL;
    default: return true;
    }
}

bool te_can_bitcast(DType from, DType to) {
    return from != DTYPE_BOOL && to != DTYPE_BOOL && dtype_info(from)->bytes == dtype_info(to)->bytes;
}

static TeExpr *node_new(Arena *arena, TeOp op, DType type, int count, const TeExpr *const args[]) {
    TeExpr *node = arena_alloc(arena, 1, sizeof(TeExpr) + (size_t)count * sizeof(TeExpr *));
    node->op = op;
    node->type = type;
    node->count = count;
    node->size = 1;
    for (int i = 0; i < count; i++) {
        node->args[i] = args[i];
        node->axes |= args[i]->axes;
        node->has_load |= args[i]->has_load;
        node->has_size |= args[i]->has_size;
        node->size = MIN(node->size + args[i]->size, SIZE_CEILING);
    }
    return node;
}

const TeExpr *te_literal(Arena *arena, DType type, Scalar value) {
    TeExpr *node = node_new(arena, TE_LITERAL, type, 0, NULL);
    node->value = dtype_round(type, value);
    return node;
}

const TeExpr *te_number(Arena *arena, DType type, double value) {
    return te_literal(arena, type, te_scalar_cast(DTYPE_F64, type, (Scalar){.real = value}));
}

const TeExpr *te_index(Arena *arena, int64_t value) {
    return te_literal(arena, DTYPE_I64, (Scalar){.integer = value});
}

const TeExpr *te_size(Arena *arena, Size size) {
    if (size_is_fixed(size))
        return te_index(arena, size_value(size));
    TeExpr *node = node_new(arena, TE_SIZE, DTYPE_I64, 0, NULL);
    node->open = size;
    node->has_size = true;
    return node;
}

bool te_is_size(const TeExpr *expr, Size *size) {
    if (expr->op != TE_SIZE && (expr->op != TE_LITERAL || expr->type != DTYPE_I64))
        return false;
    *size = expr->op == TE_SIZE ? expr->open : size_of(expr->value.integer);
    return true;
}

const TeExpr *te_axis(Arena *arena, int axis) {
    TeExpr *node = node_new(arena, TE_AXIS, DTYPE_I64, 0, NULL);
    node->index = axis;
    node->axes = 1U << axis;
    return node;
}

const TeExpr *te_load(Arena *arena, int tensor, DType type, int rank, const TeExpr *const indices[]) {
    for (int d = 0; d < rank; d++)
        assert(indices[d]->type == DTYPE_I64);
    TeExpr *node = node_new(arena, TE_LOAD, type, rank, indices);
    node->index = tensor;
    node->has_load = true;
    return node;
}

const TeExpr *te_cast(Arena *arena, DType type, const TeExpr *value) {
    if (value->type == type)
        return value;
    if (value->op == TE_LITERAL)
        return te_literal(arena, type, te_scalar_cast(value->type, type, value->value));
    return node_new(arena, TE_CAST, type, 1, &value);
}

/* A literal is not folded, since a literal NaN has no payload. */
const TeExpr *te_bitcast(Arena *arena, DType type, const TeExpr *value) {
    assert(te_can_bitcast(value->type, type));
    return value->type == type ? value : node_new(arena, TE_BITCAST, type, 1, &value);
}

const TeExpr *te_unary(Arena *arena, TeOp op, const TeExpr *value) {
    assert(OPS[op].arity == 1 && op != TE_CAST && op != TE_BITCAST);
    if (value->op == TE_LITERAL)
        return te_literal(arena, value->type, te_scalar_apply(op, value->type, value->value, value->value));
    if (value->op == TE_SIZE && (op == TE_NEG || op == TE_ABS)) {
        const TeExpr *negated = te_binary(arena, TE_SUB, te_index(arena, 0), value);
        return op == TE_NEG ? negated : te_binary(arena, TE_MAX, value, negated);
    }
    return node_new(arena, op, value->type, 1, &value);
}

static bool is_integer(const TeExpr *expr, int64_t value) {
    return expr->op == TE_LITERAL && !dtype_info(expr->type)->is_float && expr->value.integer == value;
}

/* The operand that an identity of integers or of logic leaves, or null. */
static const TeExpr *fold_identity(TeOp op, const TeExpr *left, const TeExpr *right) {
    bool keeps_on_zero = op == TE_ADD || op == TE_OR, keeps_on_one = op == TE_MUL || op == TE_AND;
    if (((keeps_on_zero || op == TE_SUB) && is_integer(right, 0)) ||
        ((keeps_on_one || op == TE_DIV) && is_integer(right, 1)) || (keeps_on_one && is_integer(left, 0)) ||
        (op == TE_OR && is_integer(left, 1)))
        return left;
    if ((keeps_on_zero && is_integer(left, 0)) || (keeps_on_one && is_integer(left, 1)) ||
        (keeps_on_one && is_integer(right, 0)) || (op == TE_OR && is_integer(right, 1)))
        return right;
    return NULL;
}

/* 1 or 0 if a comparison has that value for all values of the symbols; otherwise -1. */
static int compare_sizes(TeOp op, Size a, Size b) {
    bool can_be_less = !size_at_most(b, a), can_be_greater = !size_at_most(a, b);
    bool can_be_equal = !size_at_most(size_plus(a, 1), b) && !size_at_most(size_plus(b, 1), a);
    bool wants_less = op == TE_LT || op == TE_LE || op == TE_NE;
    bool wants_greater = op == TE_GT || op == TE_GE || op == TE_NE;
    bool wants_equal = op == TE_LE || op == TE_GE || op == TE_EQ;

    bool can_hold =
        (can_be_less && wants_less) || (can_be_greater && wants_greater) || (can_be_equal && wants_equal);
    bool can_fail =
        (can_be_less && !wants_less) || (can_be_greater && !wants_greater) || (can_be_equal && !wants_equal);
    return can_hold && can_fail ? -1 : can_hold;
}

/* Null unless both operands are sizes, and the result is a size or a known truth value. */
static const TeExpr *fold_sizes(Arena *arena, TeOp op, const TeExpr *left, const TeExpr *right) {
    static Size (*const ARITHMETIC[TE_OP_COUNT])(Size, Size) = {
        [TE_ADD] = size_add, [TE_SUB] = size_sub, [TE_MUL] = size_mul, [TE_DIV] = size_div,
        [TE_MOD] = size_mod, [TE_MIN] = size_min, [TE_MAX] = size_max};
    Size a, b;
    if (!te_is_size(left, &a) || !te_is_size(right, &b))
        return NULL;
    if (OPS[op].gives_bool) {
        int truth = compare_sizes(op, a, b);
        return truth < 0 ? NULL : te_number(arena, DTYPE_BOOL, truth);
    }
    Size result = ARITHMETIC[op] ? ARITHMETIC[op](a, b) : size_invalid();
    return size_is_valid(result) ? te_size(arena, result) : NULL;
}

const TeExpr *te_binary(Arena *arena, TeOp op, const TeExpr *left, const TeExpr *right) {
    assert(OPS[op].arity == 2 && left->type == right->type);
    DType type = OPS[op].gives_bool ? DTYPE_BOOL : left->type;
    if (left->op == TE_LITERAL && right->op == TE_LITERAL)
        return te_literal(arena, type, te_scalar_apply(op, left->type, left->value, right->value));
    if (op == TE_MOD && is_integer(right, 1))
        return te_number(arena, type, 0);
    const TeExpr *folded = fold_identity(op, left, right);
    if (!folded && (left->op == TE_SIZE || right->op == TE_SIZE))
        folded = fold_sizes(arena, op, left, right);
    return folded ? folded : node_new(arena, op, type, 2, (const TeExpr *[]){left, right});
}

const TeExpr *te_select(Arena *arena, const TeExpr *condition, const TeExpr *yes, const TeExpr *no) {
    assert(condition->type == DTYPE_BOOL && yes->type == no->type);
    if (condition->op == TE_LITERAL)
        return condition->value.integer ? yes : no;
    return node_new(arena, TE_SELECT, yes->type, 3, (const TeExpr *[]){condition, yes, no});
}

bool te_equal(const TeExpr *a, const TeExpr *b) {
    if (a == b)
        return true;
    if (a->op != b->op || a->type != b->type || a->index != b->index || a->size != b->size ||
        a->count != b->count || a->value.integer != b->value.integer || !size_equal(a->open, b->open))
        return false;
    for (int i = 0; i < a->count; i++)
        if (!te_equal(a->args[i], b->args[i]))
            return false;
    return true;
}

const TeExpr *te_with_arguments(Arena *arena, const TeExpr *expr, const TeExpr *const args[]) {
    switch (expr->op) {
    case TE_LOAD: return te_load(arena, expr->index, expr->type, expr->count, args);
    case TE_CAST: return te_cast(arena, expr->type, args[0]);
    case TE_BITCAST: return te_bitcast(arena, expr->type, args[0]);
    case TE_SELECT: return te_select(arena, args[0], args[1], args[2]);
    default:
        return expr->count == 1 ? te_unary(arena, expr->op, args[0])
                                : te_binary(arena, expr->op, args[0], args[1]);
    }
}

static const TeExpr *rewrite(Arena *arena, const TeExpr *expr, bool needs_load, TeVisitor *visit,
                             void *context) {
    const TeExpr *args[SHAPE_MAX_RANK];
    args[0] = args[1] = args[2] = expr;
    bool changed = false;
    for (int i = 0; i < expr->count; i++) {
        bool is_skipped = needs_load && !expr->args[i]->has_load;
        args[i] = is_skipped ? expr->args[i] : rewrite(arena, expr->args[i], needs_load, visit, context);
        changed |= args[i] != expr->args[i];
    }
    if (!changed)
        return visit(expr, context);
    const TeExpr *rebuilt = te_with_arguments(arena, expr, args);
    /* Folding may hand back an argument, which has had its visit. */
    for (int i = 0; i < expr->count; i++)
        if (rebuilt == args[i])
            return rebuilt;
    return visit(rebuilt, context);
}

const TeExpr *te_rewrite(Arena *arena, const TeExpr *expr, TeVisitor *visit, void *context) {
    return rewrite(arena, expr, false, visit, context);
}

const TeExpr *te_rewrite_loads(Arena *arena, const TeExpr *expr, TeVisitor *visit, void *context) {
    return rewrite(arena, expr, true, visit, context);
}

static const TeExpr *replace_axis(const TeExpr *node, void *values) {
    return node->op == TE_AXIS ? ((const TeExpr *const *)values)[node->index] : node;
}

const TeExpr *te_substitute(Arena *arena, const TeExpr *expr, const TeExpr *const values[]) {
    return te_rewrite(arena, expr, replace_axis, (void *)values);
}

typedef struct {
    Arena *arena;
    int count;
    const Size *symbols, *values;
} SizeSubstitution;

static const TeExpr *substitute_sizes(const SizeSubstitution *change, const TeExpr *expr) {
    if (expr->op == TE_SIZE)
        return te_size(change->arena,
                       size_substitute(expr->open, change->count, change->symbols, change->values));
    if (!expr->has_size)
        return expr;
    const TeExpr *args[SHAPE_MAX_RANK] = {expr, expr, expr};
    for (int i = 0; i < expr->count; i++)
        args[i] = substitute_sizes(change, expr->args[i]);
    return te_with_arguments(change->arena, expr, args);
}

const TeExpr *te_substitute_sizes(Arena *arena, const TeExpr *expr, int count, const Size symbols[],
                                  const Size values[]) {
    return substitute_sizes(&(SizeSubstitution){arena, count, symbols, values}, expr);
}
