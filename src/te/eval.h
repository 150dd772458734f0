/* The plain evaluator: it folds constants, and is the oracle for generated code. Float sums and products are
 * accumulated in double precision. Both functions fail on a loaded index that is out of range. */
#pragma once

#include "te/program.h"

/* `arguments` are in the order of te_arguments, each dense or with its pitch. Fills the outputs. */
MUST_USE tn_status te_evaluate(const TeProgram *program, void *const arguments[], Error *err);

/* Computes only the elements of stage `tensor` at the given row-major positions, and what they need, for
 * programs too large to evaluate whole. Reads no output argument. */
MUST_USE tn_status te_evaluate_points(const TeProgram *program, void *const arguments[], int tensor,
                                      int count, const int64_t positions[], Scalar values[], Error *err);
