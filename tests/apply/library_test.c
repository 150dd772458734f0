#include "loader/loaded_library.h"
#include "schedule/data/plain.h"
#include "te/eval.h"
#include "tests/apply/request.h"

#include <math.h>

static const char AWKWARD_NAME[] = "*/ \"x\" \\\n#error ?\?/ @PLAN@ %s caf\xC3\xA9";

/* The model's one output, from the evaluator. */
static const float *evaluate_model(Arena *arena, const Model *model, void *input) {
    void **data = ARENA_NEW(arena, void *, model->graph.buffer_count);
    for (int b = 0; b < model->graph.buffer_count; b++)
        data[b] = model->graph.buffers[b].data ? (void *)model->graph.buffers[b].data
                                               : ARENA_NEW(arena, float, ROWS *WIDTH);
    data[model->graph.inputs[0]] = input;
    for (int c = 0; c < model->graph.call_count; c++) {
        const int *buffers = model->graph.calls[c].buffers;
        Error err;
        ASSERT_OK(te_evaluate(model->tasks[model->graph.calls[c].task].program,
                              (void *[]){data[buffers[0]], data[buffers[1]], data[buffers[2]]}, &err));
    }
    return data[model->graph.outputs[0]];
}

static void assert_computes(const Model *model, const char *path, int threads) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(LoadedLibrary) library = NULL;
    Error err;
    ASSERT_OK(library_load(path, threads, &library, &err));
    ASSERT_OK(library_allocate(library, &err));
    ck_assert_str_eq(library_inputs(library)->names[0], model->graph.buffers[model->graph.inputs[0]].name);
    float *input = library_inputs(library)->tensors[0].data;
    for (int i = 0; i < ROWS * WIDTH; i++)
        input[i] = sinf((float)i);
    ASSERT_OK(library_run(library, &err));
    const float *actual = library_outputs(library)->tensors[0].data,
                *expected = evaluate_model(arena, model, input);
    for (int i = 0; i < ROWS * WIDTH; i++)
        ck_assert_float_eq_tol(actual[i], expected[i], 1e-5F);
}

static const char *output_of(Arena *arena, const char *command) {
    g_autofree char *output = NULL;
    int status = 0;
    ck_assert_msg(g_spawn_command_line_sync(command, &output, NULL, &status, NULL) && status == 0, "%s",
                  command);
    return arena_printf(arena, "%s", output);
}

START_TEST(a_library_is_right_and_exports_only_its_interface) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model(AWKWARD_NAME, 1);
    ApplyRequest request = request_for(model, "-a \"b\".so");
    request.name = "net";
    request.compiler = _i ? "cc -Wall -Wextra '-Werror'" : NULL;
    ck_assert_str_eq(apply(arena, &request).header_path, "-a \"b\".h");
    ck_assert_int_eq(count_files("."), 2);
    for (int threads = 0; threads <= 5; threads++)
        assert_computes(model, request.path, threads);
    ck_assert_str_eq(
        output_of(arena, "env LC_ALL=C nm -D --defined-only -j './-a \"b\".so'"),
        "net_create\nnet_destroy\nnet_idle\nnet_input\nnet_input_count\nnet_output\nnet_output_count\n"
        "net_output_data\n"
        "net_reset_state\nnet_run\nnet_seed\nnet_select_variant\nnet_set_shapes\nnet_set_stop\n"
        "net_state_count\nnet_strerror\nnet_supported\nnet_truncate_state\nnet_variant_count\n");
}
END_TEST

START_TEST(equal_requests_give_equal_bytes) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    GBytes *files[2];
    for (int i = 0; i < 2; i++) {
        ApplyRequest request = request_for(model, _i ? "same.a" : "same.so");
        request.jobs = i + 1;
        apply(arena, &request);
        Error err;
        ASSERT_OK(file_read(request.path, &files[i], &err));
    }
    ck_assert(g_bytes_equal(files[0], files[1]));
    g_bytes_unref(files[0]);
    g_bytes_unref(files[1]);
}
END_TEST

static void assert_sources(Arena *arena, const ApplyRequest *request, ScheduleSource first,
                           ScheduleSource second) {
    ApplyReport report = apply(arena, request);
    ck_assert_int_eq(report.choices[0].source, first);
    ck_assert_int_eq(report.choices[1].source, second);
    assert_computes(request->model, request->path, 0);
}

