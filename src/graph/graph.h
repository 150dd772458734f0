/* A network as a graph of tensor expressions. Each node is one tensor. A stage is a node that is defined by
 * an expression for one element, like a Func in Halide. An operator of the model becomes a few stages, so a
 * pass looks at expressions and needs to know no operator. A load's `index` is the id of the node that it
 * reads. */
#pragma once

#include "graph/model.h"
#include "graph/patterns.h"
#include "graph/size_facts.h"

typedef enum {
    NODE_INPUT, /* of the graph, or a result of one of its operations (operation.h) */
    NODE_CONSTANT,
    NODE_RESHAPE, /* the elements of its one input, in the same order */
    NODE_STAGE,
} NodeKind;

/* The order in which a stage wants its dimensions in memory. */
typedef enum { LAYOUT_OF_INPUT, LAYOUT_ROW_MAJOR, LAYOUT_CHANNELS_LAST } LayoutRule;

/* As in a TeTensor, axis N is dimension N below the rank, and a reduction axis from there on. */
typedef struct {
    const TeExpr *body;
    int reduce_count;
    Size reduce_extents[SHAPE_MAX_RANK];
    TeOp reducer;
    LayoutRule layout;
    bool is_padding;      /* select(inside, load, literal) before a window; each reader gets its own */
    bool is_softmax_term; /* exp(x - max(x)), so the largest is 1 */
    /* Rounds floats to quantised integers. A value that is nearly half way may be rounded either way. */
    bool is_quantiser;
} Stage;

typedef struct Node Node;
typedef struct Operation Operation;

typedef struct {
    DType type;
    SymShape shape;
} TensorType;

/* What a routine gets besides its arguments. */
typedef struct {
    const Routine *routine;
    const Size *sizes; /* at most TE_MAX_SYMBOLS */
    int size_count;
    Size shared_bytes, thread_bytes; /* of scratch memory, as in a tuned_scratch_size */
} RoutineCall;

/* The nodes that a fusion pattern has matched, which become one task. */
typedef struct {
    const FusionPattern *pattern;
    Node **nodes; /* in topological order */
    int count;
} PatternMatch;

/* The place of a stage's elements inside the memory of a concatenation. */
typedef struct {
    Node *whole;   /* not an alias itself; null for a node with memory of its own */
    Size offset;   /* in elements */
    int64_t pitch; /* as in a TeTensor */
} Alias;

struct Node {
    NodeKind kind;
    int id;
    DType type;
    SymShape shape;     /* a constant's is fixed, unless it is empty */
    const char *origin; /* the name of the model's node or input that it comes from */
    const char *label;  /* such as "relu": its part of a task's name, or null */
    ModelTensor tensor; /* a pass that changes the node's value must change this too */
    GBytes *data;       /* NODE_CONSTANT */
    bool is_in_place;   /* NODE_CONSTANT, as in a TeTensor */
    int bits;    /* of i8 or u8 that stand for packed integers of so many bits, such as int4; otherwise 0 */
    Stage stage; /* NODE_STAGE; set the body with graph_set_body */
    const TeExpr *const *elements; /* of a stage, or null: see graph/shape_values.h */
    Node *unrounded;               /* while importing, or null: see graph/unrounded.h */
    Node *joined[2]; /* while importing: two nodes whose rows it holds, one after the other; or null */
    Alias alias;
    /* A concatenation whose operands are aliases of its parts, so that no call has to compute it. */
    bool is_in_place_concat;

    /* NODE_INPUT. */
    const Operation *operation; /* that it is a result of, or null */
    bool may_grow;              /* of a result, as in a Buffer */
    Node *captured;             /* of a body's input: the node around it that it stands for, or null */
    int operand;                /* and which output of the graph around it that is */

    Node **inputs;        /* distinct */
    const TeExpr **loads; /* every load in the body */
    int input_count, load_count;

    int reader_count;  /* nodes and outputs; counted by graph_remove_dead_nodes, and kept by graph_replace */
    Node *reader;      /* the last node that read it at graph_remove_dead_nodes */
    Node *replacement; /* see graph_replace */
    int group;         /* NODE_STAGE, after fusion: which call computes it; calls run in rising order */
    int epoch;         /* how many operations must have run before it; see graph_find_epochs */
    const PatternMatch *match; /* of a fusion pattern, or null */
};

typedef struct {
    const char *name;
    SymShape shape; /* as the caller sees it */
    Node *node;
} GraphOutput;

/* An output that becomes an input of the next run. */
typedef struct {
    int input;              /* in `inputs` */
    int output;             /* counted from the first that is no operand */
    uint32_t carried;       /* as in a tuned_state */
    DType type;             /* in memory, if it is written in place */
    bool is_writable;       /* the one operator that reads its input gives its output */
    const Operation *write; /* that does so in place, or null */
} GraphState;

typedef struct Graph Graph;
struct Graph {
    Arena *arena;         /* a body has that of the graph around it */
    GPtrArray *nodes;     /* by id, dead ones too */
    GPtrArray *order;     /* the live nodes at graph_remove_dead_nodes, each after its inputs */
    GPtrArray *inputs;    /* of Node */
    GArray *input_shapes; /* of SymShape, as the caller sees them */
    GArray *outputs;      /* of GraphOutput: first the operands of operations, and then the model's outputs */
    int operand_count;
    GArray *states; /* of GraphState */
    SizeFacts sizes;
    const TypicalSizes *typical; /* as in OpenSizes */
    int typical_count;
    int group_count;
    size_t source_bytes; /* of the model's files; the budget for constant folding grows with it */
    double folded_bytes, folded_work; /* how much of that budget is spent */
    FusionPatterns patterns;
    bool is_bf16;               /* the precision of its contractions */
    bool rounds_to_int8;        /* the rows that it multiplies by weights in blocks */
    bool has_block_products;    /* under that option: whether there are such rows, here or in a body */
    GHashTable *operators;      /* by an origin's address: the type of its operator, such as "Conv" */
    const char *origin, *label; /* given to new nodes */
    bool has_contradiction;     /* a requirement on its sizes could not be met */

