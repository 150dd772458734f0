/* A schedule with vectors and threads, made with no search: for code that only checks other code. */
#pragma once

#include "schedule/loops/loop_tree.h"

/* Each stage runs whole at the root, along the axis that suits its loads. A stage without a reduction is
 * inlined if it has at least `inlined_elements`. Fails if that makes an expression too large. */
MUST_USE tn_status simple_loop_tree(Arena *arena, const TeProgram *program, const Target *target,
                                    int64_t inlined_elements, LoopTree **tree, Error *err);
