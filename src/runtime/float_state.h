/* Kernels need the default floating-point state: rounding to nearest, subnormal numbers kept, and no traps. A
 * caller may have another, if only because some library in its process was linked with -ffast-math.
 *
 * <fenv.h> does not serve: before glibc 2.23, its default environment leaves flush-to-zero on. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)

/* The x87 unit counts too, since libm uses it in some functions. */
typedef struct {
    uint32_t mxcsr;
    uint16_t x87_control;
    uint32_t x87_environment[7]; /* saved only if the control word is not the default, as that is slow */
} tuned_float_state;

enum { TUNED_DEFAULT_MXCSR = 0x1f80, TUNED_MXCSR_FLAGS = 0x3f, TUNED_DEFAULT_X87_CONTROL = 0x37f };

/* Gives the calling thread the default state. */
static inline void tuned_float_state_reset(tuned_float_state *previous) {
    const uint32_t standard = TUNED_DEFAULT_MXCSR;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(previous->mxcsr), "=m"(previous->x87_control)::"memory");
    if ((previous->mxcsr & ~(uint32_t)TUNED_MXCSR_FLAGS) != standard)
        __asm__ volatile("ldmxcsr %0" ::"m"(standard) : "memory");
    if (previous->x87_control != TUNED_DEFAULT_X87_CONTROL)
        __asm__ volatile("fnstenv %0; fninit" : "=m"(previous->x87_environment)::"memory");
}

/* Also drops the exception flags that kernels have raised. */
static inline void tuned_float_state_restore(const tuned_float_state *previous) {
    __asm__ volatile("ldmxcsr %0" ::"m"(previous->mxcsr) : "memory");
    if (previous->x87_control != TUNED_DEFAULT_X87_CONTROL)
        __asm__ volatile("fldenv %0" ::"m"(previous->x87_environment) : "memory");
}

#else

typedef struct {
    uint64_t control, status;
} tuned_float_state;

/* A write to the control register can drain the pipeline, so both skip it where they can. */
static inline void tuned_float_state_reset(tuned_float_state *previous) {
    __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr"
                     : "=r"(previous->control), "=r"(previous->status)::"memory");
    if (previous->control != 0)
        __asm__ volatile("msr fpcr, xzr" ::: "memory");
}

static inline void tuned_float_state_restore(const tuned_float_state *previous) {
    __asm__ volatile("msr fpsr, %0" ::"r"(previous->status) : "memory");
    if (previous->control != 0)
        __asm__ volatile("msr fpcr, %0" ::"r"(previous->control) : "memory");
}

#endif
