/* What `tuned bench --profile` and `tuned verify` see of a library. It is no export: they find the inspector
 * as the section ".tuned.NAME" of the file. */
#pragma once

#include "session.h"

#define TUNED_INSPECTOR_SECTION ".tuned."
enum { TUNED_INSPECTOR_VERSION = 3, TUNED_INSPECTOR_MAX_RANK = 8 };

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
    const tuned_plan *(*plan)(void); /* the one that this processor runs */
    const tuned_call_note *calls;
    const tuned_result_note *results;
    int (*observe)(tuned_session *session, const void *const inputs[], void *const outputs[],
                   tuned_observer *observer, void *context);
    const char *precision; /* of its contractions */
} tuned_inspector;
