/* Builds a function of the loop IR, one instruction after another.
 *
 * The builder folds constants and numbers values: asked for an instruction that equals one still visible, it
 * returns the earlier value. That is how a register tile comes to load each operand once. Stores do not
 * invalidate earlier loads, so code that reloads what it has stored puts an ir_fence in between. */
#pragma once

#include "schedule/ir/ir.h"

typedef struct IrBuilder IrBuilder;

IrBuilder *ir_builder_new(Arena *arena, IrSignature signature);
/* Frees the builder. The function lives in the arena. */
const IrFunction *ir_builder_finish(IrBuilder *builder);

/* Valid until the builder is finished. */
const IrInstruction *ir_get(const IrBuilder *builder, IrValue value);
/* Whether `value` is this integer or truth value. */
bool ir_is_constant(const IrBuilder *builder, IrValue value, int64_t integer);

IrValue ir_constant(IrBuilder *builder, DType type, Scalar value);
IrValue ir_index(IrBuilder *builder, int64_t value);
/* A constant if it is fixed. */
IrValue ir_size(IrBuilder *builder, Size size);
IrValue ir_truth(IrBuilder *builder, bool value);
/* IR_LANE_INDICES, IR_THREAD or IR_THREAD_COUNT, as an i64. */
IrValue ir_builtin(IrBuilder *builder, IrOp op, int lanes);

/* Where one operand is a vector, these broadcast the scalar ones. */
IrValue ir_cast(IrBuilder *builder, DType type, IrValue value);
IrValue ir_bitcast(IrBuilder *builder, DType type, IrValue value);
IrValue ir_unary(IrBuilder *builder, TeOp op, IrValue value);
IrValue ir_binary(IrBuilder *builder, TeOp op, IrValue left, IrValue right);
IrValue ir_reduce_to(IrBuilder *builder, TeOp reducer, IrValue value, int lanes);
IrValue ir_interleave(IrBuilder *builder, IrValue first, IrValue second, IrInterleave how);
IrValue ir_splat(IrBuilder *builder, IrValue value, int lanes);
IrValue ir_multiply_add(IrBuilder *builder, IrValue left, IrValue right, IrValue sum);
IrValue ir_select(IrBuilder *builder, IrValue condition, IrValue yes, IrValue no);
IrValue ir_reduce(IrBuilder *builder, TeOp reducer, IrValue value);
IrValue ir_dot(IrBuilder *builder, IrValue sum, const IrValue words[2], DotFactors factors, int terms);

/* Where a load or a store goes. IrAccess gives the meaning of the fields. */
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
/* Only the lanes in which `mask` holds. The address has as many lanes as the mask. */
void ir_store_where(IrBuilder *builder, IrAddress address, IrValue value, IrValue mask);
void ir_prefetch(IrBuilder *builder, IrAddress address);

void ir_matrix_shapes(IrBuilder *builder, const MatrixShape shapes[MATRIX_REGISTERS]);
/* IR_MATRIX_LOAD, IR_MATRIX_STORE, or IR_MATRIX_ZERO, which ignores the address. */
void ir_matrix_transfer(IrBuilder *builder, IrOp op, int number, IrAddress address);
void ir_matrix_dot(IrBuilder *builder, const int registers[3], const DType types[2]);
void ir_matrix_release(IrBuilder *builder);

IrValue ir_variable(IrBuilder *builder, DType type, int lanes);
IrValue ir_read(IrBuilder *builder, IrValue variable);
void ir_write(IrBuilder *builder, IrValue variable, IrValue value);

IrValue ir_accumulate(IrBuilder *builder, IrValue a, IrValue b, IrValue sum);
void ir_fence(IrBuilder *builder);
void ir_fail(IrBuilder *builder, IrValue condition);
void ir_barrier(IrBuilder *builder);

/* Each opens a block, which ir_end closes. Within a branch, its condition folds to true. */
IrValue ir_loop(IrBuilder *builder, IrValue begin, IrValue end);
IrValue ir_pieces(IrBuilder *builder, IrValue is_shared);
void ir_if(IrBuilder *builder, IrValue condition);
void ir_else(IrBuilder *builder);
void ir_end(IrBuilder *builder);
