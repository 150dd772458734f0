/* Files that are installed with the running program, wherever the installation has been moved. */
#pragma once

#include "base/error.h"

/* An absolute path stays as it is, and any other starts at the program's folder. The caller frees it. */
char *program_find_beside(const char *path);

/* Runs such a program, which ends if this one does, and gives its stdout. It shows its errors itself, so its
 * failure has its status and no message. The caller frees `*output`. */
MUST_USE tn_status program_run_beside(const char *name, char *const arguments[], char **output, Error *err);
