/* For each target: compile a kernel for each task, plan the memory, and assemble the plan and the weights.
 * Then, once: compile the runtime, link or archive, and move the results into place. */
#include "apply/apply.h"

#include "apply/call_times.h"
#include "apply/file_kinds.h"
#include "apply/linking.h"
#include "apply/source.h"
#include "apply/subprocess.h"
#include "apply/weights.h"
#include "base/cpu.h"
#include "base/temporary.h"
#include "plan/shape_checks.h"

#include <string.h>

enum { MAX_NAME_BYTES = 64 };

static bool is_archive(const char *path) {
    return g_str_has_suffix(path, ".a");
}

/* These would give a function the name of one in the runtime or in libc. */
static bool is_reserved(const char *name) {
    static const char *const TAKEN[] = {"tuned",        "tuned_pool",    "tuned_session", "pthread",
                                        "pthread_cond", "pthread_mutex", "timer",         NULL};
    return g_strv_contains(TAKEN, name);
}

static tn_status check_compiler(const char *command, Error *err) {
    g_autoptr(GError) cause = NULL;
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, &cause))
        return error_usage(err, "--cc: %s", cause->message);
    g_autofree char *program = g_find_program_in_path(words[0]);
    if (program)
        return TN_OK;
    error_format(err, "cannot find the C compiler `%s`", words[0]);
    return error_hint(err, "install gcc or clang, or name a compiler with --cc");
}

tn_status apply_check_options(const ApplyRequest *request, Error *err) {
    const char *name = request->name;
    if (!is_archive(request->path) && !g_str_has_suffix(request->path, ".so"))
        return error_usage(err, "-o %s: the name must end in .so (shared library) or .a (static library)",
                           request->path);
    if (!g_regex_match_simple("\\A[A-Za-z_][A-Za-z0-9_]*\\z", name, G_REGEX_RAW, 0) ||
        strlen(name) > MAX_NAME_BYTES)
        return error_usage(err, "--name %s: expected a C identifier of at most %d letters, digits and `_`",
                           name, MAX_NAME_BYTES);
    if (is_reserved(name))
        return error_usage(err, "--name %s: the runtime or libc has names with this prefix; choose another",
                           name);
    if (request->linked && is_archive(request->path))
        return error_usage(err,
                           "--link is for a shared library; link those files into your program, beside %s",
                           request->path);
    for (char **file = request->linked; file && *file; file++)
        if (!g_file_test(*file, G_FILE_TEST_IS_REGULAR))
            return error_usage(err, "--link %s: there is no such file", *file);
    return request->compiler ? check_compiler(request->compiler, err) : TN_OK;
}

