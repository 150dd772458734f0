/* Schedules and task keys do not depend on the values of weights. Two shortcuts do, and these decide them. */
#pragma once

#include "graph/model.h"
#include "schedule/lower/method.h"

/* Whether some call of the task multiplies padding by a constant that may be infinite or NaN. */
bool safeguards_need_padding_products(const Model *model, int task);

/* Whether the weights of all the task's calls suit `program`, which is a guarded rewrite of it. Fails if they
 * cannot be tested. */
MUST_USE tn_status safeguards_test_weights(const Model *model, int task, const TeProgram *program,
                                           bool *are_suited, Error *err);
