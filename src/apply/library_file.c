/* The objects are the kernels, the runtime and last the contents. They are linked or archived without the
 * weights, which are then written once, into a gap in the result. Only a C compiler gets them in an object.
 */
#include "apply/library_file.h"

#include "apply/compiler.h"
#include "apply/contents.h"
#include "apply/header.h"
#include "apply/runtime_object.h"
#include "link/archive.h"
#include "link/elf_edit.h"
#include "link/linker.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* src/runtime/stand_in.c says why. A C compiler brings the last itself. */
static const char *const STAND_INS[] = {"libpthread.so.0", "libm.so.6", "libc.so.6"};

typedef struct {
    Arena *arena;
    const ApplyRequest *request;
    const TargetCode *code;
    const TemporaryFolder *folder;
    GPtrArray *objects; /* of GBytes */
} Assembly;

bool library_is_archive(const char *path) {
    return g_str_has_suffix(path, ".a");
}

static tn_status fill_file(const Assembly *assembly, const SplicedFile *spliced, int file, Error *err) {
    if (!spliced_file_write(spliced, file))
        return weights_write_error(assembly->request, err);
    for (const TargetCode *code = assembly->code; code; code = code->fallback)
        TRY(weights_write(code->weights, file, spliced->gap_start + code->weights_start, err));
    return TN_OK;
}

