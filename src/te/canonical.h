/* The canonical form of a program, and its key. */
#pragma once

#include "te/program.h"

/* A deep copy in which nothing depends on names or on the order of declarations: unused tensors and axes of
 * extent 1 are gone, tensors are ordered by a walk from the outputs and named by position, and axes have
 * their default names. Only a dimension that is indexed by data, or the last of a tensor with a pitch, keeps
 * an extent of 1. The result is its own canonical form. If `sources` is not null, sources[N] receives the
 * index in `program` of the result's tensor N. */
TeProgram *te_canonical(Arena *arena, const TeProgram *program, int sources[TE_MAX_TENSORS]);

/* 32 hexadecimal digits of the SHA-256 of the canonical form's text. */
const char *te_key(Arena *arena, const TeProgram *program);
