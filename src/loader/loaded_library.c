#include "loader/loaded_library.h"

#include "base/file.h"
#include "loader/elf_file.h"
#include "runtime/tensor_info.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

typedef const tuned_tensor_info *Describe(const void *session, int index);

struct LoadedLibrary {
    Arena *arena;
    void *handle, *session;
    int (*supported)(void), (*input_count)(void), (*output_count)(void), (*variant_count)(void);
    int (*select_variant)(void *session, int variant);
    int (*set_shapes)(void *session, const int64_t *const shapes[]); /* null in those of version 0.1.0 */
    const void *(*output_data_of)(const void *session, int index);   /* likewise */
    void (*seed)(void *session, uint64_t seed);
    int variant;
    const tuned_inspector *inspector; /* or null */
    void *(*create)(int threads);
    void (*destroy)(void *session);
    int (*run)(void *session, void *const inputs[], void *const outputs[]);
    const char *(*strerror)(int code);
    Describe *input, *output;
    NamedTensors inputs, outputs;
    void **input_data, **output_data;
    GPtrArray *allocations;
    int64_t *symbols, *sizes; /* those of the open note; the variables follow the symbols */
    StateAccess access;
    const tuned_state_note *states; /* null unless they are shown */
};

int library_state_count(const LoadedLibrary *library) {
    return library->states ? library->states->count : 0;
}

static tn_status find_functions(LoadedLibrary *library, const char *prefix, Error *err) {
    const struct {
        const char *name;
        void *slot;
        bool is_optional;
    } functions[] = {{"supported", &library->supported, false},
                     {"create", &library->create, false},
                     {"destroy", &library->destroy, false},
                     {"run", &library->run, false},
                     {"strerror", &library->strerror, false},
                     {"variant_count", &library->variant_count, false},
                     {"select_variant", &library->select_variant, false},
                     {"input_count", &library->input_count, false},
                     {"output_count", &library->output_count, false},
                     {"input", &library->input, false},
                     {"output", &library->output, false},
                     {"set_shapes", &library->set_shapes, true},
                     {"output_data", &library->output_data_of, true},
                     {"seed", &library->seed, true}};
    for (size_t f = 0; f < G_N_ELEMENTS(functions); f++) {
        const char *name = arena_printf(library->arena, "%s_%s", prefix, functions[f].name);
        void *address = dlsym(library->handle, name);
        if (!address && !functions[f].is_optional)
            return error_set(err, "it is not a library that apply-best wrote: it lacks %s", name);
        memcpy(functions[f].slot, (const void *)&address, sizeof address);
    }
    return TN_OK;
}

static const tuned_inspector *find_inspector(const LoadedLibrary *library, uint64_t address) {
    struct link_map *map = NULL;
    if (dlinfo(library->handle, RTLD_DI_LINKMAP, (void *)&map) != 0)
        return NULL;
    return GSIZE_TO_POINTER(map->l_addr + address);
}

static const tuned_tensor_info *describe(const LoadedLibrary *library, const NamedTensors *side, int index) {
    bool is_output = side == &library->outputs;
    if (library->states)
        return &library->states->tensors(library->session)[(is_output ? library->inputs.count : 0) + index];
    return (is_output ? library->output : library->input)(library->session, index);
}

static tn_status describe_tensors(LoadedLibrary *library, int count, NamedTensors *side, Error *err) {
    Arena *arena = library->arena;
    count += library_state_count(library);
    *side = (NamedTensors){count, ARENA_NEW(arena, const char *, count), ARENA_NEW(arena, Tensor, count)};
    for (int i = 0; i < count; i++) {
        const tuned_tensor_info *info = describe(library, side, i);
        Tensor *tensor = &side->tensors[i];
        if (!dtype_from_onnx(info->type, &tensor->type) || info->rank > SHAPE_MAX_RANK)
            return error_set(err, "tensor \"%s\" has a type or rank that this version lacks", info->name);
        side->names[i] = info->name;
        tensor->shape.rank = info->rank;
        memcpy(tensor->shape.dims, info->shape, (size_t)info->rank * sizeof(int64_t));
    }
    return TN_OK;
}

static tn_status describe_both_sides(LoadedLibrary *library, Error *err) {
    g_ptr_array_set_size(library->allocations, 0);
    TRY(describe_tensors(library, library->input_count(), &library->inputs, err));
    return describe_tensors(library, library->output_count(), &library->outputs, err);
}

