/* Schedules and task keys do not depend on the values of weights. Two shortcuts do, and these decide them. */
#pragma once

#include "graph/model.h"
#include "schedule/lower/precondition.h"

/* Whether some call of the task multiplies padding by a constant that may be infinite or NaN. */
bool safeguards_need_padding_products(const Model *model, int task);

/* Whether the filter's weights suit Winograd's method, in every call of the task. */
bool safeguards_allow_winograd(const Model *model, int task, const ConvolutionStage *filter);
