/* Schedules that are written out by hand, for what the schedule language must be able to say. */
#include "codegen/compile.h"
#include "runtime/kernel.h"
#include "schedule/data/text.h"
#include "te/eval.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"

#include <math.h>

/* Single quotes keep the JSON below readable. */
static const char *json(Arena *arena, const char *stages) {
    return g_strdelimit(arena_printf(arena, "{'version':1,'stages':[%s]}", stages), "'", '"');
}

static char *compile_text(const KernelCase *one, const char *target_name, CompileFormat format,
                          KernelInfo *info) {
    Target target;
    Error err;
    ASSERT_OK(target_resolve(target_name, &target, &err));
    return kernel_text(&target, one, format, info);
}

static KernelInfo check_on_both_targets(const KernelCase *one) {
    for (int i = 0; i < 2; i++) {
        Target target = runnable_target(i ? "llvm-avx2" : "llvm-avx512");
        check_kernels(&target, one, 1);
    }
    KernelInfo info;
    g_free(compile_text(one, "llvm-avx512", COMPILE_LOOP_IR, &info));
    return info;
}

#define CONVOLUTION_OPERANDS                                                                                 \
    "input x: f32[13, 22, 24]\n"                                                                             \
    "const w: f32[3, 3, 24, 40]\n"                                                                           \
    "p[h:16, v:24, c:24] = select(h >= 1 && h < 14 && v >= 1 && v < 23, x[h - 1, v - 1, c], 0.0)\n"

static const char DIRECT[] = CONVOLUTION_OPERANDS
    "output y[h:13, v:22, k:40] = sum(r:3, s:3, c:24) p[h + r, v + s, c] * w[r, s, c, k]\n";

/* F(2, 3), on 7 by 11 tiles. */
static const char WINOGRAD[] = CONVOLUTION_OPERANDS
    "const G: f32[4, 3] = [1, 0, 0, 0.5, 0.5, 0.5, 0.5, -0.5, 0.5, 0, 0, 1]\n"
    "const B: f32[4, 4] = [1, 0, -1, 0, 0, 1, 1, 0, 0, -1, 1, 0, 0, 1, 0, -1]\n"
    "const A: f32[2, 4] = [1, 1, 1, 0, 0, 1, -1, -1]\n"
    "u[a:4, b:4, c:24, k:40] = sum(r:3, s:3) G[a, r] * G[b, s] * w[r, s, c, k]\n"
    "rows[t:77, a:4, j:4, c:24] = sum(i:4) B[a, i] * p[t / 11 * 2 + i, t % 11 * 2 + j, c]\n"
    "d[a:4, b:4, t:77, c:24] = sum(j:4) B[b, j] * rows[t, a, j, c]\n"
    "m[a:4, b:4, t:77, k:40] = sum(c:24) d[a, b, t, c] * u[a, b, c, k]\n"
    "half[t:77, i:2, b:4, k:40] = sum(a:4) A[i, a] * m[a, b, t, k]\n"
    "output y[h:13, v:22, k:40] = sum(b:4) A[v % 2, b] * half[h / 2 * 11 + v / 2, h % 2, b, k]\n";

/* One row of 11 tiles is transformed, multiplied and transformed back at a time. */
static const char WINOGRAD_SCHEDULE[] =
    "{'stage':'p','place':'inline'},"
    "{'stage':'u','place':'root','loops':'a:4 b:4 c:24 k:3 r:3 s:3 k:16:vector'},"
    "{'stage':'rows','place':'inside','host':'d','level':1,"
    " 'loops':'c:2 j:4:unrolled a:4:unrolled i:4:unrolled c:16:vector'},"
    "{'stage':'d','place':'inside','host':'y','level':1,"
    " 'loops':'t:11 c:2 a:4:unrolled b:4:unrolled j:4:unrolled c:16:vector'},"
    "{'stage':'m','place':'inside','host':'y','level':2,'packs':[{'tensor':'u','prefetch':2048}],"
    " 'loops':'a:4 b:4 c:24 t:11:unrolled k:2:unrolled k:16:vector'},"
    "{'stage':'half','place':'inside','host':'y','level':3,"
    " 'loops':'k:2 i:2:unrolled b:4:unrolled a:4:unrolled k:16:vector'},"
    "{'stage':'y','place':'root',"
    " 'loops':'h:7:parallel k:2 v:11 k:2 h:2:unrolled v:2:unrolled b:4:unrolled k:16:vector'}";

