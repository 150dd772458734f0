#include "scheduler/job/submission.h"
#include "tests/graph/dense_model.h"
#include "tests/scheduler/tasks.h"

static Error err;

static tn_status read_text(Arena *arena, const char *text, Submission *submission) {
    g_autoptr(cJSON) object = NULL;
    ASSERT_OK(json_parse_object(text, &object, &err));
    return submission_from_json(arena, object, submission, &err);
}

static Submission round_trip(Arena *arena, const Submission *sent) {
    g_autoptr(cJSON) object = submission_to_json(sent);
    g_autofree char *text = cJSON_PrintUnformatted(object);
    Submission got;
    ASSERT_OK(read_text(arena, text, &got));
    return got;
}

START_TEST(everything_arrives) {
    g_autoptr(Arena) arena = arena_new();
    Task tasks[] = {matmul_task(arena, "a \"b\"", 8, 3), matmul_task(arena, "c", 9, 1)};
    tasks[1].sibling = &tasks[0];
    Submission sent = {workload_with(arena, "m\xff.onnx", tasks, 2, (size_t)5 << 32),
                       "llvm-neon+dotprod",
                       "board",
                       "f32",
                       4,
                       0,
                       1.5,
                       {3, 20, 2, 10, PART_TRANSFER | PART_SELECTION},
                       true,
                       UINT64_MAX};
    sent.workload.nodes = (const char *[]){"", "one, \"two\"; three"};
    Submission got = round_trip(arena, &sent);
    ck_assert_str_eq(got.workload.nodes[0], "");
    ck_assert_str_eq(got.workload.nodes[1], sent.workload.nodes[1]);
    ck_assert(workload_equal(&got.workload, &sent.workload));
    ck_assert_str_eq(got.workload.name, "m\xef\xbf\xbd.onnx");
    ck_assert_str_eq(got.workload.tasks[0].name, tasks[0].name);
    ck_assert_ptr_null(got.workload.tasks[0].sibling);
    ck_assert_ptr_eq(got.workload.tasks[1].sibling, &got.workload.tasks[0]);
    ck_assert_double_eq(got.workload.tasks[1].flops, tasks[1].flops);
    ck_assert_uint_eq(got.workload.weight_bytes, sent.workload.weight_bytes);
    ck_assert_str_eq(got.target, sent.target);
    ck_assert_str_eq(got.device, "board");
    ck_assert(got.threads == 4 && got.trials == 0 && got.time_limit_seconds == 1.5);
    ck_assert(got.has_seed && got.seed == UINT64_MAX);
    ck_assert_mem_eq(&got.search, &sent.search, sizeof got.search);
}
END_TEST

START_TEST(long_node_names_are_cut_between_characters_and_still_arrive) {
    g_autoptr(Model) model = dense_model(3, 1, (int64_t[]){4}, (double[]){1});
    g_autoptr(GString) name = g_string_new("b");
    while (name->len < MAX_NODES_BYTES)
        g_string_append(name, "€");
    model->graph.calls[2].nodes = name->str;

    Submission sent = {workload_of(model->arena, "m", model), .trials = SUBMISSION_NO_TRIALS};
    const char *nodes = round_trip(model->arena, &sent).workload.nodes[0];
    ck_assert(g_str_has_prefix(nodes, "dense; b€") && g_str_has_suffix(nodes, "€..."));
    ck_assert_uint_gt(strlen(nodes), MAX_NODES_BYTES - strlen("€"));
}
END_TEST

START_TEST(what_is_not_given_stays_so) {
    g_autoptr(Arena) arena = arena_new();
    Submission got = round_trip(
        arena, &(Submission){workload_with(arena, "m", &(Task){0}, 0, 0), .trials = SUBMISSION_NO_TRIALS});
    ck_assert(!got.target && !got.device && !got.precision && !got.threads && !got.has_seed &&
              !got.search.batch);
    ck_assert_int_eq(got.trials, SUBMISSION_NO_TRIALS);
}
END_TEST

START_TEST(open_sizes_arrive_with_their_traffic) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = dense_model(2, 2, (int64_t[]){3, 200}, (double[]){0.25, 0.75});
    Submission sent = {workload_of(arena, "m", model), .trials = 1}, got = round_trip(arena, &sent);
    ck_assert(workload_equal(&got.workload, &sent.workload));
    ck_assert_double_eq_tol(got.workload.traffic.points[0].worth, sent.workload.traffic.points[0].worth,
                            1e-9);

    /* The whole model is timed at its most common sizes. */
    const CallGraph *graph = &got.workload.graph;
    ck_assert(graph->call_count == 2 && size_is(graph->calls[1].sizes[0], 200));
    ck_assert_uint_eq(buffer_bytes(&graph->buffers[graph->inputs[0]]), sizeof(float) * 200 * DENSE_WIDTH);
}
END_TEST

START_TEST(sizes_go_by_the_names_in_the_submitted_text) {
    g_autoptr(Arena) arena = arena_new();
    Submission got;
    ASSERT_OK(read_text(
        arena,
        "{\"model\": \"m\", \"tasks\": [{\"name\": \"t\", \"weight\": 1, \"traffic\": [{\"sizes\": \"a=5,z=7\"}],"
        " \"text\": \"input x: f32[z, a]\\noutput y[i:z, j:a] = x[i, j] + 1.0\"}]}",
        &got));
    const TeProgram *program =
        te_program_at(arena, got.workload.tasks[0].program, got.workload.traffic.points[0].sizes.items);
    ck_assert_str_eq(sym_shape_text(arena, &program->tensors[0].shape), "[7, 5]");
}
END_TEST

