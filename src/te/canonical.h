/* The canonical form of a program, and its key. */
#pragma once

#include "te/symbols.h"

/* What each part of a canonical program was in the program that it was made from. */
typedef struct {
    int tensors[TE_MAX_TENSORS];
    TeSymbols symbols;
} TeOrigins;

/* A deep copy in which nothing depends on names or on the order of declarations: unused tensors and axes of
 * extent 1 are gone, tensors are ordered by a walk from the outputs and named by position, and axes have
 * their default names. Symbols are named n0, n1... and have the widest range; they keep their typical values.
 * Only a dimension that is indexed by data, or the last of a tensor with a pitch, keeps an extent of 1. The
 * result is its own canonical form. `sources` may be null. */
TeProgram *te_canonical(Arena *arena, const TeProgram *program, TeOrigins *sources);

/* A quick hash of the tensors in their order, by which rewrites of one task can be told apart. It ignores
 * names, and what open sizes are made of. */
uint64_t te_structure_hash(const TeProgram *program);

/* 32 hexadecimal digits of the SHA-256 of the canonical form's text. */
const char *te_key(Arena *arena, const TeProgram *program);
