/* --sample: runs a model on real inputs, to find the sizes and the paths that its data leads to. */
#pragma once

#include "cli/shared/options.h"

/* As model_load. With samples, it builds a library with default schedules and runs each; they are then the
 * model's typical requests. */
MUST_USE tn_status sampled_model_load(const char *path, const Options *options, Model **model, Error *err);
