/* Private to builder.c and worker.c: what they send each other. Both are in one program, so plain
 * structs travel as their bytes. */
#pragma once

#include "measure/compile/builder.h"

enum { REQUEST_KERNEL, REQUEST_PREPARE, REQUEST_LINK, REQUEST_SPOT_CHECK };

/* What a worker says of a function, before its object. */
typedef struct {
    KernelInfo info;
    uint64_t prepare_digest;
} CompiledFunction;
