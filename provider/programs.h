/* The programs that do the plugin's slow work. Other processes keep LLVM, and any crash, out of the user's.
 */
#pragma once

#include "cache/cache.h"

typedef struct {
    const char *folder; /* that holds them */
    Cache *cache;       /* or null */
    CacheSettings cache_settings;
} Programs;

/* Finds them from where the plugin is. The result lives in `arena`, and needs programs_clear. */
MUST_USE tn_status programs_find(Arena *arena, Programs *programs, Error *err);
void programs_clear(Programs *programs);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Programs, programs_clear)

/* A folder for their input. It is in the cache's if it can be, since TMPDIR is often in memory. */
MUST_USE tn_status programs_make_folder(const Programs *programs, TemporaryFolder **folder, Error *err);

/* Runs the one that `words` starts with, and gives what it printed, which must be something. Its progress and
 * its errors go to stderr. The caller frees `*output`. */
MUST_USE tn_status programs_run(const Programs *programs, const char *const words[], char **output,
                                Error *err);
