#pragma once

#include "base/error.h"

/* `tuned-runner --server URL`. Call it before any thread is started. */
MUST_USE tn_status command_runner(int argc, char **argv, Error *err);
