/* Winograd's method mixes all the inputs of a tile, so it is accurate only for some data and some weights.
 * Each kernel that uses it first tests its data, and apply-best tests the weights. docs/winograd.md has the
 * rules. */
#pragma once

#include "schedule/loops/convolution.h"
#include "schedule/lower/method.h"

/* How a schedule's program applies the method to one of the task's convolutions. */
typedef struct {
    ConvolutionStage convolution;           /* in the task */
    int64_t tiles[CONVOLUTION_MAX_WINDOWS]; /* by window: outputs in a tile */
} WinogradUse;

/* For a program of METHOD_WINOGRAD. Fails if its data or its weights cannot be tested. */
MUST_USE tn_status winograd_find_use(Arena *arena, const TeProgram *task, const TeProgram *program,
                                     WinogradUse *use, Error *err);

/* A kernel of its own, whose last argument is an i32 that it makes positive unless the data suits the method.
 */
typedef struct {
    LoopTree *tree;
    int sources[TE_MAX_TENSORS]; /* of the arguments before that: which of the task's they are */
    int source_count;
} Precondition;

MUST_USE tn_status precondition_loop_tree(Arena *arena, const TeProgram *task, const WinogradUse *use,
                                          const Target *target, Precondition *precondition, Error *err);