START_TEST(winograd_transforms_each_block_of_tiles) {
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {.program = parse_program(arena, WINOGRAD),
                      .schedule = json(arena, WINOGRAD_SCHEDULE),
                      .label = "winograd",
                      .tolerance = 1e-5};
    KernelInfo info = check_on_both_targets(&one);
    /* A thread holds the block's d and m and one tile's halves, and the run needs only the packed weights.
     * Rows of 24 are padded to 32, but for the last. */
    ck_assert_uint_eq(size_value(info.thread_scratch_bytes),
                      4 * (16 * 32 + 16 * 11 * 32 + 16 * 11 * 32 + 8 * 32));
    ck_assert(!info.uses_argument[1]);

    enum { INPUTS = 13 * 22 * 24, WEIGHTS = 9 * 24 * 40, OUTPUTS = 13 * 22 * 40 };
    float *values = ARENA_NEW(arena, float, INPUTS + WEIGHTS + 2 * OUTPUTS);
    float *direct = values + INPUTS + WEIGHTS, *winograd = direct + OUTPUTS;
    for (int i = 0; i < INPUTS + WEIGHTS; i++)
        values[i] = sinf((float)i * (float)i);
    Error err;
    ASSERT_OK(te_evaluate(parse_program(arena, DIRECT), (void *[]){values, values + INPUTS, direct}, &err));
    Target target = runnable_target("llvm-avx512");
    run_kernel(&target, &one, (void *[]){values, values + INPUTS, winograd});
    for (int i = 0; i < OUTPUTS; i++)
        ck_assert_float_eq_tol(winograd[i], direct[i], 1e-4F);
}

static const char SEPARABLE[] =
    "input x: f32[14, 14, 40]\n const dw: f32[3, 3, 40]\n const pw: f32[40, 24]\n const bias: f32[24]\n"
    "p[h:16, v:16, c:40] = select(h >= 1 && h < 15 && v >= 1 && v < 15, x[h - 1, v - 1, c], 0.0)\n"
    "d[h:14, v:14, c:40] = sum(r:3, s:3) p[h + r, v + s, c] * dw[r, s, c]\n"
    "e[h:14, v:14, c:40] = min(max(d[h, v, c], 0.0), 6.0)\n"
    "q[h:14, v:14, k:24] = sum(c:40) e[h, v, c] * pw[c, k]\n"
    "output y[h:14, v:14, k:24] = q[h, v, k] + bias[k]\n";

static const char *separable_schedule(Arena *arena, int level, const char *depthwise, const char *pointwise) {
    return json(arena, arena_printf(arena,
                                    "{'stage':'p','place':'inline'},"
                                    "{'stage':'d','place':'inside','host':'q','level':%d,'loops':'%s'},"
                                    "{'stage':'e','place':'epilogue','host':'d'},"
                                    "{'stage':'q','place':'root','loops':'%s','packs':[{'tensor':'pw'}]},"
                                    "{'stage':'y','place':'epilogue','host':'q'}",
                                    level, depthwise, pointwise));
}

