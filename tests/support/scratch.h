/* Temporary folders and files for tests, on top of base/temporary.h. So what a failed test leaves behind is
 * removed by the next one. A failure aborts, so the fuzz targets, which have no Check, can use these too. */
#pragma once

#include "base/temporary.h"

typedef struct {
    const char *path; /* absolute, and valid until scratch_remove */
    TemporaryFolder *parent;
} Scratch;

/* A new, empty folder. */
Scratch scratch_folder(void);
/* The path for a file of this name, which does not exist yet. */
Scratch scratch_file(const char *name);

/* Removes whatever is at the path. g_auto(Scratch) does this at the end of the scope. */
void scratch_remove(Scratch *scratch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scratch, scratch_remove)
