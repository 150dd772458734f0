/* What a graph does besides its stages: routines, reading sizes from data, and control flow.
 *
 * To the passes, an operation's operands are outputs of the graph and its results are inputs, so they are
 * dense, row-major and never fused across. Operations run in the order in which they were added, and each
 * stage runs somewhere between those that it follows from and those that read it.
 *
 * A dynamic size is a symbol that an operation defines. Stages use it like any other open size. */
#pragma once

#include "graph/graph.h"

/* Of one graph. Each costs time in every substitution. */
enum { MAX_DYNAMIC_SIZES = 4096 };

typedef enum {
    OPERATION_ROUTINE,
    OPERATION_READ, /* defines a size as an element of its operand */
    OPERATION_NAME, /* defines a size as another */
    OPERATION_DRAW,
    OPERATION_BRANCH,
    OPERATION_LOOP,
    /* Writes rows into a state, and gives all of it. A second operand says where they start in each sequence.
     * It becomes no control: the task that computes the rows stores them there. */
    OPERATION_WRITE,
} OperationKind;

typedef struct Branching Branching;
typedef struct Looping Looping;

struct Operation {
    OperationKind kind;
    const char *origin;
    int first_operand, operand_count; /* among the graph's outputs */
    Node **results;
    int result_count;
    GArray *defined;  /* of DynamicSize */
    Graph *bodies[2]; /* owned; or null */
    union {
        RoutineCall routine;
        int64_t element; /* OPERATION_READ */
        Size value;      /* OPERATION_NAME */
        const Branching *branching;
        const Looping *loop;
        struct {
            int axis; /* of the state; it is dimension 0 of the rows and of the result */
            tuned_placement_kind placement;
        } write;
    };
};

/* Calls a routine, and gives a node for each result. With constant operands and fixed sizes, it runs at once
 * and gives constants. Equal calls are made once. */
void graph_call_routine(Graph *graph, const RoutineCall *call, Node *const operands[], int operand_count,
                        const TensorType types[], int result_count, Node *results[]);

/* The value of an integer or a bool, whose expression has no axis. It is a dynamic size, the same for equal
 * expressions, unless it follows from the sizes there are. The run fails if it is negative. `bound` and
 * `guess` are as in a DynamicSize. Invalid if the graph may have no more dynamic sizes. */
Size graph_read_size(Graph *graph, const TeExpr *value, Size bound, Size guess);
/* A dynamic size that stands for this one, to keep an expression short. Invalid likewise. */
Size graph_name_size(Graph *graph, Size value);
/* Names the sum of many dynamic sizes, which would soon have more symbols than a task may. */
Size graph_short_size(Graph *graph, Size total);

/* Sizes that meet in a broadcast are required to be equal, which lets them become one symbol. That is wrong
 * for a dynamic size that is 1 by design in some runs, such as the length of an axis that a run may reduce.
 */
void graph_allow_stretching(Graph *graph, Size size);
bool graph_may_stretch(const Graph *graph, Size size);

/* Whether the node is all of a state that is written in place. */
static inline bool node_is_cache(const Node *node) {
    return node->operation && node->operation->kind == OPERATION_WRITE;
}

/* A u64 scalar that is new each time that it is reached (runtime/random_key.h). */
Node *graph_draw_key(Graph *graph);

/* Sets the `epoch` of the nodes in `order`. */
void graph_find_epochs(Graph *graph);
/* How many of the graph's operations must have run for the size to be known. */
int graph_size_epoch(const Graph *graph, Size size);

/* For control flow and states. */

/* Its operands are those that are added next. */
Operation *graph_add_operation(Graph *graph, OperationKind kind);
/* Returns its index among the graph's outputs. */
int graph_add_operand(Graph *graph, Node *node);
/* Of the last operation. */
Node *graph_add_result(Graph *graph, const TensorType *type);
/* Makes the last operation define a size. Returns it in the form that nodes have, which may be in earlier
 * symbols. */
Size graph_define_size(Graph *graph, Size bound, Size guess);
void operation_free(void *operation);
