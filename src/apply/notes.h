/* The part of a library's source that tells `tuned bench --profile` and `tuned verify` what its calls are. */
#pragma once

#include "graph/model.h"

/* Defines CALL_NOTES, RESULT_NOTES and OPEN_NOTE. */
void notes_define(Arena *arena, GString *out, const Model *model);
