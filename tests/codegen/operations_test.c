/* Every operation and cast, on every type, at the values where they go wrong. */
#include "schedule/data/plain.h"
#include "te/scalar.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"

#include <float.h>
#include <math.h>

static const double REALS[] = {0,     1,    -1,         0.5,      -2.5,      1.5,   3.5,
                               127.9, -129, 255.5,      65520,    3e9,       -1e19, 2e19,
                               1e-40, 1e-7, 1.00390625, INFINITY, -INFINITY, NAN,   FLT_MAX};
static const int64_t INTEGERS[] = {0,         1,         -1,        2,         -2,       7,     -7,
                                   3,         127,       -128,      255,       1000,     32767, -32768,
                                   INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 16777217, 100,   -3};
enum { COUNT = G_N_ELEMENTS(REALS) };
_Static_assert(G_N_ELEMENTS(INTEGERS) == COUNT, "one shape serves all types");

static void *edge_values(Arena *arena, DType type) {
    void *data = ARENA_NEW(arena, int64_t, COUNT);
    for (int i = 0; i < COUNT; i++) {
        Scalar value =
            dtype_info(type)->is_float ? (Scalar){.real = REALS[i]} : (Scalar){.integer = INTEGERS[i]};
        dtype_store(type, data, i, type == DTYPE_BOOL ? (Scalar){.integer = i % 2} : value);
    }
    return data;
}

static bool accepts(TeOp op, DType type) {
    bool is_number = type != DTYPE_BOOL && type != DTYPE_F16 && type != DTYPE_BF16;
    switch (te_op_info(op)->takes) {
    case TE_TAKES_ANY: return is_number || type == DTYPE_BOOL;
    case TE_TAKES_NUMBER: return is_number;
    case TE_TAKES_FLOAT: return is_number && dtype_info(type)->is_float;
    case TE_TAKES_INTEGER: return is_number && !dtype_info(type)->is_float;
    default: return type == DTYPE_BOOL;
    }
}

static const char *spell(Arena *arena, TeOp op) {
    const TeOpInfo *info = te_op_info(op);
    if (info->arity == 1)
        return arena_printf(arena, "%s(x[j])", info->name);
    return info->precedence ? arena_printf(arena, "x[i] %s x[j]", info->name)
                            : arena_printf(arena, "%s(x[i], x[j])", info->name);
}

START_TEST(exact_operations_equal_the_evaluator) {
    g_autoptr(Arena) arena = arena_new();
    DType type = (DType)_i;
    const char *bodies[TE_OP_COUNT + 2 * DTYPE_COUNT + 2];
    int count = 0;
    for (TeOp op = TE_ADD; op <= TE_SQRT; op++)
        if (op != TE_POW && accepts(op, type))
            bodies[count++] = spell(arena, op);
    for (TeOp op = TE_FMOD; op <= TE_SHIFT_RIGHT; op++)
        if (accepts(op, type))
            bodies[count++] = spell(arena, op);
    for (DType to = 0; to < DTYPE_COUNT; to++) {
        bodies[count++] = arena_printf(arena, "%s(x[j])", dtype_info(to)->name);
        if (te_can_bitcast(type, to))
            bodies[count++] = arena_printf(arena, "as_%s(x[j])", dtype_info(to)->name);
    }
    bodies[count++] = "select(i < j, x[i], x[j])";
    if (accepts(TE_MAX, type))
        bodies[count++] = "min(max(x[j], 0), 6)";

    const char *text = arena_printf(arena, "input x: %s[%d]\n", dtype_info(type)->name, COUNT);
    for (int b = 0; b < count; b++)
        text = arena_printf(arena, "%soutput y%d[i:%d, j:%d] = %s\n", text, b, COUNT, COUNT, bodies[b]);
    void *inputs[TE_MAX_TENSORS] = {edge_values(arena, type)};
    KernelCase cases[2];
    for (int c = 0; c < 2; c++) {
        const char *stages = "";
        for (int b = 0; b < count; b++)
            stages = arena_printf(arena, "%s%s{\"stage\":\"y%d\",\"place\":\"root\",\"loops\":\"i:%d %s\"}",
                                  stages, b ? "," : "", b, COUNT, c ? "j:3 j:8:vector" : "j:21");
        cases[c] = (KernelCase){.program = parse_program(arena, text),
                                .schedule = arena_printf(arena, "{\"version\":1,\"stages\":[%s]}", stages),
                                .label = dtype_info(type)->name,
                                .inputs = inputs};
    }
    Target targets[] = {runnable_target("llvm-avx512"), runnable_target("llvm-avx2"), baseline_target()};
    for (size_t t = 0; t < G_N_ELEMENTS(targets); t++)
        check_kernels(&targets[t], cases, 2);
}

