#include "cli/commands/library_commands.h"
#include "tensor/tensor.h"
#include "tests/apply/request.h"

typedef tn_status Command(int argc, char **argv, Error *err);

static tn_status run_line(Command *command, const char *line, Error *err) {
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    return command((int)g_strv_length(words), words, err);
}

static void write_indices(const char *path, int64_t count, int32_t last) {
    Error err;
    ASSERT_OK(tensor_write_npy(path, &(Tensor){DTYPE_I32, {1, {count}}, (int32_t[]){2, last}}, &err));
}

/* gather.so, whose two outputs have names that would leave the folder and that give one file name. */
static void set_up(void) {
    folder_enter();
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = parse(arena, "input at: i32[2]\nconst table: f32[3] = [10, 20, 30]\n"
                                            "output a[i:2] = table[at[i]]\noutput b[i:2] = -a[i]");
    ModelBuilder *builder = model_builder_new();
    int buffers[4] = {model_add_buffer(
        builder, (Buffer){BUFFER_INPUT, "at=0", DTYPE_I32, .shape = {1, {size_of(2)}}}, NULL)};
    buffers[2] = model_add_buffer(
        builder, (Buffer){BUFFER_OUTPUT, "../y", DTYPE_F32, .shape = {1, {size_of(2)}}}, NULL);
    buffers[3] = model_add_buffer(
        builder, (Buffer){BUFFER_OUTPUT, "/./y", DTYPE_F32, .shape = {1, {size_of(2)}}}, NULL);
    model_add_call(builder, program, buffers, "gather", "gather", "Gather");
    g_autoptr(Model) model = model_builder_finish(builder);
    ApplyRequest request = request_for(model, "gather.so");
    apply(arena, &request);
    write_indices("good.npy", 2, 1);
    write_indices("far.npy", 2, 3);
    write_indices("short.npy", 1, 0);
}

START_TEST(run_writes_a_file_for_each_output) {
    g_autoptr(Arena) arena = arena_new();
    Error err;
    Tensor first, second;
    ASSERT_OK(run_line(command_run, "run gather.so --input at=0=good.npy --output-dir .", &err));
    ASSERT_OK(tensor_read(arena, "_._y.npy", &first, &err));
    ASSERT_OK(tensor_read(arena, "_._y_2.npy", &second, &err));
    ck_assert_mem_eq(first.data, ((float[]){30, 20}), 2 * sizeof(float));
    ck_assert_mem_eq(second.data, ((float[]){-30, -20}), 2 * sizeof(float));
}
END_TEST

START_TEST(run_refuses_bad_input) {
    static const char *const REFUSED[][2] = {
        {"gather.so", "input \"at=0\" is not given"},
        {"gather.so --input x=good.npy", "the name of an input"},
        {"gather.so --input at=0=good.npy at=0=good.npy", "given twice"},
        {"gather.so --input at=0=short.npy", "holds i32[1], but input \"at=0\" is i32[2]"},
        {"gather.so --input at=0=far.npy", "out of range"},
        {"gather.so --input at=0=far.npy --threads 1", "out of range"},
        {"gather.so --threads 0", "--threads"},
        {"missing.so", "missing.so: cannot read it"},
        {"gather.h", "not a shared library"},
        {"empty.so", "not a shared library"},
        {"half.so", "cut short"},
        {"/proc/self/exe", "not a library that apply-best wrote"},
    };
    Error err;
    g_autoptr(GBytes) whole = NULL;
    ASSERT_OK(file_read("gather.so", &whole, &err));
    ASSERT_OK(file_write("half.so", g_bytes_get_data(whole, NULL), g_bytes_get_size(whole) / 2, &err));
    ASSERT_OK(file_write("empty.so", NULL, 0, &err));
    for (size_t r = 0; r < G_N_ELEMENTS(REFUSED); r++) {
        g_autofree char *line = g_strconcat("run --output-dir out ", REFUSED[r][0], NULL);
        ASSERT_FAILS(run_line(command_run, line, &err), REFUSED[r][1]);
        ck_assert(!g_file_test("out", G_FILE_TEST_EXISTS));
    }
}
END_TEST

START_TEST(bench_makes_up_only_the_inputs_not_given) {
    Error err;
    ASSERT_OK(run_line(command_bench, "bench gather.so --runs 3", &err));
    ASSERT_FAILS(run_line(command_bench, "bench gather.so --input at=0=far.npy", &err), "out of range");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, folder_leave);
    tcase_add_test(tests, run_writes_a_file_for_each_output);
    tcase_add_test(tests, run_refuses_bad_input);
    tcase_add_test(tests, bench_makes_up_only_the_inputs_not_given);
}
