#include "provider/part_library.h"

#include "provider/parking.h"
#include "runtime/cores.h"
#include "runtime/library_interface.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define FOR_EACH_FUNCTION(X)                                                                                 \
    X(create)                                                                                                \
    X(destroy)                                                                                               \
    X(set_shapes)                                                                                            \
    X(run) X(strerror) X(output_data) X(seed) X(idle) X(input_count) X(output_count) X(input) X(output)

struct PartLibrary {
    void *handle;
#define DECLARE(name) __typeof__(model_##name) *name; /* NOLINT(bugprone-macro-parentheses): a member */
    FOR_EACH_FUNCTION(DECLARE)
#undef DECLARE
    int threads;
    /* A run may refuse a branch whose results have other shapes, and an output cannot be made twice. */
    bool copies_outputs;
    int max_sessions; /* runs beyond these wait, since threads that meet at barriers need a core each */

    GMutex lock; /* guards the rest */
    GCond has_idle;
    GPtrArray *idle_sessions;
    int session_count;
    pid_t process; /* that has their threads */
};

static bool has_type_of(const tuned_tensor_info *info, const HostValue *value) {
    return info && info->type == value->proto->type->tensor_type->elem_type;
}

/* The host reads an output as the type that it has inferred. */
static tn_status check_interface(const PartLibrary *library, const Part *part, Error *err) {
    bool fits =
        library->input_count() == part->inputs.count && library->output_count() == part->outputs.count;
    for (int o = 0; fits && o < part->outputs.count; o++)
        fits = has_type_of(library->output(NULL, o), part->outputs.items[o]);
    return fits ? TN_OK : error_set(err, "its library has other inputs or outputs than ONNX Runtime expects");
}

/* Each has random numbers of its own, as the host's kernels do. */
static tn_status create_session(const PartLibrary *library, model_session **session, Error *err) {
    if (!(*session = library->create(library->threads)))
        return error_set(err, "cannot create a session: out of memory or threads");
    library->seed(*session,
                  (uint64_t)g_get_monotonic_time() * G_MAXUINT16 + (uint64_t)getpid() + g_random_int());
    return TN_OK;
}

static void give_back(PartLibrary *library, model_session *session) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&library->lock);
    g_ptr_array_add(library->idle_sessions, session);
    g_cond_signal(&library->has_idle);
}

static void destroy_idle_sessions(PartLibrary *library) {
    while (library->idle_sessions->len > 0)
        library->destroy(g_ptr_array_steal_index(library->idle_sessions, library->idle_sessions->len - 1));
    library->session_count = 0;
}

static tn_status take_session(PartLibrary *library, model_session **session, Error *err) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&library->lock);
    if (library->process != getpid())
        destroy_idle_sessions(library); /* their threads did not survive a fork */
    library->process = getpid();

    GPtrArray *idle = library->idle_sessions;
    while (idle->len == 0 && library->session_count >= library->max_sessions)
        g_cond_wait(&library->has_idle, &library->lock);
    if (idle->len > 0) {
        *session = g_ptr_array_steal_index(idle, idle->len - 1);
        return TN_OK;
    }
    TRY(create_session(library, session, err));
    library->session_count++;
    return TN_OK;
}

