#include "base/file.h"
#include "tests/te/support.h"

#include <math.h>

#define DECLARATIONS "input a: f32[8]\ninput m: f32[8, 4]\ninput q: i8[8]\ninput h: f16[8]\n"

/* What follows DECLARATIONS, as written and as printed; null where they are the same. */
static const char *const PRINTED[][2] = {
    {"output y[i:8] = sum(k:4) m[i, k] + a[i]\n", NULL},
    {"output y[] = max(i:8, k:4) max(m[i, k], -inf)\n", NULL},
    {"output y[i:8] = a[i] - (a[i] - 1.0) / -(a[i] * 0.1)\n", NULL},
    {"output y[i:8] = !(i < 2 || i > 5) && a[i] != nan\n", NULL},
    {"output y[i:8] = max(q[i], -128)\n", NULL},
    {"output y[i:8] = select(i < 2, h[i], 0.5)\n", NULL},
    {"output y[] = u64(18446744073709551615)\n", NULL},
    {"output y[] = i64(-9223372036854775808)\n", NULL},
    {"const b: bool[2] = [true, false]\noutput y[i:2] = b[i]\n", NULL},
    {"input input: f32[]\noutput max[] = input[]\ninf[] = max[]\noutput[] = -inf[]\n", NULL},
    {"output y[i:8] = as_f32(bit_xor(as_i32(a[i]), as_i32(f32(-0.0))))\n", NULL},
    {"output y[i:8] = shift_left(as_u16(h[i]), 3)\n", NULL},
    {"output y[i:8]=((a[i]))*2+(1/4)", "output y[i:8] = a[i] * 2.0 + 0.25\n"},
    {"output y[i:8] = a[i] * select(i < 2, 1, .5e1)",
     "output y[i:8] = a[i] * select(i < 2, f32(1.0), 5.0)\n"},
    {"output y[i:8] = f64(a[i]) * 0.1 + f64(i32(2.7))", "output y[i:8] = f64(a[i]) * 0.1 + 2.0\n"},
    {"output y[i:8] = a[q[i]]", "output y[i:8] = a[i64(q[i])]\n"},
    {"output y[i:8] = # first\r\n  a[i]\r\n  + 1 # caf\xC3\xA9\r\n\r\n", "output y[i:8] = a[i] + 1.0\n"},
    {"const b: f32[2, 2] = [1, -0.0,\n 1/2, -2,]\noutput y[] = b[0, 1]",
     "const b: f32[2, 2] = [1.0, -0.0, 0.5, -2.0]\noutput y[] = b[0, 1]\n"},
    {"output y[] = sum(i:8) sum(k:4) m[i, k]", "output y[] = sum(i:8, k:4) m[i, k]\n"},
    {"output y[j:3, i:8] = a[i] / sum(k:4) m[i, k]",
     "y_sum[i:8] = sum(k:4) m[i, k]\noutput y[j:3, i:8] = a[i] / y_sum[i]\n"},
    {"output y[] = max(i:8) prod(k:4) m[i, k]\ny_prod[] = y[]",
     "y_2_prod[i:8] = prod(k:4) m[i, k]\noutput y[] = max(i:8) y_2_prod[i]\ny_prod[] = y[]\n"},
    {"output y[i:8] = select(i < 1, 0, sum(k:4) m[i, k])",
     "y_sum[i:8] = sum(k:4) m[i, k]\noutput y[i:8] = select(i < 1, 0.0, y_sum[i])\n"},
    {"output y[i:9] = select(i < 1, 0, sum(k:4) m[i - 1, k])",
     "y_sum[i:9] = sum(k:4) select(i < 1, 0.0, m[i - 1, k])\noutput y[i:9] = select(i < 1, 0.0, y_sum[i])\n"},
};

