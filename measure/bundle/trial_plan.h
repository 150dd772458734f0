/* The plan of a bundle of trials. Variant k calls kernel k once.
 *
 * All its memory is the caller's, so that the harness can put guards around it, and move the weights between
 * calls. The caller's tensors are passed as outputs: the task's arguments, then the prepared memory, then the
 * scratch. */
#pragma once

#include "measure/bundle/bundle.h"
#include "schedule/ir/kernel_info.h"
#include "te/size_values.h"

enum { MAX_TRIAL_TENSORS = TE_MAX_TENSORS + 2 };

/* For the bundle's buffers and so many kernels, whose scratch sizes are fixed: those that they need at
 * `sizes`. It lives in `arena`. */
const tuned_plan *trial_plan_new(Arena *arena, const Bundle *bundle, int threads, const SizeValues *sizes,
                                 const KernelInfo *const kernels[], int kernel_count);

/* Whether the bundle's plan, which has passed plan_verify, is of this form. */
bool trial_plan_is_sound(const Bundle *bundle);

/* What one kernel needs. */
size_t trial_prepared_bytes(const Bundle *bundle, int kernel);
size_t trial_scratch_bytes(const Bundle *bundle, int kernel);

/* The bytes of weights that the kernel reads from one of the caller's tensors: a constant that it uses, or
 * the prepared memory. They are 0 for any other tensor. */
size_t trial_weight_bytes(const Bundle *bundle, int kernel, int tensor);
