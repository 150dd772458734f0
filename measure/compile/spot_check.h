/* A reference is made by the same compiler as the candidates, and on mild data, so the oracle adds to it. */
#pragma once

#include "measure/bundle/bundle.h"
#include "te/program.h"

/* Fails unless the bundle's expected outputs agree with an evaluation in f64, at a sample of positions. */
MUST_USE tn_status spot_check(const TeProgram *task, const Bundle *bundle, Error *err);

/* Gives the bundle's outputs their probes, which live in `arena`. */
void spot_check_add_probes(Arena *arena, const TeProgram *task, Bundle *bundle);
