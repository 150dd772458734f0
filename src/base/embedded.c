#include "base/embedded.h"

#include "base/file.h"

#include <string.h>

static int stem_length(const EmbeddedFile *file) {
    return (int)strcspn(file->name, ".");
}

const char *embedded_find(const EmbeddedFile files[], const char *stem) {
    for (const EmbeddedFile *file = files; file->name; file++)
        if (strlen(stem) == (size_t)stem_length(file) && g_str_has_prefix(file->name, stem))
            return file->text;
    return NULL;
}

tn_status embedded_read_substitute(Arena *arena, const EmbeddedFile files[], const char *kind,
                                   const char *path, const char **text, Error *err) {
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return file_read_text(arena, path, text, err);
    g_autoptr(GString) stems = g_string_new("");
    for (const EmbeddedFile *file = files; file->name; file++)
        g_string_append_printf(stems, "%s%.*s", stems->len ? ", " : "", stem_length(file), file->name);
    error_format(err, "\"%s\" is neither a %s nor a file", path, kind);
    error_format_hint(err, "one of %s", stems->str);
    return TN_USAGE;
}
