#include "cli/library_commands.h"

#include "base/cpu.h"
#include "base/json.h"
#include "cli/loaded_library.h"
#include "cli/options.h"
#include "cli/output.h"
#include "measure/machine.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_THREADS = 4096,
    MAX_FILE_STEM_BYTES = 200, /* leaves room for a number and an extension in a file system's 255 */
    WARM_UP_MS = 200,          /* lets caches fill and clocks rise */
    BENCH_MS = 1000,
    LEAST_RUNS = 10,
    MAX_RUNS = 1000000,
};

typedef struct {
    Options shared;
    char **inputs;
    char *threads, *output_folder, *runs;
    gboolean json;
    Arena *arena;
    LoadedLibrary *library;
    bool *is_given; /* by input */
} Invocation;

static void invocation_clear(Invocation *call) {
    options_clear(&call->shared);
    g_strfreev(call->inputs);
    g_free(call->threads);
    g_free(call->output_folder);
    g_free(call->runs);
    library_free(call->library);
    arena_free(call->arena);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Invocation, invocation_clear)

static const char *type_and_shape(Arena *arena, const Tensor *tensor) {
    return arena_printf(arena, "%s%s", dtype_info(tensor->type)->name, shape_text(arena, &tensor->shape));
}

static tn_status hint_at_inputs(const Invocation *call, Error *err) {
    const NamedTensors *inputs = library_inputs(call->library);
    g_autoptr(GString) list = g_string_new(inputs->count ? NULL : "no --input: the model takes none");
    for (int i = 0; i < inputs->count; i++)
        g_string_append_printf(list, "%s--input %s=FILE (%s)", i ? " " : "", inputs->names[i],
                               type_and_shape(call->arena, &inputs->tensors[i]));
    error_format_hint(err, "%s", list->str);
    return TN_USAGE;
}

/* A name may hold `=`, and so may a path: the longest name that fits wins. */
static int find_input(const NamedTensors *inputs, const char *binding) {
    int found = -1;
    for (int i = 0; i < inputs->count; i++) {
        size_t length = strlen(inputs->names[i]);
        if (g_str_has_prefix(binding, inputs->names[i]) && binding[length] == '=' &&
            (found < 0 || length > strlen(inputs->names[found])))
            found = i;
    }
    return found;
}

static tn_status read_input(Invocation *call, const char *binding, Error *err) {
    const NamedTensors *inputs = library_inputs(call->library);
    int index = find_input(inputs, binding);
    if (index < 0 || call->is_given[index]) {
        error_format(err, "--input %s: %s", binding,
                     index < 0 ? "expected NAME=FILE with the name of an input"
                               : "that input is given twice");
        return hint_at_inputs(call, err);
    }
    call->is_given[index] = true;
    const char *name = inputs->names[index], *path = binding + strlen(name) + 1;
    const Tensor *wanted = &inputs->tensors[index];
    g_autoptr(Arena) arena = arena_new();
    Tensor given;
    TRY(tensor_read(arena, path, &given, err));
    bool stands_for_bf16 = wanted->type == DTYPE_BF16 && given.type == DTYPE_F32; /* NumPy has no bf16 */
    if (!shape_equal(&given.shape, &wanted->shape) || (given.type != wanted->type && !stands_for_bf16)) {
        error_format(err, "%s holds %s, but input \"%s\" is %s", path, type_and_shape(arena, &given), name,
                     type_and_shape(arena, wanted));
        return error_hint(err,
                          "save the tensor with that type and shape; a library is compiled for fixed ones");
    }
    for (int64_t i = 0, count = shape_elements(&given.shape); i < count; i++)
        dtype_store(wanted->type, wanted->data, i, dtype_load(given.type, given.data, i));
    return TN_OK;
}

