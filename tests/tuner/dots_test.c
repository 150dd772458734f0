/* Dot-product tiles: every schedule that the rules draw gives the evaluator's integers, on every target. */
#include "codegen/compile.h"
#include "runtime/kernel.h"
#include "schedule/data/text.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/default.h"
#include "tuner/search/mutate.h"

static const char *const TARGETS[] = {"llvm-avx512+vnni+bf16",  "llvm-avx512",
                                      "llvm-avx2+vnni",         "llvm-avx2",
                                      "llvm-neon+dotprod+bf16", "llvm-avx512+vnni+amx"};

/* A and B stand for the factors' types, and S for the sum's. */
static const char *const TASKS[] = {
    "input a: A[7, 37]\n const b: B[37, 35]\n output y[i:7, j:35] = sum(k:37) S(a[i, k]) * S(b[k, j])",
    /* Both are computed, and are slices with other values after their ends. */
    "input a: A[9, 16]\n input b: B[21, 16]\n output y[i:9, j:21] = sum(k:10) S(a[i, k + 1]) * S(b[j, k])",
    "input a: A[5, 6, 8]\n const b: B[3, 3, 8, 19]\n const z: A[]\n"
    "p[h:7, v:8, c:8] = select(h >= 1 && h < 6 && v >= 1 && v < 7, a[h - 1, v - 1, c], z[])\n"
    "output y[h:5, v:6, k:19] = sum(r:3, s:3, c:8) S(p[h + r, v + s, c]) * S(b[r, s, c, k])",
    /* A first layer, whose channels are outermost. */
    "input a: A[3, 7, 9]\n const b: B[3, 3, 3, 16]\n"
    "p[c:3, h:9, v:11] = select(h >= 1 && h < 8 && v >= 1 && v < 10, a[c, h - 1, v - 1], A(0))\n"
    "output y[h:4, v:5, k:16] = sum(r:3, s:3, c:3) S(p[c, 2 * h + r, 2 * v + s]) * S(b[r, s, c, k])",
    ("input a: A[6, 20]\n const b: B[5, 20]\n p[v:10, c:20] = select(v >= 2 && v < 8, a[v - 2, c], A(0))\n"
     "output y[v:6, c:20] = sum(s:5) S(p[v + s, c]) * S(b[s, c])"),
};

static const char *const TYPES[][3] = {{"u8", "i8", "i32"}, {"i8", "i8", "i32"},   {"u8", "u8", "i32"},
                                       {"i8", "u8", "i32"}, {"i16", "i16", "i32"}, {"bf16", "bf16", "f32"}};

static const TeProgram *task_of(Arena *arena, const char *text, const char *const types[3]) {
    g_autoptr(GString) typed = g_string_new(text);
    for (int i = 0; i < 3; i++)
        g_string_replace(typed, (const char *[]){"A", "B", "S"}[i], types[i], 0);
    return parse_program(arena, typed->str);
}

/* Mostly the ends of each type, in runs, so that neighbouring products are as large as they get. */
static void **extreme_inputs(Arena *arena, const TeProgram *task, GRand *random) {
    int tensors[TE_MAX_TENSORS], count = te_arguments(task, tensors);
    void **inputs = ARENA_NEW(arena, void *, count);
    for (int a = 0; a < count; a++) {
        const TeTensor *tensor = &task->tensors[tensors[a]];
        const DTypeInfo *type = dtype_info(tensor->type);
        if (type->is_float || tensor->is_output)
            continue;
        inputs[a] = arena_alloc(arena, te_fixed_bytes(tensor), 1);
        int64_t size = INT64_C(1) << 8 * type->bytes, least = type->is_signed ? -size / 2 : 0, value = least;
        for (int64_t e = 0; e < te_fixed_elements(tensor); e++) {
            int way = g_rand_int_range(random, 0, 10);
            value = way == 0 ? least : way == 1 ? least + size - 1 : way == 2 ? g_rand_int(random) : value;
            dtype_store(tensor->type, inputs[a], e, (Scalar){.integer = value});
        }
    }
    return inputs;
}

static const LoopTree *draw(const Space *space, Arena *arena, int mutations) {
    const LoopTree *tree = NULL;
    while (!tree) {
        tree = space_sample(space, arena, 0);
        for (int m = 0; tree && m < mutations; m++)
            tree = mutate(space, arena, tree, tree->schedule, &(const char *){NULL});
    }
    return tree;
}

