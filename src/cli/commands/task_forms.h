/* One task as each step of the compiler sees it, for `tuned tasks --show N --as FORM`. */
#pragma once

#include "cli/shared/options.h"

/* From the tensor expression down to machine code. */
typedef enum {
    TASK_FORM_TE,
    TASK_FORM_SCHEDULE,
    TASK_FORM_LOOPS,
    TASK_FORM_LOOP_IR,
    TASK_FORM_LLVM_IR,
    TASK_FORM_ASSEMBLY,
    TASK_FORM_COUNT
} TaskForm;

/* Reads the value of --as. A null `name` leaves `*form` alone. */
MUST_USE tn_status task_form_parse(const char *name, TaskForm *form, Error *err);

/* Prints to stdout. The forms after TASK_FORM_TE are printed once for each of the options' targets. They use
 * the schedule in the file `schedule_path`, or if that is null, the default one for the options' threads. */
MUST_USE tn_status task_form_print(const Task *task, TaskForm form, const char *schedule_path,
                                   const Options *options, Error *err);