START_TEST(depthwise_runs_inside_the_pointwise_tile) {
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {.program = parse_program(arena, SEPARABLE), .label = "separable", .tolerance = 1e-5};
    one.schedule = separable_schedule(arena, 2, "c:3 r:3 s:3:unrolled v:5:unrolled c:16:vector",
                                      "h:14:parallel v:3 c:40 v:5:unrolled k:2:unrolled k:16:vector");
    KernelInfo info = check_on_both_targets(&one);
    ck_assert_uint_eq(size_value(info.shared_scratch_bytes), 0);
    ck_assert_uint_eq(size_value(info.thread_scratch_bytes),
                      960); /* 5 rows of 40 floats, each on 3 cache lines */

    /* Between two reduction loops, 16 channels at a time. */
    one.schedule = separable_schedule(arena, 3, "r:3 s:3:unrolled v:5:unrolled c:16:vector",
                                      "h:14:parallel v:3 c:3 c:16 v:5:unrolled k:2:unrolled k:16:vector");
    ck_assert_uint_eq(size_value(check_on_both_targets(&one).thread_scratch_bytes), 4 * 5 * 16);
}

START_TEST(a_register_tile_stays_in_full_width_registers) {
    static const struct {
        const char *target, *loops, *product;
        int products;
    } ROWS[] = {
        {"llvm-avx512", "j:4 i:6 k:64 i:14:unrolled j:2:unrolled j:16:vector", "vfmadd\\d+ps[^\\n]*%zmm", 28},
        {"llvm-avx2", "j:8 i:14 k:64 i:6:unrolled j:2:unrolled j:8:vector", "vfmadd\\d+ps[^\\n]*%ymm", 12},
    };
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {
        .program = parse_program(arena, "input a: f32[84, 64]\n const b: f32[64, 128]\n"
                                        "output c[i:84, j:128] = sum(k:64) a[i, k] * b[k, j]"),
        .schedule = json(
            arena, arena_printf(arena, "{'stage':'c','place':'root','loops':'%s','packs':[{'tensor':'b'}]}",
                                ROWS[_i].loops))};
    KernelInfo info;
    g_autofree char *assembly = compile_text(&one, ROWS[_i].target, COMPILE_ASSEMBLY, &info);
    ck_assert_int_eq(count_matches(ROWS[_i].product, assembly), ROWS[_i].products);
    ck_assert_int_eq(count_matches("%[yz]mm\\d+, -?\\d*\\(%r[sb]p\\)", assembly), 0);
}

START_TEST(padding_is_peeled_away) {
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {.program = parse_program(arena, DIRECT), .label = "direct", .tolerance = 1e-5};
    one.schedule =
        json(arena, "{'stage':'p','place':'inline'},{'stage':'y','place':'root','packs':[{'tensor':'w'}],"
                    "'loops':'k:3 h:13 v:4 r:3 c:24 s:3:unrolled v:6:unrolled k:16:vector'}");
    KernelInfo info = check_on_both_targets(&one);
    g_autofree char *loops = compile_text(&one, "llvm-avx512", COMPILE_LOOP_IR, &info);
    ck_assert_int_eq(count_matches("select", loops), 0);
    /* The first tile lacks one product, the middle ones none, and the last, of 4 columns, one. */
    ck_assert_int_eq(count_matches("f32x16 = \\*", loops), 17 + 18 + 11);
}

/* A masked load of a row before the buffer would be right, and ten times slower. */
START_TEST(a_row_of_padding_is_not_read_under_a_mask) {
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {
        .program = parse_program(arena, "input x: f32[8, 4096]\noutput y[i:8, j:4096] = "
                                        "sum(r:2) select(i + r >= 1, x[i + r - 1, j], 0.0)"),
        .schedule =
            json(arena, "{'stage':'y','place':'root','loops':'i:4 j:256 r:2 i:2:unrolled j:16:vector'}"),
        .label = "rows"};
    KernelInfo info = check_on_both_targets(&one);
    g_autofree char *code = compile_text(&one, "llvm-avx512", COMPILE_LLVM_IR, &info);
    ck_assert_int_eq(count_matches("llvm.masked", code), 0);
    ck_assert_int_gt(count_matches("select i1 .* ptr @zeros", code), 0);
}

