/* Products with weights in blocks: the schedules that the rules draw give the evaluator's results on every
 * target, and the default ones use the right instructions. */
#include "runtime/kernel.h"
#include "schedule/data/text.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/default.h"
#include "tuner/search/mutate.h"

static const char *const TARGETS[] = {"llvm-avx2", "llvm-avx512+vnni", "llvm-neon+dotprod",
                                      "llvm-neon+dotprod+i8mm"};

typedef struct {
    int bits, block, terms, columns;
    bool has_zero_points, rounds_rows;
} BlockProduct;

static const BlockProduct PRODUCTS[] = {
    {4, 32, 64, 40, false, true}, {4, 128, 128, 21, true, true}, {2, 16, 48, 32, true, true},
    {8, 32, 64, 16, false, true}, {4, 32, 64, 37, true, false},
};

/* As the importer writes it. */
static const TeProgram *task_of(Arena *arena, BlockProduct p, const char *rows) {
    int panels = (p.columns + 15) / 16, fields = 32 / p.bits, blocks = p.terms / p.block;
    const char *zero = p.has_zero_points ? arena_printf(arena, "i32(z[j / 16, k / %d, j %% 16])", p.block)
                                         : arena_printf(arena, "%d", 1 << (p.bits - 1));
    const char *weight = arena_printf(
        arena,
        "(i32(bit_and(shift_right(w[j / 16, k / %d, j %% 16], u32(k %% 4 * 8 + k / 4 %% %d * %d)), %d)) - %s)",
        fields, 8 / p.bits, p.bits, (1 << p.bits) - 1, zero);
    const char *scale = arena_printf(arena, "f32(s[j / 16, k / %d, j %% 16])", p.block);
    const char *term = p.rounds_rows ? arena_printf(arena, "f32(i32(a[i, k]) * %s) * (t[i, k / %d] * %s)",
                                                    weight, p.block, scale)
                                     : arena_printf(arena, "f32(a[i, k]) * (f32(%s) * %s)", weight, scale);
    return parse_program(
        arena, arena_printf(arena,
                            "input a: %s[%s, %d]\n const w: u32[%d, %d, 16] in_place\n input t: f32[%s, %d]\n"
                            "const s: f16[%d, %d, 16] in_place\n const z: u8[%d, %d, 16] in_place\n"
                            "output y[i:%s, j:%d] = sum(k:%d) %s",
                            p.rounds_rows ? "i8" : "f32", rows, p.terms, panels, p.terms / fields, rows,
                            blocks, panels, blocks, panels, blocks, rows, p.columns, p.terms, term));
}

/* Rows that are all -128 or all 127 meet columns with every bit set, which is where an i16 would saturate. */
static void **extreme_inputs(Arena *arena, const TeProgram *task, GRand *random) {
    void **inputs = ARENA_NEW(arena, void *, task->count);
    const TeTensor *rows = &task->tensors[0], *words = &task->tensors[1];
    uint32_t *bits = inputs[1] = ARENA_NEW(arena, uint32_t, te_fixed_elements(words));
    for (int64_t e = 0; e < te_fixed_elements(words); e++)
        bits[e] = e % 3 == 0 ? UINT32_MAX : g_rand_int(random);
    if (rows->type != DTYPE_I8 || te_is_open(rows))
        return inputs;

    int8_t *bytes = inputs[0] = ARENA_NEW(arena, int8_t, te_fixed_elements(rows));
    for (int64_t e = 0; e < te_fixed_elements(rows); e++) {
        int64_t row = e / size_value(rows->shape.dims[1]);
        bytes[e] = (int8_t)(row % 3 == 0   ? INT8_MIN
                            : row % 3 == 1 ? INT8_MAX
                                           : g_rand_int_range(random, -128, 128));
    }
    return inputs;
}