tn_status library_select(LoadedLibrary *library, int variant, Error *err) {
    if (library->select_variant(library->session, variant) != 0)
        return error_usage(err, "there is no variant %d: the library has %d, counted from 0", variant,
                           library->variant_count());
    library->variant = variant;
    return describe_both_sides(library, err);
}

tn_status library_show_states(LoadedLibrary *library, StateAccess access, Error *err) {
    const tuned_inspector *inspector;
    if (access == STATES_HIDDEN || library_inspector(library, &inspector, &(Error){0}) != TN_OK ||
        inspector->version < TUNED_FIRST_VERSION_WITH_STATE_NOTE)
        return TN_OK;
    library->access = access;
    library->states = inspector->states;
    return describe_both_sides(library, err);
}

/* A library with dynamic sizes has one, even if its inputs are fixed. */
static const tuned_open_note *any_open_note(const LoadedLibrary *library) {
    const tuned_inspector *inspector;
    bool has_note = library_inspector(library, &inspector, &(Error){0}) == TN_OK &&
                    inspector->version >= TUNED_FIRST_VERSION_WITH_OPEN_NOTE;
    return has_note ? inspector->open : NULL;
}

const tuned_open_note *library_open_note(const LoadedLibrary *library) {
    const tuned_open_note *open = any_open_note(library);
    return open && open->symbol_count > 0 ? open : NULL;
}

void library_find_symbols(const LoadedLibrary *library, const Shape *const shapes[], int64_t values[]) {
    const tuned_dimension_note *note = any_open_note(library)->dimensions;
    for (int i = 0; i < library->inputs.count; i++) {
        int rank = library->inputs.tensors[i].shape.rank;
        for (int d = 0; d < rank; d++, note++)
            if (shapes[i] && shapes[i]->rank == rank && note->symbol >= 0 && values[note->symbol] < 0)
                values[note->symbol] = MAX((shapes[i]->dims[d] - note->offset) / note->factor, 0);
    }
}

static void evaluate_notes(LoadedLibrary *library) {
    const tuned_open_note *open = any_open_note(library);
    g_autofree const Shape **shapes = g_new(const Shape *, library->inputs.count);
    for (int i = 0; i < library->inputs.count; i++)
        shapes[i] = &library->inputs.tensors[i].shape;

    for (int s = 0; s < open->symbol_count; s++)
        library->symbols[s] = -1;
    if (open->symbol_count > 0)
        library_find_symbols(library, shapes, library->symbols);
    open->evaluate(library->symbols, library->sizes);
}

const int64_t *library_follow_run(LoadedLibrary *library) {
    const tuned_open_note *open = any_open_note(library);
    if (!open || library->inspector->variable_count == 0)
        return library->symbols;

    const int64_t *variables = library->inspector->variables(library->session);
    size_t bytes = (size_t)library->inspector->variable_count * sizeof(int64_t);
    if (memcmp(library->symbols + open->symbol_count, variables, bytes) != 0) {
        memcpy(library->symbols + open->symbol_count, variables, bytes);
        open->evaluate(library->symbols, library->sizes);
    }
    return library->symbols;
}

tn_status library_set_shapes(LoadedLibrary *library, const Shape shapes[], Error *err) {
    const NamedTensors *inputs = &library->inputs;
    g_autofree const int64_t **dimensions = g_new(const int64_t *, inputs->count);
    for (int i = 0; i < inputs->count; i++) {
        dimensions[i] = shapes[i].dims;
        if (shapes[i].rank != inputs->tensors[i].shape.rank)
            return error_set(err, "input \"%s\" has %d dimensions, and %s has %d", inputs->names[i],
                             inputs->tensors[i].shape.rank, shape_text(library->arena, &shapes[i]),
                             shapes[i].rank);
    }

    int code = library->states ? library->states->freeze(library->session, dimensions)
                               : library->set_shapes(library->session, dimensions);
    if (code != 0)
        return error_set(err, "%s", library->strerror(code));
    TRY(describe_both_sides(library, err));
    evaluate_notes(library);
    return TN_OK;
}

const int64_t *library_symbols(const LoadedLibrary *library) {
    return library->symbols;
}

int64_t library_noted_size(const LoadedLibrary *library, int64_t size) {
    return size < 0 ? library->sizes[-1 - size] : size;
}

