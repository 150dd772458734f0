/* Estimates how long a model's calls take on fewer threads than their schedules were made for. */
#pragma once

#include "apply/kernels.h"

/* As teams_choose, for these kernels. */
tuned_team *call_times_choose_teams(Arena *arena, const ApplyRequest *request, const Kernels *kernels);
