/* Gives each task of a model a schedule, and compiles it. */
#pragma once

#include "apply/apply.h"
#include "schedule/ir/kernel_info.h"
#include "tuner/search/by_size.h"

typedef struct Kernel Kernel;
struct Kernel {
    BySizeChoice schedules; /* that were compiled, without `for_any_size`; it owns their texts */
    KernelInfo info;
    GBytes *code;    /* an object for the target */
    GBytes *prepare; /* an object for this machine; null if the task prepares nothing */
    /* The part of a guarded kernel that takes the data which does not suit it; or null. Its code is in
     * `code`, and its prepared memory is one more argument. */
    Kernel *direct;
};

/* A kernel for each task. */
typedef struct {
    int count;
    Kernel *items;
} Kernels;

void kernels_clear(Kernels *kernels);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Kernels, kernels_clear)

/* Fills one choice for each task. `kernels` starts as zero, and needs kernels_clear even after a failure. */
MUST_USE tn_status kernels_compile(Arena *arena, const ApplyRequest *request, Choice choices[],
                                   Kernels *kernels, Error *err);

const char *kernel_symbol(Arena *arena, const ApplyRequest *request, int task);
const char *kernel_prepare_symbol(Arena *arena, int task, bool is_direct_part);