static tn_status write_with_weights(const Assembly *assembly, const SplicedFile *spliced, const char *name,
                                    mode_t mode, Error *err) {
    int file = open(temporary_path(assembly->folder, name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0)
        return weights_write_error(assembly->request, err);
    tn_status status = fill_file(assembly, spliced, file, err);
    return close(file) != 0 && status == TN_OK ? weights_write_error(assembly->request, err) : status;
}

static tn_status write_archive(const Assembly *assembly, Error *err) {
    g_auto(SplicedFile) archive = {0};
    if (archive_with_gap((GBytes **)assembly->objects->pdata, (int)assembly->objects->len, WEIGHTS_SECTION,
                         target_code_weight_bytes(assembly->code), &archive, err) != TN_OK)
        return error_context(err, "%s", assembly->request->path);
    return write_with_weights(assembly, &archive, LIBRARY_FILE_NAME, 0666, err);
}

static const char *soname_option(const Assembly *assembly) {
    g_autofree char *name = g_path_get_basename(assembly->request->path);
    return arena_printf(assembly->arena, "-soname=%s", name);
}

/* With no version named, memcpy is glibc's oldest, which lacks wide vectors. memmove has only one. */
static const char *avoid_old_memcpy(Arena *arena, ElfSymbol symbol, const char *unused) {
    (void)arena;
    (void)unused;
    return g_str_equal(symbol.name, "memcpy") ? "memmove" : NULL;
}

static tn_status link_shared(const Assembly *assembly, Error *err) {
    static const char SCRIPT[] =
        "SECTIONS { " WEIGHTS_SECTION " : { *(" WEIGHTS_SECTION ") } } INSERT AFTER .bss;";
    const char *architecture = target_architecture(assembly->arena, &assembly->request->target);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_null_terminated(0, (GDestroyNotify)g_bytes_unref, true),
                         objects = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_ptr_array_add(inputs, g_bytes_new_static(SCRIPT, strlen(SCRIPT)));
    for (size_t s = 0; s < G_N_ELEMENTS(STAND_INS); s++)
        g_ptr_array_add(inputs, embedded_bytes(runtime_compiled_file(architecture, STAND_INS[s])));
    for (guint o = 0; o < assembly->objects->len; o++)
        g_ptr_array_add(objects, elf_rename_symbols(assembly->objects->pdata[o], avoid_old_memcpy, NULL));

    g_autoptr(GBytes) linked = NULL;
    TRY(linker_link_with((GBytes **)objects->pdata, (int)objects->len,
                         (const char *[]){soname_option(assembly), "--gc-sections", "--eh-frame-hdr", NULL},
                         (GBytes **)inputs->pdata, &linked, err));
    g_auto(SplicedFile) library =
        elf_grow_section(linked, WEIGHTS_SECTION, target_code_weight_bytes(assembly->code));
    return write_with_weights(assembly, &library, LIBRARY_FILE_NAME, 0777, err);
}

static tn_status add_objects(const Assembly *assembly, GStrvBuilder *command, Error *err) {
    GBytes **objects = (GBytes **)assembly->objects->pdata;
    int last = (int)assembly->objects->len - 1;
    g_autoptr(GBytes) code = archive_of(objects, last);
    TRY(temporary_write(assembly->folder, "code.a", g_bytes_get_data(code, NULL), g_bytes_get_size(code),
                        err));
    g_auto(SplicedFile) contents =
        elf_grow_section(objects[last], WEIGHTS_SECTION, target_code_weight_bytes(assembly->code));
    TRY(write_with_weights(assembly, &contents, "contents.o", 0666, err));

    g_strv_builder_add_many(command, "-Wl,--whole-archive", temporary_path(assembly->folder, "code.a"),
                            "-Wl,--no-whole-archive", temporary_path(assembly->folder, "contents.o"), NULL);
    return TN_OK;
}

/* A source file among them may include the library's header, which is not delivered yet. */
static tn_status add_linked_files(const Assembly *assembly, GStrvBuilder *command, Error *err) {
    Arena *arena = assembly->arena;
    g_autofree char *header = g_path_get_basename(header_path(arena, assembly->request->path));
    const char *text = header_text(arena, assembly->request);
    TRY(temporary_write(assembly->folder, header, text, strlen(text), err));
    g_strv_builder_add_many(command, "-O2", "-fPIC", "-I", temporary_path(assembly->folder, "."), NULL);
    for (char **file = assembly->request->linked; *file; file++)
        g_strv_builder_add(command,
                           **file == '-' || **file == '@' ? arena_printf(arena, "./%s", *file) : *file);
    return TN_OK;
}

static tn_status add_stand_ins(const Assembly *assembly, GStrvBuilder *command, Error *err) {
    g_strv_builder_add(command, "-Wl,--no-as-needed");
    for (size_t s = 0; s + 1 < G_N_ELEMENTS(STAND_INS); s++) {
        const char *library = temporary_path(assembly->folder, STAND_INS[s]);
        TRY(compiler_run(assembly->request, TUNED_STAND_IN_FLAGS,
                         (const char *[]){arena_printf(assembly->arena, "-Wl,-soname,%s", STAND_INS[s]), "-o",
                                          library, temporary_path(assembly->folder, "stand_in.c"), NULL},
                         err));
        g_strv_builder_add(command, library);
    }
    return TN_OK;
}

static tn_status link_with_compiler(const Assembly *assembly, Error *err) {
    const ApplyRequest *request = assembly->request;
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    g_strv_builder_add_many(command, "-o", temporary_path(assembly->folder, LIBRARY_FILE_NAME), NULL);
    /* A SONAME in --cc stands. -Wl would split a file's name at its commas. */
    if (!strstr(request->compiler, "-soname"))
        g_strv_builder_add_many(command, "-Xlinker", soname_option(assembly), NULL);
    TRY(add_objects(assembly, command, err));
    if (request->linked)
        TRY(add_linked_files(assembly, command, err));
    TRY(add_stand_ins(assembly, command, err));

    /* The library needs no start files, and some systems' are not fit for CET. */
    g_auto(GStrv) arguments = g_strv_builder_end(command);
    return compiler_run(request, "-shared -pthread -nostartfiles -Wl,-z,noexecstack -Wl,--gc-sections",
                        (const char *const *)arguments, err);
}

tn_status library_file_write(const ApplyRequest *request, const TargetCode *code,
                             const TemporaryFolder *folder, Error *err) {
    g_autoptr(GPtrArray) objects = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (const TargetCode *own = code; own; own = own->fallback)
        for (int t = 0; t < own->kernels.count; t++)
            g_ptr_array_add(objects, g_bytes_ref(own->kernels.items[t].code));
    GBytes *runtime = NULL;
    TRY(runtime_object_make(request, folder, &runtime, err));
    g_ptr_array_add(objects, runtime);
    g_ptr_array_add(objects, contents_object(code));

    g_autoptr(Arena) arena = arena_new();
    Assembly assembly = {arena, request, code, folder, objects};
    if (library_is_archive(request->path))
        return write_archive(&assembly, err);
    return request->compiler ? link_with_compiler(&assembly, err) : link_shared(&assembly, err);
}
