/* The commands that work on a finished library. They need neither the compiler nor the database, so both
 * `tuned` and `tuned-runner` have them. argv[0] is the command's name. */
#pragma once

#include "base/error.h"

MUST_USE tn_status command_run(int argc, char **argv, Error *err);
MUST_USE tn_status command_bench(int argc, char **argv, Error *err);
