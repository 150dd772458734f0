/* A schedule carried over to a program of other shapes. Private to this folder. */
#pragma once

#include "schedule/schedule.h"

/* Each stage takes the place, loops and packs of its namesake, unfitted. Only one of the programs may need
 * some padding, so a stage with no namesake is inlined. Null if their reductions do not correspond. */
Schedule *schedule_graft(Arena *arena, const Schedule *foreign, const TeProgram *program);
