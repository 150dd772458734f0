/* Kernels for y = x * w over 100 floats: right ones, and one for each way of being wrong. The arguments are
 * x, w, y and the prepared memory, which like the scratch holds 100 floats. */
#include "runtime/kernel.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { COUNT = 100 };

#define UNUSED __attribute__((unused))
#define KERNEL(name)                                                                                         \
    tuned_kernel name;                                                                                       \
    int name(UNUSED void *const args[], UNUSED void *scratch, UNUSED int thread, UNUSED int nthreads,        \
             UNUSED tuned_barrier *barrier)

/* Computes the right result and then does `fault` on thread 0. */
#define FAULTY(name, fault)                                                                                  \
    KERNEL(name) {                                                                                           \
        if (thread == 0) {                                                                                   \
            right(args, scratch, 0, 1, barrier);                                                             \
            (void)(fault);                                                                                   \
        }                                                                                                    \
        return 0;                                                                                            \
    }
#define FLOATS(memory) ((float *)(memory))

KERNEL(prepare) {
    memcpy(args[3], args[1], COUNT * sizeof(float));
    return 0;
}

KERNEL(right) {
    for (int i = thread; i < COUNT; i += nthreads)
        FLOATS(args[2])[i] = FLOATS(args[0])[i] * FLOATS(args[3])[i];
    return 0;
}

KERNEL(idle) {
    return 0;
}

KERNEL(out_of_range) {
    right(args, scratch, thread, nthreads, barrier);
    return thread == nthreads - 1 ? TUNED_KERNEL_INDEX_OUT_OF_RANGE : 0;
}

static void complain(void) {
    (void)fputs("last words\n", stderr);
    abort();
}

static void spin(void) {
    for (;;)
        pause();
}

static int calls;

FAULTY(slow, usleep(20000))
FAULTY(slightly_off, FLOATS(args[2])[COUNT - 1] *= 1.01F)
FAULTY(not_a_number, FLOATS(args[2])[7] = NAN)
FAULTY(reads_scratch, FLOATS(args[2])[0] += 0 * FLOATS(scratch)[5])
FAULTY(reads_past_input, FLOATS(args[2])[0] += 0 * FLOATS(args[0])[COUNT])
FAULTY(writes_past_output, FLOATS(args[2])[COUNT] = 0)
FAULTY(writes_past_scratch, FLOATS(scratch)[COUNT] = 0)
FAULTY(writes_past_prepared, FLOATS(args[3])[COUNT] = 0)
FAULTY(writes_input, FLOATS(args[0])[3] = 0)
FAULTY(crashes, raise(SIGILL))
FAULTY(crashes_later, ++calls == 2 && raise(SIGILL))
FAULTY(aborts, complain())
FAULTY(hangs, spin())
FAULTY(announces_and_hangs, (prctl(PR_SET_NAME, "hanging"), spin()))
