/* Usage: float_state THREADS
 * Runs a model that multiplies two f32 vectors under floating-point states that a caller might have. Fails
 * unless the products are those of the default state, and the caller's state is the same afterwards. */
#include "model.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH = 1 << 16 };

#if defined(__x86_64__)

/* MXCSR, with the x87 control word above it. */
static const uint64_t STATES[] = {
    0x037f00001f80, /* the default */
    0x037f00009fc0, /* flush to zero, and denormals are zero */
    0x0b7f00005f80, /* round up */
    0x0f7f00007f84, /* round towards zero, with a flag raised */
    0x034000000000, /* every exception traps */
};

static uint64_t get_state(void) {
    uint32_t mxcsr = 0;
    uint16_t x87 = 0;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(mxcsr), "=m"(x87)::"memory");
    return (uint64_t)x87 << 32 | mxcsr;
}

static void set_state(uint64_t state) {
    uint32_t mxcsr = (uint32_t)state;
    uint16_t x87 = (uint16_t)(state >> 32);
    __asm__ volatile("ldmxcsr %0; fldcw %1" ::"m"(mxcsr), "m"(x87) : "memory");
}

#else

/* FPCR, with FPSR above it. */
static const uint64_t STATES[] = {
    0x000000000, /* the default */
    0x001000000, /* flush to zero */
    0x000400000, /* round up */
    0x200c00000, /* round towards zero, with a flag raised */
};

static uint64_t get_state(void) {
    uint64_t control = 0, status = 0;
    __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(control), "=r"(status)::"memory");
    return status << 32 | control;
}

static void set_state(uint64_t state) {
    __asm__ volatile("msr fpcr, %0; msr fpsr, %1" ::"r"(state & UINT32_MAX), "r"(state >> 32) : "memory");
}

#endif

static float left[LENGTH], right[LENGTH], expected[LENGTH], actual[LENGTH];

/* In turn: inexact, subnormal from normal operands, normal from a subnormal operand, and overflowing. */
static void fill(void) {
    static const float SCALES[][2] = {{1, 1}, {1e-20F, 1e-20F}, {1e-40F, 1e10F}, {1e30F, 1e30F}};
    for (int i = 0; i < LENGTH; i++) {
        left[i] = SCALES[i % 4][0] * (1 + (float)i / 70001);
        right[i] = SCALES[i % 4][1] * (1 + (float)i / 90001);
        expected[i] = left[i] * right[i];
    }
}

/* Pool threads inherit the state in which the session is created. */
static const char *find_fault(int threads, uint64_t at_creation, uint64_t at_run) {
    memset(actual, 0, sizeof actual);
    set_state(at_creation);
    model_session *session = model_create(threads);
    set_state(at_run);
    int code = model_run(session, (const void *[]){left, right}, (void *[]){actual});
    uint64_t afterwards = get_state();
    set_state(STATES[0]);
    model_destroy(session);

    if (code != 0)
        return model_strerror(code);
    for (int i = 0; i < LENGTH; i++)
        if (actual[i] != expected[i])
            return "a product differs";
    return afterwards == at_run ? NULL : "the caller's state has changed";
}

int main(int argc, char **argv) {
    enum { COUNT = sizeof STATES / sizeof *STATES };
    int threads = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 1, status = 0;
    fill();
    for (int first = 0; first < COUNT; first++) {
        for (int second = 0; second < COUNT; second++) {
            const char *fault = find_fault(threads, STATES[first], STATES[second]);
            if (fault)
                status = printf("created in state %d, run in state %d: %s\n", first, second, fault);
        }
    }
    return status != 0;
}
