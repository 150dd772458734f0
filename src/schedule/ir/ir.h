/* The loop IR: one function as a list of instructions, with structured loops and explicit vectors.
 *
 *     loop tree --lower/--> loop IR --ir_verify--> loop IR --codegen/--> LLVM IR
 *                              +--> ir_print, ir_fingerprint
 *
 * The IR is in SSA form, with mutable variables for accumulators. A value is the index of the instruction
 * that defines it, and is visible from there to the end of the enclosing loop or branch. builder.h makes
 * functions. Nothing in this folder knows about schedules. */
#pragma once

#include "schedule/ir/kernel_info.h"
#include "schedule/ir/storage.h"
#include "schedule/target/dots.h"

typedef int IrValue;
enum { IR_NONE = -1, IR_MAX_ARGS = 3, IR_MAX_LANES = 256 };

typedef enum {
    IR_CONSTANT,     /* a scalar */
    IR_SIZE,         /* an open size, as an i64 */
    IR_LANE_INDICES, /* the vector 0, 1, 2... */
    IR_THREAD,
    IR_THREAD_COUNT,
    IR_SPLAT,        /* args[0] in every lane */
    IR_APPLY,        /* the operation `apply`, lane by lane */
    IR_REDUCE,       /* folds the halves of args[0] with `apply`, until it has the lanes of the result */
    IR_INTERLEAVE,   /* runs of lanes from args[0] and args[1] in turn */
    IR_MULTIPLY_ADD, /* args[0] * args[1] + args[2] in floats, which may be rounded only once */
    IR_ACCUMULATE, /* the same, in the register of args[2] and before any later load, if the target allows */
    /* args[0] plus, in each lane, the dot product of the words args[1] and args[2]. A sum of type u32 is two
     * i16, each of which takes two products of bytes. With DOT_SQUARE_TERMS terms, a factor is a pair of
     * lanes, and each four lanes get the products of the two such in args[1] with the two in args[2]. */
    IR_DOT,
    IR_LOAD,     /* at index args[0]; if there is a mask args[1], only the lanes in which it holds */
    IR_STORE,    /* args[1] at index args[0]; if there is a mask args[2], only the lanes in which it holds */
    IR_PREFETCH, /* at index args[0]; never faults */
    /* Matrices are not values. They live in numbered registers, which lowering assigns. */
    IR_MATRIX_LOAD,
    IR_MATRIX_STORE,
    IR_MATRIX_ZERO,
    IR_MATRIX_DOT,
    IR_MATRIX_SHAPES,  /* sets the shapes of all the registers, before any is used */
    IR_MATRIX_RELEASE, /* tells the processor that the registers are no longer in use */
    IR_VARIABLE,
    IR_READ,    /* the variable args[0] */
    IR_WRITE,   /* args[1] to the variable args[0] */
    IR_FENCE,   /* for the compiler only: no load is reused or moved across it */
    IR_FAIL,    /* the kernel will return an index error if any lane of args[0] holds */
    IR_BARRIER, /* waits for all threads */
    IR_LOOP,    /* its value counts from args[0] to before args[1] */
    IR_PIECES,  /* a loop over the thread's runs of pieces (tuned_pieces): others' too if args[0] holds */
    IR_IF,
    IR_ELSE,
    IR_END, /* of a loop or a branch */
    IR_OP_COUNT
} IrOp;

/* Lane N touches element args[0] + offset + N * stride of the storage; args[0] may itself be a vector. If the
 * instruction's type is wider than the storage's, each lane is a word of several consecutive elements. */
typedef struct {
    int64_t offset, stride; /* in elements; a matrix's stride is from row to row */
    int storage;
    int active;          /* only this many leading lanes are touched */
    int fences_before;   /* keeps equal loads on different sides of a fence from being merged */
    int matrix_register; /* of IR_MATRIX_LOAD and IR_MATRIX_STORE; otherwise 0 */
} IrAccess;

/* Each lane of either factor is a word that holds `terms` narrow values side by side. */
typedef struct {
    DotFactors factors;
    int terms;
} IrDot;

/* Of each operand, the even or the odd runs of so many lanes. */
typedef struct {
    int run, is_odd;
} IrInterleave;

/* Adds the product of the second and the third register to the first. */
typedef struct {
    DType factors[2];
    int registers[3];
} IrMatrixDot;

typedef struct {
    uint8_t rows, words; /* each from 1 to MATRIX_SIDE */
} MatrixShape;

/* Which member of an instruction's union is in use. */
typedef enum {
    IR_HAS_NOTHING,
    IR_HAS_CONSTANT,
    IR_HAS_SIZE,
    IR_HAS_APPLY,
    IR_HAS_INTERLEAVE,
    IR_HAS_DOT,
    IR_HAS_ACCESS,
    IR_HAS_MATRIX_REGISTER,
    IR_HAS_MATRIX_DOT,
    IR_HAS_MATRIX_SHAPES,
} IrAttributes;

typedef struct {
    IrOp op;
    DType type;                /* of its value, or of the value that it stores */
    int lanes;                 /* a power of two; 1 for a scalar */
    IrValue args[IR_MAX_ARGS]; /* the unused ones come last, and are IR_NONE */
    union {
        Scalar constant;                             /* IR_CONSTANT */
        Size size;                                   /* IR_SIZE */
        TeOp apply;                                  /* IR_APPLY, IR_REDUCE */
        IrInterleave interleave;                     /* IR_INTERLEAVE */
        IrDot dot;                                   /* IR_DOT */
        IrAccess access;                             /* loads, stores and prefetches */
        int matrix_register;                         /* IR_MATRIX_ZERO */
        IrMatrixDot matrix_dot;                      /* IR_MATRIX_DOT */
        MatrixShape matrix_shapes[MATRIX_REGISTERS]; /* IR_MATRIX_SHAPES */
    };
} IrInstruction;

typedef struct {
    const char *name;
    int min_args, max_args;
    bool has_value;
    IrAttributes attributes;
} IrOpInfo;

const IrOpInfo *ir_op_info(IrOp op);

static inline bool ir_is_access(IrOp op) {
    return ir_op_info(op)->attributes == IR_HAS_ACCESS;
}

static inline bool ir_is_loop(IrOp op) {
    return op == IR_LOOP || op == IR_PIECES;
}

static inline bool ir_opens_block(IrOp op) {
    return ir_is_loop(op) || op == IR_IF || op == IR_ELSE;
}

/* How many of the instruction's leading bytes are in use. They hold no padding, so two instructions are equal
 * exactly if those bytes are. */
size_t ir_instruction_bytes(const IrInstruction *in);

/* What a function's instructions may refer to, besides each other. The pointers are borrowed. */
typedef struct {
    bool is_prepare; /* it is the `prepare` function, and not the kernel */
    const Storage *storages;
    int storage_count;
    int prepared_argument; /* the index of the prepared memory among the arguments */
    const KernelInfo *info;
    /* If one of these is negative, the function fails before it does anything. */
    const Size *requirements;
    int requirement_count;
} IrSignature;

typedef struct {
    IrSignature signature;
    const IrInstruction *instructions;
    int count;
} IrFunction;

/* Checks the rules that code generation relies on, in one pass. The error names the first instruction that
 * breaks one, by the number that ir_print gives it. A failure is a fault in lowering, never in a schedule. */
MUST_USE tn_status ir_verify(const IrFunction *function, Error *err);

const char *ir_print(Arena *arena, const IrFunction *function);

/* Appends bytes that two functions share only if they compile to the same code. */
void ir_fingerprint(const IrFunction *function, GByteArray *bytes);
