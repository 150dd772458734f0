/* A C compiler. A library needs one only for the user's own C functions, for an architecture whose runtime
 * was not compiled with apply-best, or if the user names one. */
#pragma once

#include "apply/apply.h"

/* That the command is well formed, and its program is there. */
MUST_USE tn_status compiler_check(const char *command, Error *err);

/* The request's own, or else the target's usual one. Null if it needs none. */
MUST_USE tn_status compiler_choose(Arena *arena, const ApplyRequest *request, const char **command,
                                   Error *err);

/* Runs the request's compiler. `options` are words with spaces between, and come first. */
MUST_USE tn_status compiler_run(const ApplyRequest *request, const char *options,
                                const char *const arguments[], Error *err);
