#include "provider/compiled_part.h"

#include "base/file.h"
#include "provider/host_session.h"
#include "provider/part_library.h"

#include <errno.h>
#include <stdatomic.h>

typedef struct {
    OrtNodeComputeInfo functions; /* first */
    PartLibrary *library;         /* or null */
    HostSession *host_session;
    const OrtLogger *logger;
    bool shares_cores;
    atomic_bool has_warned;
} CompiledPart;

/* Where the library refuses a run, the host either computes it or gives its own error. */
static tn_status run_part(CompiledPart *part, OrtKernelContext *context, Error *err) {
    if (!part->library)
        return host_session_run(part->host_session, context, err);

    Error refusal = {0};
    if (part_library_run(part->library, context, part->shares_cores, &refusal) == TN_OK)
        return TN_OK;

    TRY(host_session_run(part->host_session, context, err));
    if (!atomic_exchange(&part->has_warned, true))
        host_log(part->logger, ORT_LOGGING_LEVEL_WARNING, "runs like this one are left to ONNX Runtime: %s",
                 refusal.message);
    return TN_OK;
}

static OrtStatus *compute(OrtNodeComputeInfo *self, void *state, OrtKernelContext *context) {
    (void)state;
    Error err = {0};
    return host_status(run_part((CompiledPart *)self, context, &err), &err);
}

static OrtStatus *create_state(OrtNodeComputeInfo *self, OrtNodeComputeContext *context, void **state) {
    (void)context;
    *state = self;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *self, void *state) {
    (void)self;
    (void)state;
}

static tn_status find_library(const CompiledPartRequest *request, const TemporaryFolder *folder, char **path,
                              Error *err) {
    const ProviderOptions *options = request->options;
    g_autoptr(Arena) arena = arena_new();
    const char *words[8] = {"tuned-cache", "library", temporary_path(folder, PART_MODEL_NAME),
                            temporary_path(folder, ".")};
    const char **next = words + g_strv_length((char **)words);
    if (options->db)
        *next++ = arena_printf(arena, "--db=%s", options->db);
    if (options->threads)
        *next++ = arena_printf(arena, "--threads=%d", options->threads);
    if (options->precision)
        *next++ = arena_printf(arena, "--precision=%s", options->precision);

    TRY(programs_run(request->programs, words, path, err));
    g_strchomp(*path);
    return TN_OK;
}

/* Another process may remove the entry at once, to make room. */
static tn_status load_library(const CompiledPartRequest *request, const TemporaryFolder *folder,
                              PartLibrary **library, Error *err) {
    for (int attempts = 2;;) {
        g_autofree char *path = NULL;
        TRY(find_library(request, folder, &path, err));
        tn_status status = part_library_load(path, request->part, request->options->threads, library, err);
        if (status == TN_OK || --attempts == 0 || g_file_test(path, G_FILE_TEST_EXISTS))
            return status;
    }
}

static tn_status export_part(const CompiledPartRequest *request, const PartFile *file, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *place = arena_printf(arena, "%s/part%d", request->options->export_folder, request->number);
    if (g_file_test(place, G_FILE_TEST_EXISTS)) {
        error_format(err, "export: %s exists", place);
        return error_hint(err, "name an empty folder");
    }

    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(temporary_new_beside(place, &folder, err));
    TRY(part_file_write(file, folder, err));
    if (g_mkdir_with_parents(place, 0777) != 0)
        return file_write_error(place, g_strerror(errno), err);
    TRY(temporary_deliver(folder, PART_WEIGHTS_NAME, arena_printf(arena, "%s/" PART_WEIGHTS_NAME, place),
                          err));
    return temporary_deliver(folder, PART_MODEL_NAME, arena_printf(arena, "%s/" PART_MODEL_NAME, place), err);
}

tn_status compiled_part_new(const CompiledPartRequest *request, OrtNodeComputeInfo **compiled, Error *err) {
    const ProviderOptions *options = request->options;
    CompiledPart *part = g_new0(CompiledPart, 1);
    part->functions = (OrtNodeComputeInfo){ORT_API_VERSION, create_state, compute, release_state};
    part->logger = request->logger;
    part->shares_cores = request->shares_cores;
    *compiled = &part->functions;

    g_auto(PartFile) file = part_file_make(request->part, PART_AS_IT_IS);
    if (options->export_folder)
        TRY(export_part(request, &file, err));
    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(programs_make_folder(request->programs, &folder, err));
    TRY(part_file_write(&file, folder, err));
    TRY(host_session_new(request->part, folder, options->threads, &part->host_session, err));

    Error cause = {0};
    if (load_library(request, folder, &part->library, &cause) != TN_OK)
        host_log(request->logger, ORT_LOGGING_LEVEL_WARNING, "part %d is left to ONNX Runtime: %s",
                 request->number, cause.message);
    return TN_OK;
}

void compiled_part_free(OrtNodeComputeInfo *compiled) {
    CompiledPart *part = (CompiledPart *)compiled;
    if (!part)
        return;
    part_library_free(part->library);
    host_session_free(part->host_session);
    g_free(part);
}
