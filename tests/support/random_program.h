/* Random programs for property tests. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* Up to five stages over small f32 tensors: reductions, windows with padding, strides, transposes, divided
 * indices, shared producers and several outputs. Extents lie below, at and above the usual tile sizes. If
 * `is_open`, about half of them are expressions in the sizes m and n, which suit values up to some tens. */
const char *random_program_text(Arena *arena, GRand *random, bool is_open);
