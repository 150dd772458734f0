/* A file whose bulk is never in memory. The linker and the archiver work on the small rest, and the bulk is
 * written once, straight to its place. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    GBytes *rest;
    uint64_t gap_start, gap_bytes; /* the bulk goes before this byte of the rest */
} SplicedFile;

void spliced_file_clear(SplicedFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SplicedFile, spliced_file_clear)

/* Writes all but the gap, which reads as zeros, to an empty file. False, with errno set, on failure. */
MUST_USE bool spliced_file_write(const SplicedFile *file, int descriptor);
