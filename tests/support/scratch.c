#include "tests/support/scratch.h"

#include <errno.h>
#include <sys/stat.h>

Scratch scratch_file(const char *name) {
    TemporaryFolder *parent = NULL;
    Error err;
    if (temporary_new(&parent, &err) != TN_OK)
        g_error("%s", err.message);
    return (Scratch){temporary_path(parent, name), parent};
}

/* A temporary folder holds its lock file, so tests get an empty one inside it. */
Scratch scratch_folder(void) {
    Scratch scratch = scratch_file("test");
    if (mkdir(scratch.path, 0700) != 0)
        g_error("cannot make %s: %s", scratch.path, g_strerror(errno));
    return scratch;
}

void scratch_remove(Scratch *scratch) {
    temporary_free(scratch->parent);
    *scratch = (Scratch){0};
}
