/* What session.c and shapes.c share. Private to this folder. */
#pragma once

#include "session.h"

/* An argument that is one of the caller's tensors. */
typedef struct {
    int32_t argument;
    uint32_t tensor;
} CallerArgument;

/* What a session with an open plan has of its own. Its program points to the first two. */
typedef struct {
    tuned_plan *plan;
    tuned_tensor_info *tensors;
    int64_t *dimensions; /* behind those tensors */
    /* By step: at the session's shapes, and at those that are being tried. */
    int64_t *values, *tried_values;
} OwnShapes;

struct tuned_session {
    tuned_program program;
    const tuned_variant *variant;
    tuned_pool *pool;
    int threads;
    bool has_shapes;
    OwnShapes own;

    tuned_mapping memory;
    tuned_mapping output_room;     /* for the outputs that a run leaves in the session */
    tuned_mapping old_output_room; /* one that was outgrown while it held the last run's outputs */
    bool holds_outputs;            /* whether `output_room` does so */
    void **outputs;                /* where the last run put each */

    void **arguments;                 /* the address of each of the plan's */
    CallerArgument *caller_arguments; /* in the order of the calls */
    int32_t *first_caller_arguments;  /* by call, and then their number */
    tuned_observer observer;          /* without `hear` if there is none */
};

/* The working memory that the session's plan needs for its threads. */
TUNED_LINKAGE size_t tuned_session_memory_bytes(const tuned_session *session);

/* Grows the memory to what the plan now needs, and points the calls at it. On failure, nothing has changed.
 */
TUNED_LINKAGE bool tuned_session_follow_plan(tuned_session *session);

/* For an open plan. The second also frees what a failure of the first leaves. */
TUNED_LINKAGE bool tuned_session_own_shapes(tuned_session *session);
TUNED_LINKAGE void tuned_session_free_shapes(tuned_session *session);
