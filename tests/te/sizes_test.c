/* Open sizes in the tensor language: their text, their keys, and the conditions on them. */
#include "te/canonical.h"
#include "te/eval.h"
#include "te/oracle.h"
#include "te/text.h"
#include "te/verify.h"
#include "tests/support/suite.h"

#include <math.h>
#include <string.h>

static const TeProgram *parsed(Arena *arena, const char *text) {
    TeProgram *program = NULL;
    Error err;
    ASSERT_OK(te_parse(arena, text, "test", &program, &err));
    return program;
}

START_TEST(sizes_print_as_they_parse) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = te_print(
        arena,
        parsed(arena, "input x: f32[rows, 2 * n]\n"
                      "output y[i:(rows - 1) / 2 + 1] = (sum(k:n + n) x[i * 2, n * 2 - 1 - k]) / f32(n)"));
    ck_assert_str_eq(text, "size n, rows\n"
                           "input x: f32[rows, 2 * n]\n"
                           "y_sum[i:(rows + 1) / 2] = sum(k:2 * n) x[i * 2, (2 * n - 1) - k]\n"
                           "output y[i:(rows + 1) / 2] = y_sum[i] / f32(n)\n");
    ck_assert_str_eq(te_print(arena, parsed(arena, text)), text);
}

START_TEST(a_key_ignores_the_names_and_typical_values_of_sizes) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *one = parsed(arena, "input x: f32[z, a]\noutput y[i:z] = sum(k:a) x[i, k]");
    const TeProgram *other = parsed(arena, "input x: f32[m, n]\noutput y[i:m] = sum(k:n) x[i, k]");
    const TeProgram *square = parsed(arena, "input x: f32[n, n]\noutput y[i:n] = sum(k:n) x[i, k]");
    ck_assert_str_eq(te_key(arena, one),
                     te_key(arena, te_program_typically_at(arena, other, (int64_t[]){1, 9})));
    ck_assert_str_ne(te_key(arena, one), te_key(arena, square));

    TeOrigins origins;
    ck_assert_str_eq(te_key(arena, te_canonical(arena, one, &origins)), te_key(arena, one));
    ck_assert_str_eq(size_text(arena, origins.symbols.items[0]), "z");
    ck_assert_str_eq(size_text(arena, origins.symbols.items[1]), "a");
}

/* A stage over x[n] and z[m], and the margins of its conditions. */
static const char *const CONDITIONS[][2] = {
    {"y[i:n] = x[n - 1 - i]", ""},
    {"y[i:n] = x[0]", ""},
    {"y[i:n + 2] = select(i >= 1 && i < n + 1, x[i - 1], 0.0)", ""},
    {"y[i:(n + 1) / 2] = sum(r:3) select(2 * i + r >= 1 && 2 * i + r <= n, x[2 * i + r - 1], 0.0)", ""},
    {"y[i:n + m] = select(i < n, x[i], z[i - n])", ""},
    {"y[i:2 * n] = x[i / 2]", ""},
    {"y[] = select(n > 0, x[n - 1], 0.0)", ""},
    {"y[i:n] = x[i] + z[i]", "m - n"},
    {"y[] = x[3]", "n - 4"},
    {"y[i:m] = x[i % n]", "n - max(n, 1)"},
    {"y[i:n - 2] = sum(r:3) x[i + r]", "n - 2"},
};

START_TEST(what_is_not_proved_is_a_condition) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = arena_printf(arena, "input x: f32[n]\ninput z: f32[m]\noutput %s", CONDITIONS[_i][0]);
    g_autoptr(GArray) conditions = te_conditions(parsed(arena, text));
    ck_assert_int_le(conditions->len, 1);
    ck_assert_str_eq(conditions->len ? size_text(arena, g_array_index(conditions, TeCondition, 0).margin)
                                     : "",
                     CONDITIONS[_i][1]);
}

static const char *const REFUSED[][2] = {
    {"output y[i:n] = x[i + 1]", "index `i + 1` reaches n, and dimension 0 has extent n"},
    {"output y[i:n] = x[i64(f32(i) * 0.5)]", "cannot be shown to stay in range"},
    {"output y[i:k] = 0.0", "2:12: unknown size `k`"},
    {"output y[n:4] = 0.0", "`n` is a size, so it cannot name an axis"},
    {"output y[i:x[0]] = 0.0", "an extent is made of sizes"},
    {"output y[i:n - n] = 0.0", "an extent is at least 1, not 0"},
    {"output y[i:n * 9223372036854775807 * 2] = 0.0", "the extent is too large"},
    {"const w: f32[n]", "the shape of a `const` must be fixed"},
    {"output y[i:4, j:n] pitch 8 = 0.0", "its last extent must be fixed"},
};

START_TEST(bad_sizes_are_named) {
    g_autoptr(Arena) arena = arena_new();
    TeProgram *program;
    Error err;
    ck_assert_int_ne(
        te_parse(arena, arena_printf(arena, "input x: f32[n]\n%s", REFUSED[_i][0]), "test", &program, &err),
        TN_OK);
    ck_assert_msg(strstr(err.message, REFUSED[_i][1]), "%s", err.message);
}

START_TEST(a_reduction_over_nothing_gives_its_identity) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = parsed(arena, "input x: f32[2, n]\noutput y[i:2] = max(k:n) x[i, k]");
    float y[2] = {0};
    Error err;
    ASSERT_OK(te_evaluate(te_program_at(arena, program, (int64_t[]){0}), (void *[]){NULL, y}, &err));
    ck_assert(y[0] == -INFINITY && y[1] == -INFINITY);

    g_autoptr(Oracle) oracle = oracle_new((OracleRules){0});
    OracleTensor *arguments[] = {oracle_add_values(oracle, y), NULL};
    oracle_add_program(oracle, te_program_at(arena, program, (int64_t[]){0}), arguments);
    ck_assert(oracle_interval(oracle, arguments[1], 1).high.real == -INFINITY);
}

START_TEST(an_index_into_an_empty_tensor_fails) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = parsed(arena, "input x: f32[n]\ninput at: i64[]\noutput y[] = x[at[]]");
    void *arguments[] = {NULL, &(int64_t){0}, &(float){0}};
    Error err;
    ck_assert_int_ne(te_evaluate(te_program_at(arena, program, (int64_t[]){0}), arguments, &err), TN_OK);
    ck_assert_str_eq(err.message, "index 0 is out of range for dimension 0 of `x`, whose extent is 0");
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, sizes_print_as_they_parse);
    tcase_add_test(tests, a_key_ignores_the_names_and_typical_values_of_sizes);
    tcase_add_loop_test(tests, what_is_not_proved_is_a_condition, 0, G_N_ELEMENTS(CONDITIONS));
    tcase_add_loop_test(tests, bad_sizes_are_named, 0, G_N_ELEMENTS(REFUSED));
    tcase_add_test(tests, an_index_into_an_empty_tensor_fails);
    tcase_add_test(tests, a_reduction_over_nothing_gives_its_identity);
}
