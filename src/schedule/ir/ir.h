/* The loop IR: one function as a list of instructions with structured loops and explicit vectors.
 *
 * A value is the index of the instruction that made it, and is visible to the end of its block. The builder
 * folds constants and reuses equal values, which is how a register tile comes to load each operand once. */
#pragma once

#include "schedule/loops/loop_tree.h"

typedef int IrValue;
enum { IR_NONE = -1 };

typedef enum {
    IR_CONSTANT,     /* a scalar: `value` */
    IR_LANE_INDICES, /* 0, 1, 2... */
    IR_THREAD,
    IR_THREAD_COUNT,
    IR_SPLAT,        /* args[0] in every lane */
    IR_APPLY,        /* `apply` to the arguments, which have equal lanes */
    IR_REDUCE,       /* folds the lanes of args[0] with `apply` */
    IR_MULTIPLY_ADD, /* args[0] * args[1] + args[2] in floats, which may be rounded only once */
    /* args[0] plus the products of `active` terms in each lane of args[1] and args[2]; see ir_dot_factor. */
    IR_DOT,
    /* Lane N of an access is element args[0] + offset + N * stride of `storage`; args[0] may be a vector.
     * Only the first `active` lanes are touched, and of a load only those where args[1], if any, holds.
     * If its type is wider than the storage's, each lane goes on over the elements that follow. */
    IR_LOAD,
    IR_STORE,    /* of args[1] */
    IR_PREFETCH, /* never faults */
    /* Matrices are in numbered `registers`. In memory, their rows are `stride` apart. */
    IR_MATRIX_LOAD,
    IR_MATRIX_STORE,
    IR_MATRIX_ZERO,
    IR_MATRIX_DOT,    /* adds the product of the second and the third to the first; see ir_dot_factor */
    IR_MATRIX_SHAPES, /* sets them, for all the registers; see ir_matrix_shape */
    IR_MATRIX_RELEASE,
    IR_VARIABLE,
    IR_READ,  /* variable args[0] */
    IR_WRITE, /* args[1] to variable args[0] */
    IR_FENCE, /* no load is reused or moved across it */
    IR_FAIL,  /* the kernel will return an index error if any lane of args[0] holds */
    IR_BARRIER,
    IR_LOOP, /* its value counts from args[0] to before args[1] */
    IR_IF,
    IR_ELSE,
    IR_END,
    IR_OP_COUNT
} IrOp;

static inline bool ir_is_access(IrOp op) {
    return op == IR_LOAD || op == IR_STORE || op == IR_PREFETCH || op == IR_MATRIX_LOAD ||
           op == IR_MATRIX_STORE;
}

typedef struct {
    IrOp op;
    TeOp apply;
    DType type;
    int lanes; /* a power of two; 1 for a scalar */
    IrValue args[3];
    int storage, active;
    int epoch; /* of a load: how many fences precede it */
    int64_t offset, stride;
    union {
        Scalar value;
        uint8_t registers[MATRIX_REGISTERS];
    };
} IrInstruction;

typedef struct {
    int rows, words;
} MatrixShape;

static inline MatrixShape ir_matrix_shape(const IrInstruction *shapes, int number) {
    return (MatrixShape){shapes->registers[number] / MATRIX_SIDE + 1,
                         shapes->registers[number] % MATRIX_SIDE + 1};
}

/* The type of the terms in the first or second factor of an IR_DOT or an IR_MATRIX_DOT. */
static inline DType ir_dot_factor(const IrInstruction *dot, int side) {
    return (DType)(side == 0 ? dot->offset : dot->stride);
}

typedef struct {
    const Storage *storages;
    int storage_count;
    int prepared_argument; /* the index of the prepared memory among the arguments */
    const KernelInfo *info;
    const IrInstruction *instructions;
    int count;
} IrFunction;

const char *ir_print(Arena *arena, const IrFunction *function);
/* Appends bytes that two functions share only if they do the same, in the same way. */
void ir_fingerprint(const IrFunction *function, GByteArray *bytes);

typedef struct IrBuilder IrBuilder;

IrBuilder *ir_builder_new(const LoopTree *tree);
/* Frees the builder. The function lives in the loop tree's arena. */
const IrFunction *ir_builder_finish(IrBuilder *builder);

/* Valid until the builder is finished. */
const IrInstruction *ir_get(const IrBuilder *builder, IrValue value);
/* Whether `value` is this integer or truth value. */
bool ir_is_constant(const IrBuilder *builder, IrValue value, int64_t integer);

IrValue ir_constant(IrBuilder *builder, DType type, Scalar value);
IrValue ir_index(IrBuilder *builder, int64_t value);
IrValue ir_truth(IrBuilder *builder, bool value);
/* IR_LANE_INDICES, IR_THREAD or IR_THREAD_COUNT, as an i64. */
IrValue ir_builtin(IrBuilder *builder, IrOp op, int lanes);

/* A scalar operand beside a vector is splat. */
IrValue ir_cast(IrBuilder *builder, DType type, IrValue value);
IrValue ir_bitcast(IrBuilder *builder, DType type, IrValue value);
IrValue ir_unary(IrBuilder *builder, TeOp op, IrValue value);
IrValue ir_binary(IrBuilder *builder, TeOp op, IrValue left, IrValue right);
IrValue ir_multiply_add(IrBuilder *builder, IrValue left, IrValue right, IrValue sum);
IrValue ir_select(IrBuilder *builder, IrValue condition, IrValue yes, IrValue no);
IrValue ir_reduce(IrBuilder *builder, TeOp reducer, IrValue value);
IrValue ir_dot(IrBuilder *builder, IrValue sum, const IrValue words[2], const DType types[2], int size);

typedef struct {
    int storage;
    IrValue index;
    int64_t offset, stride;
    int lanes, active;
    int terms; /* elements in each lane; more than one make a word */
} IrAddress;

/* `mask` may be IR_NONE. Lanes that are left out are zero. */
IrValue ir_load(IrBuilder *builder, IrAddress address, IrValue mask);
void ir_store(IrBuilder *builder, IrAddress address, IrValue value);
void ir_prefetch(IrBuilder *builder, IrAddress address);

void ir_matrix_shapes(IrBuilder *builder, const MatrixShape shapes[MATRIX_REGISTERS]);
/* IR_MATRIX_LOAD, IR_MATRIX_STORE, or IR_MATRIX_ZERO, which ignores the address. */
void ir_matrix_transfer(IrBuilder *builder, IrOp op, int number, IrAddress address);
void ir_matrix_dot(IrBuilder *builder, const int registers[3], const DType types[2]);
void ir_matrix_release(IrBuilder *builder);

IrValue ir_variable(IrBuilder *builder, DType type, int lanes);
IrValue ir_read(IrBuilder *builder, IrValue variable);
void ir_write(IrBuilder *builder, IrValue variable, IrValue value);

void ir_fence(IrBuilder *builder);
void ir_fail(IrBuilder *builder, IrValue condition);
void ir_barrier(IrBuilder *builder);

/* Each opens a block, which ir_end closes. Within a branch, its condition folds to true. */
IrValue ir_loop(IrBuilder *builder, IrValue begin, IrValue end);
void ir_if(IrBuilder *builder, IrValue condition);
void ir_else(IrBuilder *builder);
void ir_end(IrBuilder *builder);
