/* How far a candidate's output may be from the reference. docs/tuning.md gives the formula. */
#pragma once

#include "measure/bundle/values.h"
#include "te/program.h"

/* For the task's tensor `output`. It leaves `typical` to the caller, who has the values. */
Tolerance tolerance_of(const TeProgram *task, int output);