double library_call_flops(const LoadedLibrary *library, int call) {
    const tuned_open_note *open = any_open_note(library);
    return open ? (double)library->sizes[open->flops[call]] : library->inspector->calls[call].flops;
}

static tn_status allocate_side(LoadedLibrary *library, const NamedTensors *side, void ***data, Error *err) {
    *data = ARENA_NEW(library->arena, void *, side->count);
    for (int i = 0; i < side->count; i++) {
        Tensor *tensor = &side->tensors[i];
        if (side == &library->outputs && library->seed && shape_check(&tensor->shape, err) != TN_OK)
            continue; /* its shape depends on data */
        if (shape_check(&tensor->shape, err) != TN_OK) {
            error_format(err, "\"%s\" has open sizes, which this version cannot set in this library",
                         side->names[i]);
            return error_hint(err, "build it again with this version's apply-best");
        }
        size_t bytes = shape_bytes(&tensor->shape, tensor->type);
        char *memory = g_try_malloc0(bytes + TUNED_ALIGNMENT_BYTES + TUNED_PADDING_BYTES);
        if (!memory)
            return error_set(err, "not enough memory for the %zu bytes of \"%s\"", bytes, side->names[i]);
        g_ptr_array_add(library->allocations, memory);
        (*data)[i] = tensor->data = memory + -(uintptr_t)memory % TUNED_ALIGNMENT_BYTES;
    }
    return TN_OK;
}

tn_status library_allocate(LoadedLibrary *library, Error *err) {
    TRY(allocate_side(library, &library->inputs, &library->input_data, err));
    return allocate_side(library, &library->outputs, &library->output_data, err);
}

static tn_status start(LoadedLibrary *library, const char *path, GBytes *file, int threads, Error *err) {
    ModelSection section;
    TRY(elf_find_model(file, &section, err));
    TRY(elf_check_architecture(file, err));
    /* The loader looks for a bare name on its search path. */
    library->handle = dlopen(strchr(path, '/') ? path : arena_printf(library->arena, "./%s", path), RTLD_NOW);
    if (!library->handle) {
        error_format(err, "cannot load it: %s", dlerror());
        return error_hint(err, "check that it was made for this kind of machine");
    }
    TRY(find_functions(library, section.prefix, err));
    if (!library->supported()) {
        error_format(err, "this processor lacks instructions that the library's target needs");
        return error_hint(err, "run it on a processor of that kind, or apply-best with --target native");
    }
    library->session = library->create(threads);
    if (!library->session) {
        error_format(err, "cannot create a session: out of memory or threads");
        return error_hint(err, "fewer --threads");
    }
    library->inspector = find_inspector(library, section.address);
    TRY(library_select(library, 0, err));

    const tuned_open_note *open = any_open_note(library);
    if (open) {
        library->symbols =
            ARENA_NEW(library->arena, int64_t, open->symbol_count + library->inspector->variable_count);
        library->sizes = ARENA_NEW(library->arena, int64_t, open->size_count);
        open->evaluate(library->symbols, library->sizes);
    }
    return TN_OK;
}

tn_status library_load(const char *path, int threads, LoadedLibrary **library, Error *err) {
    g_autoptr(GBytes) file = NULL;
    TRY(file_map(path, &file, err));
    g_autoptr(LoadedLibrary) loading = g_new0(LoadedLibrary, 1);
    loading->arena = arena_new();
    loading->allocations = g_ptr_array_new_with_free_func(g_free);
    if (start(loading, path, file, threads, err) != TN_OK)
        return error_context(err, "%s", path);
    *library = g_steal_pointer(&loading);
    return TN_OK;
}

void library_free(LoadedLibrary *library) {
    if (!library)
        return;
    if (library->session)
        library->destroy(library->session);
    if (library->handle)
        dlclose(library->handle);
    g_ptr_array_unref(library->allocations);
    arena_free(library->arena);
    g_free(library);
}

const NamedTensors *library_inputs(const LoadedLibrary *library) {
    return &library->inputs;
}

const NamedTensors *library_outputs(const LoadedLibrary *library) {
    return &library->outputs;
}

int library_variant_count(const LoadedLibrary *library) {
    return library->variant_count();
}

int library_variant(const LoadedLibrary *library) {
    return library->variant;
}

