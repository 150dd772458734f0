/* tuned-cache library: the path of a model's shared library for this machine, which it compiles if need be.
 */
#pragma once

#include "base/error.h"

MUST_USE tn_status command_cached_library(int argc, char **argv, Error *err);
