/* Finds the tasks that are one layer in several variants, so that they can share one copy of its weights. */
#pragma once

#include "graph/model.h"

/* Sets each task's `sibling`. */
void model_find_siblings(Model *model);
