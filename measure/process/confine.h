/* Takes from a run worker all that computing does not need. docs/runners.md says what is left. */
#pragma once

#include "base/error.h"

/* Closes every descriptor above standard error, and erases the environment. */
void confine_drop_inheritance(void);

/* For all threads, and for good. Afterwards a forbidden system call ends the process with SIGSYS. So would
 * g_strerror, which reads character sets from files: use strerror. */
MUST_USE tn_status confine_process(Error *err);

/* Loads the shared object in an open file, in a process that is confined or not. Its constructors run as
 * confined as the rest. Null on failure, with the reason in dlerror. */
void *confine_dlopen(int file, int mode);