static void check_function(TeOp op, float x, float z, float actual) {
    double expected = te_scalar_apply(op, DTYPE_F64, (Scalar){.real = x}, (Scalar){.real = z}).real;
    bool is_close = op != TE_FMOD && isfinite(expected) &&
                    fabs(actual - expected) <= 4e-7 * fabs(expected) + FLT_TRUE_MIN;
    bool is_right = isnan(expected)
                        ? isnan(actual)
                        : (actual == (float)expected || is_close) && !signbit(actual) == !signbit(expected);
    if (!is_right)
        ck_abort_msg("%s of %.9g (and %.9g) is %.9g, not %.9g", te_op_info(op)->name, x, z, actual, expected);
}

enum { FUNCTION_SAMPLES = 1 << 19 };
static const TeOp FUNCTIONS[] = {TE_EXP, TE_LOG,  TE_TANH,  TE_ERF,   TE_SIN, TE_COS,
                                 TE_POW, TE_FMOD, TE_EXPM1, TE_LOG1P, TE_ATAN};

/* Across all bit patterns, so subnormals, infinities and NaNs too, after each pair of edge values. */
static void fill_arguments(float x[], float z[]) {
    for (uint32_t i = 0; i < FUNCTION_SAMPLES; i++) {
        memcpy(&x[i], &(uint32_t){i * 8191}, sizeof(float));
        memcpy(&z[i], &(uint32_t){i * 2654435761U}, sizeof(float));
        if (i % 2) /* an exponent with which the power is in range */
            z[i] = (float)(((int)(i % 281) - 150) / log2(fabs((double)x[i])));
        if (i % 4 == 1)
            z[i] = roundf(z[i]);
    }
    int count = 0;
    for (int i = 0; i < 2 * COUNT; i++) {
        for (int j = 0; j < COUNT; j++) {
            x[count] = (float)(i < COUNT ? REALS[i] : -REALS[i - COUNT]);
            z[count++] = (float)REALS[j];
        }
    }
    /* These are very close to multiples of pi / 2. */
    memcpy(&x[count], (float[]){0x1.f37c8ap95F, 0x1.f37c8ap96F, 0x1.47d0fep34F, 0x1.f9cbe2p7F},
           4 * sizeof(float));
}

START_TEST(functions_are_within_their_bound) {
    g_autoptr(Arena) arena = arena_new();
    TeOp op = FUNCTIONS[_i];
    float *x = ARENA_NEW(arena, float, 2 * FUNCTION_SAMPLES), *z = x + FUNCTION_SAMPLES;
    float *y = ARENA_NEW(arena, float, FUNCTION_SAMPLES);
    fill_arguments(x, z);
    KernelCase one = {
        .program =
            parse_program(arena, arena_printf(arena, "input x: f32[2, %d]\noutput y[j:%d] = %s(x[0, j]%s)",
                                              FUNCTION_SAMPLES, FUNCTION_SAMPLES, te_op_info(op)->name,
                                              te_op_info(op)->arity > 1 ? ", x[1, j]" : "")),
        .schedule =
            "{\"version\":1,\"stages\":[{\"stage\":\"y\",\"place\":\"root\",\"loops\":\"j:32768 j:16:vector\"}]}"};
    for (int t = 0; t < 2; t++) {
        Target target = runnable_target(t ? "llvm-avx2" : "llvm-avx512");
        run_kernel(&target, &one, (void *[]){x, y});
        for (int i = 0; i < FUNCTION_SAMPLES; i++)
            check_function(op, x[i], z[i], y[i]);
    }
}

