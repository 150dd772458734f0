/* A library's weights: constants as they are, and what the kernels' `prepare` functions make of others. */
#pragma once

#include "apply/kernels.h"
#include "plan/planner.h"

typedef struct WeightWriter WeightWriter;

/* It borrows its arguments. */
WeightWriter *weight_writer_new(const ApplyRequest *request, const Kernels *kernels,
                                const WeightPiece pieces[], int count);
/* Accepts null. */
void weight_writer_free(WeightWriter *writer);

/* Gives each piece's buffer its offset. Ordinary data reads only the first `*hot_bytes`. */
MUST_USE tn_status weights_place(WeightWriter *writer, PlanDraft *draft, size_t *hot_bytes, Error *err);

/* Then writes the pieces into a file, with offset 0 at `start`. It leaves the bytes between them alone. */
MUST_USE tn_status weights_write(const WeightWriter *writer, int file, uint64_t start, Error *err);

/* Always fails, for the cause in errno. */
MUST_USE tn_status weights_write_error(const ApplyRequest *request, Error *err);
