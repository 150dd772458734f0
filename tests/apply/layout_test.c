#include "apply/layout.h"
#include "apply/packing.h"
#include "tests/apply/support.h"

enum { TENSOR_BYTES = sizeof(float) * ROWS * WIDTH, MATRIX_BYTES = sizeof(float) * WIDTH * WIDTH };

static bool collide(const Block *a, const Block *b) {
    return a->bytes && b->bytes && a->first <= b->last && b->first <= a->last &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

START_TEST(random_blocks_pack_tightly_and_apart) {
    enum { COUNT = 80, STEPS = 40 };
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    Block blocks[COUNT];
    for (int b = 0; b < COUNT; b++) {
        int first = g_rand_int_range(random, 0, STEPS), life = g_rand_int_range(random, 0, b % 8 ? 3 : STEPS);
        blocks[b] = (Block){.bytes = b % 11 ? g_rand_int_range(random, 1, 100000) : 0,
                            .first = first,
                            .last = MIN(first + life, STEPS - 1)};
    }
    size_t total = blocks_pack(blocks, COUNT, STEPS), peak = blocks_peak(blocks, COUNT, STEPS);
    for (int a = 0; a < COUNT; a++) {
        ck_assert(blocks[a].offset % TUNED_ALIGNMENT_BYTES == 0 &&
                  blocks[a].offset + blocks[a].bytes <= total);
        for (int b = 0; b < a; b++)
            if (collide(&blocks[a], &blocks[b]))
                ck_abort_msg("seed %d: blocks %d and %d overlap", _i, a, b);
    }
    ck_assert_uint_ge(total, peak);
    ck_assert_uint_le(total, peak * 3 / 2);
}
END_TEST

START_TEST(thousands_of_long_lived_blocks_stay_apart_and_are_reused) {
    enum { COUNT = 4000, LIFE = 1000 };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree Block *blocks = g_new(Block, COUNT);
    for (int b = 0; b < COUNT; b++)
        blocks[b] = (Block){.bytes = g_rand_int_range(random, 1, 10000),
                            .first = b,
                            .last = b + g_rand_int_range(random, LIFE / 2, LIFE)};
    size_t total = blocks_pack(blocks, COUNT, COUNT + LIFE);
    for (int a = 0; a < COUNT; a++) {
        ck_assert(blocks[a].offset % TUNED_ALIGNMENT_BYTES == 0 &&
                  blocks[a].offset + blocks[a].bytes <= total);
        for (int b = 0; b < a; b++)
            if (collide(&blocks[a], &blocks[b]))
                ck_abort_msg("blocks %d and %d overlap", a, b);
    }
    ck_assert_uint_le(total, blocks_peak(blocks, COUNT, COUNT + LIFE) * 3 / 2);
}
END_TEST

START_TEST(temporaries_and_scratch_share_memory) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    Kernel kernels[2] = {0};
    Layout layout = layout_plan(arena, model, kernels, 2);
    ck_assert_uint_eq(layout.peak_live_bytes, 3 * TENSOR_BYTES);
    ck_assert_uint_eq(layout.memory_bytes, 3 * TENSOR_BYTES);
    kernels[1].info.shared_scratch_bytes = TENSOR_BYTES; /* the sum has two temporaries alive, not three */
    ck_assert_uint_eq(layout_plan(arena, model, kernels, 2).memory_bytes, 3 * TENSOR_BYTES);
    kernels[0].info.thread_scratch_bytes = 128;
    ck_assert_uint_eq(layout_plan(arena, model, kernels, 2).memory_bytes, 3 * TENSOR_BYTES + 256);
}
END_TEST

START_TEST(only_weights_that_kernels_read_are_stored_once) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    bool is_packed = _i;
    Kernel kernels[2] = {{.info = {.prepared_bytes = is_packed ? 100 : 0,
                                   .uses_argument = {true, !is_packed, true},
                                   .prepares_argument = {false, is_packed}}}};
    Layout layout = layout_plan(arena, model, kernels, 1);
    size_t stride = is_packed ? 128 : MATRIX_BYTES;
    ck_assert_uint_eq(layout.weight_bytes, (LAYERS - 1) * stride);
    for (int c = 0; c < LAYERS; c++) {
        const tuned_place *places = &layout.places[layout.calls[c].first_place];
        ck_assert_int_eq(places[is_packed ? 1 : 3].region, TUNED_NOWHERE);
        ck_assert_int_eq(places[is_packed ? 3 : 1].region, TUNED_IN_WEIGHTS);
        ck_assert_uint_eq(places[is_packed ? 3 : 1].position, c % (LAYERS - 1) * stride);
    }
}
END_TEST

START_TEST(constants_that_are_not_prepared_do_not_prevent_sharing) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    Kernel kernels[2] = {{.info = {.prepared_bytes = 128, .uses_argument = {true, true, true}}}};
    ck_assert_uint_eq(layout_plan(arena, model, kernels, 1).weight_bytes, 128 + (LAYERS - 1) * MATRIX_BYTES);
}
END_TEST

/* a = f(x), b = f(x), c = a + b or a + a, y = c + b. */
static Model *sum_model(Arena *arena, bool adds_twice) {
    const TeProgram *add = parse(arena, "input a: f32[19, 48]\ninput b: f32[19, 48]\n"
                                        "output y[i:19, j:48] = a[i, j] + b[i, j]");
    ModelBuilder *builder = model_builder_new();
    int x = add_matrix(builder, BUFFER_INPUT, "x", ROWS, NULL),
        a = add_matrix(builder, BUFFER_TEMPORARY, "a", ROWS, NULL),
        b = add_matrix(builder, BUFFER_TEMPORARY, "b", ROWS, NULL),
        c = add_matrix(builder, BUFFER_TEMPORARY, "c", ROWS, NULL),
        y = add_matrix(builder, BUFFER_OUTPUT, "y", ROWS, NULL);
    const int calls[][3] = {{x, x, a}, {x, x, b}, {adds_twice ? a : b, a, c}, {c, b, y}};
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        model_add_call(builder, add, calls[i], "add", "add", "Add");
    return model_builder_finish(builder);
}

START_TEST(a_result_overwrites_only_what_dies_and_is_passed_once) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = sum_model(arena, _i);
    Kernel kernel = {.info.overwritten_by = {3, 3}};
    Layout layout = layout_plan(arena, model, &kernel, 1);
    const tuned_place *places = &layout.places[layout.calls[2].first_place];
    ck_assert_uint_ne(places[2].position, places[0].position);
    ck_assert_int_eq(places[2].position == places[1].position, !_i);
    ck_assert_uint_eq(layout.memory_bytes, (size_t)(2 + _i) * TENSOR_BYTES);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_result_overwrites_only_what_dies_and_is_passed_once, 0, 2);
    tcase_add_test(tests, constants_that_are_not_prepared_do_not_prevent_sharing);
    tcase_add_loop_test(tests, random_blocks_pack_tightly_and_apart, 0, 40);
    tcase_add_test(tests, thousands_of_long_lived_blocks_stay_apart_and_are_reused);
    tcase_add_test(tests, temporaries_and_scratch_share_memory);
    tcase_add_loop_test(tests, only_weights_that_kernels_read_are_stored_once, 0, 2);
}
