/* The one path from a schedule to machine code, shared by tuning and apply-best. */
#pragma once

#include "schedule/ir/kernel_info.h"
#include "schedule/target/target.h"

typedef enum {
    COMPILE_OBJECT,
    COMPILE_ASSEMBLY,
    COMPILE_LLVM_IR,
    COMPILE_LOOP_IR,
    COMPILE_FINGERPRINT, /* quick; for one target, equal bytes mean equal code under any symbol */
} CompileFormat;

/* A schedule that a kernel runs instead of its main one, at the sizes for which `slack` is at least 0. Its
 * loop_tree_packing must be that of the main schedule or of the direct one, whose prepared memory it reads.
 */
typedef struct {
    const char *schedule;
    Size slack; /* in the task's symbols */
} ScheduleAlternative;

/* Both functions are tuned_kernels (runtime/kernel.h) with the same arguments. `prepare` is called once, as
 * thread 0 of 1, on zeroed prepared memory; it reads only constants, and accepts null for other arguments. */
typedef struct {
    const TeProgram *task;
    const char *schedule; /* its text */
    /* For data that does not suit a guarded `schedule`; other schedules ignore it. Its prepared memory is
     * one more argument, after the kernel's own. Without it, such a kernel returns KERNEL_DATA_UNSUITED. */
    const char *direct_schedule;
    const ScheduleAlternative *alternatives; /* the first that applies is taken */
    int alternative_count;
    bool has_nonfinite_constants;
    const Target *target;
    const char *kernel_symbol;  /* null leaves the function out */
    const char *prepare_symbol; /* null leaves it out; it exists even when it has nothing to do */
    bool hidden;                /* keeps the symbols out of a shared library's exports */
    CompileFormat format;
} CompileRequest;

/* Fails on a schedule that is malformed or illegal for the task. An object is position-independent and needs
 * at most libc and libm. The caller unrefs `*code`. Several threads may compile at once. */
MUST_USE tn_status codegen_compile(const CompileRequest *request, GBytes **code, KernelInfo *info,
                                   Error *err);

/* Of the LLVM that is loaded, on which the code depends too. */
const char *codegen_version(Arena *arena);
