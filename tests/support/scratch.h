/* Temporary folders and files for tests. A failure aborts, so the fuzz targets, which have no Check, can use
 * these too. Unlike a folder of base/temporary.h, a new folder is empty: it holds no lock file. */
#pragma once

#include <glib.h>

/* The path of a new, empty folder in TMPDIR. */
char *scratch_folder_new(void);
/* Removes the folder with all that is in it, and frees the path. */
void scratch_folder_remove(char *folder);

/* The path of a temporary file. Declared with g_autoptr, the file is removed at the end of the scope. */
typedef char ScratchPath;

/* Makes an empty file in TMPDIR whose name ends with `suffix`. */
ScratchPath *scratch_file_new(const char *suffix);
/* Removes the file if it is still there, and frees the path. */
void scratch_file_remove(ScratchPath *path);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ScratchPath, scratch_file_remove)
