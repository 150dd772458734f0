#include "cli/shared/invocation.h"

#include "cli/shared/library_shapes.h"

#include <string.h>

enum { MAX_THREADS = 4096, VARIANTS_LISTED = 8 };

void invocation_clear(Invocation *call) {
    options_clear(&call->shared);
    g_strfreev(call->inputs);
    g_free(call->threads);
    g_free(call->variant);
    library_free(call->library);
    arena_free(call->arena);
}

GOptionEntry invocation_option(Invocation *call, int number) {
    const GOptionEntry entries[] = {
        {"input", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&call->inputs,
         "An input's values, from a .npy or .pb file; repeatable", "NAME=FILE"},
        {"threads", 0, 0, G_OPTION_ARG_FILENAME, (void *)&call->threads,
         "Threads to run on (as tuned, or the usable cores if fewer)", "N"},
        {"select", 0, 0, G_OPTION_ARG_FILENAME, (void *)&call->variant,
         "The variant, counted from 0 (the first that the inputs fit)", "N"},
    };
    return entries[number];
}

/* tuned-runner has these commands too, on machines that have no `tuned`. */
static const char *in_own_name(Arena *arena, const char *text) {
    const char *name = g_get_application_name();
    g_autoptr(GString) copy = g_string_new(text);
    if (name)
        g_string_replace(copy, "tuned ", arena_printf(arena, "%s ", name), 0);
    return arena_printf(arena, "%s", copy->str);
}

tn_status invocation_parse(Invocation *call, const CommandLine *command, int file_count, int argc,
                           char **argv, Error *err) {
    CommandLine own = *command;
    own.usage = in_own_name(call->arena, command->usage);
    own.examples = in_own_name(call->arena, command->examples);
    TRY(options_parse(&own, argc, argv, &call->shared, err));
    int count = call->shared.operand_count;
    call->file_count = file_count;
    if (count == file_count || (count > file_count && call->inputs))
        return TN_OK;
    error_format(err, "expected one library%s, and got %d", file_count > 1 ? " and one model" : "", count);
    error_format_hint(err, "%s", own.usage);
    return TN_USAGE;
}

const char *tensor_summary(Arena *arena, const Tensor *tensor) {
    return arena_printf(arena, "%s%s", dtype_info(tensor->type)->name, shape_text(arena, &tensor->shape));
}

