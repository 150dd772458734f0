/* Tasks with open sizes: every rewrite is still offered, and what the rules draw is right at any size. */
#include "schedule/data/text.h"
#include "schedule/loops/packing.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/default.h"
#include "tuner/search/mutate.h"

#include <string.h>

#define PADDED(type, channels)                                                                               \
    "input x: " type "[b, h, w, " channels "]\n"                                                             \
    "p[n:b, y:h + 2, v:w + 2, c:" channels "] = "                                                            \
    "select(y >= 1 && y < h + 1 && v >= 1 && v < w + 1, x[n, y - 1, v - 1, c], " type "(0))\n"

static const char ATTENTION[] = "input q: f32[n, 16]\n input k: f32[m, 16]\n input v: f32[m, 24]\n"
                                "s[i:n, j:m] = sum(d:16) q[i, d] * k[j, d]\n"
                                "top[i:n] = max(j:m) s[i, j]\n"
                                "e[i:n, j:m] = exp(s[i, j] - top[i])\n"
                                "total[i:n] = sum(j:m) e[i, j]\n"
                                "mixed[i:n, d:24] = sum(j:m) e[i, j] * v[j, d]\n"
                                "output y[i:n, d:24] = mixed[i, d] / total[i]";

static const struct {
    const char *text, *target;
    int64_t typical[3];  /* in the order of the sizes' names */
    const char *feature; /* that the text of some schedule must have */
} TASKS[] = {
    {"input a: f32[b, m, 40]\n const w: f32[40, 35]\n input r: f32[b, m, 35]\n"
     "s[n:b, i:m, j:35] = sum(k:40) a[n, i, k] * w[k, j]\n output y[n:b, i:m, j:35] = s[n, i, j] + r[n, i, j]",
     "llvm-avx512",
     {2, 19},
     "b * m"},
    {PADDED("f32",
            "24") "const f: f32[3, 3, 24, 32]\n"
                  "output o[n:b, y:h, v:w, k:32] = sum(r:3, q:3, c:24) p[n, y + r, v + q, c] * f[r, q, c, k]",
     "llvm-avx512",
     {1, 13, 14},
     "o_product"},
    {PADDED("f32",
            "24") "const f: f32[3, 3, 24, 32]\n"
                  "output o[n:b, y:h, v:w, k:32] = sum(r:3, q:3, c:24) p[n, y + r, v + q, c] * f[r, q, c, k]",
     "llvm-neon",
     {1, 13, 14},
     "o_product"},
    {"input x: f32[h + 6, w + 6, 6]\n const f: f32[7, 7, 6, 32]\n"
     "output o[y:(h + 1) / 2, v:(w + 1) / 2, k:32] = sum(r:7, q:7, c:6) x[2 * y + r, 2 * v + q, c] * f[r, q, c, k]",
     "llvm-avx2",
     {29, 30},
     "o_phases"},
    {PADDED(
         "f32",
         "20") "const f: f32[3, 3, 20]\n"
               "output o[n:b, y:(h + 1) / 2, v:(w + 1) / 2, c:20] = sum(r:3, q:3) p[n, 2 * y + r, 2 * v + q, c] * f[r, q, c]",
     "llvm-avx2",
     {2, 9, 21},
     "*"},
    {ATTENTION, "llvm-avx512", {37, 21}, "inside"},
    {ATTENTION, "llvm-neon", {17, 9}, "inside"},
    {ATTENTION, "llvm-avx2", {17, 29}, "s[i0:m, i1:n]"},
    {"input x: f32[n, 3]\n output y[j:3] = sum(i:n) x[i, j]", "llvm-avx2", {3000}, "y_part"},
    {"input a: u8[m, 96]\n const b: i8[96, 41]\n output y[i:m, j:41] = sum(k:96) i32(a[i, k]) * i32(b[k, j])",
     "llvm-avx512+vnni+amx",
     {37},
     "matrix"},
    {"input a: bf16[n, 32]\n input b: bf16[m, 32]\n output y[i:n, j:m] = sum(k:32) f32(a[i, k]) * f32(b[j, k])",
     "llvm-avx512+vnni+bf16+amx",
     {35, 33},
     "matrix"},
    {"input a: u8[n, m]\n input b: i8[m, 21]\n output y[i:n, j:21] = sum(k:m) i32(a[i, k]) * i32(b[k, j])",
     "llvm-avx512+vnni",
     {27, 9},
     "dot"},
    {"input a: bf16[n, m]\n input b: bf16[m, 21]\n output y[i:n, j:21] = sum(k:m) f32(a[i, k]) * f32(b[k, j])",
     "llvm-avx512+bf16",
     {27, 9},
     "dot"},
    {PADDED(
         "u8",
         "4") "const f: i8[3, 3, 4, 19]\n"
              "output o[n:b, y:h, v:w, k:19] = sum(r:3, q:3, c:4) i32(p[n, y + r, v + q, c]) * i32(f[r, q, c, k])",
     "llvm-avx512+vnni+amx",
     {1, 5, 35},
     "o_line"},
};

