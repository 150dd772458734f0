/* A reference is made by the same compiler as the candidates, so it needs a witness of its own. */
#pragma once

#include "measure/bundle.h"

/* Fails unless the bundle's expected outputs agree with the evaluator at a sample of positions. */
MUST_USE tn_status spot_check(const TeProgram *task, const Bundle *bundle, Error *err);
