/* Private to scheduler/service: the kernel that runners are calibrated with, built for one architecture. */
#pragma once

#include "measure/compile/bundler.h"

typedef enum {
    CALIBRATION_KERNEL_WANTED,
    CALIBRATION_KERNEL_BUILDING,
    CALIBRATION_KERNEL_READY,
    CALIBRATION_KERNEL_FAILED,
} CalibrationKernelState;

typedef struct {
    Arena *arena; /* owns this */
    const char *architecture;
    CalibrationKernelState state;
    Bundle bundle;       /* when it is ready */
    const char *problem; /* when it has failed... */
    double failed_ms;    /* ...and at what time */
} CalibrationKernel;

/* An empty array of CalibrationKernel, which owns its items. */
GPtrArray *calibration_kernels_new(void);

/* The bundle for this architecture. If there is none, it returns null and marks the kernel as wanted, so that
 * a build thread takes it up. For a while after a failed build it sets `*problem` instead. */
const Bundle *calibration_kernel_request(GPtrArray *kernels, const char *architecture, const char **problem);

/* On a build thread. */
MUST_USE tn_status calibration_kernel_build(CalibrationKernel *kernel, const BundlerTools *tools, Error *err);

/* On the loop, with the outcome of that build. */
void calibration_kernel_finish(CalibrationKernel *kernel, tn_status status, const Error *cause);
