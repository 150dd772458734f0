/* A part's library, and as many sessions of it as there are cores for. */
#pragma once

#include "provider/part_file.h"

typedef struct PartLibrary PartLibrary;

/* With 0 threads, a session has those that the library was built for. */
MUST_USE tn_status part_library_load(const char *path, const Part *part, int threads, PartLibrary **library,
                                     Error *err);
/* Accepts null. */
void part_library_free(PartLibrary *library);

/* Several threads may call it at once. With `shares_cores`, the host's threads sleep during the run, and the
 * library's after it. */
MUST_USE tn_status part_library_run(PartLibrary *library, OrtKernelContext *context, bool shares_cores,
                                    Error *err);
