/* Files that scripts/embed compiles into the programs. */
#pragma once

#include "base/arena.h"

/* A table of these ends with a null name. */
typedef struct {
    const char *name; /* without its folder */
    const char *text; /* with a 0 after its bytes */
    size_t bytes;
} EmbeddedFile;

/* The caller unrefs the result. */
static inline GBytes *embedded_bytes(const EmbeddedFile *file) {
    return g_bytes_new(file->text, file->bytes);
}

/* The text of the file with this name before its dot, or null. */
const char *embedded_find(const EmbeddedFile files[], const char *stem);

/* Reads the user's own file in place of one of these. If there is none, the error lists them; `kind` says
 * what they are. */
MUST_USE tn_status embedded_read_substitute(Arena *arena, const EmbeddedFile files[], const char *kind,
                                            const char *path, const char **text, Error *err);