static tn_status hint_at_inputs(const Invocation *call, Error *err) {
    const NamedTensors *inputs =
        library_open_note(call->library) ? &call->declared : library_inputs(call->library);
    g_autoptr(GString) list = g_string_new(inputs->count ? NULL : "no --input: the model takes none");
    for (int i = 0; i < inputs->count; i++)
        g_string_append_printf(list, "%s--input %s=FILE (%s)", i ? " " : "", inputs->names[i],
                               tensor_summary(call->arena, &inputs->tensors[i]));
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

static tn_status read_inputs(Invocation *call, char *const bindings[], const char *paths[], Error *err) {
    const NamedTensors *inputs = library_inputs(call->library);
    for (char *const *binding = bindings; binding && *binding; binding++) {
        int index = find_input(inputs, *binding);
        if (index < 0 || paths[index]) {
            error_format(err, "--input %s: %s", *binding,
                         index < 0 ? "expected NAME=FILE with the name of an input"
                                   : "that input is given twice");
            return hint_at_inputs(call, err);
        }
        paths[index] = *binding + strlen(inputs->names[index]) + 1;
        TRY(tensor_read(call->arena, paths[index], &call->given[index], err));
        call->is_given[index] = true;
    }
    return TN_OK;
}

static bool fits_shape(const Shape *given, const Shape *wanted) {
    bool fits = given->rank == wanted->rank;
    for (int d = 0; fits && d < given->rank; d++)
        fits = wanted->dims[d] < 0 || given->dims[d] == wanted->dims[d];
    return fits;
}

/* The first input whose file or --shape does not fit the selected variant, or -1. NumPy has no bf16, so f32
 * will do. */
static int find_misfit(const Invocation *call, const ShapeRequest *request) {
    const NamedTensors *inputs = library_inputs(call->library);
    for (int i = 0; i < inputs->count; i++) {
        const Tensor *given = &call->given[i], *wanted = &inputs->tensors[i];
        bool has_type =
            given->type == wanted->type || (wanted->type == DTYPE_BF16 && given->type == DTYPE_F32);
        if ((call->is_given[i] && !has_type) ||
            (request->shapes[i] && !fits_shape(request->shapes[i], &wanted->shape)))
            return i;
    }
    return -1;
}

static const char *misfit_text(const Invocation *call, const ShapeRequest *request, int i) {
    const NamedTensors *inputs = library_inputs(call->library);
    const char *given = call->is_given[i] ? arena_printf(call->arena, "%s holds %s", call->input_paths[i],
                                                         tensor_summary(call->arena, &call->given[i]))
                                          : arena_printf(call->arena, "--shape gives %s",
                                                         shape_text(call->arena, request->shapes[i]));
    return arena_printf(call->arena, "%s, but input \"%s\" is %s", given, inputs->names[i],
                        tensor_summary(call->arena, &inputs->tensors[i]));
}

static tn_status choose_variant(Invocation *call, const ShapeRequest *request, int *variant, Error *err) {
    int first = 0, end = library_variant_count(call->library);
    TRY(options_integer("select", call->variant, 0, end - 1, &first, err));
    end = call->variant ? first + 1 : end;
    g_autoptr(GString) faults = g_string_new(NULL);
    for (*variant = first; *variant < end; ++*variant) {
        TRY(library_select(call->library, *variant, err));
        int i = find_misfit(call, request);
        if (i < 0)
            return TN_OK;
        if (end - first > 1 && *variant < VARIANTS_LISTED)
            g_string_append_printf(faults, "\nvariant %d: ", *variant);
        if (*variant - first < VARIANTS_LISTED)
            g_string_append(faults, misfit_text(call, request, i));
    }
    error_format(err, "%s%s", end - first > 1 ? "the inputs fit no variant of the library:" : "",
                 faults->str);
    return error_hint(
        err,
        "save the tensor with that type and shape; only the sizes that a library was compiled to leave open can vary");
}

/* Made-up floats are in [0, 1), the domain of every function. Integers are 0, which is in range as an index;
 * they are written all the same, since untouched pages are all one page, which would stay in cache. */
tn_status invocation_select(Invocation *call, int variant, Error *err) {
    TRY(library_select(call->library, variant, err));
    TRY(library_allocate(call->library, err));
    g_autoptr(GRand) random = g_rand_new_with_seed(0);
    const NamedTensors *inputs = library_inputs(call->library);
    for (int i = 0; i < inputs->count; i++) {
        const Tensor *tensor = &inputs->tensors[i], *given = &call->given[i];
        bool is_float = dtype_info(tensor->type)->is_float;
        for (int64_t e = 0, count = shape_elements(&tensor->shape); e < count; e++)
            dtype_store(tensor->type, tensor->data, e,
                        call->is_given[i] ? dtype_load(given->type, given->data, e)
                        : is_float        ? (Scalar){.real = g_rand_double(random)}
                                          : (Scalar){.integer = 0});
    }
    return TN_OK;
}

tn_status invocation_load(Invocation *call, Error *err) {
    return invocation_load_file(call, call->shared.operands[0], err);
}

tn_status invocation_load_file(Invocation *call, const char *library, Error *err) {
    int threads = 0, variant = 0;
    TRY(options_integer("threads", call->threads, 1, MAX_THREADS, &threads, err));
    TRY(library_load(library, threads, &call->library, err));
    TRY(library_show_states(call->library, call->state_access, err));
    int count = library_inputs(call->library)->count;
    const char **paths = call->input_paths = ARENA_NEW(call->arena, const char *, count + 1);
    call->given = ARENA_NEW(call->arena, Tensor, count);
    call->is_given = ARENA_NEW(call->arena, bool, count);
    TRY(read_inputs(call, call->inputs, paths, err));
    TRY(read_inputs(call, call->shared.operands + call->file_count, paths, err));

    call->declared = *library_inputs(call->library);
    ShapeRequest request;
    TRY(library_shapes_read(call, &request, err));
    TRY(choose_variant(call, &request, &variant, err));
    if (library_open_note(call->library))
        TRY(library_shapes_set(call, &request, err));
    return invocation_select(call, variant, err);
}

tn_status invocation_require_inputs(const Invocation *call, Error *err) {
    const NamedTensors *inputs = library_inputs(call->library);
    for (int i = 0; i < inputs->count; i++) {
        if (call->is_given[i])
            continue;
        error_format(err, "input \"%s\" is not given", inputs->names[i]);
        return hint_at_inputs(call, err);
    }
    return TN_OK;
}
