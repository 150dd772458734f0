/* Static libraries, in the format of GNU ar. They hold no dates or owners. */
#pragma once

#include "link/spliced_file.h"

/* An archive of the objects, with an index of their symbols. Each member's name starts with its number and
 * "_". */
GBytes *archive_of(GBytes *const objects[], int count);

/* The same, where a section of the last object, "library.o", grows as by elf_grow_section. Fails if that
 * member is then too large for the format. */
MUST_USE tn_status archive_with_gap(GBytes *const objects[], int count, const char *section,
                                    uint64_t gap_bytes, SplicedFile *archive, Error *err);
