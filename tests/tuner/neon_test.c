/* What the default schedules of the usual layers become on arm64. Running such code is left to the
 * end-to-end tests, which have an emulator. */
#include "codegen/compile.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/default.h"

/* A null schedule stands for the default. */
static char *assembly_of(const char *text, const char *schedule) {
    g_autoptr(Arena) arena = arena_new();
    Target target;
    Error err;
    ASSERT_OK(target_resolve("llvm-neon", &target, &err));
    const TeProgram *program = parse_program(arena, text);
    KernelCase one = {.program = program,
                      .schedule = schedule ? schedule : default_schedule(arena, program, &target, 1, NULL)};
    KernelInfo info;
    return kernel_text(&target, &one, COMPILE_ASSEMBLY, &info);
}

static const char BY_ELEMENT[] = "\\tfmla\\t.*\\.s\\[\\d\\]";

/* Of the loops that are one block, the contraction's: a transform may have more multiply-adds, but not by
 * element. */
static char *hottest_loop(const char *assembly) {
    g_autoptr(GRegex) loops = g_regex_new("^(\\.LBB\\w+):\\n(?:\\t.*\\n)*?\\t(?:b\\.\\w+|cbnz)\\t.*\\1$",
                                          G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    char *hottest = g_strdup("");
    for (g_regex_match(loops, assembly, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *loop = g_match_info_fetch(match, 0);
        if (count_matches(BY_ELEMENT, loop) > count_matches(BY_ELEMENT, hottest)) {
            g_free(hottest);
            hottest = g_steal_pointer(&loop);
        }
    }
    return hottest;
}

static const char *matmul(Arena *arena, int rows, int columns, int depth) {
    return arena_printf(arena,
                        "input a: f32[%d, %d]\nconst b: f32[%d, %d]\n"
                        "output c[i:%d, j:%d] = sum(k:%d) a[i, k] * b[k, j]",
                        rows, depth, depth, columns, rows, columns, depth);
}

static const char *convolution(Arena *arena, int side, int channels) {
    return arena_printf(
        arena,
        "input a: f32[%d, %d, %d]\nconst b: f32[3, 3, %d, %d]\n"
        "p[y:%d, x:%d, c:%d] = select(y >= 1 && y <= %d && x >= 1 && x <= %d, a[y - 1, x - 1, c], 0.0)\n"
        "output out[y:%d, x:%d, o:%d] = sum(r:3, s:3, c:%d) p[y + r, x + s, c] * b[r, s, c, o]",
        side, side, channels, channels, channels, side + 2, side + 2, channels, side, side, side, side,
        channels, channels);
}

START_TEST(inner_loops_are_full_width_and_spill_nothing) {
    enum { MIN_PRODUCTS = 16 }; /* four units with a latency of four are busy */
    g_autoptr(Arena) arena = arena_new();
    const char *layers[] = {matmul(arena, 512, 512, 512), matmul(arena, 128, 1536, 384),
                            matmul(arena, 100, 100, 100), convolution(arena, 56, 64),
                            convolution(arena, 28, 128),  convolution(arena, 7, 512)};
    g_autofree char *assembly = assembly_of(layers[_i], NULL), *loop = hottest_loop(assembly);
    int products = count_matches("\\tfmla\\t", loop);
    ck_assert_int_ge(products, MIN_PRODUCTS);
    ck_assert_int_eq(count_matches("\\tfmla\\tv\\d+\\.4s", loop), products);
    ck_assert_int_gt(count_matches(BY_ELEMENT, loop), products / 2);
    ck_assert_int_eq(count_matches("\\t(?:dup|fmul|fadd)\\t|\\[(?:sp|x29)", loop), 0);
    ck_assert_int_gt(2 * products, count_matches("^\\t", loop));
}

/* NEON has no masked loads or stores. Each of these has two branches: its loop, and the one that leaves the
 * work to the first thread. */
START_TEST(tails_and_guards_take_no_branches) {
    static const struct {
        const char *value;
        int most_loads;
    } ROWS[] = {
        {"a[i, j] + 1.0", 3},                                      /* of 4, 2 and 1 lanes */
        {"select(i >= 1, a[i - 1, j], 0.0)", 3},                   /* one condition for all lanes */
        {"select(i + j >= 3 && i < 90, a[i + j - 3, j], 0.0)", 7}, /* one for each */
    };
    g_autofree char *text = g_strdup_printf("input a: f32[99, 7]\noutput y[i:99, j:7] = %s", ROWS[_i].value);
    g_autofree char *assembly = assembly_of(
        text,
        "{\"version\":1,\"stages\":[{\"stage\":\"y\",\"place\":\"root\",\"loops\":\"i:99 j:8:vector\"}]}");
    ck_assert_int_eq(count_matches("\\t(?:b\\.\\w+|[ct]bn?z)\\t", assembly), 2);
    ck_assert_int_le(count_matches("\\tld(?:r|ur|1)\\t[qds{](?!.*LCPI)", assembly), ROWS[_i].most_loads);
    ck_assert_int_eq(count_matches("\\tst(?:r|ur|1)\\t[qds{]", assembly), 3);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, inner_loops_are_full_width_and_spill_nothing, 0, 6);
    tcase_add_loop_test(tests, tails_and_guards_take_no_branches, 0, 3);
}