START_TEST(a_table_of_coefficients_becomes_butterflies) {
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {
        .program = parse_program(
            arena, "input x: f32[4, 16]\n"
                   "const h: f32[4, 4] = [1, 1, 1, 1, 1, -1, 1, -1, 1, 1, -1, -1, 1, -1, -1, 1]\n"
                   "output y[i:4, j:16] = sum(k:4) h[i, k] * x[k, j]"),
        .schedule =
            json(arena, "{'stage':'y','place':'root','loops':'i:4:unrolled k:4:unrolled j:16:vector'}"),
        .label = "hadamard",
        .tolerance = 1e-6};
    KernelInfo info = check_on_both_targets(&one);
    g_autofree char *loops = compile_text(&one, "llvm-avx512", COMPILE_LOOP_IR, &info);
    ck_assert_int_eq(count_matches("f32x16 = load", loops), 4);
    ck_assert_int_eq(count_matches("f32x16 = [-+*]", loops), 8);
}

START_TEST(a_coefficient_of_zero_passes_a_nan_on) {
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {
        .program = parse_program(arena, "input x: f32[2, 4]\nconst h: f32[2, 2] = [1, 0, 1, -1]\n"
                                        "output y[i:2, j:4] = sum(k:2) h[i, k] * x[k, j]"),
        .schedule =
            json(arena, "{'stage':'y','place':'root','loops':'i:2:unrolled k:2:unrolled j:4:vector'}"),
        .label = "zero",
        .inputs = (void *[]){(float[]){1, 2, 3, 4, 5, NAN, INFINITY, 8}, NULL}};
    check_on_both_targets(&one);
}

/* One accumulator would stop growing at 2^24, and be far off long before. */
START_TEST(a_long_sum_does_not_drift_under_any_loops) {
    enum { TERMS = 1 << 20 };
    static const char *const LOOPS[] = {"k:1048576 j:2:unrolled", "j:2 k:65536 k:16:vector",
                                        "k:1024 j:2 k:1024", "k:349526 j:2 k:3:unrolled",
                                        "k:1048576 j:2:vector"};
    g_autoptr(Arena) arena = arena_new();
    float *x = ARENA_NEW(arena, float, TERMS);
    for (int k = 0; k < TERMS; k++)
        x[k] = 0.1F;
    const char *term = _i % 2 ? "x[k] * w[j]" : "x[k] + w[j]";
    KernelCase one = {
        .program = parse_program(
            arena, arena_printf(arena, "input x: f32[%d]\ninput w: f32[2]\noutput y[j:2] = sum(k:%d) %s",
                                TERMS, TERMS, term)),
        .schedule =
            json(arena, arena_printf(arena, "{'stage':'y','place':'root','loops':'%s'}", LOOPS[_i / 2])),
        .label = "long sum",
        .inputs = (void *[]){x, (float[]){1.3F, 0.7F}, NULL},
        .tolerance = _i % 2 ? 3e-5 : 1e-6};
    check_on_both_targets(&one);
}

START_TEST(a_quotient_by_a_literal_is_correctly_rounded) {
    enum { COUNT = 1 << 16 };
    static const char *const DIVISORS[] = {"3", "6", "41", "-127.5", "255", "784", "1000001", "0.07", "0.25"};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    float *x = ARENA_NEW(arena, float, COUNT), specials[] = {INFINITY, -INFINITY, NAN, -0.0F, 3e38F};
    for (int i = 0; i < COUNT; i++)
        x[i] = i < 4096
                   ? (float)i
                   : ldexpf((float)g_rand_double_range(random, -1, 1), g_rand_int_range(random, -60, 120));
    memcpy(x + 4096, specials, sizeof specials);
    KernelCase one = {
        .program = parse_program(arena, arena_printf(arena, "input x: f32[%d]\noutput y[i:%d] = x[i] / %s",
                                                     COUNT, COUNT, DIVISORS[_i])),
        .schedule = json(arena, "{'stage':'y','place':'root','loops':'i:8192 i:8:vector'}"),
        .label = "quotient",
        .inputs = (void *[]){x, NULL}};
    check_on_both_targets(&one);
}