static tn_status parse(const CommandLine *command, int argc, char **argv, Invocation *call, Error *err) {
    TRY(options_parse(command, argc, argv, &call->shared, err));
    if (call->shared.operand_count == 1 || (call->shared.operand_count > 1 && call->inputs))
        return TN_OK;
    error_format(err, "expected one library, and got %d", call->shared.operand_count);
    error_format_hint(err, "%s", command->usage);
    return TN_USAGE;
}

/* Operands after the library go on with --input, as in `--input a=a.npy b=b.npy`. */
static tn_status load(Invocation *call, Error *err) {
    int threads = 0;
    TRY(options_integer("threads", call->threads, 1, MAX_THREADS, &threads, err));
    TRY(library_load(call->shared.operands[0], threads, &call->library, err));
    call->is_given = ARENA_NEW(call->arena, bool, library_inputs(call->library)->count);
    for (char **binding = call->inputs; binding && *binding; binding++)
        TRY(read_input(call, *binding, err));
    for (char **binding = call->shared.operands + 1; *binding; binding++)
        TRY(read_input(call, *binding, err));
    return TN_OK;
}

static GOptionEntry input_option(Invocation *call) {
    return (GOptionEntry){"input",
                          0,
                          0,
                          G_OPTION_ARG_FILENAME_ARRAY,
                          (void *)&call->inputs,
                          "An input's values, from a .npy or .pb file; repeatable",
                          "NAME=FILE"};
}

static GOptionEntry threads_option(Invocation *call) {
    return (GOptionEntry){"threads",
                          0,
                          0,
                          G_OPTION_ARG_FILENAME,
                          (void *)&call->threads,
                          "Threads to run on (those that the library was tuned for)",
                          "N"};
}

/* A tensor's name is any text, so it is made into one plain component of a path that no other output has. */
static const char *output_file_name(Arena *arena, const char *name, GHashTable *taken) {
    g_autofree char *cut = g_strndup(*name ? name : "output", MAX_FILE_STEM_BYTES);
    g_autofree char *stem = g_utf8_make_valid(cut, -1);
    for (char *c = stem; *c; c++)
        if (*c == '/' || g_ascii_iscntrl(*c) || (c == stem && *c == '.'))
            *c = '_';
    char *file = arena_printf(arena, "%s.npy", stem);
    for (int n = 2; !g_hash_table_add(taken, file); n++)
        file = arena_printf(arena, "%s_%d.npy", stem, n);
    return file;
}

static tn_status write_outputs(const Invocation *call, Error *err) {
    if (g_mkdir_with_parents(call->output_folder, 0777) != 0) {
        error_format(err, "%s: cannot create the folder: %s", call->output_folder, g_strerror(errno));
        return error_hint(err, "an --output-dir that you may write to");
    }
    const NamedTensors *outputs = library_outputs(call->library);
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < outputs->count; i++) {
        g_autofree char *path = g_build_filename(
            call->output_folder, output_file_name(call->arena, outputs->names[i], taken), NULL);
        TRY(tensor_write_npy(path, &outputs->tensors[i], err));
        output_line("%s: %s in %s", outputs->names[i], type_and_shape(call->arena, &outputs->tensors[i]),
                    path);
    }
    return TN_OK;
}

tn_status command_run(int argc, char **argv, Error *err) {
    g_auto(Invocation) call = {.arena = arena_new()};
    const GOptionEntry entries[] = {
        input_option(&call),
        {"output-dir", 0, 0, G_OPTION_ARG_FILENAME, (void *)&call.output_folder,
         "Receives NAME.npy for each output", "DIR"},
        threads_option(&call),
        {0},
    };
    CommandLine command = {"tuned run LIB --input NAME=FILE... --output-dir DIR",
                           "Runs a library once, on tensors from files.", 0, entries};
    TRY(parse(&command, argc, argv, &call, err));
    if (!call.output_folder)
        return error_usage(err, "--output-dir DIR is required");
    TRY(load(&call, err));
    const NamedTensors *inputs = library_inputs(call.library);
    for (int i = 0; i < inputs->count; i++) {
        if (call.is_given[i])
            continue;
        error_format(err, "input \"%s\" is not given", inputs->names[i]);
        return hint_at_inputs(&call, err);
    }
    TRY(library_run(call.library, err));
    return write_outputs(&call, err);
}