/* Debian's names. */
static tn_status default_compiler(Arena *arena, const Target *target, const char **compiler, Error *err) {
    const char *architecture = target_architecture(arena, target);
    if (g_str_equal(architecture, CPU_ARCHITECTURE)) {
        *compiler = "cc";
        return check_compiler(*compiler, err);
    }
    *compiler = arena_printf(arena, "%s-linux-gnu-gcc", architecture);
    if (check_compiler(*compiler, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "%s is for %s, and this machine is " CPU_ARCHITECTURE, target->name, architecture);
    return error_hint(err, "install %s, or name a cross compiler with --cc",
                      g_str_equal(architecture, "aarch64")
                          ? "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"
                          : "gcc-x86-64-linux-gnu and libc6-dev-amd64-cross");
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

static const char *header_path(Arena *arena, const char *library_path) {
    return arena_printf(arena, "%.*s.h", (int)(strrchr(library_path, '.') - library_path), library_path);
}

static tn_status check_destinations(const ApplyRequest *request, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    TRY(destination_check(request->path, &LIBRARY_FILE, "-o", &request->overwriting, err));
    return destination_check(header_path(arena, request->path), &HEADER_FILE, "-o", &request->overwriting,
                             err);
}

static tn_status write_text(const TemporaryFolder *folder, const char *name, const char *text, Error *err) {
    return temporary_write(folder, name, text, strlen(text), err);
}

static tn_status run_compiler(const ApplyRequest *request, const char *const arguments[], Error *err) {
    if (subprocess_run(request->compiler, arguments, err) == TN_OK)
        return TN_OK;
    return error_hint(err, "check that the disk has room, and that --cc is a gcc or clang for %s",
                      request->target.triple);
}

static tn_status compile_runtime(Arena *arena, const TemporaryFolder *folder, const ApplyRequest *request,
                                 const ApplyReport *report, GStrvBuilder *objects, Error *err) {
    for (const EmbeddedFile *file = runtime_files; file->name; file++)
        TRY(write_text(folder, file->name, file->text, err));
    TRY(write_text(folder, "library.h", source_header(arena, request), err));
    TRY(write_text(folder, "library.c", source_library(arena, request, report), err));
    const char *object = temporary_path(folder, "library.o");
    g_strv_builder_add(objects, object);
    return run_compiler(request,
                        (const char *[]){"-std=gnu11", "-O2", "-ffp-contract=off", "-fPIC", "-pthread", "-c",
                                         temporary_path(folder, "library.c"), "-o", object,
                                         linking_cet_option(&request->target), NULL},
                        err);
}

static const char *own_name(Arena *arena, const ApplyRequest *request, const char *name) {
    return arena_printf(arena, "%d_%s", request->position, name);
}

static tn_status assemble_data(Arena *arena, const TemporaryFolder *folder, const ApplyRequest *request,
                               const tuned_plan *plan, GStrvBuilder *objects, Error *err) {
    const char *source = source_data(arena, request, temporary_path(folder, "plan.bin"),
                                     temporary_path(folder, "weights.bin"));
    TRY(temporary_write(folder, "plan.bin", plan, tuned_plan_bytes(plan), err));
    TRY(write_text(folder, "data.s", source, err));

    const char *object = temporary_path(folder, own_name(arena, request, "data.o"));
    g_strv_builder_add(objects, object);
    return run_compiler(request, (const char *[]){"-c", temporary_path(folder, "data.s"), "-o", object, NULL},
                        err);
}

/* Leaves the weights in the folder, as "weights.bin". */
static tn_status make_plan(Arena *arena, const TemporaryFolder *folder, const ApplyRequest *request,
                           const Kernels *kernels, ApplyReport *report, const tuned_plan **plan, Error *err) {
    const CallGraph *graph = &request->model->graph;
    TaskKernel *infos = ARENA_NEW(arena, TaskKernel, kernels->count);
    for (int t = 0; t < kernels->count; t++) {
        const Kernel *kernel = &kernels->items[t];
        infos[t] = (TaskKernel){&kernel->info, kernel->direct ? &kernel->direct->info : NULL};
    }

    g_autoptr(PlanDraft) draft =
        plan_draft_new(request->setting.threads, graph->input_count, graph->output_count);
    PlannedModel planned = planner_add_model(arena, draft, graph, infos, kernels->count,
                                             call_times_choose_teams(arena, request, kernels));
    TRY(weights_write(request, kernels, &planned, draft, temporary_path(folder, "weights.bin"),
                      &report->hot_weight_bytes, err));
    *plan = plan_draft_finish(arena, draft);

    report->usual_values = graph->open.symbol_count > 0 ? open_sizes_usual(&graph->open) : NULL;
    report->working_bytes = planned.working_bytes;
    report->weight_bytes = (*plan)->weight_bytes;
    report->peak_live_bytes = planned.peak_live_bytes;
    return TN_OK;
}

/* One target's kernels, plan and weights. */
static tn_status compile_target(Arena *arena, const TemporaryFolder *folder, const ApplyRequest *request,
                                GStrvBuilder *objects, ApplyReport *report, Error *err) {
    g_auto(Kernels) kernels = {0};
    report->choices = ARENA_NEW(arena, Choice, request->model->task_count);
    TRY(kernels_compile(arena, request, report->choices, &kernels, err));
    for (int t = 0; t < kernels.count; t++) {
        const char *name = own_name(arena, request, arena_printf(arena, "kernel_%d.o", t));
        GBytes *code = kernels.items[t].code;
        TRY(temporary_write(folder, name, g_bytes_get_data(code, NULL), g_bytes_get_size(code), err));
        g_strv_builder_add(objects, temporary_path(folder, name));
    }

    const tuned_plan *plan = NULL;
    TRY(make_plan(arena, folder, request, &kernels, report, &plan, err));
    return assemble_data(arena, folder, request, plan, objects, err);
}

/* A source file among them may include the library's header, which is not delivered yet. */
static tn_status add_linked_files(Arena *arena, const TemporaryFolder *folder, const ApplyRequest *request,
                                  GStrvBuilder *command, Error *err) {
    g_autofree char *header = g_path_get_basename(header_path(arena, request->path));
    TRY(write_text(folder, header, source_header(arena, request), err));
    g_strv_builder_add_many(command, "-O2", "-fPIC", "-I", temporary_path(folder, "."), NULL);
    for (char **file = request->linked; *file; file++)
        g_strv_builder_add(command,
                           **file == '-' || **file == '@' ? arena_printf(arena, "./%s", *file) : *file);
    return TN_OK;
}

/* Leaves "library" and "library.h" in the folder. */
static tn_status build_library(Arena *arena, const TemporaryFolder *folder, const ApplyRequest *request,
                               ApplyReport *report, Error *err) {
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    bool archive = is_archive(request->path);
    if (archive)
        g_strv_builder_add(builder, "rcsD"); /* D: no dates or owners */
    else
        g_strv_builder_add_many(builder, "-shared", "-pthread", "-Wl,-z,noexecstack", "-o", NULL);
    g_strv_builder_add(builder, temporary_path(folder, "library"));

    ApplyReport *own_report = report;
    for (const ApplyRequest *given = request; given; given = given->fallback) {
        ApplyRequest own = *given;
        own.compiler = request->compiler;
        TRY(compile_target(arena, folder, &own, builder, own_report, err));
        own_report->fallback = own.fallback ? ARENA_NEW(arena, ApplyReport, 1) : NULL;
        own_report = own_report->fallback;
    }
    TRY(compile_runtime(arena, folder, request, report, builder, err));

    if (request->linked)
        TRY(add_linked_files(arena, folder, request, builder, err));
    if (!archive)
        TRY(linking_add_options(request, temporary_path(folder, "."), run_compiler, builder, err));
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    if (!archive)
        return run_compiler(request, (const char *const *)arguments, err);
    if (subprocess_run("ar", (const char *const *)arguments, err) != TN_OK)
        return error_hint(err, "check that the disk has room, and that binutils is installed");
    return TN_OK;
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
    TRY(apply_check_interrupt(request, err)); /* Ctrl-C also ends the compiler, which is then not at fault */
    TRY(built);

    TRY(check_destinations(request, err)); /* a file may have appeared meanwhile */
    TRY(temporary_deliver(folder, "library", path, err));
    return temporary_deliver(folder, "library.h", report->header_path, err);
}

tn_status apply_model(Arena *arena, const ApplyRequest *request, ApplyReport *report, Error *err) {
    TRY(apply_check_options(request, err));
    ApplyRequest complete = *request;
    if (!complete.compiler)
        TRY(default_compiler(arena, &complete.target, &complete.compiler, err));
    return write_library(arena, &complete, report, err);
}
