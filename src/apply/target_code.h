/* What a library holds for one target: kernels, a plan, and weights that are placed but not yet written. */
#pragma once

#include "apply/weights.h"

typedef struct TargetCode TargetCode;
struct TargetCode {
    const ApplyRequest *request;
    Kernels kernels;
    const tuned_plan *plan;
    WeightWriter *weights;
    uint64_t weights_start; /* among those of all targets */
    size_t hot_weight_bytes;
    TargetCode *fallback; /* as in the request */
};

/* Compiles the request and its fallbacks, and fills the report of each. `*code` needs target_code_free even
 * after a failure, and before `arena` is freed. */
MUST_USE tn_status target_code_make(Arena *arena, const ApplyRequest *request, TargetCode **code,
                                    ApplyReport *report, Error *err);
void target_code_free(TargetCode *code);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TargetCode, target_code_free)

/* Of all targets together. */
uint64_t target_code_weight_bytes(const TargetCode *code);
