/* Private to the evaluator: a short cut through the stages that take nearly all of a network's time. */
#pragma once

#include "te/program.h"

/* Computes the stage, to the same bits as the interpreter, if it is an f32 sum of products of two loads at
 * affine indices. Returns whether it is. `data` is by tensor. */
bool eval_sum_of_products(const TeProgram *program, int stage, void *const data[]);