START_TEST(a_spare_zero_weight_is_refused) {
    g_autoptr(Arena) arena = arena_new();
    const char *start = "input x: bf16[8]\nconst w: bf16[3]\n";
    const TeProgram *task = parse_program(
        arena, arena_printf(arena, "%soutput y[i:5] = sum(r:3) f32(x[i + r]) * f32(w[r])", start));
    Schedule *schedule = schedule_new(
        arena,
        parse_program(
            arena,
            arena_printf(
                arena,
                "%sline[z:4] = select(z < 3, w[z], 0.0)\noutput y[i:5] = sum(z:4) f32(x[i + z]) * f32(line[z])",
                start)),
        true);
    Target target = baseline_target();
    CompileRequest request = {.task = task,
                              .schedule = schedule_print(arena, schedule),
                              .target = &target,
                              .kernel_symbol = "kernel"};
    Error err;
    ASSERT_FAILS(codegen_compile(&request, &(GBytes *){NULL}, &(KernelInfo){0}, &err), "outside the window");
}

START_TEST(loaded_indices_are_checked) {
    g_autoptr(Arena) arena = arena_new();
    static const int64_t WRONG[] = {4, 5, -1, INT64_MIN};
    int64_t indices[11] = {0, 1, 2, 3, 4, 99, 3, 2, 1, 0, WRONG[_i]};
    KernelCase one = {.program = parse_program(arena, "input at: i64[11]\n input x: f32[5]\n"
                                                      "output y[i:11] = select(i != 5, x[at[i]], 0.0)"),
                      .label = "gather",
                      .inputs = (void *[]){indices, NULL, NULL},
                      .status = _i == 0 ? TUNED_KERNEL_OK : TUNED_KERNEL_INDEX_OUT_OF_RANGE};
    static const char *const LOOPS[] = {"i:11:parallel", "i:2:parallel i:8:vector", "i:16:vector"};
    for (size_t i = 0; i < G_N_ELEMENTS(LOOPS); i++) {
        one.schedule =
            json(arena, arena_printf(arena, "{'stage':'y','place':'root','loops':'%s'}", LOOPS[i]));
        check_on_both_targets(&one);
    }
}

START_TEST(no_input_is_read_at_compile_time) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx2");
    CompileRequest request = {
        .task =
            parse_program(arena, "input x: f32[4]\n s[] = sum(k:4) x[k]\n p[i:2] = select(i == 1, s[], 2.0)\n"
                                 "c[] = p[0]\n output y[i:4] = x[i] * c[]"),
        .schedule = json(arena, "{'stage':'s','place':'inside','host':'c','level':0,'loops':'k:4'},"
                                "{'stage':'p','place':'inline'},{'stage':'c','place':'root','loops':''},"
                                "{'stage':'y','place':'root','loops':'i:4'}"),
        .target = &target};
    g_autoptr(GBytes) code = NULL;
    KernelInfo info;
    Error err;
    ASSERT_FAILS(codegen_compile(&request, &code, &info, &err), "its host runs at compile time");
}

static GBytes *prepare_fingerprint(Arena *arena, const char *table, const char *loops,
                                   const char *more_packs) {
    Target target = runnable_target("llvm-avx2");
    CompileRequest request = {
        .task = parse_program(
            arena, arena_printf(arena,
                                "input x: f32[6, 8]\n const w: f32[8, 32]\n const g: f32[8] = [%s]\n"
                                "v[k:8, j:32] = g[k] * w[k, j]\n"
                                "output y[i:6, j:32] = sum(k:8) x[i, k] * v[k, j]",
                                table)),
        .schedule =
            json(arena, arena_printf(arena,
                                     "{'stage':'v','place':'root','loops':'k:8 j:32'},"
                                     "{'stage':'y','place':'root','loops':'%s','packs':[%s{'tensor':'v'}]}",
                                     loops, more_packs)),
        .target = &target,
        .prepare_symbol = "prepare",
        .format = COMPILE_FINGERPRINT};
    GBytes *code = NULL;
    KernelInfo info;
    Error err;
    ASSERT_OK(codegen_compile(&request, &code, &info, &err));
    return code;
}