static tn_status open_library(PartLibrary *library, const char *path, const Part *part, Error *err) {
    if (!(library->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        return error_set(err, "%s", dlerror());
#define FIND(name) library->name = (__typeof__(library->name))dlsym(library->handle, "model_" #name);
    FOR_EACH_FUNCTION(FIND)
#undef FIND
    TRY(check_interface(library, part, err));

    model_session *first;
    TRY(take_session(library, &first, err));
    give_back(library, first);
    return TN_OK;
}

static bool has_inner_graph(const Part *part) {
    for (int n = 0; n < part->node_count; n++) {
        const Onnx__Node *node = part->graph->nodes[part->nodes[n]].proto;
        for (size_t a = 0; a < node->n_attribute; a++)
            if (node->attribute[a]->has_g)
                return true;
    }
    return false;
}

tn_status part_library_load(const char *path, const Part *part, int threads, PartLibrary **result,
                            Error *err) {
    PartLibrary *library = g_new0(PartLibrary, 1);
    library->threads = threads;
    library->copies_outputs = has_inner_graph(part);
    library->max_sessions = threads > 0 ? MAX(tuned_default_threads("", INT_MAX) / threads, 1) : 1;
    library->idle_sessions = g_ptr_array_new();
    g_mutex_init(&library->lock);
    g_cond_init(&library->has_idle);

    tn_status status = open_library(library, path, part, err);
    if (status != TN_OK)
        g_clear_pointer(&library, part_library_free);
    *result = library;
    return status;
}

void part_library_free(PartLibrary *library) {
    if (!library)
        return;
    destroy_idle_sessions(library);
    if (library->handle)
        dlclose(library->handle);
    g_ptr_array_unref(library->idle_sessions);
    g_mutex_clear(&library->lock);
    g_cond_clear(&library->has_idle);
    g_free(library);
}

static tn_status check_code(const PartLibrary *library, int code, Error *err) {
    return code == 0 ? TN_OK : error_set(err, "%s", library->strerror(code));
}

/* Inside a graph, the host does not check a tensor against the shape that it has inferred. */
static tn_status take_inputs(Arena *arena, const PartLibrary *library, model_session *session,
                             const OrtKernelContext *context, const void *inputs[], Error *err) {
    const int64_t **shapes = ARENA_NEW(arena, const int64_t *, library->input_count());
    for (int i = 0; i < library->input_count(); i++) {
        const OrtValue *value;
        HostTensor tensor;
        TRY_HOST(ort->KernelContext_GetInput(context, (size_t)i, &value));
        TRY(host_read_tensor(arena, value, &tensor, err));
        const tuned_tensor_info *wanted = library->input(NULL, i);
        if (tensor.shape.rank != (size_t)wanted->rank || (int)tensor.shape.type != wanted->type)
            return error_set(err, "\"%s\" has another rank or type than the model declares", wanted->name);
        shapes[i] = tensor.shape.dims;
        inputs[i] = tensor.data;
    }
    return check_code(library, library->set_shapes(session, shapes), err);
}

static bool depends_on_data(const tuned_tensor_info *info) {
    for (int d = 0; d < info->rank; d++)
        if (info->shape[d] < 0)
            return true;
    return false;
}

/* An output whose shape depends on data stays in the session, and is copied after the run. */
static tn_status run_session(const PartLibrary *library, model_session *session, OrtKernelContext *context,
                             Error *err) {
    g_autoptr(Arena) arena = arena_new();
    int count = library->output_count();
    const void **inputs = ARENA_NEW(arena, const void *, library->input_count());
    void **outputs = ARENA_NEW(arena, void *, count);
    bool *is_copied = ARENA_NEW(arena, bool, count);
    TRY(take_inputs(arena, library, session, context, inputs, err));
    for (int o = 0; o < count; o++) {
        const tuned_tensor_info *info = library->output(session, o);
        if (!(is_copied[o] = library->copies_outputs || depends_on_data(info)))
            TRY(host_make_output(context, (size_t)o, info->shape, (size_t)info->rank, &outputs[o], err));
    }

    TRY(check_code(library, library->run(session, inputs, outputs), err));
    for (int o = 0; o < count; o++) {
        const tuned_tensor_info *info = library->output(session, o);
        if (is_copied[o])
            TRY(host_make_output(context, (size_t)o, info->shape, (size_t)info->rank, &outputs[o], err));
        if (is_copied[o] && info->bytes > 0)
            memcpy(outputs[o], library->output_data(session, o), info->bytes);
    }
    return TN_OK;
}

typedef struct {
    const PartLibrary *library;
    model_session *session;
    OrtKernelContext *context;
    tn_status status;
    Error *err;
} SharedRun;

static void run_and_idle(void *argument) {
    SharedRun *run = argument;
    run->status = run_session(run->library, run->session, run->context, run->err);
    run->library->idle(run->session);
}

/* The session is taken on the caller's thread: its threads would inherit the one core of a host's worker. */
tn_status part_library_run(PartLibrary *library, OrtKernelContext *context, bool shares_cores, Error *err) {
    SharedRun run = {.library = library, .context = context, .err = err};
    TRY(take_session(library, &run.session, err));
    tn_status status = shares_cores && library->threads != 1
                           ? parking_run(context, (int)g_get_num_processors(), run_and_idle, &run, err)
                           : run_session(library, run.session, context, err);
    give_back(library, run.session);
    return status != TN_OK ? status : run.status;
}
