/* A search by the estimate alone, through all of a space's programs. Private to this folder. */
#pragma once

#include "tuner/search/evolve.h"

enum { SURVEY_SEED = 1 /* of every default schedule */ };

/* How many times the usual number of generations a program needs. */
double survey_effort(const TeProgram *program);

/* Returns the best candidate, and leaves good ones of every program in the pool. */
const Candidate *survey_space(Pool *pool);
