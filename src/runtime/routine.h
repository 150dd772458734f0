/* A routine is a step that no tensor expression states at its true cost, such as a sort. It is called as a
 * kernel is (kernel.h), with its operands and then its results in `args`, and its own parameters in `sizes`.
 * It is never tuned, and a library holds only those that its model uses.
 *
 * Routine NAME is the function tuned_routine_NAME in routines/NAME.c, whose comment gives its arguments. A
 * library includes these files in one, so their static names must differ. A routine may use libc and libm,
 * allocates nothing, and gives the same result on any number of threads. An argument may have any alignment.
 */
#pragma once

#include "pool.h"

#define FOR_EACH_ROUTINE(X) X(positions)

#define DECLARE_ROUTINE(name) TUNED_LINKAGE tuned_kernel tuned_routine_##name;
FOR_EACH_ROUTINE(DECLARE_ROUTINE)
#undef DECLARE_ROUTINE

/* Elements of arguments. */
typedef int64_t __attribute__((aligned(1), may_alias)) tuned_i64;
typedef float __attribute__((aligned(1), may_alias)) tuned_f32;
