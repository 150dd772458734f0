#include "tests/support/scratch.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#define NAME_TEMPLATE "tuned-test-XXXXXX"

enum { MAX_OPEN_FOLDERS = 8 };

char *scratch_folder_new(void) {
    g_autoptr(GError) cause = NULL;
    char *folder = g_dir_make_tmp(NAME_TEMPLATE, &cause);
    if (!folder)
        g_error("%s", cause->message);
    return folder;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int kind,
                        G_GNUC_UNUSED struct FTW *position) {
    return remove(path);
}

void scratch_folder_remove(char *folder) {
    if (nftw(folder, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) != 0)
        g_error("cannot remove %s: %s", folder, g_strerror(errno));
    g_free(folder);
}

ScratchPath *scratch_file_new(const char *suffix) {
    g_autoptr(GError) cause = NULL;
    g_autofree char *name = g_strconcat(NAME_TEMPLATE, suffix, NULL);
    char *path = NULL;
    int descriptor = g_file_open_tmp(name, &path, &cause);
    if (descriptor < 0)
        g_error("%s", cause->message);
    close(descriptor);
    return path;
}

void scratch_file_remove(ScratchPath *path) {
    (void)unlink(path);
    g_free(path);
}
