#include "apply/runtime_object.h"

#include "apply/compiler.h"
#include "apply/header.h"
#include "base/file.h"
#include "link/elf_edit.h"
#include "plan/planner.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define COMPILED_PREFIX "model"

extern const EmbeddedFile runtime_files[];

const EmbeddedFile *runtime_file(const char *name) {
    for (const EmbeddedFile *file = runtime_files; file->name; file++)
        if (g_str_equal(file->name, name))
            return file;
    return NULL;
}

const EmbeddedFile *runtime_compiled_file(const char *architecture, const char *name) {
    g_autofree char *whole = g_strconcat(architecture, "-", name, NULL);
    return runtime_file(whole);
}

/* With a dot, it is no name of C. */
const char *runtime_symbol(Arena *arena, const char *prefix, const char *name) {
    return arena_printf(arena, "%s.%s", prefix, name);
}

const char *runtime_routine_name(Arena *arena, const Routine *routine, guint position) {
    return routine->nodes ? arena_printf(arena, "tuned_user_routine_%u", position)
                          : arena_printf(arena, "tuned_routine_%s", routine->name);
}

/* The runtime, and for each call of a user's function a routine that makes it. */
static const char *main_source(Arena *arena, const Model *model) {
    g_autoptr(GString) text = g_string_new("#include \"library.c\"\n#include \"user_call.h\"\n");
    g_string_append(text, header_user_functions(arena, model));

    g_autoptr(GPtrArray) routines = planner_list_routines(&model->graph);
    for (guint r = 0; r < routines->len; r++) {
        const Routine *routine = routines->pdata[r];
        if (!routine->nodes)
            continue;
        g_string_append_printf(
            text,
            "int %s(void *const args[], void *tuned_scratch, int tuned_thread, int tuned_threads,\n"
            "       tuned_barrier *tuned_meeting, const int64_t sizes[]) {\n"
            "    const tuned_node tuned_nodes[] = {\n%s    };\n"
            "    int tuned_code = tuned_thread ? 0 : %s(tuned_nodes, sizeof tuned_nodes / sizeof *tuned_nodes);\n"
            "    return tuned_code ? tuned_refusal(\"the function %s returned %%d\", tuned_code) : TUNED_OK;\n}\n",
            runtime_routine_name(arena, routine, r), routine->nodes, routine->name, routine->name);
    }
    return arena_printf(arena, "%s", text->str);
}

static tn_status write_sources(const ApplyRequest *request, const TemporaryFolder *folder, Error *err) {
    for (const EmbeddedFile *file = runtime_files; file->name; file++)
        TRY(temporary_write(folder, file->name, file->text, file->bytes, err));
    if (symlink(".", temporary_path(folder, "routines")) != 0)
        return file_write_error(temporary_path(folder, "routines"), g_strerror(errno), err);

    g_autoptr(Arena) arena = arena_new();
    const char *source = main_source(arena, request->model);
    return temporary_write(folder, "main.c", source, strlen(source), err);
}

static tn_status compile(const ApplyRequest *request, const TemporaryFolder *folder, const char *architecture,
                         GBytes **object, Error *err) {
    const char *path = temporary_path(folder, "main.o");
    TRY(write_sources(request, folder, err));
    TRY(compiler_run(request, TUNED_RUNTIME_FLAGS,
                     (const char *[]){"-c", temporary_path(folder, "main.c"), "-o", path,
                                      g_str_equal(architecture, "x86_64") ? "-fcf-protection=full" : NULL,
                                      NULL},
                     err));
    TRY(file_read(path, object, err));
    if (elf_is_object_for(*object, architecture))
        return TN_OK;
    error_format(err, "the target is %s, and `%s` makes code for another processor", architecture,
                 request->compiler);
    return error_hint(err, "leave out --cc, or name a gcc or clang for %s", request->target.triple);
}

static const char *rename_symbol(Arena *arena, ElfSymbol symbol, const char *prefix) {
    if (!symbol.is_global || (!symbol.is_defined && !g_str_equal(symbol.name, "tuned_library_contents")))
        return NULL;
    if (g_str_has_prefix(symbol.name, COMPILED_PREFIX "_"))
        return arena_printf(arena, "%s%s", prefix, symbol.name + strlen(COMPILED_PREFIX));
    return runtime_symbol(arena, prefix, symbol.name);
}

tn_status runtime_object_make(const ApplyRequest *request, const TemporaryFolder *folder, GBytes **object,
                              Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *architecture = target_architecture(arena, &request->target);
    g_autoptr(GBytes) compiled = NULL;
    if (request->compiler)
        TRY(compile(request, folder, architecture, &compiled, err));
    else
        compiled = embedded_bytes(runtime_compiled_file(architecture, "library.o"));
    *object = elf_rename_symbols(compiled, rename_symbol, request->name);
    return TN_OK;
}
