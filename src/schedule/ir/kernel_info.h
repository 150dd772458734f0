/* What a kernel needs from its caller. Plain data, and the same on every instruction set. */
#pragma once

#include "te/program.h"

/* A bit in the status of a guarded kernel that has no direct schedule to turn to: its results may be
 * inaccurate. Only candidates are built so. */
enum { KERNEL_DATA_UNSUITED = 2 };

typedef struct {
    /* The kernel's last argument. If this is not 0, the `prepare` function fills it from the constants. */
    size_t prepared_bytes;
    /* Scratch is shared_scratch_bytes + nthreads * thread_scratch_bytes, in the task's symbols. */
    Size shared_scratch_bytes, thread_scratch_bytes;
    size_t prepare_scratch_bytes; /* `prepare` runs on one thread, with scratch of its own */
    /* By argument. A constant that only `prepare` reads is unused, and the kernel accepts null for it. */
    bool uses_argument[TE_MAX_TENSORS];
    /* By argument: whether `prepare` reads it. Calls that agree in those can share what it fills. */
    bool prepares_argument[TE_MAX_TENSORS];
    /* By argument: 1 + the output argument that may have this input's address, or 0. Only the layout of a
     * whole model's memory uses it, so a bundle leaves it out. */
    uint16_t overwritten_by[TE_MAX_TENSORS];
} KernelInfo;