START_TEST(a_prepare_function_is_known_by_what_it_does) {
    static const char TABLE[] = "1, 2, 3, 4, 5, 6, 7, 8", LOOPS[] = "j:4 i:3 k:8 i:2:unrolled j:8:vector";
    static const struct {
        const char *table, *loops, *more_packs;
        bool is_same;
    } ROWS[] = {{TABLE, "j:4 i:2 k:8 i:3:unrolled j:8:vector", "", true},
                {TABLE, LOOPS, "{'tensor':'x','level':2},", true},
                {TABLE, "j:2 i:3 k:8 i:2:unrolled j:16:vector", "", false},
                {"1, 2, 3, 4, 5, 6, 7, 8.000001", LOOPS, "", false}};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GBytes) first = prepare_fingerprint(arena, TABLE, LOOPS, "");
    g_autoptr(GBytes) other = prepare_fingerprint(arena, ROWS[_i].table, ROWS[_i].loops, ROWS[_i].more_packs);
    ck_assert_int_eq(g_bytes_equal(first, other), ROWS[_i].is_same);
}

/* The last word has one term, and `c` exists only as its pack once `prepare` has returned. */
START_TEST(a_factor_without_the_dot_axis_is_read_from_its_pack) {
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {
        .program = parse_program(arena, "input a: u8[3, 2, 5]\n const b: i8[3, 2]\n c[i:3, r:2] = -b[i, r]\n"
                                        "output y[i:3] = sum(r:2, k:5) i32(a[i, r, k]) * i32(c[i, r])"),
        .schedule = json(arena, "{'stage':'c','place':'root','loops':'i:3 r:2'},"
                                "{'stage':'y','place':'root','loops':'i:3 r:2 k:2','dot':'k:4',"
                                " 'packs':[{'tensor':'a','level':1},{'tensor':'c'}]}"),
        .label = "one term"};
    check_on_both_targets(&one);
}

/* LLVM aborts on an intrinsic that the target lacks, or that is wider than its vectors. */
START_TEST(a_flushing_cast_takes_only_instructions_that_fit_the_target) {
    static const struct {
        const char *features;
        int vector_bytes, lanes, instructions;
    } ROWS[] = {{"avx512f,avx512vl,avx512bf16", 64, 16, 1},
                {"avx512f,avx512vl,avx512bf16", 32, 8, 1},
                {"avx512f,avx512vl,avx512bf16", 32, 16, 0},
                {"avx512f,avx512bf16", 64, 8, 0}};
    g_autoptr(Arena) arena = arena_new();
    Target target;
    Error err;
    ASSERT_OK(target_resolve("llvm-avx512", &target, &err));
    g_strlcpy(target.features, ROWS[_i].features, sizeof target.features);
    target.vector_bytes = ROWS[_i].vector_bytes;
    KernelCase one = {
        .program = parse_program(
            arena, "input x: f32[64]\n"
                   "output y[i:64] = bf16(select(abs(x[i]) < 1.17549435e-38, x[i] * 0.0, x[i]))"),
        .schedule = json(arena, arena_printf(arena, "{'stage':'y','place':'root','loops':'i:%d i:%d:vector'}",
                                             64 / ROWS[_i].lanes, ROWS[_i].lanes))};
    KernelInfo info;
    g_autofree char *assembly = kernel_text(&target, &one, COMPILE_ASSEMBLY, &info);
    ck_assert_int_eq(count_matches("vcvtneps2bf16", assembly), ROWS[_i].instructions);
}

