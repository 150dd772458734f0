/* Turns sizes into steps (runtime/steps.h). A step is known by its position. Equal steps are made once, and
 * an operation on numbers gives a number. Unlike a Size, a step may stand for an expression of any length. */
#pragma once

#include "base/sym_shape.h"
#include "runtime/steps.h"

typedef struct SizeProgram SizeProgram;

SizeProgram *size_program_new(void);
void size_program_free(SizeProgram *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SizeProgram, size_program_free)

/* Each of these returns a step. */

int size_program_number(SizeProgram *program, int64_t number);
int size_program_given(SizeProgram *program, int array, int index);
/* A variable that takes effect at this level, and whose value is at most that of the step `bound`. */
int size_program_variable(SizeProgram *program, int variable, int level, int bound);
/* It covers the steps that exist by then. */
int size_program_overflowed(SizeProgram *program);
/* For the operations that have operands. */
int size_program_apply(SizeProgram *program, tuned_step_op op, int left, int right);
int size_program_apply_number(SizeProgram *program, tuned_step_op op, int left, int64_t right);
int size_program_subtract(SizeProgram *program, int left, int right);
/* Of a valid size whose symbols are bound. */
int size_program_add(SizeProgram *program, Size size);
/* Of a size in the symbols of a canonical task, where these stand for `values`, as in a Call. */
int size_program_add_in_task(SizeProgram *program, Size size, const Size values[]);
int size_program_add_bytes(SizeProgram *program, const SymShape *shape, DType type);

/* Makes a step stand for a symbol. Symbols are numbered in the order of these calls. */
void size_program_bind(SizeProgram *program, Size symbol, int step);

/* Valid until another is made. */
const tuned_step *size_program_steps(const SizeProgram *program, int *count);
/* That of its latest variable, or 0. */
int size_program_level(const SizeProgram *program, int step);
bool size_program_is_number(const SizeProgram *program, int step, int64_t *number);

/* The value of each step when the symbols have these values, which may be null. Other given steps count as 0,
 * and what overflows saturates. The caller frees the result. */
int64_t *size_program_values_at(const SizeProgram *program, const int64_t symbols[]);
