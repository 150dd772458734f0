#include "plan/planner.h"
#include "plan/verify.h"
#include "tests/apply/support.h"

enum { TENSOR_BYTES = sizeof(float) * ROWS * WIDTH, MATRIX_BYTES = sizeof(float) * WIDTH * WIDTH };

typedef struct {
    const tuned_plan *plan;
    size_t peak_live_bytes;
} Planned;

/* `infos` is by task. */
static Planned plan_model(Arena *arena, const Model *model, const KernelInfo infos[], int threads) {
    TaskKernel *kernels = ARENA_NEW(arena, TaskKernel, model->task_count);
    for (int t = 0; t < model->task_count; t++)
        kernels[t].info = &infos[t];
    g_autoptr(PlanDraft) draft = plan_draft_new(threads, model->graph.input_count, model->graph.output_count);
    PlannedModel planned = planner_add_model(arena, draft, &model->graph, kernels, model->task_count, NULL);

    Error err;
    const tuned_plan *plan = plan_draft_finish(arena, draft);
    ASSERT_OK(plan_verify(plan, tuned_plan_bytes(plan), &err));
    return (Planned){plan, planned.peak_live_bytes};
}

static tuned_buffer argument_of(const tuned_plan *plan, int call, int argument) {
    int index = tuned_plan_arguments(plan)[tuned_plan_calls(plan)[call].first_argument + argument];
    return tuned_plan_buffers(plan)[index];
}

START_TEST(temporaries_and_scratch_share_memory) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    KernelInfo infos[2] = {0};
    Planned planned = plan_model(arena, model, infos, 2);
    ck_assert_uint_eq(planned.peak_live_bytes, 3 * TENSOR_BYTES);
    ck_assert_uint_eq(planned.plan->memory_bytes, 3 * TENSOR_BYTES);
    infos[1].shared_scratch_bytes = size_of(TENSOR_BYTES); /* the sum has two temporaries alive, not three */
    ck_assert_uint_eq(plan_model(arena, model, infos, 2).plan->memory_bytes, 3 * TENSOR_BYTES);
    infos[0].thread_scratch_bytes = size_of(128);
    ck_assert_uint_eq(plan_model(arena, model, infos, 2).plan->memory_bytes, 3 * TENSOR_BYTES + 256);
}
END_TEST

START_TEST(only_weights_that_kernels_read_are_stored_once) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    bool is_packed = _i;
    KernelInfo infos[2] = {{.prepared_bytes = is_packed ? 100 : 0,
                            .uses_argument = {true, !is_packed, true},
                            .prepares_argument = {false, is_packed}}};
    const tuned_plan *plan = plan_model(arena, model, infos, 1).plan;
    size_t stride = is_packed ? 128 : MATRIX_BYTES;
    ck_assert_uint_eq(plan->weight_bytes, (LAYERS - 1) * stride);
    for (int c = 0; c < LAYERS; c++) {
        tuned_buffer weights = argument_of(plan, c, is_packed ? 3 : 1);
        ck_assert_int_eq(argument_of(plan, c, is_packed ? 1 : 3).region, TUNED_NOWHERE);
        ck_assert_int_eq(weights.region, TUNED_IN_WEIGHTS);
        ck_assert_uint_eq(weights.offset, c % (LAYERS - 1) * stride);
    }
}
END_TEST

START_TEST(constants_that_are_not_prepared_do_not_prevent_sharing) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    KernelInfo infos[2] = {{.prepared_bytes = 128, .uses_argument = {true, true, true}}};
    ck_assert_uint_eq(plan_model(arena, model, infos, 1).plan->weight_bytes,
                      128 + (LAYERS - 1) * MATRIX_BYTES);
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
    const tuned_plan *plan = plan_model(arena, model, &(KernelInfo){.overwritten_by = {3, 3}}, 1).plan;
    size_t result = argument_of(plan, 2, 2).offset;
    ck_assert_uint_ne(result, argument_of(plan, 2, 0).offset);
    ck_assert_int_eq(result == argument_of(plan, 2, 1).offset, !_i);
    ck_assert_uint_eq(plan->memory_bytes, (size_t)(2 + _i) * TENSOR_BYTES);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_result_overwrites_only_what_dies_and_is_passed_once, 0, 2);
    tcase_add_test(tests, constants_that_are_not_prepared_do_not_prevent_sharing);
    tcase_add_test(tests, temporaries_and_scratch_share_memory);
    tcase_add_loop_test(tests, only_weights_that_kernels_read_are_stored_once, 0, 2);
}
