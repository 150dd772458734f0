/* The files that a command reads, which it must not replace. */
#pragma once

#include "cli/shared/options.h"

/* Those of the operands and the shared options that exist, with the weights beside `model` if that is given,
 * and `more`, which may be null. They are sorted, and end with a null. */
const char *const *input_files_list(Arena *arena, const Options *options, const Model *model, char **more);
