/* The last steps of a search: single changes to the best schedule. Private to this folder. */
#pragma once

#include "tuner/search/evolve.h"

/* Fills the pool with the schedule's neighbours, and puts them in the order in which to try them. */
MUST_USE tn_status descent_offer(Pool *pool, const Schedule *best, Predictor *predict, void *context,
                                 Error *err);
