/* A model's open sizes at given values. `values` has one for each of its symbols. */
#pragma once

#include "graph/model.h"

bool size_has_symbol(Size size, Size symbol);
/* Whether the size is a * symbol + b with a > 0, and for which symbol. */
bool size_is_linear(Size size, Size *symbol);
/* The greatest value of its symbol at which such a size is at most `length`. */
int64_t size_solve(Size size, int64_t length);

/* A deep copy, without the dynamic sizes. */
OpenSizes open_sizes_copy(Arena *arena, const OpenSizes *open);

/* The position of a symbol, or -1. */
int open_sizes_find(const OpenSizes *open, Size symbol);
/* Invalid if it overflows. Dynamic sizes stay. */
Size open_sizes_at(const OpenSizes *open, Size size, const int64_t values[]);
/* The same for the values of a TypicalSizes, which has those of the dynamic sizes too. */
Size open_sizes_typically(const OpenSizes *open, Size size, const int64_t values[]);
/* Fills in those from the dynamic sizes' guesses. */
void open_sizes_guess_dynamic(const OpenSizes *open, int64_t values[]);
bool open_sizes_meet(const OpenSizes *open, const SizeCondition *condition, const int64_t values[]);
/* Fails unless the values are in their ranges, and meet the conditions. */
MUST_USE tn_status open_sizes_check(const OpenSizes *open, const int64_t values[], Error *err);

/* "batch=1, seq=24" */
const char *open_sizes_text(Arena *arena, const OpenSizes *open, const int64_t values[]);
/* "past + seq <= 448" */
const char *size_condition_text(Arena *arena, const SizeCondition *condition);

/* Finds the values from the shape of each input. Fails if no values give these shapes. */
MUST_USE tn_status model_sizes_of_inputs(const Model *model, const Shape shapes[], int64_t values[],
                                         Error *err);

/* Fails as open_sizes_check does, or if a tensor is too large. */
MUST_USE tn_status model_check_sizes(const Model *model, const int64_t values[], Error *err);

/* A model without controls, with fixed sizes. Each call has a task of its own, whose extents may be 0.
 * It borrows from `model`, and is freed first. Fails as open_sizes_check does, or if a tensor is too large.
 */
MUST_USE tn_status model_at(const Model *model, const int64_t values[], Model **fixed, Error *err);
