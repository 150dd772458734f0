/* Random programs for property tests. */
#pragma once

#include "base/arena.h"

/* Up to five stages over small f32 tensors: reductions, windows with padding, strides, transposes, divided
 * indices, shared producers and several outputs. Extents lie below, at and above the usual tile sizes. */
const char *random_program_text(Arena *arena, GRand *random);