/* The rules draw for the real target. Where the processor lacks its instructions, their expansion runs. */
START_TEST(drawn_schedules_are_exact_at_extreme_values) {
    enum { MUTATIONS = 3 };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) cases = g_array_new(false, false, sizeof(KernelCase));
    guint32 seed = property_seed();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed * G_N_ELEMENTS(TARGETS) + (guint32)_i);
    Target target, runnable = runnable_target(TARGETS[_i]);
    Error err;
    ASSERT_OK(target_resolve(TARGETS[_i], &target, &err));
    guint with_dots = 0;
    for (size_t n = 0; n < G_N_ELEMENTS(TASKS) * G_N_ELEMENTS(TYPES); n++) {
        const TeProgram *task =
            task_of(arena, TASKS[n % G_N_ELEMENTS(TASKS)], TYPES[n / G_N_ELEMENTS(TASKS)]);
        const Space *space = space_new(arena, task, &target, 2, random);
        const LoopTree *tree = draw(space, arena, g_rand_boolean(random) ? MUTATIONS : 0);
        KernelCase one = {task,
                          schedule_print(arena, tree->schedule),
                          arena_printf(arena, "seed %u, case %zu", seed, n),
                          extreme_inputs(arena, task, random),
                          1e-5,
                          .status = TUNED_KERNEL_OK};
        with_dots += strstr(one.schedule, "\"dot\"") != NULL;
        g_array_append_val(cases, one);
    }
    ck_assert_uint_gt(with_dots, cases->len / 2);
    check_kernels(&runnable, &g_array_index(cases, KernelCase, 0), (int)cases->len);
}

/* The weights are clamped in the task, so the same extreme values meet its limits. */
START_TEST(small_weights_are_multiplied_as_bytes_and_exactly) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) cases = g_array_new(false, false, sizeof(KernelCase));
    g_autoptr(GRand) random = g_rand_new_with_seed(2 * property_seed() + (guint32)_i);
    Target target = runnable_target("llvm-avx2");
    g_autoptr(GRegex) weight = g_regex_new("b\\[[a-z, ]+\\]", 0, 0, NULL);
    int with_bytes = 0;
    for (size_t n = 0; n < G_N_ELEMENTS(TASKS); n++) {
        g_autofree char *text = g_regex_replace(weight, TASKS[n], -1, 0, "min(max(\\0, -64), 64)", 0, NULL);
        const TeProgram *task = task_of(arena, text, TYPES[_i]);
        const Space *space = space_new(arena, task, &target, 2, random);
        KernelCase one = {task, schedule_print(arena, draw(space, arena, 0)->schedule),
                          text, extreme_inputs(arena, task, random),
                          0,    .status = TUNED_KERNEL_OK};
        g_autofree char *assembly = kernel_text(&target, &one, COMPILE_ASSEMBLY, &(KernelInfo){0});
        with_bytes += strstr(assembly, "vpmaddubsw") != NULL;
        g_array_append_val(cases, one);
    }
    ck_assert_int_ge(with_bytes, 2);
    check_kernels(&target, &g_array_index(cases, KernelCase, 0), (int)cases->len);
}

static const char *const MATRIX_TASKS[] = {
    "input a: A[37, 96]\n const b: B[96, 41]\n output y[i:37, j:41] = sum(k:96) S(a[i, k]) * S(b[k, j])",
    "input a: A[2, 19, 24]\n input b: B[2, 21, 24]\n"
    "s[n:2, i:19, j:21] = sum(k:24) S(b[n, j, k]) * S(a[n, i, k])\n output y[n:2, i:19, j:21] = s[n, i, j] + S(j)",
    "input a: A[6, 35, 8]\n const b: B[3, 3, 8, 19]\n"
    "p[h:8, v:38, c:8] = select(h >= 1 && h < 7 && v >= 1 && v < 36, a[h - 1, v - 1, c], A(0))\n"
    "output y[h:3, v:18, k:19] = sum(r:3, s:3, c:8) S(p[2 * h + r, 2 * v + s, c]) * S(b[r, s, c, k])",
    /* Two products, whose matrices have different shapes. */
    "input a: A[20, 32]\n const b: B[32, 24]\n const c: B[24, 9]\n"
    "s[i:20, j:24] = sum(k:32) S(a[i, k]) * S(b[k, j])\n t[i:20, j:24] = A(select(s[i, j] > S(0), S(j), S(i)))\n"
    "output y[i:20, m:9] = sum(j:24) S(t[i, j]) * S(c[j, m])",
};

