/* Compiles schedules, runs them, and compares what they compute with the evaluator. */
#pragma once

#include "codegen/compile.h"
#include "schedule/target/target.h"
#include "te/program.h"

typedef struct {
    const TeProgram *program;
    const char *schedule;
    const char *label; /* names the case in a failure, such as by its seed */
    /* By argument; an input or constant that is null, like a null list, gets random values. */
    void **inputs;
    double tolerance; /* relative to the largest output; 0 demands equal values */
    int status;       /* that the kernel must return; outputs count only if it is TUNED_KERNEL_OK */
    const ScheduleAlternative *alternative; /* or null */
} KernelCase;

const TeProgram *parse_program(Arena *arena, const char *text);
/* A built-in target, in instructions that this processor has. */
Target runnable_target(const char *name);

/* This architecture's least processor. Like NEON, it has no masked loads or stores. */
Target baseline_target(void);

/* Runs each case on 1, 2 and 3 threads, with every buffer against an unmapped page at one end or the other.
 * Fails the test on any difference. A program with open sizes runs at their typical values and at several
 * others: 0, 1, and below, at and above its tiles. */
void check_kernels(const Target *target, const KernelCase cases[], int count);

/* Runs one case on one thread, on the caller's arguments. */
void run_kernel(const Target *target, const KernelCase *one, void *const arguments[]);

/* A case's code in one of the formats that are text. The caller frees it. */
char *kernel_text(const Target *target, const KernelCase *one, CompileFormat format, KernelInfo *info);
/* The pattern must capture nothing. */
int count_matches(const char *pattern, const char *text);