/* Where the processor lacks the target's instructions, their expansion runs. */
START_TEST(drawn_schedules_give_the_definition) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(4 * property_seed() + (unsigned)_i);
    Target target, runnable = runnable_target(TARGETS[_i]);
    Error err;
    ASSERT_OK(target_resolve(TARGETS[_i], &target, &err));

    KernelCase cases[G_N_ELEMENTS(PRODUCTS)];
    for (size_t n = 0; n < G_N_ELEMENTS(cases); n++) {
        const TeProgram *task = task_of(arena, PRODUCTS[n], (n + (size_t)_i) % 4 == 3 ? "n" : "7");
        const Space *space = space_new(arena, task, &target, 2, random);
        const LoopTree *tree = NULL;
        while (!tree) {
            tree = space_sample(space, arena, space_pick(space, space->program_count));
            tree = tree ? mutate(space, arena, tree, tree->schedule, &(const char *){NULL}) : NULL;
        }
        cases[n] = (KernelCase){task,
                                schedule_print(arena, tree->schedule),
                                arena_printf(arena, "case %zu", n),
                                extreme_inputs(arena, task, random),
                                1e-5,
                                .status = TUNED_KERNEL_OK};
        ck_assert((strstr(cases[n].schedule, "\"block\"") != NULL) == PRODUCTS[n].rounds_rows);
    }
    check_kernels(&runnable, cases, G_N_ELEMENTS(cases));
}

static const struct {
    const char *target;
    int bits;
    const char *instruction;
} INSTRUCTIONS[] = {
    {"llvm-avx2", 4, "vpmaddubsw\\t.*ymm"},      {"llvm-avx2", 8, "vpmaddubsw\\t.*ymm"},
    {"llvm-avx512+vnni", 4, "vpdpbusd\\t.*zmm"}, {"llvm-neon+dotprod", 8, "\\tsdot\\t"},
    {"llvm-neon+dotprod+i8mm", 4, "smmla\\t"},   {"llvm-neon+dotprod+i8mm", 8, "smmla\\t"},
};

START_TEST(default_schedules_use_the_instruction_and_copy_no_weights) {
    g_autoptr(Arena) arena = arena_new();
    Target target;
    Error err;
    ASSERT_OK(target_resolve(INSTRUCTIONS[_i].target, &target, &err));
    const TeProgram *task =
        task_of(arena, (BlockProduct){INSTRUCTIONS[_i].bits, 32, 256, 384, false, true}, "120");
    KernelCase one = {.program = task, .schedule = default_schedule(arena, task, &target, 1, NULL)};
    KernelInfo info;
    g_autofree char *assembly = kernel_text(&target, &one, COMPILE_ASSEMBLY, &info);
    ck_assert_msg(count_matches(INSTRUCTIONS[_i].instruction, assembly) >= 32, "%s", one.schedule);
    ck_assert_uint_eq(info.prepared_bytes, 0);
}

/* 2 * 15 * 128 * 8 fits an i16, and 2 * 255 * 65 does not. */
static const struct {
    const char *first, *second;
    int steps;
} PAIRS[] = {
    {"bit_and(u[k], 15)", "s[k]", 8},       {"s[k]", "shift_right(u[k], 6)", 42},
    {"u[k]", "min(max(s[k], -64), 64)", 1}, {"u[k]", "min(max(s[k], -65), 64)", 0},
    {"bit_and(s[k], 127)", "s[k]", 1},      {"u[k]", "s[k]", 0},
    {"i8(bit_and(u[k], 128))", "s[k]", 0},  {"u8(max(s[k], -1))", "s[k]", 0},
};

START_TEST(ranges_say_how_many_pairs_an_i16_holds) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(
        arena,
        arena_printf(arena, "input u: u8[8]\n input s: i8[8]\n output y[] = sum(k:8) i32(%s) * i32(%s)",
                     PAIRS[_i].first, PAIRS[_i].second));
    const TeExpr *factors[2];
    ck_assert(dot_find_bytes(task->tensors[2].body, factors));
    DotChoice choice = {0};
    ck_assert(dot_can_pair(dot_describe(task, factors), &choice) == (PAIRS[_i].steps > 0));
    ck_assert_int_eq(choice.paired_steps, PAIRS[_i].steps);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, drawn_schedules_give_the_definition, 0, G_N_ELEMENTS(TARGETS));
    tcase_add_loop_test(tests, default_schedules_use_the_instruction_and_copy_no_weights, 0,
                        G_N_ELEMENTS(INSTRUCTIONS));
    tcase_add_loop_test(tests, ranges_say_how_many_pairs_an_i16_holds, 0, G_N_ELEMENTS(PAIRS));
}