    GPtrArray *operations;
    GHashTable *known_operations; /* by a text that tells equal ones */
    GHashTable *known_nodes;      /* likewise: stages that several operators share */
    GHashTable *epochs;           /* by the terms of a dynamic size: 1 + the operation that defines it */
    GHashTable *stretchable;      /* the names of dynamic sizes that may be 1 in order to be broadcast */
    int scope_count;              /* of the outermost graph: the last SizeSymbol.scope that was given out */

    /* Of a body (body.h). */
    Graph *outer;
    GArray *inherited;    /* of Size: the symbols that are known on entry */
    GHashTable *captures; /* by a node of `outer`: its own */
};

/* Most graphs are built two or three times. After the last, what is still unproved is only a condition. */
enum { MAX_SIZE_WALKS = 24 };

Graph *graph_new(void);
/* A body, which is freed before `outer` is. */
Graph *graph_new_inside(Graph *outer);
void graph_free(Graph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_free)

/* Removes all nodes, and keeps what is known of the sizes. */
void graph_restart(Graph *graph);

/* Building. Every shape has passed sym_shape_check. A new node's shape is simplified by the graph's `sizes`.
 */

/* New nodes come from this node of the model. */
void graph_begin_operator(Graph *graph, const char *name, const char *type);
/* That node for people, such as `node "up" (Concat)`. */
const char *graph_describe_origin(Graph *graph);
/* Records which tensor of the model's file a stage holds, unless one is recorded already. */
void graph_name_tensor(Graph *graph, Node *node, const char *name);

/* What the current operator needs of sizes. Each returns false if that can never hold. What may or may not
 * hold becomes a condition of the model. */
bool graph_require_equal(Graph *graph, Size a, Size b);
/* The same, where a failed run is to say what is wrong otherwise. */
bool graph_require_equal_or(Graph *graph, Size a, Size b, const char *fault);
bool graph_require_at_most(Graph *graph, Size a, Size b);

/* A SizeSymbol.scope that no other graph of the model has. */
int graph_new_scope(Graph *graph);
/* No size is dynamic while weights are left unfolded, since it might be a constant. */
bool graph_may_define_sizes(const Graph *graph);
/* Fails unless that is true. */
MUST_USE tn_status graph_require_dynamic(const Graph *graph, Error *err);
/* Whether the size is checked only during a run: it is dynamic, or it is open inside a body. */
bool graph_checks_late(const Graph *graph, Size size);

/* A node whose values no stage gives. */
Node *graph_opaque(Graph *graph, const TensorType *type);
Node *graph_input(Graph *graph, const char *name, DType type, const SymShape *shape);
void graph_output(Graph *graph, const char *name, Node *node);
/* Takes over the reference to `data`. */
Node *graph_constant(Graph *graph, DType type, const SymShape *shape, GBytes *data);
/* Here and below, the node's shape is the `given` one in the form that size_facts_simplify makes. */
Node *graph_reshape(Graph *graph, Node *source, const SymShape *given);
/* Adds a stage, simplified: a plain copy gives its source, a stage that reads only constants is folded into a
 * constant, shape arithmetic is folded too, and axes of extent 1 are replaced by 0 in the body. */
Node *graph_compute(Graph *graph, const SymShape *given, Stage stage);
/* Adds a stage without simplifying it. */
Node *graph_append(Graph *graph, const SymShape *shape, Stage stage);

/* Rewriting. A pass walks `order`, and calls graph_refresh on each node before it looks at it. */

void graph_set_body(Graph *graph, Node *node, const TeExpr *body);
/* New nodes get the origin and the label of this one. */
void graph_resume_operator(Graph *graph, const Node *node);
/* The readers of `node` are to read `by`, which has the same shape. */
void graph_replace(Node *node, Node *by);
/* Points the node's inputs at their replacements. */
void graph_refresh(Graph *graph, Node *node);
/* `expr` with each load of `from` turned into a load of `to`. */
const TeExpr *graph_redirect(Graph *graph, const TeExpr *expr, const Node *from, const Node *to);
/* Dead code elimination. Frees dead constants, sorts the live nodes topologically into `order`, and counts
 * their readers. */
void graph_remove_dead_nodes(Graph *graph);

Node *graph_loaded(const Graph *graph, const TeExpr *load);
/* The node that owns the memory: itself, or the source of a reshape. */
Node *node_storage(Node *node);
Size node_axis_extent(const Node *node, int axis);
bool node_has_fixed_axes(const Node *node);
/* The product of its reduction's extents; and a bound on that at all sizes. */
Size node_terms(const Node *node);
double node_max_terms(const Node *node);
/* Whether two of its dimensions grow with one symbol, as in the scores of attention. */
bool node_is_quadratic(const Node *node);
/* The product of its dimensions and its reduction's extents, at their typical values. */
double node_points(const Node *node);
/* Of a constant, or another node whose shape is fixed. */
int64_t node_element_count(const Node *node);
/* Element `index` of a constant. */
Scalar node_element(const Node *node, int64_t index);
/* Adds the node to a program and returns its index there. A stage's `body` reads the program's tensors. */
int node_declare(const Node *node, TeProgram *program, TeKind kind, const TeExpr *body);
/* A stage as a program, whose tensors are its inputs and then itself as the output. */
TeProgram *node_program(Arena *arena, const Node *node);
/* Whether that program passes te_verify. */
bool node_is_verified(const Node *node);
