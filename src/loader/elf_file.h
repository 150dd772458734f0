/* A library's file is read before it is loaded: to learn its prefix, to run no code of a library that is not
 * ours, and because the system's loader crashes on a file that is cut short. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* The section by which a generated library describes itself (runtime/inspector.h). */
typedef struct {
    const char *prefix; /* its --name; it points into the file */
    uint64_t address;   /* of the inspector, from where the library is loaded */
} ModelSection;

/* Fails unless apply-best wrote the file, or a library that is linked into it. */
MUST_USE tn_status elf_find_model(GBytes *file, ModelSection *model, Error *err);

/* Whether it is a generated library, and not a larger one that has a generated one linked in. */
bool elf_exports_only_a_model(GBytes *file);

/* Fails on a library for another architecture, of which the loader would say that there is no such file. */
MUST_USE tn_status elf_check_architecture(GBytes *file, Error *err);
