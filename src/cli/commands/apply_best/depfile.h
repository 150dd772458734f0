/* The files that a library is made from, for build tools. */
#pragma once

#include "apply/apply.h"
#include "base/temporary.h"

/* Writes a rule of Make's syntax, in which the request's library depends on its inputs, into a temporary
 * folder beside `path`. The caller frees `*folder`, also after a failure. */
MUST_USE tn_status depfile_prepare(const char *path, const ApplyRequest *request, TemporaryFolder **folder,
                                   Error *err);

/* Moves it into place, once the library is there. */
MUST_USE tn_status depfile_deliver(const TemporaryFolder *folder, const char *path, Error *err);
