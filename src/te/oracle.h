/* The test oracle: computes the interval of values that the accuracy contract (docs/accuracy.md) allows for
 * one element of a program's result. It evaluates the definition in f64 intervals, and only as much of it as
 * that element needs. Programs can be chained, as the calls of a model are. */
#pragma once

#include "te/interval.h"
#include "te/program.h"

typedef struct Oracle Oracle;
/* Some memory's elements, in row-major order: given ones, or those that a stage defines. */
typedef struct OracleTensor OracleTensor;

/* What the code under test may do beyond the contract's usual terms. */
typedef struct {
    bool has_bf16_contractions; /* their operands, and residuals around them, are rounded to bf16 */
    bool is_quantised;          /* sums are made of integers, and a near tie may round either way */
    /* The code was compiled without seeing the weights, so all of them count as trained. */
    bool has_any_weights;
    /* Allows no error in sums. This finds the value in the middle of the usual bounds. */
    bool has_exact_sums;
} OracleRules;

Oracle *oracle_new(OracleRules rules);
void oracle_free(Oracle *oracle);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Oracle, oracle_free)

/* Borrows `values`, which have the pitch of the argument that they are passed as. */
OracleTensor *oracle_add_values(Oracle *oracle, const void *values);
/* Borrows the program. `arguments` are in the order of te_arguments, and this sets those of its outputs. */
void oracle_add_program(Oracle *oracle, const TeProgram *program, OracleTensor *arguments[]);

/* From now on, what reads a stage's tensor reads these values, which are borrowed. Null undoes that. */
void oracle_assume(OracleTensor *tensor, const void *values, bool are_rounded_to_bf16);
/* To be called when given or assumed values have changed. */
void oracle_forget(Oracle *oracle);

/* By the stage's definition, whatever is assumed of it. An element that takes too long to work out, or that
 * reads beyond a tensor, may be anything. */
Interval oracle_interval(Oracle *oracle, OracleTensor *stage, int64_t position);

/* Operations evaluated so far. About a hundred million take a second. */
double oracle_work(const Oracle *oracle);

/* Position `number` in an order of `count` that spreads over all axes, and starts with the first and the
 * last. */
int64_t oracle_sample_position(int64_t count, int64_t number);
