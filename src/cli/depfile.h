/* The files that a library is made from, for build tools. */
#pragma once

#include "apply/apply.h"
#include "cli/options.h"

/* Those that exist, sorted, and then a null. */
const char *const *depfile_list_inputs(Arena *arena, const Options *options, const Model *model);

/* Writes a rule of Make's syntax, in which the request's library depends on its inputs. */
MUST_USE tn_status depfile_write(const char *path, const ApplyRequest *request, Error *err);
