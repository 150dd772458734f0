/* The plans behind one kernel; private to this folder. */
#pragma once

#include "codegen/compile.h"
#include "schedule/precondition.h"

typedef struct {
    Plan *plan;
    const Precondition *precondition; /* of a Winograd schedule; otherwise null */
    Plan *direct;                     /* for data that fails it; or null */
    KernelInfo info;                  /* of the whole */
} KernelPlans;

MUST_USE tn_status kernel_plans_build(Arena *arena, const CompileRequest *request, KernelPlans *plans,
                                      Error *err);
