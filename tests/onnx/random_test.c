/* The statistics of the random operators. The evaluator's seed is fixed. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

#include <math.h>

enum { SAMPLES = 20000, MAX_STANDARD_ERRORS = 4 };

/* Each gives SAMPLES values. */
static const struct {
    const char *text;
    double mean, deviation, kurtosis, min, end;
} DISTRIBUTIONS[] = {
    {"y = RandomUniform shape=[100,200]", 0.5, 0.288675, 1.8, 0, 1},
    {"y = RandomUniform shape=[20000] low=-3.0 high=9.0 seed=7.0 dtype=11", 3, 3.464102, 1.8, -3, 9},
    {"y = RandomUniform shape=[20000] dtype=10", 0.5, 0.288675, 1.8, 0, 1},
    {"y = RandomUniform shape=[20000] low=4096.0 high=4097.0", 4096.5, 0.288675, 1.8, 4096, 4097},
    {"floats x 4x50x100; y = RandomUniformLike x; open x", 0.5, 0.288675, 1.8, 0, 1},
    {"y = RandomNormal shape=[200,100]", 0, 1, 3, -7, 7},
    {"floats x 20000; y = RandomNormalLike x mean=5.0 scale=2.0 dtype=11", 5, 2, 3, -13, 23},
    /* Neither two nodes nor two trips have anything in common. */
    {"a = RandomNormal shape=[20000] seed=1.0; b = RandomNormal shape=[20000] seed=1.0; y = Sub a b", 0,
     G_SQRT2, 3, -14, 14},
    {"ints n - 4; floats z - 0; ints s 1 20000; zeros = Expand z s; graph b i c v; r = RandomNormal shape=[20000]; w = Add v r; output c w; end;"
     "y = Loop n _ zeros body=@b",
     0, 2, 3, -28, 28},
    {"floats p - 0.2; ints s 1 20000; x = Expand p s; y = Bernoulli x", 0.2, 0.4, 3.25, 0, 2},
    {"floats p - 4; floats r - 0.2; bools t - 1; ints s 1 20000; x = Expand p s; y = Dropout x r t; given t",
     4, 2, 3.25, 0, 5.001},
    /* The chances are 1/4, 0, 1/2, 0 and 1/4. */
    {"floats x 1x5 1000,-inf,1000.693147,-inf,1000; y = Multinomial x sample_size=20000", 2, G_SQRT2, 2, 0,
     5},
    {"floats x 2x3 0,0,0,5,5,5; y = Multinomial x sample_size=10000 dtype=7; open x", 1, 0.816497, 1.5, 0, 3},
};

START_TEST(has_the_distribution) {
    g_autoptr(Arena) arena = arena_new();
    Tensor *y = NULL;
    Error err;
    ASSERT_OK(
        onnx_text_evaluate(arena, arena_printf(arena, "%s; output y", DISTRIBUTIONS[_i].text), &y, &err));
    ck_assert_int_eq(shape_elements(&y->shape), SAMPLES);

    double mean = 0, square = 0, fourth = 0, neighbours = 0, last = 0;
    for (int64_t i = 0; i < SAMPLES; i++) {
        double value = dtype_to_double(y->type, dtype_load(y->type, y->data, i));
        ck_assert_msg(value >= DISTRIBUTIONS[_i].min && value < DISTRIBUTIONS[_i].end, "%.9g is out of range",
                      value);
        double z = (value - DISTRIBUTIONS[_i].mean) / DISTRIBUTIONS[_i].deviation;
        mean += z / SAMPLES;
        square += z * z / SAMPLES;
        fourth += z * z * z * z / SAMPLES;
        neighbours += z * last / SAMPLES;
        last = z;
    }

    /* The factors are the deviations of the powers of a normal value, which has the largest. */
    double error = MAX_STANDARD_ERRORS / sqrt(SAMPLES);
    ck_assert_double_eq_tol(mean, 0, error);
    ck_assert_double_eq_tol(neighbours, 0, error);
    ck_assert_double_eq_tol(square, 1, 1.5 * error);
    ck_assert_double_eq_tol(fourth, DISTRIBUTIONS[_i].kurtosis, 10 * error);
}

static const Result RESULTS[] = {
    {"floats p 4 0,1,1,0; y = Bernoulli p dtype=9; given p", "bool[4]", "0 1 1 0"},
    {"floats x 3x3 0,-inf,-inf,-inf,7,-inf,-200,-200,0; y = Multinomial x sample_size=2; given x",
     "i32[3, 2]", "0 0 1 1 2 2"},
    {"floats x 2 3,4; floats r - 0.9; bools t - 0; y = Dropout x r t", "[2]", "3 4"},
    /* The mask tells what was kept. */
    {"floats x 4 1,2,3,4; floats r - 0.5; bools t - 1; d,m = Dropout x r t; k = Cast m to=1; s = Mul x k; h = Mul d r; y = Sub h s",
     "[4]", "0 0 0 0"},
    {"floats x 1x1 3; y = Multinomial x", "i32[1, 1]", "0"},
    {"floats x 1x2 nan,nan; y = Multinomial x; given x", "i32[1, 1]", "1"},
    {"y = RandomNormal shape=[2] mean=3.0 scale=0.0", "[2]", "3 3"},
    {"y = RandomUniform shape=[0,2]", "[0, 2]", ""},
};

static const Refusal REFUSALS[] = {
    {"y = RandomUniform", "it has no shape"},
    {"y = RandomNormal shape=[-1]", "negative"},
    {"ints x 1 1; y = RandomNormalLike x", "its dtype must be a float type"},
    {"floats x 3; y = Multinomial x", "must be a matrix"},
    {"floats x 1x3; y = Multinomial x dtype=1", "its dtype must be i32 or i64"},
};

START_TEST(gives_the_result) {
    check_result("", &RESULTS[_i]);
}

START_TEST(is_refused) {
    check_refusal("", &REFUSALS[_i]);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, has_the_distribution, 0, G_N_ELEMENTS(DISTRIBUTIONS));
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
}