static const LoopTree *draw_matrices(const Space *space, Arena *arena, int mutations) {
    for (;;) {
        const LoopTree *tree = draw(space, arena, mutations);
        for (int n = 0; n < tree->nest_count; n++)
            if (nest_uses_matrices(tree->nests[n]))
                return tree;
    }
}

/* With the instructions where this processor has them, and with their expansion on any. */
START_TEST(drawn_matrices_are_exact_at_extreme_values) {
    enum { DRAWS = 2, MUTATIONS = 6 };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) cases = g_array_new(false, false, sizeof(KernelCase));
    guint32 seed = property_seed();
    g_autoptr(GRand) random = g_rand_new_with_seed(2 * seed + (guint32)_i);
    Target target, runnable = runnable_target(_i ? "llvm-avx2" : "llvm-avx512+amx");
    Error err;
    ASSERT_OK(target_resolve("llvm-avx512+amx", &target, &err));
    for (size_t n = 0; n < G_N_ELEMENTS(MATRIX_TASKS) * G_N_ELEMENTS(TYPES); n++) {
        const char *const *types = TYPES[n / G_N_ELEMENTS(MATRIX_TASKS)];
        if (g_str_equal(types[0], "i16"))
            continue;
        const TeProgram *task = task_of(arena, MATRIX_TASKS[n % G_N_ELEMENTS(MATRIX_TASKS)], types);
        const Space *space = space_new(arena, task, &target, 2, random);
        for (int drawn = 0; drawn < DRAWS; drawn++) {
            KernelCase one = {task,
                              schedule_print(arena, draw_matrices(space, arena, drawn * MUTATIONS)->schedule),
                              arena_printf(arena, "seed %u, case %zu", seed, n),
                              extreme_inputs(arena, task, random),
                              1e-5,
                              .status = TUNED_KERNEL_OK};
            g_array_append_val(cases, one);
        }
    }
    check_kernels(&runnable, &g_array_index(cases, KernelCase, 0), (int)cases->len);
}

/* Of the stretches between two labels, the one with most of these instructions. */
static char *hottest_block(const char *assembly, const char *pattern) {
    g_auto(GStrv) blocks =
        g_regex_split_simple("^\\.LBB\\w+:|^\\t(?:j\\w+|b\\.\\w+|cbnz)\\t", assembly, G_REGEX_MULTILINE, 0);
    char **hottest = blocks;
    for (char **block = blocks; *block; block++)
        hottest = count_matches(pattern, *block) > count_matches(pattern, *hottest) ? block : hottest;
    return g_strdup(*hottest);
}

static const struct {
    const char *target;
    int types;
    const char *instruction;
} LOOPS[] = {
    {"llvm-avx512+amx", 0, "tdpbusd\\t"},          {"llvm-avx512+amx", 5, "tdpbf16ps\\t"},
    {"llvm-avx512+vnni", 0, "vpdpbusd\\t.*zmm"},   {"llvm-avx512+vnni", 1, "vpdpbusd\\t.*zmm"},
    {"llvm-avx512", 0, "vpmaddwd\\t.*zmm"},        {"llvm-avx512+bf16", 5, "vdpbf16ps\\t.*zmm"},
    {"llvm-avx2+vnni", 0, "vpdpbusd\\t.*ymm"},     {"llvm-avx2", 0, "vpmaddwd\\t.*ymm"},
    {"llvm-avx2", 5, "vfmadd\\w+ps\\t.*ymm"},      {"llvm-neon+dotprod", 0, "sdot\\tv\\d+\\.4s"},
    {"llvm-neon+dotprod", 2, "udot\\tv\\d+\\.4s"}, {"llvm-neon+bf16", 5, "bfdot\\tv\\d+\\.4s"},
};