START_TEST(records_are_exact_only_in_their_setting) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    g_autoptr(Model) retrained = residual_model("other", 2);
    g_autoptr(Database) db = NULL;
    Error err;
    ApplyReport report;
    ASSERT_OK(db_open("test.db", &db, &err));
    ApplyRequest request = request_for(retrained, "model.so");
    request.db = db;
    store_record(db, model->tasks[0].key, request.setting,
                 schedule_plain_text(arena, model->tasks[0].program));
    assert_sources(arena, &request, SOURCE_EXACT, SOURCE_DEFAULT);
    request.require_tuned = true;
    ASSERT_FAILS(apply_model(arena, &request, &report, &err), "1 of 2 tasks have no record");
    store_record(db, model->tasks[1].key, request.setting,
                 schedule_plain_text(arena, model->tasks[1].program));
    assert_sources(arena, &request, SOURCE_EXACT, SOURCE_EXACT);
    request.setting.threads = 3;
    ASSERT_FAILS(apply_model(arena, &request, &report, &err), "2 of 2 tasks have no record");
    request.require_tuned = false;
    assert_sources(arena, &request, SOURCE_ADAPTED, SOURCE_ADAPTED);
}
END_TEST

START_TEST(a_damaged_record_is_reported) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    g_autoptr(Database) db = NULL;
    Error err;
    ASSERT_OK(db_open("test.db", &db, &err));
    ApplyRequest request = request_for(model, "model.so");
    request.db = db;
    for (int t = 0; t < model->task_count; t++)
        store_record(db, model->tasks[t].key, request.setting, "not a schedule");
    ApplyReport report = apply(arena, &request);
    ck_assert(report.choices[0].source == SOURCE_DEFAULT && report.choices[0].note);
    request.require_tuned = true;
    ASSERT_FAILS(apply_model(arena, &request, &report, &err), "task 0 (dense): its record cannot be used");
}
END_TEST

static const struct {
    const char *path, *name, *compiler, *message;
} FAILURES[] = {
    {"old.dll", "model", NULL, "must end in .so"},
    {"missing/old.so", "model", NULL, "missing/old.so: cannot write it"},
    {"folder.so", "model", NULL, "folder.h: cannot write it"},
    {"old.so", "my-model", NULL, "expected a C identifier"},
    {"old.so", "tuned", NULL, "choose another"},
    {"old.so", "model", "./no-such-compiler", "cannot find the C compiler"},
    {"old.so", "model", "'cc", "--cc"},
    {"old.so", "model", "cc --no-such-flag", "no-such-flag"},
    {"old.so", "model", "cc -Wl,--no-such-flag", "no-such-flag"},
    {"old.so", "model", NULL, "interrupted"},
};

START_TEST(a_failure_leaves_the_folder_as_it_was) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    Error err;
    ASSERT_OK(file_write("old.so", "old", 3, &err));
    ck_assert_int_eq(g_mkdir("folder.h", 0700), 0);
    atomic_bool interrupt = g_str_equal(FAILURES[_i].message, "interrupted");
    ApplyRequest request = request_for(model, FAILURES[_i].path);
    request.name = FAILURES[_i].name;
    request.compiler = FAILURES[_i].compiler;
    request.interrupt = &interrupt;
    request.overwriting.is_forced = true;
    ApplyReport report;
    ASSERT_FAILS(apply_model(arena, &request, &report, &err), FAILURES[_i].message);
    const char *text = NULL;
    ASSERT_OK(file_read_text(arena, "old.so", &text, &err));
    ck_assert_str_eq(text, "old");
    ck_assert_int_eq(count_files("."), 2);
}
END_TEST

START_TEST(a_constant_needs_values) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    model->graph.buffers[model->graph.calls[0].buffers[1]].data = NULL;
    ApplyRequest request = request_for(model, "model.so");
    ApplyReport report;
    Error err;
    ASSERT_FAILS(apply_model(arena, &request, &report, &err), "const `w` has no values");
    ck_assert_ptr_nonnull(strstr(err.hint, "--const w="));
}
END_TEST

/* The runtime has a tuned_pool_create and a tuned_session_run of its own. */
START_TEST(a_prefix_may_be_that_of_the_runtimes_functions) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    ApplyRequest request = request_for(model, "model.so");
    request.name = _i ? "tuned_pool" : "tuned_session";
    apply(arena, &request);
    assert_computes(model, request.path, 2);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, folder_enter, folder_leave);
    tcase_add_loop_test(tests, a_prefix_may_be_that_of_the_runtimes_functions, 0, 2);
    tcase_add_loop_test(tests, a_library_is_right_and_exports_only_its_interface, 0, 2);
    tcase_add_loop_test(tests, equal_requests_give_equal_bytes, 0, 2);
    tcase_add_test(tests, records_are_exact_only_in_their_setting);
    tcase_add_test(tests, a_damaged_record_is_reported);
    tcase_add_loop_test(tests, a_failure_leaves_the_folder_as_it_was, 0, G_N_ELEMENTS(FAILURES));
    tcase_add_test(tests, a_constant_needs_values);
}
