/* What `tuned bench` and `tuned verify` see of a library. It is no export, but the content of the section
 * ".tuned.NAME", by which a library also tells its prefix (docs/library.md).
 *
 * The tools read libraries that other versions wrote, so these layouts change only with
 * TUNED_INSPECTOR_VERSION, and show nothing of the plan. */
#pragma once

#include "session.h"

#define TUNED_SECTION_PREFIX ".tuned."
enum { TUNED_INSPECTOR_MAX_RANK = 8 };

/* The version that libraries get, and the oldest in which all that the tools read is in the same place. */
enum { TUNED_INSPECTOR_VERSION = 4, TUNED_OLDEST_INSPECTOR_VERSION = 3 };

typedef struct {
    uint64_t reserved[10]; /* not read: version 3 has its plan here */
    const char *target;
} tuned_code_note;

/* An argument that a call writes, and that holds a tensor of the model's file. */
typedef struct {
    int argument;
    const char *name;
    int type, rank;
    int64_t shape[TUNED_INSPECTOR_MAX_RANK];
    int order[TUNED_INSPECTOR_MAX_RANK]; /* the tensor's dimensions, outermost in memory first */
    int64_t row_length, pitch; /* in elements, if its rows lie apart in memory; otherwise the pitch is 0 */
} tuned_result_note;

typedef struct {
    const char *task, *key, *nodes, *operator_type;
    double flops;
    int first_result, result_count;
} tuned_call_note;

typedef struct {
    int version;
    const tuned_code_note *(*code)(void); /* that this processor runs */
    const tuned_call_note *calls;
    const tuned_result_note *results;
    /* A run in which `hear` observes each call, while the threads pause. */
    int (*observe)(tuned_session *session, const void *const inputs[], void *const outputs[],
                   tuned_call_listener *hear, void *context);
    const char *precision; /* of its contractions */
} tuned_inspector;
