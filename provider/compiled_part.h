/* What runs in the place of a part. */
#pragma once

#include "provider/options.h"
#include "provider/part_file.h"
#include "provider/programs.h"

typedef struct {
    const Part *part;
    int number;        /* among the session's parts */
    bool shares_cores; /* other kernels run before or after it */
    const ProviderOptions *options;
    const Programs *programs;
    const OrtLogger *logger; /* outlives the result */
} CompiledPartRequest;

/* If its library cannot be built, that is a warning, and the host's kernels run the part. */
MUST_USE tn_status compiled_part_new(const CompiledPartRequest *request, OrtNodeComputeInfo **compiled,
                                     Error *err);
/* Accepts null. */
void compiled_part_free(OrtNodeComputeInfo *compiled);