/* PROPERTY_SEED draws other schedules. */
START_TEST(drawn_schedules_are_right_at_any_size) {
    enum { MIN_SAMPLES = 4, MUTATIONS = 3 };
    g_autoptr(Arena) arena = arena_new();
    guint32 seed = property_seed();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Target target, runnable = runnable_target(TASKS[_i].target);
    Error err;
    ASSERT_OK(target_resolve(TASKS[_i].target, &target, &err));
    const TeProgram *task =
        te_program_typically_at(arena, parse_program(arena, TASKS[_i].text), TASKS[_i].typical);
    const Space *space = space_new(arena, task, &target, 2, random);

    KernelCase cases[MIN_SAMPLES + SPACE_MAX_PROGRAMS];
    int count = 0;
    bool has_feature = false;
    while (count < MAX(MIN_SAMPLES, space->program_count)) {
        const LoopTree *tree = space_sample(space, arena, count % space->program_count);
        for (int m = 0; tree && count % 2 && m < MUTATIONS; m++)
            tree = mutate(space, arena, tree, tree->schedule, &(const char *){NULL});
        if (!tree)
            continue;
        const char *schedule = schedule_print(arena, tree->schedule);
        has_feature |= strstr(schedule, TASKS[_i].feature) != NULL;
        cases[count++] =
            (KernelCase){task, schedule, arena_printf(arena, "seed %u", seed), .tolerance = 1e-4};
    }
    check_kernels(&runnable, cases, count);
    ck_assert_msg(has_feature, "no schedule has %s", TASKS[_i].feature);
}

/* The alternative runs on what the main schedule has prepared. */
START_TEST(schedules_of_equal_packing_share_their_weights) {
    static const int WITH_WEIGHTS[] = {0, 1, 9};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int number = WITH_WEIGHTS[_i];
    Target target = runnable_target(TASKS[number].target);
    const TeProgram *task =
        te_program_typically_at(arena, parse_program(arena, TASKS[number].text), TASKS[number].typical);
    const Space *space = space_new(arena, task, &target, 2, random);
    const LoopTree *first = NULL, *second = NULL;
    while (!first || first->info.prepared_bytes == 0)
        first = space_sample(space, arena, number == 1 ? space->program_count - 1 : 0);

    int others = 0;
    second = first;
    for (int step = 0; step < 200; step++) {
        const LoopTree *child = mutate(space, arena, second, second->schedule, &(const char *){NULL});
        bool is_alike = child && g_str_equal(loop_tree_packing(child), loop_tree_packing(first));
        others += child && !is_alike;
        second = is_alike ? child : second;
    }
    ck_assert(others > 0 && second != first);

    Size size = space->symbols.items[space->symbols.count - 1];
    ScheduleAlternative alternative = {schedule_print(arena, second->schedule),
                                       size_sub(size_of(size_typical(size)), size)};
    check_kernels(&target,
                  &(KernelCase){task, schedule_print(arena, first->schedule), "shared", .tolerance = 1e-4,
                                .alternative = &alternative},
                  1);
}

static double scratch_at(const TeProgram *task, int64_t length) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx2");
    KernelInfo info;
    KernelCase one = {task, default_schedule(arena, task, &target, 2, NULL), .label = "attention"};
    g_free(kernel_text(&target, &one, COMPILE_LOOP_IR, &info));
    TeSymbols symbols = te_symbols(task);
    Size bytes = size_add(info.shared_scratch_bytes, size_times(info.thread_scratch_bytes, 2));
    return (double)size_value(te_size_at(bytes, &symbols, &length));
}

START_TEST(attention_needs_memory_in_proportion_to_its_length) {
    enum { LENGTH = 4096, SCORE_BYTES = LENGTH * LENGTH * sizeof(float) };
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *general = parse_program(arena, ATTENTION);
    TeSymbols symbols = te_symbols(general);
    Size length = _i ? size_of(LENGTH) : size_named("n", 8);
    const TeProgram *task = te_program_substitute(arena, general, &symbols, (Size[]){length, length});
    ck_assert_double_lt(scratch_at(task, LENGTH), SCORE_BYTES / 4.0);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, drawn_schedules_are_right_at_any_size, 0, G_N_ELEMENTS(TASKS));
    tcase_add_loop_test(tests, schedules_of_equal_packing_share_their_weights, 0, 3);
    tcase_add_loop_test(tests, attention_needs_memory_in_proportion_to_its_length, 0, 2);
}