/* Such a vector is rounded up to a power of two, of which whole registers are unused. */
START_TEST(a_masked_vector_of_several_registers_touches_only_its_lanes) {
    static const int LANES[] = {17, 19, 24, 37, 47};
    g_autoptr(Arena) arena = arena_new();
    const char *stages = arena_printf(arena,
                                      "{'stage':'top','place':'root','loops':'i:* j:* j:%d:vector'},"
                                      "{'stage':'y','place':'root','loops':'i:* j:* j:%d:vector'}",
                                      LANES[_i], LANES[_i]);
    check_on_both_targets(&(KernelCase){
        .program = parse_program(arena, "input x: f32[n, m]\n output top[i:n] = max(j:m) x[i, j]\n"
                                        "output y[i:n, j:m] = x[i, j]"),
        .schedule = json(arena, stages),
        .label = "masked"});
}

/* Threads take the pieces of a large nest as they go, but cut no iteration that a producer lies in. */
START_TEST(a_large_nest_is_shared_in_pieces) {
    static const struct {
        const char *producer;
        int loops_over_pieces;
    } CASES[] = {{"'place':'inline'", 1},
                 {"'place':'inside','host':'y','level':1,'loops':'i:9 k:9 k:16:vector'", 1},
                 {"'place':'inside','host':'y','level':0,'loops':'i:61 k:9 k:16:vector'", 0}};
    g_autoptr(Arena) arena = arena_new();
    KernelCase one = {
        .program = parse_program(arena, "input x: f32[61, 144]\n input w: f32[144, 700]\n"
                                        "r[i:61, k:144] = max(x[i, k], 0.0)\n"
                                        "output y[i:61, j:700] = sum(k:144) r[i, k] * w[k, j]"),
        .schedule = json(arena, arena_printf(arena,
                                             "{'stage':'r',%s},{'stage':'y','place':'root','loops':"
                                             "'i:7:parallel j:44:parallel k:144 i:9:unrolled j:16:vector'}",
                                             CASES[_i].producer)),
        .label = "pieces",
        .tolerance = 1e-5};
    Target target = runnable_target("llvm-avx2");
    check_kernels(&target, &one, 1);
    g_autofree char *ir = kernel_text(&target, &one, COMPILE_LOOP_IR, &(KernelInfo){0});
    ck_assert_int_eq(count_matches("pieces", ir), CASES[_i].loops_over_pieces);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_masked_vector_of_several_registers_touches_only_its_lanes, 0, 5);
    tcase_add_test(tests, a_factor_without_the_dot_axis_is_read_from_its_pack);
    tcase_add_loop_test(tests, a_flushing_cast_takes_only_instructions_that_fit_the_target, 0, 4);
    tcase_add_loop_test(tests, a_prepare_function_is_known_by_what_it_does, 0, 4);
    tcase_add_test(tests, no_input_is_read_at_compile_time);
    tcase_add_test(tests, winograd_transforms_each_block_of_tiles);
    tcase_add_test(tests, depthwise_runs_inside_the_pointwise_tile);
    tcase_add_loop_test(tests, a_register_tile_stays_in_full_width_registers, 0, 2);
    tcase_add_test(tests, padding_is_peeled_away);
    tcase_add_loop_test(tests, a_large_nest_is_shared_in_pieces, 0, 3);
    tcase_add_test(tests, a_row_of_padding_is_not_read_under_a_mask);
    tcase_add_test(tests, a_table_of_coefficients_becomes_butterflies);
    tcase_add_test(tests, a_coefficient_of_zero_passes_a_nan_on);
    tcase_add_loop_test(tests, a_long_sum_does_not_drift_under_any_loops, 0, 10);
    tcase_add_loop_test(tests, a_quotient_by_a_literal_is_correctly_rounded, 0, 9);
    tcase_add_test(tests, a_spare_zero_weight_is_refused);
    tcase_add_loop_test(tests, loaded_indices_are_checked, 0, 4);
}
