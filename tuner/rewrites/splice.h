/* Copies a program, with several stages in the place of one. Private to this folder. */
#pragma once

#include "te/program.h"

typedef struct {
    Arena *arena;
    const TeProgram *original;
    int replaced;
    TeProgram *result; /* so far; the tensors before `replaced` keep their indices */
} Splice;

Splice splice_begin(Arena *arena, const TeProgram *program, int replaced);

/* Adds a tensor, named after the replaced stage and `role`, and returns its index. */
int splice_add(Splice *splice, TeTensor tensor, const char *role);

/* A load of one of the result's tensors, whose indices are the axes from `first_axis` on. */
const TeExpr *splice_load(const Splice *splice, int tensor, int first_axis);

/* Adds the replaced stage with a new definition, then all that follows it. Null for too many tensors. */
const TeProgram *splice_finish(Splice *splice, const TeTensor *stage);
