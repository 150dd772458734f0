#include "plan/size_program.h"
#include "tests/support/suite.h"

enum { SYMBOLS = 2 };

static Size random_size(GRand *random, const Size symbols[], int depth) {
    if (depth == 0)
        return g_rand_boolean(random) ? symbols[g_rand_int_range(random, 0, SYMBOLS)]
                                      : size_of(g_rand_int_range(random, -4, 9));
    Size left = random_size(random, symbols, depth - 1), right = random_size(random, symbols, depth - 1);
    return size_apply(g_rand_int_range(random, SIZE_SUM, SIZE_MAXIMUM + 1), left, right);
}

static SizeProgram *program_of(const Size symbols[]) {
    SizeProgram *program = size_program_new();
    for (int s = 0; s < SYMBOLS; s++)
        size_program_bind(program, symbols[s], size_program_given(program, 0, s));
    return program;
}

START_TEST(steps_give_the_values_of_random_sizes) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const Size symbols[] = {size_named("h", 8), size_named("w", 8)};
    g_autoptr(SizeProgram) program = program_of(symbols);
    for (int round = 0; round < 300; round++) {
        Size size = random_size(random, symbols, 3);
        if (!size_is_valid(size))
            continue;
        int step = size_program_add(program, size);
        int64_t h = g_rand_int_range(random, 0, 20), w = g_rand_int_range(random, 0, 20);
        g_autofree int64_t *values = size_program_values_at(program, (int64_t[]){h, w});
        ck_assert_int_eq(values[step], size_value(size_substitute(size, SYMBOLS, symbols,
                                                                  (Size[]){size_of(h), size_of(w)})));
    }
}
END_TEST

START_TEST(equal_steps_are_shared_and_numbers_fold) {
    const Size symbols[] = {size_named("h", 8), size_named("w", 8)};
    g_autoptr(SizeProgram) program = program_of(symbols);
    Size in_task = size_mul(size_named("n0", 1), size_named("n1", 1));
    ck_assert_int_eq(size_program_add(program, size_mul(symbols[0], symbols[1])),
                     size_program_add_in_task(program, in_task, (Size[]){symbols[1], symbols[0]}));
    ck_assert_int_eq(size_program_add_in_task(program, in_task, (Size[]){size_of(6), size_of(7)}),
                     size_program_number(program, 42));
}
END_TEST

START_TEST(an_overflow_saturates_and_is_noted) {
    const Size symbols[] = {size_named("h", 8), size_named("w", 8)};
    g_autoptr(SizeProgram) program = program_of(symbols);
    int area = size_program_add(program, size_mul(symbols[0], symbols[1])),
        noted = size_program_overflowed(program);
    g_autofree int64_t *small =
                           size_program_values_at(program, (int64_t[]){INT64_C(1) << 31, INT64_C(1) << 31}),
                       *large =
                           size_program_values_at(program, (int64_t[]){INT64_C(1) << 32, INT64_C(1) << 32});
    ck_assert(small[area] == INT64_C(1) << 62 && !small[noted]);
    ck_assert(large[area] == INT64_MAX && large[noted]);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, steps_give_the_values_of_random_sizes);
    tcase_add_test(tests, equal_steps_are_shared_and_numbers_fold);
    tcase_add_test(tests, an_overflow_saturates_and_is_noted);
}
