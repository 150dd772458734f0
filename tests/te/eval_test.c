#include "te/eval.h"
#include "tests/te/support.h"

#include <math.h>

static const struct {
    const char *body;
    double expected[4];
} VALUES[] = {
    {"x[i] * 2 - 1", {-4, 0, 4, 5}},
    {"round(x[i])", {-2, 0, 2, 3}},
    {"(i - 2) / 2", {-1, -1, 0, 0}},
    {"(i - 2) % 3 + i / 0", {1, 2, 0, 1}},
    {"i8(x[i] * 100)", {-128, 50, 127, 127}},
    {"i8(i * 100)", {0, 100, -56, 44}},
    {"f32(f16(x[i] + 2048))", {2046, 2048, 2050, 2052}},
    {"max(sqrt(x[i] - 2.5) * 0, 1) != 1", {1, 1, 0, 0}},
    {"select(i < 1, 9, select(i < 3, x[i - 1], x[i - 3]))", {9, -1.5, 0.5, -1.5}},
    {"select(x[i] > 0, x[i64(x[i])], 7)", {7, -1.5, 2.5, 3}},
    {"prod(k:4) select(k <= i, x[k], 1)", {-1.5, -0.75, -1.875, -5.625}},
    {"x[i] - max(k:4) min(l:2) x[k] * f32(l + 1)", {-4.5, -2.5, -0.5, 0}},
    {"min(k:300) u8(k + i + 1) / 2 + 3", {3, 3, 3, 3}},
    {"sum(k:1001) select(k == 0, 16777216.0, 1)", {16778216, 16778216, 16778216, 16778216}},
};

START_TEST(values_are_right) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program =
        parse(arena, arena_printf(arena, "const x: f32[4] = [-1.5, 0.5, 2.5, 3]\noutput y[i:4] = %s",
                                  VALUES[_i].body));
    int output = program->count - 1;
    DType type = program->tensors[output].type;
    int64_t data[4];
    Error err;
    ASSERT_OK(te_evaluate(program, (void *[]){data}, &err));
    for (int i = 0; i < 4; i++)
        ck_assert_double_eq(dtype_to_double(type, dtype_load(type, data, i)), VALUES[_i].expected[i]);
}
END_TEST

/* Extents are such that batches of points end inside rows and inside reductions. */
START_TEST(convolution_matches_loops) {
    enum { WIDTH = 37, CHANNELS = 5, FILTERS = 11 };
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = parse(arena, "input x: f32[37, 5]\nconst w: f32[3, 5, 11]\n"
                                            "p[i:39, c:5] = select(i >= 1 && i < 38, x[i - 1, c], 0)\n"
                                            "output s[i:37, f:11] = sum(r:3, c:5) p[i + r, c] * w[r, c, f]\n"
                                            "output y[f:11, i:37] = max(s[i, f], 0)");
    float x[WIDTH][CHANNELS], w[3][CHANNELS][FILTERS], s[WIDTH][FILTERS], y[FILTERS][WIDTH];
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    for (int i = 0; i < WIDTH * CHANNELS; i++)
        dtype_store(DTYPE_F32, x, i, (Scalar){.real = g_rand_int_range(random, -9, 10)});
    for (int i = 0; i < 3 * CHANNELS * FILTERS; i++)
        dtype_store(DTYPE_F32, w, i, (Scalar){.real = g_rand_int_range(random, -9, 10)});
    Error err;
    ASSERT_OK(te_evaluate(program, (void *[]){x, w, s, y}, &err));
    for (int n = 0; n < WIDTH * FILTERS; n++) {
        int i = n / FILTERS, f = n % FILTERS;
        float sum = 0;
        for (int at = MAX(i - 1, 0); at <= MIN(i + 1, WIDTH - 1); at++)
            for (int c = 0; c < CHANNELS; c++)
                sum += x[at][c] * w[at - i + 1][c][f];
        ck_assert_float_eq(s[i][f], sum);
        ck_assert_float_eq(y[f][i], fmaxf(sum, 0));
    }
}
END_TEST

START_TEST(loaded_indices_are_checked) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = parse(arena, "input x: f32[2]\ninput at: i32[2]\noutput y[i:2] = x[at[i]]");
    float x[2] = {5, 6}, y[2];
    void *arguments[] = {x, (int32_t[]){1, _i ? -1 : 2}, y};
    Error err;
    ASSERT_FAILS(te_evaluate(program, arguments, &err), "out of range for dimension 0 of `x`");
}
END_TEST

/* A factor of 1 after the product makes the interpreter take it. */
static const char *const PRODUCTS[] = {
    "y[i:5, j:19] = sum(k:20) a[i, k] * b[k, j]",
    "y[i:3, j:9] = sum(r:3, s:2, k:4) a[i * 2 + r, j + s + 1] * b[19 - k * 3 - r, 18 - j]",
    "y[j:8] = sum(k:20) a[k, k] * a[3, j]",
    "y[i:2, j:17] = sum(k:6) a[i, k + j / 2] * b[2 * k, j]",
};

START_TEST(sums_of_products_have_the_interpreters_bits) {
    enum { SIDE = 20, ELEMENTS = SIDE * SIDE };
    g_autoptr(Arena) arena = arena_new();
    const char *text =
        arena_printf(arena, "input a: f32[20, 20]\ninput b: f32[20, 20]\noutput %s", PRODUCTS[_i]);
    const TeProgram *program = parse(arena, text);
    float a[ELEMENTS], b[ELEMENTS], y[ELEMENTS], interpreted[ELEMENTS];
    for (int e = 0; e < ELEMENTS; e++) {
        a[e] = sinf((float)e);
        b[e] = 1e3F * cosf((float)(e * e));
    }
    void *arguments[] = {a, b, y};
    Error err;
    ASSERT_OK(te_evaluate(program, arguments, &err));
    ASSERT_OK(
        te_evaluate(parse(arena, arena_printf(arena, "%s * 1", text)), (void *[]){a, b, interpreted}, &err));
    for (int64_t e = 0; e < te_fixed_elements(&program->tensors[2]); e++)
        ck_assert_float_eq(y[e], interpreted[e]);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, values_are_right, 0, G_N_ELEMENTS(VALUES));
    tcase_add_test(tests, convolution_matches_loops);
    tcase_add_loop_test(tests, loaded_indices_are_checked, 0, 2);
    tcase_add_loop_test(tests, sums_of_products_have_the_interpreters_bits, 0, G_N_ELEMENTS(PRODUCTS));
}
