/* A value for each symbol of a program: the sizes at which it is called, tuned or timed. */
#pragma once

#include "te/symbols.h"

typedef struct {
    int count;
    int64_t items[TE_MAX_SYMBOLS]; /* in the order of te_symbols */
} SizeValues;

SizeValues size_values_typical(const TeProgram *program);
bool size_values_equal(const SizeValues *one, const SizeValues *other);

/* How unlike two sets are, in doublings. Changes that cancel in the product of the values count half. */
double size_values_distance(const SizeValues *one, const SizeValues *other);

/* "n0=1,n1=24", and "" for a program without symbols. Equal sizes have equal text. */
const char *size_values_text(Arena *arena, const TeProgram *program, const SizeValues *sizes);
/* Reads such a text, in any order. It must give each of `symbols` one value. */
MUST_USE tn_status size_values_parse(const char *text, const TeSymbols *symbols, SizeValues *sizes,
                                     Error *err);
/* te_program_typically_at, for sizes as text. */
MUST_USE tn_status size_values_apply(Arena *arena, const TeProgram *program, const char *text,
                                     const TeProgram **result, Error *err);

/* Whether a kernel of the program may run at these sizes: they meet its conditions, and no stage or tensor is
 * too large. */
MUST_USE tn_status size_values_check(const TeProgram *program, const SizeValues *sizes, Error *err);
/* The same, and that there is something to time: no value and no extent is 0. */
MUST_USE tn_status size_values_check_timable(const TeProgram *program, const SizeValues *sizes, Error *err);

/* Roughly in proportion to the program's time at its typical sizes, on any processor. */
double te_rough_cost(const TeProgram *program);

/* Whether it has a constant of several dimensions, which schedules can pack in different ways. */
bool te_has_weights(const TeProgram *program);

/* Whether its typical sizes are so small that they clip the tiles of a schedule, which is then slow at larger
 * ones. */
bool te_is_typically_tiny(const TeProgram *program);
