/* tuned run: a library, once, on tensors from files. */
#include "base/destination.h"
#include "cli/commands/library_commands.h"
#include "cli/shared/invocation.h"
#include "cli/shared/output.h"
#include "tensor/npy.h"

#include <errno.h>

enum { MAX_FILE_STEM_BYTES = 200 /* leaves room for a number and an extension in a file system's 255 */ };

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

static const char **list_output_paths(const Invocation *call, const char *folder) {
    const NamedTensors *outputs = library_outputs(call->library);
    const char **paths = ARENA_NEW(call->arena, const char *, outputs->count + 1);
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < outputs->count; i++) {
        g_autofree char *path =
            g_build_filename(folder, output_file_name(call->arena, outputs->names[i], taken), NULL);
        paths[i] = arena_printf(call->arena, "%s", path);
    }
    return paths;
}

static bool is_npy(const char *path, GBytes *contents) {
    (void)path;
    return npy_has_magic(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents));
}

/* The library and the --config file need not be listed as inputs, since they are no .npy files. */
static tn_status check_outputs(const Invocation *call, const char *const paths[], Error *err) {
    static const FileKind NPY_FILE = {"a NumPy array", is_npy};
    const Overwriting overwriting = {call->input_paths, call->shared.force};
    for (const char *const *path = paths; *path; path++)
        TRY(destination_check(*path, &NPY_FILE, "--output-dir", &overwriting, err));
    return TN_OK;
}

static tn_status write_outputs(const Invocation *call, const char *folder, const char *const paths[],
                               Error *err) {
    if (g_mkdir_with_parents(folder, 0777) != 0) {
        error_format(err, "%s: cannot create the folder: %s", folder, g_strerror(errno));
        return error_hint(err, "an --output-dir that you may write to");
    }
    TRY(check_outputs(call, paths, err)); /* a new folder's path may lead to an old one, as "new/.." does */

    const NamedTensors *outputs = library_outputs(call->library);
    for (int i = 0; i < outputs->count; i++) {
        TRY(tensor_write_npy(paths[i], &outputs->tensors[i], err));
        output_line("%s: %s in %s", outputs->names[i], tensor_summary(call->arena, &outputs->tensors[i]),
                    paths[i]);
    }
    return TN_OK;
}

tn_status command_run(int argc, char **argv, Error *err) {
    g_auto(Invocation) call = {.arena = arena_new()};
    g_autofree char *folder = NULL;
    const GOptionEntry entries[] = {
        INVOCATION_OPTIONS(&call),
        {"output-dir", 0, 0, G_OPTION_ARG_FILENAME, (void *)&folder, "Receives NAME.npy for each output",
         "DIR"},
        {0},
    };
    CommandLine command = {"tuned run LIB --input NAME=FILE... --output-dir DIR",
                           "Runs a library once, on tensors from files.", OPTIONS_FORCE, entries,
                           "tuned run model.so --input x=sample.npy --output-dir results"};
    TRY(invocation_parse(&call, &command, 1, argc, argv, err));
    if (!folder)
        return error_usage(err, "--output-dir DIR is required");
    TRY(invocation_load(&call, err));
    TRY(invocation_require_inputs(&call, err));

    const char **paths = list_output_paths(&call, folder);
    if (g_file_test(folder, G_FILE_TEST_EXISTS))
        TRY(check_outputs(&call, paths, err));

    TRY(library_run(call.library, err));
    return write_outputs(&call, folder, paths, err);
}
