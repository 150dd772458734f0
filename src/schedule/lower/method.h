/* Some rewrites are accurate only for some data and some weights. A kernel of such a **guarded** program
 * tests its data and holds a direct schedule for what fails, and apply-best tests its weights. */
#pragma once

#include "schedule/loops/loop_tree.h"

typedef enum {
    METHOD_DIRECT,
    METHOD_WINOGRAD, /* a convolution's; its data is tested first, as precondition.h describes */
    METHOD_BALANCED, /* fast products; the program itself fails on data that it cannot balance */
} Method;

/* `program` is the task, or a rewrite of it. */
Method method_of(const TeProgram *task, const TeProgram *program);

static inline bool method_is_guarded(const TeProgram *task, const TeProgram *program) {
    return method_of(task, program) != METHOD_DIRECT;
}

/* Whether the stage of a guarded program sums values times the entries of a table that the task lacks. */
bool method_has_transform(const TeProgram *task, const TeProgram *program, const TeTensor *stage);

/* Lets the loop tree of a guarded program skip and regroup the terms of its transforms. */
void method_mark_transforms(const TeProgram *task, LoopTree *tree);
