/* A hidden folder for a command's unfinished files.
 *
 * Its owner holds a lock on a file inside, which the system releases however the process ends. So whoever
 * next makes such a folder in the same place can tell those of killed commands from those in use, and removes
 * them. */
#pragma once

#include "base/arena.h"

typedef struct TemporaryFolder TemporaryFolder;

/* On the file system of `output`, so that a finished file can take that name in one step. */
MUST_USE tn_status temporary_new_beside(const char *output, TemporaryFolder **folder, Error *err);

/* In TMPDIR. */
MUST_USE tn_status temporary_new(TemporaryFolder **folder, Error *err);

/* Removes the folder and all that is in it. */
void temporary_free(TemporaryFolder *folder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TemporaryFolder, temporary_free)

/* The absolute path of a file in the folder. It lives as long as the folder. */
const char *temporary_path(const TemporaryFolder *folder, const char *name);

/* Faster than file_write, since nobody else sees the file while it is incomplete. */
MUST_USE tn_status temporary_write(const TemporaryFolder *folder, const char *name, const void *data,
                                   size_t bytes, Error *err);

/* Moves a file out of the folder, in place of whatever has the name `destination`. */
MUST_USE tn_status temporary_deliver(const TemporaryFolder *folder, const char *name, const char *destination,
                                     Error *err);
