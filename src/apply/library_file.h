/* Puts the parts of a library together, as a shared or a static one. */
#pragma once

#include "apply/target_code.h"
#include "base/temporary.h"

/* The name of the result in the folder. */
#define LIBRARY_FILE_NAME "library"

bool library_is_archive(const char *path);

/* `request` is the first of `code`, with the compiler that it needs. */
MUST_USE tn_status library_file_write(const ApplyRequest *request, const TargetCode *code,
                                      const TemporaryFolder *folder, Error *err);
