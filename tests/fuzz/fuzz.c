#include "tests/fuzz/fuzz.h"

#include "base/file.h"
#include "tests/support/scratch.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SEED_BYTES = 8192 };

static Scratch folder;

static void remove_folder(void) {
    scratch_remove(&folder);
}

const char *fuzz_file(Arena *arena, const char *name, const void *data, size_t size) {
    if (!folder.path) {
        folder = scratch_folder();
        if (atexit(remove_folder) != 0)
            g_error("cannot arrange to remove %s", folder.path);
    }
    const char *path = arena_printf(arena, "%s/%s", folder.path, name);
    (void)remove(path); /* truncating a file makes ext4 write it out */
    if (!g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
        g_error("cannot write %s", path);
    return path;
}

bool fuzz_once(const void *data, size_t size, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autofree char *copy = g_malloc0(size + 1);
    if (size)
        memcpy(copy, data, size);
    err->message[0] = '\0';
    bool is_taken = fuzz_read(arena, copy, size, err);
    if (!is_taken && !*err->message)
        g_error("a refusal has no message");
    return is_taken;
}

void fuzz_add_text(GPtrArray *seeds, const char *text) {
    g_ptr_array_add(seeds, g_bytes_new(text, strlen(text)));
}

void fuzz_add_files(GPtrArray *seeds, const char *pattern) {
    g_autofree char *here = g_get_current_dir();
    glob_t found;
    if (chdir(SOURCE_ROOT) != 0 || glob(pattern, 0, NULL, &found) != 0)
        g_error("no file matches %s", pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        g_autoptr(GBytes) bytes = NULL;
        Error err;
        if (file_read(found.gl_pathv[i], &bytes, &err) != TN_OK)
            g_error("%s", err.message);
        if (g_bytes_get_size(bytes) <= MAX_SEED_BYTES)
            g_ptr_array_add(seeds, g_steal_pointer(&bytes));
    }
    globfree(&found);
    if (chdir(here) != 0)
        g_error("cannot return to %s", here);
}
