/* Branches and loops. Their bodies are graphs (body.h), which a builder of the caller's fills, perhaps
 * several times. A builder gets the nodes around it with graph_capture. */
#pragma once

#include "graph/body.h"
#include "graph/operation.h"

/* Branches. */

enum { BRANCH_THEN, BRANCH_ELSE, BRANCH_COUNT };

/* Appends the nodes that the branch gives to `results`. */
typedef tn_status BranchBuilder(void *context, Graph *graph, int branch, GPtrArray *results, Error *err);

/* Appends the results of the branch that `condition`, which is 1 or 0, chooses. Where only one can be taken,
 * it is built in `graph` itself, and the condition becomes a requirement. That is so if the other's sizes
 * contradict each other; and if their results differ in rank, which must be fixed, it is the then_branch
 * where that squeezes an open dimension, and otherwise the else_branch. */
MUST_USE tn_status graph_branch(Graph *graph, Size condition, BranchBuilder *build, void *context,
                                GPtrArray *results, Error *err);

/* Loops. */

typedef struct {
    Size trips;           /* at most so many, which is not negative; invalid for no limit */
    Size starts;          /* 1, or 0 for no trip at all */
    Node *const *initial; /* the first value of each tensor that is carried from trip to trip */
    Node *const *scanned; /* each trip gets one slice of these, along the first axis, which has `trips` */
    int carried_count, scanned_count;
    int stacked_count; /* of tensors that each trip gives a slice of */
    /* For each scanned and then each stacked tensor: whether the first trip has the last slice. It may be
     * null, and must be unless the loop makes all its trips. */
    const bool *is_reversed;
} LoopRequest;

/* One trip. */
typedef struct {
    Graph *graph;
    Size number; /* from 0 */
    Node **carried, **slices;

    /* For the builder to set. A carried tensor may change its shape; a stacked one may not. */
    Node **next, **stacked;
    Size goes_on; /* 1 or 0; it starts as 1 */
} LoopTrip;

typedef tn_status LoopBuilder(void *context, LoopTrip *trip, Error *err);

/* `results` gets the last value of each carried tensor, and then the stacked ones. A carried tensor whose
 * next value is itself with more rows grows in place. The first trip may raise a carried tensor's rank;
 * without a trip, the result then has leading dimensions of 1. */
MUST_USE tn_status graph_loop(Graph *graph, const LoopRequest *request, LoopBuilder *build, void *context,
                              Node *results[], Error *err);

/* Such a loop's only trip is built in the graph itself, and its carried values are only passed on. */
bool graph_loop_is_one_trip(const LoopRequest *request);

/* What the operations hold, for passes/extract_controls.c. */

struct Branching {
    Size condition;
    int first_results[BRANCH_COUNT];  /* among each body's outputs */
    const Size *values[BRANCH_COUNT]; /* in each body's symbols, for each size that the operation defines */
};

/* A size that changes from trip to trip. */
typedef struct {
    DynamicSize size;
    Size first, next; /* the second is in the body's symbols */
} LoopSize;

typedef struct {
    Node *inside;       /* the body's input for it, or null for a stacked tensor */
    int initial;        /* an operand; or -1 for a stacked tensor */
    int next;           /* an output of the body; or -1 for a scanned tensor */
    Size offset, bytes; /* of what each trip copies, in the body's symbols */
} LoopTensor;

struct Looping {
    Size goes_on; /* above 0 if there is another trip */
    Size trips;   /* that were made, once it has ended */
    const LoopSize *sizes;
    const Size *values;        /* for each size that the operation defines, in the sizes above */
    const LoopTensor *tensors; /* those that are results, and then the scanned ones */
    int size_count, tensor_count;
};