START_TEST(prints_as_expected) {
    g_autoptr(Arena) arena = arena_new();
    const char *expected = arena_printf(arena, DECLARATIONS "%s", PRINTED[_i][PRINTED[_i][1] != NULL]);
    ck_assert_str_eq(te_print(arena, parse(arena, arena_printf(arena, DECLARATIONS "%s", PRINTED[_i][0]))),
                     expected);
    ck_assert_str_eq(te_print(arena, parse(arena, expected)), expected);
}
END_TEST

static const char *const REFUSED[][2] = {
    {"", "test.te:4:16: the program has no output"},
    {"output y[i:8] = a[i] +\n\n", "5:23: expected a value, but the text ends"},
    {"output y[i:8] = a[i] a[i]", "5:22: expected an operator or the end of the line, found `a`"},
    {"\r\noutput y[i:8] = b[i]", "6:17: unknown tensor `b`"},
    {"output y[i:8] = y[i]", "5:17: unknown tensor `y`"},
    {"output y[i:8] = a[j]", "5:19: unknown axis `j`"},
    {"output y[i:8] = (sum(k:4) m[i, k]) + a[k]", "5:40: unknown axis `k`"},
    {"output y[i:8] = a", "5:17: tensor `a` needs indices"},
    {"output y[i:8] = m[i]", "5:17: `m` has rank 2, but is given 1 index"},
    {"output y[i:8] = a[a[i]]", "5:19: an index must be an integer, not f32"},
    {"output y[i:8] = a[i] * i", "5:22: `*` mixes f32 and i64"},
    {"output y[i:8] = i * 0.5", "5:21: 0.5 is not a whole number"},
    {"output y[i:8] = q[i] + 128", "5:24: 128 does not fit in i8"},
    {"output y[i:8] = u8(q[i]) + -1", "-1 does not fit in u8"},
    {"output y[i:8] = i + 9223372036854775808", "does not fit in i64"},
    {"output y[i:8] = a[i] + 1e39", "1e39 does not fit in f32"},
    {"output y[i:8] = a[i] + 1.0f", "5:24: `1.0f` is not a number"},
    {"output y[i:8] = h[i] + h[i]", "5:22: `+` is not defined on f16"},
    {"output y[] = sum(i:8) a[i] > 0", "5:14: `sum` is not defined on bool"},
    {"output y[i:8] = select(i, 1, 2)", "5:24: a condition must be bool, not i64"},
    {"output y[i:8] = relu(a[i])", "5:17: unknown function `relu`"},
    {"output y[i:8] = as_f64(a[i])", "5:17: `as_f64` is not defined on f32"},
    {"output y[i:8] = bit_or(a[i], a[i])", "5:17: `bit_or` is not defined on f32"},
    {"output y[] = mean(i:8) a[i]", "5:14: unknown reducer `mean`"},
    {"output y[i:8] = max(a[i])", "5:17: `max` takes 2 arguments, not 1"},
    {"output y[i:8] = sum(i:8) a[i]", "5:21: axis `i` is already declared"},
    {"output y[i] = a[i]", "5:11: expected `:` and the axis's extent"},
    {"output y[i:0] = 1", "5:12: an extent is between 1 and"},
    {"output a[i:8] = 1", "5:8: `a` is already defined"},
    {"input b: float[3]", "5:10: expected a type"},
    {"input b: f32[1000000, 1000000]", "5:7: the tensor has more than the limit"},
    {"input b: f32[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]", "more dimensions than the limit of 12"},
    {"const b: f32[3] = [1, 2]", "5:7: `b` has 3 elements, but 2 values"},
    {"const b: f32[1] = [a[0]]", "5:20: expected a constant of type f32"},
    {"output y[i:8] = a[i] \xE2\x88\x92 1", "5:22: unexpected character U+2212"},
    {"output y[i:9] = a[i]", "5:8: `y`: reads outside `a`: index `i` is 8 at i = 8"},
};

