/* A program's shapes, for people. The texts live in `arena`. */
#pragma once

#include "te/program.h"

/* Of its last output, such as "56x56x64". An open dimension is in brackets, and a scalar is "1". */
const char *te_output_shape_text(Arena *arena, const TeProgram *program);

/* Of what it reads and what it writes, such as "8x16, 16x4 -> 8x4". */
const char *te_shapes_text(Arena *arena, const TeProgram *program);
