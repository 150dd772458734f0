/* Runs the compiler and the archiver. */
#pragma once

#include "base/arena.h"

/* Runs a command with more arguments, of which the last is null, and waits for it. No shell is involved. A
 * failure holds what the command printed. */
MUST_USE tn_status subprocess_run(const char *command, const char *const arguments[], Error *err);
