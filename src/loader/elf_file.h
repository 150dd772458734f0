/* A library's file is read before it is loaded: to learn its prefix, to run no code of a library that is not
 * ours, and because the system's loader crashes on a file that is cut short. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* The end of an export's name that every generated library has, and that no other is likely to. */
#define ELF_MARKER "_select_variant"

/* Sets `*prefix`, which starts as null, to the library's --name. Fails unless apply-best wrote the file. */
MUST_USE tn_status elf_find_prefix(Arena *arena, GBytes *file, const char **prefix, Error *err);

/* Whether it is a generated library, and not a larger one that has a generated one linked in. */
bool elf_exports_only_a_model(GBytes *file);

/* Fails on a library for another architecture, of which the loader would say that there is no such file. */
MUST_USE tn_status elf_check_architecture(GBytes *file, Error *err);

/* The address counts from where the library is loaded. */
bool elf_find_section(GBytes *file, const char *wanted, uint64_t *address);
