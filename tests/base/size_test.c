#include "base/integer.h"
#include "base/size_variant.h"
#include "tests/support/suite.h"

static const char *text_of(Size size) {
    static char text[256];
    g_autoptr(Arena) arena = arena_new();
    g_strlcpy(text, size_text(arena, size), sizeof text);
    return text;
}

static Size over(Size size, int64_t divisor) {
    return size_div(size, size_of(divisor));
}

START_TEST(equal_sizes_have_one_form) {
    Size h = size_named("h", 9), w = size_named("w", 7), half = size_plus(over(size_plus(h, -1), 2), 1);
    ck_assert_str_eq(text_of(half), "(h + 1) / 2");
    ck_assert_str_eq(text_of(size_plus(over(size_plus(half, -1), 2), 1)), "(h + 3) / 4");
    ck_assert_str_eq(text_of(size_times(over(size_times(h, -1), 2), -1)), "(h + 1) / 2");
    ck_assert_str_eq(text_of(over(size_plus(size_times(h, 6), 7), 3)), "2 * h + 2");
    ck_assert_str_eq(text_of(size_sub(size_of(3), size_times(half, 2))), "-2 * ((h + 1) / 2) + 3");
    ck_assert_str_eq(text_of(size_min(size_of(9), size_plus(h, 1))), "min(h, 8) + 1");
    ck_assert(size_equal(size_mul(size_plus(w, 1), h), size_add(h, size_mul(h, w))));
    ck_assert(size_is(size_mod(size_times(h, 4), size_of(2)), 0));
    ck_assert(size_equal(size_min(h, size_of(INT64_MAX)), h));
    ck_assert_int_eq(size_typical(size_mul(half, w)), 35);
}

START_TEST(ranges_and_rounding_give_proofs) {
    Size h = size_named("h", 9), length = size_of_symbol((SizeSymbol){"length", 1, 512, 9, 0});
    ck_assert(size_equal(size_min(length, size_of(512)), length));
    ck_assert(size_at_most(size_times(over(h, 2), 2), h));
    ck_assert(!size_at_most(h, size_times(over(h, 2), 2)));
    ck_assert(size_at_most(size_ceil_div(h, 16), size_times(size_ceil_div(h, 32), 2)));
    ck_assert(size_at_most(h, size_mul(h, length)));
    ck_assert(!size_at_most(length, size_mul(h, length)));
}

START_TEST(polynomials_divide_exactly_or_not_at_all) {
    Size h = size_named("h", 9), w = size_named("w", 7), row = size_times(size_plus(w, 2), 3), quotient;
    ck_assert(size_divide_exactly(size_mul(size_times(size_plus(h, -1), 4), row), row, &quotient));
    ck_assert_str_eq(text_of(quotient), "4 * h - 4");
    ck_assert(!size_divide_exactly(size_mul(h, w), row, &quotient));
    ck_assert(!size_divide_exactly(h, size_of(0), &quotient));
}

START_TEST(what_overflows_or_grows_too_long_is_invalid) {
    Size h = size_named("h", 9), power = h, sum = h;
    ck_assert(!size_is_valid(size_times(size_times(h, INT64_MAX), 2)));
    ck_assert(!size_is_valid(size_plus(size_of(INT64_MAX), 1)));
    ck_assert(!size_is_valid(size_div(size_of(INT64_MIN), size_of(-1))));
    for (int step = 0; step < 100; step++) {
        power = size_mul(power, h);
        sum = size_add(sum, size_div(sum, size_plus(h, step)));
    }
    ck_assert(!size_is_valid(power) && !size_is_valid(sum) && !size_at_most(power, power));
}

enum { POINTS = 24 };

/* A size, and its values at some points, computed apart from it. */
typedef struct {
    Size size;
    int64_t values[POINTS];
} Tracked;

static int64_t apply_to_numbers(int op, int64_t a, int64_t b) {
    const int64_t results[] = {a + b,     a - b,    a * b, b ? floor_div(a, b) : 0, b ? floor_mod(a, b) : 0,
                               MIN(a, b), MAX(a, b)};
    return results[op];
}

static Tracked random_size(GRand *random, const Tracked symbols[2], int depth) {
    static Size (*const OPERATIONS[])(Size, Size) = {size_add, size_sub, size_mul, size_div,
                                                     size_mod, size_min, size_max};
    int leaf = g_rand_int_range(random, 0, 4), op = g_rand_int_range(random, 0, G_N_ELEMENTS(OPERATIONS));
    if (depth <= 0 && leaf < 2)
        return symbols[leaf];
    Tracked result = {.size = size_of(g_rand_int_range(random, -3, 9))};
    for (int p = 0; p < POINTS; p++)
        result.values[p] = size_value(result.size);
    if (depth <= 0)
        return result;

    Tracked a = random_size(random, symbols, depth - 1), b = random_size(random, symbols, depth - 1 - leaf);
    result.size = OPERATIONS[op](a.size, b.size);
    for (int p = 0; p < POINTS; p++)
        result.values[p] = apply_to_numbers(op, a.values[p], b.values[p]);
    return result;
}

static int64_t by_steps(Size size, const Size symbols[2], const Size values[2]) {
    SizeStep step = size_last_step(size);
    if (step.op <= SIZE_SYMBOL)
        return size_value(size_substitute(size, 2, symbols, values));
    return size_value(size_apply(step.op, size_of(by_steps(step.operands[0], symbols, values)),
                                 size_of(by_steps(step.operands[1], symbols, values))));
}

START_TEST(random_sizes_keep_their_values_and_their_bounds) {
    enum { SEEDS = 1500 };
    int valid = 0;
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        Size names[] = {size_named("n", 5), size_of_symbol((SizeSymbol){"m", 1, 12, 5, 0})};
        Tracked symbols[] = {{.size = names[0]}, {.size = names[1]}};
        for (int p = 0; p < POINTS; p++) {
            symbols[0].values[p] = p;
            symbols[1].values[p] = g_rand_int_range(random, 1, 13);
        }

        Tracked tracked = random_size(random, symbols, 1 + (int)seed % 4);
        SizeBounds bounds = size_bounds(tracked.size);
        g_autoptr(GVariant) stored = g_variant_ref_sink(size_to_variant(tracked.size, names));
        if (!size_equal(size_from_variant(stored, names), tracked.size))
            ck_abort_msg("seed %u: %s is read back in another form", seed, text_of(tracked.size));
        valid += size_is_valid(tracked.size);
        for (int p = 0; p < POINTS && size_is_valid(tracked.size); p++) {
            Size values[] = {size_of(symbols[0].values[p]), size_of(symbols[1].values[p])};
            int64_t wanted = tracked.values[p];
            if (!size_is(size_substitute(tracked.size, 2, names, values), wanted) || wanted < bounds.low ||
                wanted > bounds.high || (p == 7 && by_steps(tracked.size, names, values) != wanted))
                ck_abort_msg("seed %u: %s at n = %d", seed, text_of(tracked.size), p);
        }
    }
    ck_assert_int_gt(valid, SEEDS * 9 / 10);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, equal_sizes_have_one_form);
    tcase_add_test(tests, ranges_and_rounding_give_proofs);
    tcase_add_test(tests, polynomials_divide_exactly_or_not_at_all);
    tcase_add_test(tests, what_overflows_or_grows_too_long_is_invalid);
    tcase_add_test(tests, random_sizes_keep_their_values_and_their_bounds);
}
