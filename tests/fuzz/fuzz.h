/* Each target defines the first two functions. libfuzzer.c or replay.c drives them. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* Gives the bytes to a reader, and returns whether it took them. A NUL follows them. */
bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err);
/* Appends inputs that the reader takes, as GBytes. */
void fuzz_seeds(GPtrArray *seeds);

/* fuzz_read on a copy of exactly these bytes. Aborts if a refusal has no message. */
bool fuzz_once(const void *data, size_t size, Error *err);

/* Writes a file in a folder that lasts until the process exits, and returns its path. */
const char *fuzz_file(Arena *arena, const char *name, const void *data, size_t size);

void fuzz_add_text(GPtrArray *seeds, const char *text);
/* The files that match a pattern below the repository's root, unless they are large. */
void fuzz_add_files(GPtrArray *seeds, const char *pattern);