START_TEST(default_loops_use_the_instruction_and_spill_nothing) {
    int least_products = strstr(LOOPS[_i].target, "amx") ? 4 : 8;
    g_autoptr(Arena) arena = arena_new();
    Target target;
    Error err;
    ASSERT_OK(target_resolve(LOOPS[_i].target, &target, &err));
    const TeProgram *task = task_of(arena,
                                    "input a: A[120, 512]\n const b: B[512, 384]\n"
                                    "output y[i:120, j:384] = sum(k:512) S(a[i, k]) * S(b[k, j])",
                                    TYPES[LOOPS[_i].types]);
    KernelCase one = {.program = task, .schedule = default_schedule(arena, task, &target, 1, NULL)};
    KernelInfo info;
    g_autofree char *assembly = kernel_text(&target, &one, COMPILE_ASSEMBLY, &info);
    g_autofree char *loop = hottest_block(assembly, LOOPS[_i].instruction);
    ck_assert_msg(count_matches(LOOPS[_i].instruction, loop) >= least_products, "%s", one.schedule);
    ck_assert_msg(
        count_matches("mm.*\\(%r[sb]p\\)|\\(%r[sb]p\\).*mm|\\t(?:ld|st)\\w*\\tq.*\\[(?:sp|x29)", loop) == 0,
        "%s", one.schedule);
    ck_assert_int_eq(count_matches("vpmaddubsw|vpdpbusds", assembly), 0); /* which saturate */
    /* The weights stay as narrow as they were given, and the rest is the sums of their columns. */
    size_t weight_bytes = te_fixed_bytes(&task->tensors[1]);
    ck_assert_uint_le(info.prepared_bytes, weight_bytes + weight_bytes / 8);
}

static const char *const ILLEGAL[][3] = {
    {"u8", "\"loops\":\"i:4 k:4\",\"dot\":\"k:3\"", "AXIS:1, AXIS:2 or AXIS:4"},
    {"u8", "\"loops\":\"i:4 k:4\",\"dot\":\"m:4\"", "no axis"},
    {"u8", "\"loops\":\"i:4 k:16\",\"dot\":\"i:4\"", "needs a reduction axis"},
    {"u8", "\"loops\":\"i:4 k:3\",\"dot\":\"k:4\"", "cover 12 of 16"},
    {"u8", "\"loops\":\"i:4 k:4:vector\",\"dot\":\"k:4\"", "over a dimension"},
    {"i16", "\"loops\":\"i:4 k:4\",\"dot\":\"k:4\"", "fit in 32 bits"},
    {"u8", "\"loops\":\"k:4\",\"matrix\":\"i:4 k:4\"", "DIMENSION:ROWS AXIS:DEPTH"},
    {"u8", "\"loops\":\"\",\"dot\":\"k:4\",\"matrix\":\"i:4 \"", "loop \"\" is not AXIS:EXTENT"},
    {"u8", "\"loops\":\"\",\"dot\":\"k:4\",\"matrix\":\"i:17 k:4\"", "sizes up to 16"},
    {"u8", "\"loops\":\"\",\"dot\":\"k:4\",\"matrix\":\"i:4 k:4\"", "a matrix needs"},
    {"u32", "\"loops\":\"i:4 k:16\",\"dot\":\"k:1\"", "widened values"},
};

START_TEST(an_illegal_dot_is_refused_with_its_cause) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task =
        task_of(arena, "input a: A[4, 16]\n output y[i:4] = sum(k:16) S(a[i, k]) * S(a[0, k])",
                (const char *[]){ILLEGAL[_i][0], "", "i32"});
    const char *text = arena_printf(
        arena, "{\"version\":1,\"stages\":[{\"stage\":\"y\",\"place\":\"root\",%s}]}", ILLEGAL[_i][1]);
    Schedule *schedule;
    LoopTree *tree;
    Error err;
    ck_assert(schedule_parse(arena, task, text, &schedule, &err) != TN_OK ||
              loop_tree_build(arena, schedule, &tree, &err) != TN_OK);
    ck_assert_msg(strstr(err.message, ILLEGAL[_i][2]), "%s", err.message);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, drawn_schedules_are_exact_at_extreme_values, 0, G_N_ELEMENTS(TARGETS));
    tcase_add_loop_test(tests, small_weights_are_multiplied_as_bytes_and_exactly, 0, 2);
    tcase_add_loop_test(tests, drawn_matrices_are_exact_at_extreme_values, 0, 2);
    tcase_add_loop_test(tests, default_loops_use_the_instruction_and_spill_nothing, 0, G_N_ELEMENTS(LOOPS));
    tcase_add_loop_test(tests, an_illegal_dot_is_refused_with_its_cause, 0, G_N_ELEMENTS(ILLEGAL));
}
