/* A library's file is read before it is loaded: to learn its prefix, to run no code of a library that is not
 * ours, and because the system's loader crashes on a file that is cut short. Private to this folder. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* Sets `*prefix`, which starts as null, to the library's --name. Fails unless apply-best wrote the file. */
MUST_USE tn_status elf_find_prefix(Arena *arena, GBytes *file, const char **prefix, Error *err);

/* Fails on a library for another architecture, of which the loader would say that there is no such file. */
MUST_USE tn_status elf_check_architecture(GBytes *file, Error *err);

/* The address counts from where the library is loaded. */
bool elf_find_section(GBytes *file, const char *wanted, uint64_t *address);