START_TEST(errors_name_the_place_and_cause) {
    g_autoptr(Arena) arena = arena_new();
    Error err;
    TeProgram *program = NULL;
    const char *text = arena_printf(arena, DECLARATIONS "%s", REFUSED[_i][0]);
    ASSERT_FAILS(te_parse(arena, text, "test.te", &program, &err), REFUSED[_i][1]);
}
END_TEST

START_TEST(depth_and_size_are_limited) {
    static const char *const REPEATED[][2] = {
        {"(", "nested"}, {"-", "nested"}, {"abs(", "nested"}, {"i + ", "too large"}};
    for (size_t r = 0; r < G_N_ELEMENTS(REPEATED); r++) {
        g_autoptr(Arena) arena = arena_new();
        g_autoptr(GString) text = g_string_new("output y[i:8] = ");
        for (int i = 0; i < 50000; i++)
            g_string_append(text, REPEATED[r][0]);
        Error err;
        TeProgram *program = NULL;
        ASSERT_FAILS(te_parse(arena, text->str, "test.te", &program, &err), REPEATED[r][1]);
    }
}
END_TEST

START_TEST(every_prefix_parses_or_has_a_located_error) {
    for (size_t p = 0; p < G_N_ELEMENTS(PRINTED); p++) {
        g_autoptr(Arena) arena = arena_new();
        const char *text = arena_printf(arena, DECLARATIONS "%s", PRINTED[p][0]);
        for (int length = 0; text[length]; length++) {
            Error err;
            TeProgram *program = NULL;
            if (te_parse(arena, arena_printf(arena, "%.*s", length, text), "x", &program, &err) != TN_OK)
                ck_assert_msg(g_regex_match_simple("^x:\\d+:\\d+: .", err.message, 0, 0), "%s", err.message);
        }
    }
}
END_TEST

static void assert_round_trip(Arena *arena, const TeExpr *body) {
    const char *text = te_print(arena, program_of(arena, 3, 3, body));
    ck_assert_msg(te_equal(parse(arena, text)->tensors[0].body, body), "%s", text);
}

START_TEST(random_expressions_round_trip) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 2000; i++) {
        g_autoptr(Arena) arena = arena_new();
        assert_round_trip(arena, random_index(arena, random, 4));
    }
}
END_TEST

START_TEST(random_literals_round_trip) {
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_autoptr(Arena) arena = arena_new();
    for (int i = 0; i < 400; i++) {
        uint32_t bits[2] = {g_rand_int(random), g_rand_int(random)};
        Scalar value = dtype_load(_i, bits, 0);
        if (!isnan(dtype_to_double(_i, value)))
            assert_round_trip(arena, te_literal(arena, _i, value));
    }
}
END_TEST

/* The manual's code blocks that name no language are programs. */
START_TEST(the_manuals_examples_parse) {
    g_autoptr(Arena) arena = arena_new();
    Error err;
    const char *manual = NULL;
    ASSERT_OK(file_read_text(arena, SOURCE_ROOT "/docs/tensor-expressions.md", &manual, &err));
    g_auto(GStrv) pieces = g_strsplit(manual, "```", -1);
    int examples = 0;
    for (guint i = 1; i < g_strv_length(pieces); i += 2)
        if (pieces[i][0] == '\n')
            examples += parse(arena, pieces[i]) != NULL;
    ck_assert_int_ge(examples, 3);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_manuals_examples_parse);
    tcase_add_loop_test(tests, prints_as_expected, 0, G_N_ELEMENTS(PRINTED));
    tcase_add_loop_test(tests, errors_name_the_place_and_cause, 0, G_N_ELEMENTS(REFUSED));
    tcase_add_test(tests, depth_and_size_are_limited);
    tcase_add_test(tests, every_prefix_parses_or_has_a_located_error);
    tcase_add_test(tests, random_expressions_round_trip);
    tcase_add_loop_test(tests, random_literals_round_trip, 0, DTYPE_COUNT);
}
