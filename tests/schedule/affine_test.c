#include "base/integer.h"
#include "schedule/loops/affine.h"
#include "te/scalar.h"
#include "tests/support/suite.h"

enum { AXES = 3, EXPRESSIONS = 3000 };

static const TeExpr *random_index(Arena *arena, GRand *random, int depth) {
    static const TeOp OPS[] = {TE_ADD, TE_ADD, TE_SUB, TE_MUL, TE_MUL, TE_DIV, TE_MOD, TE_MIN, TE_MAX};
    if (depth == 0)
        return te_axis(arena, g_rand_int_range(random, 0, AXES));
    TeOp op = OPS[g_rand_int_range(random, 0, G_N_ELEMENTS(OPS))];
    const TeExpr *right =
        te_index(arena, g_rand_int_range(random, op == TE_DIV || op == TE_MOD ? 1 : -4, 13));
    if ((op == TE_ADD || op == TE_SUB) && g_rand_int_range(random, 0, 4))
        right = random_index(arena, random, g_rand_int_range(random, 0, depth));
    return te_binary(arena, op, random_index(arena, random, depth - 1), right);
}

static int64_t evaluate_expr(const TeExpr *expr, const int64_t values[]) {
    if (expr->count == 0)
        return expr->op == TE_AXIS ? values[expr->index] : expr->value.integer;
    return te_scalar_apply(expr->op, DTYPE_I64, (Scalar){.integer = evaluate_expr(expr->args[0], values)},
                           (Scalar){.integer = evaluate_expr(expr->args[1], values)})
        .integer;
}

static int64_t evaluate(Affine a, const int64_t values[]) {
    int64_t sum = a.constant;
    for (int i = 0; i < a.count; i++) {
        const Symbol *symbol = a.terms[i].symbol;
        int64_t value =
            symbol->kind == SYMBOL_AXIS ? values[symbol->axis] : evaluate(symbol->derived.operand, values);
        if (symbol->kind == SYMBOL_QUOTIENT)
            value = floor_div(value, symbol->derived.divisor);
        else if (symbol->kind == SYMBOL_REMAINDER)
            value = floor_mod(value, symbol->derived.divisor);
        else if (symbol->kind == SYMBOL_CLAMP)
            value = CLAMP(value, symbol->range.low, symbol->range.high);
        sum += a.terms[i].factor * value;
    }
    return sum;
}

static void make_axes(Symbols *symbols, const int64_t extents[], Affine axes[]) {
    for (int axis = 0; axis < AXES; axis++) {
        Symbol *symbol = symbol_new_axis(symbols, axis, size_of(extents[axis]));
        symbol->depth = axis; /* as if each axis were one loop, the first outermost */
        axes[axis] = affine_symbol(symbols, symbol);
    }
}

START_TEST(forms_ranges_and_windows_hold_at_every_point) {
    static const int64_t EXTENTS[AXES] = {7, 3, 4};
    for (guint32 seed = 0; seed < EXPRESSIONS; seed++) {
        g_autoptr(Arena) arena = arena_new();
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        Symbols symbols = {.arena = arena};
        Affine axes[AXES], form, low;
        make_axes(&symbols, EXTENTS, axes);
        const TeExpr *expr = random_index(arena, random, 1 + (int)seed % 6);
        if (!affine_from_expr(&symbols, expr, axes, &form))
            ck_abort_msg("seed %u: no form", seed);
        int depth = (int)seed % AXES;
        int64_t span = affine_relax(&symbols, form, depth, &low);
        AffineRange range = affine_range(form);
        for (int point = 0; point < 7 * 3 * 4; point++) {
            int64_t values[AXES] = {point / 12, point / 4 % 3, point % 4}, outer[AXES] = {0};
            memcpy(outer, values, depth * sizeof values[0]);
            int64_t value = evaluate_expr(expr, values), start = evaluate(low, outer);
            if (evaluate(form, values) != value || value < range.low || value > range.high || value < start ||
                value > start + span)
                ck_abort_msg("seed %u, point %d", seed, point);
        }
    }
}

START_TEST(a_quotient_drops_the_lanes_of_one_group) {
    g_autoptr(Arena) arena = arena_new();
    Symbols symbols = {.arena = arena};
    Affine axes[AXES], form;
    make_axes(&symbols, (int64_t[]){12, 16, 1}, axes);
    const TeExpr *channel = te_binary(
        arena, TE_ADD, te_binary(arena, TE_MUL, te_axis(arena, 0), te_index(arena, 16)), te_axis(arena, 1));
    ck_assert(
        affine_from_expr(&symbols, te_binary(arena, TE_DIV, channel, te_index(arena, 48)), axes, &form));
    ck_assert(affine_depends_on(form, axes[0].terms[0].symbol));
    ck_assert(!affine_depends_on(form, axes[1].terms[0].symbol));
    ck_assert(!affine_from_expr(
        &symbols, te_binary(arena, TE_MUL, channel, te_index(arena, INT64_C(1) << 43)), axes, &form));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, forms_ranges_and_windows_hold_at_every_point);
    tcase_add_test(tests, a_quotient_drops_the_lanes_of_one_group);
}
