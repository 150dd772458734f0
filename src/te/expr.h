/* Expressions of the tensor language: immutable, typed trees in an arena, which may share nodes.
 *
 * Every operation is total. Integer `/` and `%` round down, and give 0 for a divisor of 0. Integer arithmetic
 * wraps. `min` and `max` give NaN if either operand is NaN. A cast from float to integer truncates and
 * saturates, with NaN giving 0; a cast between integers wraps; a cast to bool is `!= 0`. f16 and bf16 are for
 * storage: they are loaded, selected and cast (by way of f32), and have no arithmetic. */
#pragma once

#include "base/sym_shape.h"

typedef enum {
    TE_LITERAL,
    TE_AXIS, /* an i64 */
    TE_SIZE, /* an i64: an open size */
    TE_LOAD, /* the arguments are the indices, each an i64 */
    TE_CAST,
    TE_SELECT, /* guards the loads of the branch that it does not choose */
    TE_ADD,
    TE_SUB,
    TE_MUL,
    TE_DIV,
    TE_MOD,
    TE_MIN,
    TE_MAX,
    TE_POW,
    TE_LT,
    TE_LE,
    TE_GT,
    TE_GE,
    TE_EQ,
    TE_NE,
    TE_AND, /* like TE_OR, evaluates both operands */
    TE_OR,
    TE_NOT,
    TE_NEG,
    TE_ABS,
    TE_FLOOR,
    TE_CEIL,
    TE_ROUND, /* ties to even */
    TE_SQRT,
    TE_EXP,
    TE_LOG,
    TE_TANH,
    TE_ERF,
    TE_SIN,
    TE_COS,
    TE_EXPM1,
    TE_LOG1P,
    TE_ATAN,
    TE_FMOD, /* exact, with the sign of the dividend */
    TE_BIT_AND,
    TE_BIT_OR,
    TE_BIT_XOR,
    TE_SHIFT_LEFT,  /* a count that is negative or too large shifts every bit out */
    TE_SHIFT_RIGHT, /* likewise; fills with the sign if the type has one */
    TE_BITCAST,     /* the same bits as another type; neither is bool */
    TE_OP_COUNT
} TeOp;

typedef enum { TE_TAKES_ANY, TE_TAKES_NUMBER, TE_TAKES_FLOAT, TE_TAKES_INTEGER, TE_TAKES_BOOL } TeOperands;

typedef struct {
    const char *name; /* its symbol or function name in text */
    int arity;
    int precedence; /* of an infix or prefix symbol, tighter is higher; 0 for a function */
    TeOperands takes;
    bool gives_bool;
    int cost; /* rough count of machine instructions */
} TeOpInfo;

const TeOpInfo *te_op_info(TeOp op);
bool te_takes(TeOperands takes, DType type);
bool te_can_bitcast(DType from, DType to);

typedef struct TeExpr TeExpr;
struct TeExpr {
    TeOp op;
    DType type;
    Scalar value;  /* TE_LITERAL, rounded to the type */
    Size open;     /* TE_SIZE */
    int index;     /* TE_AXIS: the stage's axis; TE_LOAD: the program's tensor */
    uint32_t axes; /* a bit for each axis that the tree uses */
    bool has_load; /* whether the tree holds a load */
    bool has_size; /* whether it holds a TE_SIZE */
    int size;      /* nodes in the tree, a shared one each time; saturates */
    int count;
    const TeExpr *args[];
};

/* The builders assert that operand types match. They fold operations on literals, and the identities of
 * integer arithmetic and logic (x + 0, x * 1, true && x, a select on a literal). Arithmetic on sizes gives a
 * size, and a comparison of sizes that can be proved gives a literal. */
const TeExpr *te_literal(Arena *arena, DType type, Scalar value);
const TeExpr *te_number(Arena *arena, DType type, double value); /* converted to any type */
const TeExpr *te_index(Arena *arena, int64_t value);             /* an i64 literal */
const TeExpr *te_size(Arena *arena, Size size);                  /* a literal if it is fixed */
const TeExpr *te_axis(Arena *arena, int axis);
const TeExpr *te_load(Arena *arena, int tensor, DType type, int rank, const TeExpr *const indices[]);
const TeExpr *te_cast(Arena *arena, DType type, const TeExpr *value);
const TeExpr *te_bitcast(Arena *arena, DType type, const TeExpr *value);
const TeExpr *te_unary(Arena *arena, TeOp op, const TeExpr *value);
const TeExpr *te_binary(Arena *arena, TeOp op, const TeExpr *left, const TeExpr *right);
const TeExpr *te_select(Arena *arena, const TeExpr *condition, const TeExpr *yes, const TeExpr *no);

/* Whether `expr` is a TE_SIZE or an i64 literal, and which. */
bool te_is_size(const TeExpr *expr, Size *size);
bool te_equal(const TeExpr *a, const TeExpr *b);

/* The same operation or load, of as many other arguments. */
const TeExpr *te_with_arguments(Arena *arena, const TeExpr *expr, const TeExpr *const args[]);

/* Rebuilds a tree from the leaves up. `visit` gets each node with its arguments already rebuilt, and returns
 * that node or its replacement. */
typedef const TeExpr *TeVisitor(const TeExpr *node, void *context);
const TeExpr *te_rewrite(Arena *arena, const TeExpr *expr, TeVisitor *visit, void *context);
/* The same, but it leaves out the arguments that hold no load. */
const TeExpr *te_rewrite_loads(Arena *arena, const TeExpr *expr, TeVisitor *visit, void *context);

/* Replaces axis N by `values[N]`. */
const TeExpr *te_substitute(Arena *arena, const TeExpr *expr, const TeExpr *const values[]);
/* As size_substitute, in each TE_SIZE. */
const TeExpr *te_substitute_sizes(Arena *arena, const TeExpr *expr, int count, const Size symbols[],
                                  const Size values[]);