/* Floats in [0, 1) are in the domain of every function. Integers stay 0, which is in range as an index. */
static void invent_inputs(const Invocation *call) {
    g_autoptr(GRand) random = g_rand_new_with_seed(0);
    const NamedTensors *inputs = library_inputs(call->library);
    for (int i = 0; i < inputs->count; i++) {
        const Tensor *tensor = &inputs->tensors[i];
        if (call->is_given[i])
            continue;
        /* Written even when zero: untouched pages are all one page, which would stay in cache. */
        bool is_float = dtype_info(tensor->type)->is_float;
        for (int64_t e = 0, count = shape_elements(&tensor->shape); e < count; e++)
            dtype_store(tensor->type, tensor->data, e,
                        is_float ? (Scalar){.real = g_rand_double(random)} : (Scalar){.integer = 0});
    }
}

/* Replaces `times` by those of at least `runs` runs, that go on for at least `duration_ms`. */
static tn_status time_runs(LoadedLibrary *library, int runs, double duration_ms, GArray *times, Error *err) {
    g_array_set_size(times, 0);
    double end = machine_now_ms() + duration_ms;
    while (times->len < (guint)runs || (machine_now_ms() < end && times->len < MAX_RUNS)) {
        double start = machine_now_ms();
        TRY(library_run(library, err));
        double elapsed = machine_now_ms() - start;
        g_array_append_val(times, elapsed);
    }
    return TN_OK;
}

static int shorter_first(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void print_times(const Invocation *call, GArray *times) {
    g_array_sort(times, shorter_first);
    const double *sorted = &g_array_index(times, double, 0);
    guint runs = times->len;
    double median = (sorted[(runs - 1) / 2] + sorted[runs / 2]) / 2, p90 = sorted[(runs * 9 - 1) / 10];
    if (!call->json) {
        printf("median %.4g ms (least %.4g, 90th percentile %.4g, most %.4g) over %u runs%s\n", median,
               sorted[0], p90, sorted[runs - 1], runs,
               cpu_is_emulated() ? "; emulated, so no processor's speed" : "");
        return;
    }
    g_autoptr(cJSON) root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "median_ms", median);
    cJSON_AddNumberToObject(root, "min_ms", sorted[0]);
    cJSON_AddNumberToObject(root, "p90_ms", p90);
    cJSON_AddNumberToObject(root, "max_ms", sorted[runs - 1]);
    cJSON_AddNumberToObject(root, "runs", runs);
    cJSON_AddBoolToObject(root, "emulated", cpu_is_emulated());
    output_json(root);
}

tn_status command_bench(int argc, char **argv, Error *err) {
    g_auto(Invocation) call = {.arena = arena_new()};
    const GOptionEntry entries[] = {
        input_option(&call),
        threads_option(&call),
        {"runs", 0, 0, G_OPTION_ARG_FILENAME, (void *)&call.runs,
         "Timed runs (a second's worth, and at least 10)", "N"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &call.json, "Report as JSON", NULL},
        {0},
    };
    CommandLine command = {"tuned bench LIB", "Times a library. Inputs that are not given are made up.", 0,
                           entries};
    int runs = LEAST_RUNS;
    TRY(parse(&command, argc, argv, &call, err));
    TRY(options_integer("runs", call.runs, 1, MAX_RUNS, &runs, err));
    TRY(load(&call, err));
    invent_inputs(&call);
    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(double));
    TRY(time_runs(call.library, 1, WARM_UP_MS, times, err));
    TRY(time_runs(call.library, runs, call.runs ? 0 : BENCH_MS, times, err));
    print_times(&call, times);
    return TN_OK;
}
