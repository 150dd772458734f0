#include "provider/host_session.h"

#include "base/file.h"

#include <string.h>

struct HostSession {
    Arena *arena;
    const char **input_names, **output_names;
    size_t input_count, output_count;
    GBytes *model, *weights;
    int threads;

    GMutex starting;
    OrtSession *started;
};

static const char **copy_names(Arena *arena, HostValues values) {
    const char **names = ARENA_NEW(arena, const char *, values.count);
    for (int v = 0; v < values.count; v++)
        names[v] = arena_printf(arena, "%s", values.items[v]->proto->name);
    return names;
}

tn_status host_session_new(const Part *part, const TemporaryFolder *folder, int threads, HostSession **result,
                           Error *err) {
    Arena *arena = arena_new();
    HostSession *session = *result = ARENA_NEW(arena, HostSession, 1);
    *session = (HostSession){arena,
                             copy_names(arena, part->inputs),
                             copy_names(arena, part->outputs),
                             (size_t)part->inputs.count,
                             (size_t)part->outputs.count,
                             .threads = threads};
    g_mutex_init(&session->starting);
    g_auto(PartFile) file = part_file_make(part, PART_WITHOUT_SHAPES);
    session->model = g_steal_pointer(&file.model);
    return file_map(temporary_path(folder, PART_WEIGHTS_NAME), &session->weights, err);
}

void host_session_free(HostSession *session) {
    if (!session)
        return;
    ort->ReleaseSession(session->started);
    g_mutex_clear(&session->starting);
    g_clear_pointer(&session->model, g_bytes_unref);
    g_clear_pointer(&session->weights, g_bytes_unref);
    arena_free(session->arena);
}

static tn_status create_with(HostSession *session, const OrtEnv *environment, OrtSessionOptions *options,
                             Error *err) {
    size_t bytes;
    char *weights = (char *)g_bytes_get_data(session->weights, &bytes);
    TRY_HOST(ort->SetIntraOpNumThreads(options, session->threads));
    TRY_HOST(ort->AddSessionConfigEntry(options, "session.force_spinning_stop", "1"));
    if (bytes > 0)
        TRY_HOST(ort->AddExternalInitializersFromFilesInMemory(options, (const char *[]){PART_WEIGHTS_NAME},
                                                               &weights, &bytes, 1));
    return host_check(ort->CreateSessionFromArray(environment, g_bytes_get_data(session->model, NULL),
                                                  g_bytes_get_size(session->model), options,
                                                  &session->started),
                      err);
}

/* A process has one environment, and the user keeps it for as long as the outer session. */
static tn_status start(HostSession *session, Error *err) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->starting);
    if (session->started)
        return TN_OK;

    OrtEnv *environment = NULL;
    OrtSessionOptions *options = NULL;
    TRY_HOST(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "tuned", &environment));
    tn_status status = host_check(ort->CreateSessionOptions(&options), err);
    if (status == TN_OK)
        status = create_with(session, environment, options, err);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(environment);
    return status;
}

static tn_status copy_output(Arena *arena, const OrtValue *value, OrtKernelContext *context, size_t index,
                             Error *err) {
    HostTensor result;
    void *data;
    TRY(host_read_tensor(arena, value, &result, err));
    TRY(host_make_output(context, index, result.shape.dims, result.shape.rank, &data, err));
    if (result.bytes > 0)
        memcpy(data, result.data, result.bytes);
    return TN_OK;
}

tn_status host_session_run(HostSession *session, OrtKernelContext *context, Error *err) {
    TRY(start(session, err));
    g_autoptr(Arena) arena = arena_new();
    const OrtValue **inputs = ARENA_NEW(arena, const OrtValue *, session->input_count);
    for (size_t i = 0; i < session->input_count; i++)
        TRY_HOST(ort->KernelContext_GetInput(context, i, &inputs[i]));

    OrtValue **outputs = ARENA_NEW(arena, OrtValue *, session->output_count);
    tn_status status =
        host_check(ort->Run(session->started, NULL, session->input_names, inputs, session->input_count,
                            session->output_names, session->output_count, outputs),
                   err);
    for (size_t o = 0; o < session->output_count; o++) {
        if (status == TN_OK)
            status = copy_output(arena, outputs[o], context, o, err);
        ort->ReleaseValue(outputs[o]);
    }
    return status;
}
