/* The plain schedule: every stage in full, in scalar loops, in the order in which it is written. It makes the
 * reference that candidates are checked against. */
#pragma once

#include "te/program.h"

const char *schedule_plain_text(Arena *arena, const TeProgram *task);