static void take_dynamic_outputs(LoadedLibrary *library) {
    for (int o = 0; o < library->outputs.count; o++) {
        Tensor *tensor = &library->outputs.tensors[o];
        if (library->output_data[o])
            continue;
        memcpy(tensor->shape.dims, describe(library, &library->outputs, o)->shape,
               (size_t)tensor->shape.rank * sizeof(int64_t));
        int state = o - (library->outputs.count - library_state_count(library));
        tensor->data = state >= 0 ? library->states->data(library->session, state, true, &(int){0})
                                  : (void *)library->output_data_of(library->session, o);
    }
}

void library_seed(LoadedLibrary *library, uint64_t seed) {
    if (library->seed)
        library->seed(library->session, seed);
}

/* Between a row-major tensor and a state's memory, which may have another dimension outermost. */
static void copy_state(const LoadedLibrary *library, int state, bool is_result) {
    const NamedTensors *side = is_result ? &library->outputs : &library->inputs;
    const Tensor *tensor = &side->tensors[side->count - library->states->count + state];
    int axis;
    char *memory = library->states->data(library->session, state, is_result, &axis), *own = tensor->data;
    size_t bytes = shape_bytes(&tensor->shape, tensor->type), outer = 1,
           rows = axis < 0 ? 1 : (size_t)tensor->shape.dims[axis];
    for (int d = 0; d < axis; d++)
        outer *= (size_t)tensor->shape.dims[d];

    for (size_t n = 0; bytes > 0 && memory != own && n < outer * rows; n++) {
        size_t piece = bytes / outer / rows;
        char *held = memory + (n % rows * outer + n / rows) * piece;
        memcpy(is_result ? own + n * piece : held, is_result ? held : own + n * piece, piece);
    }
}

static void copy_states(const LoadedLibrary *library, bool is_result) {
    for (int s = 0; library->access == STATES_COPIED && s < library_state_count(library); s++)
        copy_state(library, s, is_result);
}

/* Freezing the states again makes the session forget which of their rows were zeros. */
static int prepare_run(const LoadedLibrary *library) {
    if (library->access != STATES_COPIED || !library->states)
        return 0;
    g_autofree const int64_t **shapes = g_new(const int64_t *, library->inputs.count);
    for (int i = 0; i < library->inputs.count; i++)
        shapes[i] = library->inputs.tensors[i].shape.dims;
    int code = library->states->freeze(library->session, shapes);
    if (code == 0)
        copy_states(library, false);
    return code;
}

static tn_status check_run(LoadedLibrary *library, int code, Error *err) {
    if (code == 0) {
        take_dynamic_outputs(library);
        copy_states(library, true);
        return TN_OK;
    }
    error_format(err, "the model failed: %s", library->strerror(code));
    return error_hint(err, "check the values of the inputs, given with --input NAME=FILE");
}

tn_status library_run(LoadedLibrary *library, Error *err) {
    int code = prepare_run(library);
    return check_run(library,
                     code ? code : library->run(library->session, library->input_data, library->output_data),
                     err);
}

static tn_status require_inspector(const LoadedLibrary *library, int oldest_version, Error *err) {
    const tuned_inspector *inspector = library->inspector;
    if (inspector && inspector->version >= oldest_version && inspector->version <= TUNED_INSPECTOR_VERSION)
        return TN_OK;
    error_format(err, "the library does not describe its kernels in a way that this version reads");
    return error_hint(err, "build it again with this version's apply-best");
}

tn_status library_inspector(const LoadedLibrary *library, const tuned_inspector **inspector, Error *err) {
    *inspector = library->inspector;
    return require_inspector(library, TUNED_OLDEST_INSPECTOR_VERSION, err);
}

tn_status library_run_on(LoadedLibrary *library, tuned_thread_runner *run_threads,
                         tuned_call_listener *hear_start, void *context, Error *err) {
    TRY(require_inspector(library, TUNED_FIRST_VERSION_WITH_RUN_ON, err));
    int code = prepare_run(library);
    if (!code)
        code = library->inspector->run_on(library->session, (const void *const *)library->input_data,
                                          library->output_data, run_threads, hear_start, context);
    return check_run(library, code, err);
}

tn_status library_observe(LoadedLibrary *library, tuned_call_listener *hear, void *context, Error *err) {
    int code = prepare_run(library);
    return check_run(library,
                     code ? code
                          : library->inspector->observe(library->session,
                                                        (const void *const *)library->input_data,
                                                        library->output_data, hear, context),
                     err);
}