static double exp_plus_one(double x) {
    return exp(x) + 1;
}

static double erf_plus_one(double x) {
    return erf(x) + 1;
}

static double exp_with_cutoff(double x) {
    return x < -80 ? 0 : exp(x);
}

static const struct {
    const char *text;
    double (*exact)(double);
    double relative, absolute;
} IDIOMS[] = {{"exp(x[j]) + 1.0", exp_plus_one, 4e-7, 0},
              {"erf(x[j]) + 1.0", erf_plus_one, 0, 3e-7},
              {"exp(select(x[j] < -80.0, -inf, x[j]))", exp_with_cutoff, 4e-7, 0}};

static void run_on_samples(const char *target_name, const char *body, float *x, float *y) {
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {
        .program = parse_program(arena, arena_printf(arena, "input x: f32[%d]\noutput y[j:%d] = %s",
                                                     FUNCTION_SAMPLES, FUNCTION_SAMPLES, body)),
        .schedule =
            "{\"version\":1,\"stages\":[{\"stage\":\"y\",\"place\":\"root\",\"loops\":\"j:32768 j:16:vector\"}]}"};
    Target target = runnable_target(target_name);
    run_kernel(&target, &one, (void *[]){x, y});
}

/* Each has code of its own. A GELU multiplies its result by x, so far to the left that must be exactly 0. */
START_TEST(idioms_are_within_their_bound) {
    g_autoptr(Arena) arena = arena_new();
    float *x = ARENA_NEW(arena, float, FUNCTION_SAMPLES), *y = ARENA_NEW(arena, float, FUNCTION_SAMPLES);
    fill_arguments(x, y);
    run_on_samples("llvm-avx2", IDIOMS[_i].text, x, y);
    for (int i = 0; i < FUNCTION_SAMPLES; i++) {
        double expected = IDIOMS[_i].exact(x[i]);
        double bound =
            IDIOMS[_i].relative * expected + (x[i] < -4 ? 2e-8 * (y[i] == 0) : IDIOMS[_i].absolute);
        bool is_close = isfinite(expected) && fabs(y[i] - expected) <= bound;
        if (isnan(expected) ? !isnan(y[i]) : y[i] != (float)expected && !is_close)
            ck_abort_msg("%s at %.9g is %.9g, not %.9g", IDIOMS[_i].text, x[i], y[i], expected);
    }
}

START_TEST(a_flushing_cast_to_bf16_is_the_same_with_the_instruction) {
    static const char BODY[] = "f32(bf16(select(abs(x[j]) < 1.17549435e-38, x[j] * 0.0, x[j])))";
    g_autoptr(Arena) arena = arena_new();
    float *x = ARENA_NEW(arena, float, FUNCTION_SAMPLES), *y = ARENA_NEW(arena, float, FUNCTION_SAMPLES);
    fill_arguments(x, y);
    run_on_samples(_i ? "llvm-avx512+bf16" : "llvm-avx2", BODY, x, y);
    for (int i = 0; i < FUNCTION_SAMPLES; i++) {
        double expected =
            dtype_round(DTYPE_BF16, (Scalar){.real = isnormal(x[i]) || isinf(x[i]) ? x[i] : x[i] * 0}).real;
        if (isnan(expected) ? !isnan(y[i]) : y[i] != expected || !signbit(y[i]) != !signbit(expected))
            ck_abort_msg("%.9g gives %.9g, not %.9g", x[i], y[i], expected);
    }
}

