/* Which existing files a command may replace. Every command asks here, before its work, about each file that
 * it will write.
 *
 * Unless it is forced to, a command replaces only an empty file or one of the kind that it writes, and never
 * one that it reads. A symbolic link is judged by the file that it leads to. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

typedef struct {
    const char *name; /* completes "it is not ...", as in "a report of tuned" */
    /* Goes by the contents, and must know those of earlier releases too. They are never empty. */
    bool (*matches)(const char *path, GBytes *contents);
} FileKind;

typedef struct {
    const char *const *inputs; /* the files that the command reads; null-terminated, or null */
    bool is_forced;
} Overwriting;

/* Fails if `path` may not be replaced, or if its folder cannot be written to. `option` is what the user
 * changes to choose another path, such as "-o". */
MUST_USE tn_status destination_check(const char *path, const FileKind *kind, const char *option,
                                     const Overwriting *overwriting, Error *err);

/* For FileKind.matches. */
bool contents_start_with(GBytes *contents, const char *text);
bool contents_include(GBytes *contents, const char *text);
