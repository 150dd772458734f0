/* A routine is a step that no tensor expression states at its true cost, such as a sort. It is called as a
 * kernel is (kernel.h), with its operands and then its results in `args`, and its own parameters in `sizes`.
 * It is never tuned, and a shared library holds only those that its model uses.
 *
 * Routine NAME is the function tuned_routine_NAME in routines/NAME.c, whose comment gives its arguments.
 * library.c includes these files in one, so their static names must differ. A routine may use libc and libm,
 * allocates nothing, and gives the same result on any number of threads. An argument may have any alignment.
 */
#pragma once

#include "pool.h"

#define FOR_EACH_ROUTINE(X)                                                                                  \
    X(fourier) X(pool_regions) X(positions) X(running_totals) X(scatter) X(suppress) X(top_k) X(unique)

#define DECLARE_ROUTINE(name) tuned_kernel tuned_routine_##name;
FOR_EACH_ROUTINE(DECLARE_ROUTINE)
#undef DECLARE_ROUTINE

/* Values of parameters. */
typedef enum { TUNED_F32, TUNED_F64, TUNED_I64, TUNED_U64, TUNED_NUMBER_COUNT } tuned_number;
typedef enum {
    TUNED_REPLACE,
    TUNED_ADD,
    TUNED_MULTIPLY,
    TUNED_MAX,
    TUNED_MIN,
    TUNED_LOG_ADD_EXP
} tuned_reducer;
typedef enum { TUNED_ALIGN_AVERAGE, TUNED_ALIGN_MAX, TUNED_POOL_MAX } tuned_pooling;

/* For the sizes of scratch memory. Each routine's comment says how they count. */
enum {
    TUNED_SORT_BYTES = 32,
    TUNED_KEPT_BOX_BYTES = 20,
    TUNED_BOX_GROUP = 16,
    TUNED_SAMPLE_BYTES = 64,
    TUNED_SPARE_SAMPLES = 12,
    TUNED_FOURIER_SHARED_BYTES = 9 * 16,
    TUNED_FOURIER_THREAD_BYTES = 8 * 16,
};

/* Elements of arguments. */
typedef int64_t __attribute__((aligned(1), may_alias)) tuned_i64;
typedef float __attribute__((aligned(1), may_alias)) tuned_f32;