/* Every f16, and the f32 values at and around each point halfway between two of them. */
START_TEST(halves_convert_exactly_without_instructions_for_it) {
    enum { HALVES = 1 << 16, SAMPLES = 4 * HALVES };
    g_autoptr(Arena) arena = arena_new();
    uint16_t *halves = ARENA_NEW(arena, uint16_t, SAMPLES), *narrowed = ARENA_NEW(arena, uint16_t, SAMPLES);
    float *floats = ARENA_NEW(arena, float, SAMPLES), *widened = ARENA_NEW(arena, float, SAMPLES);
    for (int i = 0; i < SAMPLES; i++) {
        halves[i] = (uint16_t)(i / 4);
        uint16_t pair[] = {halves[i], halves[i] + 1};
        double low = dtype_load(DTYPE_F16, pair, 0).real, high = dtype_load(DTYPE_F16, pair, 1).real;
        float middle = (float)(isinf(high) ? copysign(65520, low) : (low + high) / 2);
        floats[i] =
            (float[]){(float)low, nextafterf(middle, 0), middle, nextafterf(middle, 2 * middle)}[i % 4];
    }
    KernelCase one = {
        .program = parse_program(arena, "input h: f16[262144]\ninput f: f32[262144]\n"
                                        "output w[j:262144] = f32(h[j])\noutput n[j:262144] = f16(f[j])"),
        .schedule =
            "{\"version\":1,\"stages\":[{\"stage\":\"w\",\"place\":\"root\",\"loops\":\"j:32768 j:8:vector\"},"
            "{\"stage\":\"n\",\"place\":\"root\",\"loops\":\"j:32768 j:8:vector\"}]}"};
    Target target = baseline_target();
    run_kernel(&target, &one, (void *[]){halves, floats, widened, narrowed});
    for (int i = 0; i < SAMPLES; i++) {
        double wide = dtype_load(DTYPE_F16, halves, i).real;
        uint16_t narrow;
        dtype_store(DTYPE_F16, &narrow, 0, (Scalar){.real = floats[i]});
        if (isnan(wide) ? !isnan(widened[i]) : widened[i] != wide)
            ck_abort_msg("f32 of the f16 %#x is %a", halves[i], widened[i]);
        if (isnan(floats[i]) ? !isnan(dtype_load(DTYPE_F16, narrowed, i).real) : narrowed[i] != narrow)
            ck_abort_msg("f16(%a) is %#x, not %#x", floats[i], narrowed[i], narrow);
    }
}

/* Rounded by itself, x * x is 1 + 2^-11, and the difference is 0. Fused, it is 2^-24. */
START_TEST(arithmetic_before_a_step_is_not_fused) {
    static const char *const STAGES[] = {
        "output y[i:4] = ceil(x[i] * x[i] - 1.00048828125)",
        "output y[i:4] = i32((x[i] * x[i] - 1.00048828125) * 1e9)",
        "d[i:4] = x[i] * x[i] - 1.00048828125\noutput y[i:4] = floor(-d[i])",
    };
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = parse_program(arena, arena_printf(arena, "input x: f32[4]\n%s", STAGES[_i]));
    float x[] = {1 + 0x1p-12F, 1 + 0x1p-12F, 1 + 0x1p-12F, 1 + 0x1p-12F};
    Target target = runnable_target("llvm-avx2");
    KernelCase one = {program, schedule_plain_text(arena, program), STAGES[_i],
                      .inputs = (void *[]){x, NULL}};
    check_kernels(&target, &one, 1);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, arithmetic_before_a_step_is_not_fused, 0, 3);
    tcase_add_loop_test(tests, idioms_are_within_their_bound, 0, G_N_ELEMENTS(IDIOMS));
    tcase_add_loop_test(tests, a_flushing_cast_to_bf16_is_the_same_with_the_instruction, 0, 2);
    tcase_add_test(tests, halves_convert_exactly_without_instructions_for_it);
    tcase_add_loop_test(tests, exact_operations_equal_the_evaluator, 0, DTYPE_COUNT);
    tcase_add_loop_test(tests, functions_are_within_their_bound, 0, G_N_ELEMENTS(FUNCTIONS));
}