/* It needs n <= 8. */
#define OPEN(traffic)                                                                                        \
    "\"tasks\": [{\"name\": \"t\", \"weight\": 1, " traffic                                                  \
    "\"text\": \"size n\\ninput a: f32[8]\\noutput b[i:n] = a[i] + 1.0\"}]"
#define AT(sizes) "\"traffic\": [{\"sizes\": \"" sizes "\"}], "
#define OPEN_CALL(sizes)                                                                                         \
    OPEN(AT("n=4"))                                                                                              \
    ", \"wiring\": {\"buffers\": [{\"kind\": \"input\", \"bytes\": 32}, {\"kind\": \"output\", \"bytes\": 16}]," \
    " \"calls\": [{\"task\": 0, \"buffers\": [0, 1]" sizes "}]}"

#define TASK "{\"name\": \"t\", \"weight\": 1, \"text\": \"input a: f32[4]\\noutput b[i:4] = a[i] + 1.0\"}"

#define WIRED(buffers, calls)                                                                                \
    "\"tasks\": [" TASK "], \"wiring\": {\"buffers\": [" buffers "], \"calls\": [" calls "]}"
#define BUFFER "{\"kind\": \"input\", \"bytes\": 16}"

static const char *const REFUSALS[][2] = {
    {OPEN(""), "it needs \"traffic\""},
    {OPEN(AT("n=9")), "\"traffic\" 0: \"sizes\": the task needs"},
    {OPEN(AT("n=0")), "cannot be 0"},
    {OPEN(AT("n=-1")), "expected NAME=VALUE"},
    {OPEN(AT("n=99999999999999999999")), "expected NAME=VALUE"},
    {OPEN(AT("m=4")), "`m` is no open size"},
    {OPEN(AT("n=4,n=4")), "`n` is repeated"},
    {OPEN(AT("")), "`n` has no value"},
    {OPEN("\"traffic\": [{\"sizes\": \"n=4\"}, {\"sizes\": \"n=4\"}], "), "the same sizes twice"},
    {OPEN("\"traffic\": [{\"sizes\": \"n=4\", \"calls\": -1}], "), "\"calls\" must be"},
    {OPEN_CALL(""), "call 0: \"sizes\""},
    {OPEN_CALL(", \"sizes\": \"n0=9\""), "call 0: \"sizes\": the task needs"},
    {OPEN_CALL(", \"sizes\": \"n0=5\""), "too small for argument 1"},
    {WIRED(BUFFER, "{\"task\": 0, \"buffers\": [0, 1]}"), "\"wiring\": call 0: \"buffers\""},
    {WIRED(BUFFER, "{\"task\": 1, \"buffers\": [0, 0]}"), "\"wiring\": call 0: \"task\""},
    {WIRED(BUFFER, "{\"task\": 0, \"buffers\": [0, 0]}"), "for argument 1, or of the wrong kind"},
    {WIRED("{\"kind\": \"output\", \"bytes\": 15}", "{\"task\": 0, \"buffers\": [0, 0]}"),
     "too small for argument 0"},
    {WIRED(BUFFER, ""), "task 0 has weight 1, and 0 calls"},
    {WIRED("{\"kind\": \"spare\", \"bytes\": 16}", ""), "buffer 0: \"kind\""},
    {WIRED("{\"kind\": \"input\", \"bytes\": -1}", ""), "buffer 0: \"bytes\""},
    {WIRED(BUFFER ", {\"kind\": \"temporary\", \"bytes\": 8, \"whole\": 0, \"offset\": 0}", ""),
     "buffer 1: \"whole\""},
    {"\"tasks\": 3", "\"tasks\" must be given"},
    {"\"tasks\": [7]", "task 0: \"name\""},
    {"\"tasks\": [" TASK ", " TASK "]", "task 1 equals an earlier one"},
    {"\"tasks\": [{\"name\": \"t\", \"weight\": 1, \"text\": \"input a: f32[4]\\noutput b[i:5] = a[i]\"}]",
     "task 0: text:2:"},
    {"\"tasks\": [{\"name\": \"t\", \"weight\": 1, \"sibling\": 0, \"text\": \"output b[i:4] = 1.0\"}]",
     "task 0: \"sibling\""},
    {"\"tasks\": [], \"trails\": 5", "unknown key \"trails\""},
    {"\"tasks\": [], \"trials\": -1", "\"trials\""},
    {"\"tasks\": [], \"threads\": 0", "\"threads\""},
    {"\"tasks\": [], \"device\": \"\"", "\"device\""},
    {"\"tasks\": [], \"target\": \"native\"", "native"},
    {"\"tasks\": [], \"precision\": \"f16\"", "must be f32, bf16 or int8"},
    {"\"tasks\": [], \"seed\": 1", "\"seed\""},
    {"\"tasks\": [], \"search\": \"quick\"", "\"search\""},
    {"\"tasks\": [], \"weight_bytes\": \"many\"", "\"weight_bytes\""},
    {"\"tasks\": [], \"time_limit_seconds\": -3", "\"time_limit_seconds\""},
};

START_TEST(faults_are_named) {
    g_autoptr(Arena) arena = arena_new();
    ASSERT_FAILS(
        read_text(arena, arena_printf(arena, "{\"model\": \"m\", %s}", REFUSALS[_i][0]), &(Submission){0}),
        REFUSALS[_i][1]);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, everything_arrives);
    tcase_add_test(tests, open_sizes_arrive_with_their_traffic);
    tcase_add_test(tests, sizes_go_by_the_names_in_the_submitted_text);
    tcase_add_test(tests, long_node_names_are_cut_between_characters_and_still_arrive);
    tcase_add_test(tests, what_is_not_given_stays_so);
    tcase_add_loop_test(tests, faults_are_named, 0, G_N_ELEMENTS(REFUSALS));
}
