/* The plain evaluator: it folds constants, and is the reference for generated code. Float sums and products
 * are accumulated in double precision. It fails on a loaded index that is out of range. Its program has
 * no open sizes: te_program_at gives them values, which may leave extents of 0. */
#pragma once

#include "te/program.h"

/* `arguments` are in the order of te_arguments, each dense or with its pitch. Fills the outputs. */
MUST_USE tn_status te_evaluate(const TeProgram *program, void *const arguments[], Error *err);
