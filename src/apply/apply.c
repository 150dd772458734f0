/* For each target: compile a kernel for each task, plan the memory, and place the weights. Then, once: put
 * the library together beside its destination, and move it and its header into place. */
#include "apply/apply.h"

#include "apply/compiler.h"
#include "apply/file_kinds.h"
#include "apply/header.h"
#include "apply/library_file.h"
#include "plan/shape_checks.h"

#include <string.h>

enum { MAX_NAME_BYTES = 64 };

/* These would give a function or a type the name of one in the header or in libc. */
static bool is_reserved(const char *name) {
    static const char *const TAKEN[] = {"tuned", "pthread", "pthread_cond", "pthread_mutex", "timer", NULL};
    return g_strv_contains(TAKEN, name);
}

tn_status apply_check_options(const ApplyRequest *request, Error *err) {
    const char *name = request->name;
    if (!library_is_archive(request->path) && !g_str_has_suffix(request->path, ".so"))
        return error_usage(err, "-o %s: the name must end in .so (shared library) or .a (static library)",
                           request->path);
    if (!g_regex_match_simple("\\A[A-Za-z_][A-Za-z0-9_]*\\z", name, G_REGEX_RAW, 0) ||
        strlen(name) > MAX_NAME_BYTES)
        return error_usage(err, "--name %s: expected a C identifier of at most %d letters, digits and `_`",
                           name, MAX_NAME_BYTES);
    if (is_reserved(name))
        return error_usage(err, "--name %s: the runtime or libc has names with this prefix; choose another",
                           name);
    if (request->linked && library_is_archive(request->path))
        return error_usage(err,
                           "--link is for a shared library; link those files into your program, beside %s",
                           request->path);
    for (char **file = request->linked; file && *file; file++)
        if (!g_file_test(*file, G_FILE_TEST_IS_REGULAR))
            return error_usage(err, "--link %s: there is no such file", *file);
    return request->compiler ? compiler_check(request->compiler, err) : TN_OK;
}

static tn_status check_constants(const Model *model, Error *err) {
    for (int c = 0; c < model->graph.call_count; c++) {
        for (int a = 0; a < model->graph.calls[c].buffer_count; a++) {
            const Buffer *buffer = &model->graph.buffers[model->graph.calls[c].buffers[a]];
            if (buffer->kind != BUFFER_CONSTANT || buffer->data)
                continue;
            error_format(err, "const `%s` has no values, and a library holds its constants", buffer->name);
            return error_hint(err, "--const %s=FILE.npy, or declare it as an `input`", buffer->name);
        }
    }
    return TN_OK;
}

static tn_status check_destinations(const ApplyRequest *request, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    TRY(destination_check(request->path, &LIBRARY_FILE, "-o", &request->overwriting, err));
    return destination_check(header_path(arena, request->path), &HEADER_FILE, "-o", &request->overwriting,
                             err);
}

static tn_status build_library(Arena *arena, const TemporaryFolder *folder, const ApplyRequest *request,
                               ApplyReport *report, Error *err) {
    g_autoptr(TargetCode) code = NULL;
    TRY(target_code_make(arena, request, &code, report, err));
    TRY(library_file_write(request, code, folder, err));
    const char *header = header_text(arena, request);
    return temporary_write(folder, "header", header, strlen(header), err);
}

static tn_status write_library(Arena *arena, const ApplyRequest *request, ApplyReport *report, Error *err) {
    const char *path = request->path;
    *report = (ApplyReport){.header_path = header_path(arena, path)};
    TRY(check_destinations(request, err));
    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(temporary_new_beside(path, &folder, err));
    TRY(check_constants(request->model, err));
    TRY(shape_checks_require_sources(&request->model->graph, err));

    tn_status built = build_library(arena, folder, request, report, err);
    TRY(apply_check_interrupt(request, err)); /* Ctrl-C also ends the linker, which is then not at fault */
    TRY(built);

    TRY(check_destinations(request, err)); /* a file may have appeared meanwhile */
    TRY(temporary_deliver(folder, LIBRARY_FILE_NAME, path, err));
    return temporary_deliver(folder, "header", report->header_path, err);
}

tn_status apply_model(Arena *arena, const ApplyRequest *request, ApplyReport *report, Error *err) {
    TRY(apply_check_options(request, err));
    ApplyRequest complete = *request;
    TRY(compiler_choose(arena, request, &complete.compiler, err));
    return write_library(arena, &complete, report, err);
}
