/* Choosing the values that a task is checked and timed on, and how closely its outputs must agree. */
#pragma once

#include "measure/bundle/bundle.h"
#include "te/program.h"

/* Recipe 0 follows what the expressions need. Later ones are ever more cautious, for tasks whose outputs were
 * not finite, or whose indices were out of range, with the one before. */
enum { INPUT_RECIPES = 4 };

/* Sets the bundle's buffers, one for each argument, with no expected values yet. The task's sizes are fixed.
 */
void inputs_choose(Arena *arena, const TeProgram *task, int recipe, Bundle *bundle);

/* Whether any index comes from a constant's values, which then cannot be swapped for others. */
bool inputs_have_constant_indices(const TeProgram *task);
