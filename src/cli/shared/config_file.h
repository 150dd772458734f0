/* --config: a JSON object whose keys are the names of options. */
#pragma once

#include "base/error.h"

#include <glib.h>

/* Stores the file's values in those of `entries` that the command line has left unset. The key of a hidden
 * entry is allowed and ignored, so that one file can serve several commands. Any other unknown key is wrong
 * usage. */
MUST_USE tn_status config_file_apply(const char *path, const GOptionEntry entries[], Error *err);
