/* A library's tensors against those of its model, as the evaluator computes them with no optimisation. */
#pragma once

#include "graph/model.h"
#include "loader/loaded_library.h"

typedef struct {
    const char *tensor;
    const char *nodes; /* of the kernel that wrote it; null if that is not known */
    bool is_output, agrees;
    double error;       /* the largest difference, over the largest finite value */
    const char *detail; /* where that is, unless it agrees */
} Finding;

typedef struct {
    Finding *items; /* in the order in which the model computes them */
    int count;
    double tolerance;
    const char *precision; /* the library's */
    /* In a quantised model, one value that rounds the other way grows into the noise of quantisation itself.
     * So the evaluator goes on from the library's inner tensors, and each of them must agree. */
    bool is_stepwise;
} Findings;

/* Whether the model rounds floats to 8-bit integers. */
bool comparison_is_quantised(const Model *model);

/* For a library of this --precision. */
double comparison_default_tolerance(const Model *model, const char *precision);
/* Reads --tolerance. It is below 0 if `text` is null. */
MUST_USE tn_status comparison_parse_tolerance(const char *text, double *tolerance, Error *err);

/* Fills `agrees`, `error` and `detail`. Quantised bytes may differ by a share of their range. */
Finding comparison_of_tensors(Arena *arena, const Tensor *actual, const Tensor *expected,
                              bool has_quantised_bytes, double tolerance);

/* Runs both on the library's inputs. `plain` has its inputs and outputs. A `tolerance` below 0 asks for the
 * default. The findings, in `arena`, cover the outputs and each inner tensor that the library stores. */
MUST_USE tn_status comparison_run(Arena *arena, LoadedLibrary *library, const Model *plain, double tolerance,
                                  Findings *findings, Error *err);
