/* A plan as nested loops, for people. */
#pragma once

#include "schedule/plan.h"

/* The text lives in the plan's arena. */
const char *outline_plan(const Plan *plan);
