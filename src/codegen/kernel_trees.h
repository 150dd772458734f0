/* The loop trees behind one kernel; private to this folder. */
#pragma once

#include "codegen/compile.h"
#include "schedule/lower/precondition.h"

typedef struct {
    LoopTree *tree;
    const Precondition *precondition; /* of a Winograd schedule; otherwise null */
    bool reads_direct_memory;         /* it shares the prepared memory of the direct schedule */
} AlternativeTree;

typedef struct {
    LoopTree *tree;
    const Precondition *precondition; /* of a Winograd schedule; otherwise null */
    LoopTree *direct;                 /* for data that fails it; or null */
    AlternativeTree *alternatives;    /* as in the request */
    KernelInfo info;                  /* of the whole */
} KernelTrees;

MUST_USE tn_status kernel_trees_build(Arena *arena, const CompileRequest *request, KernelTrees *trees,
                                      Error *err);
