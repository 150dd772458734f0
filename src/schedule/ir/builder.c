#include "schedule/ir/builder.h"

#include "te/scalar.h"

#include <assert.h>
#include <string.h>

typedef struct {
    IrInstruction instruction; /* first, as the key of `visible` */
    IrValue value;
    bool holds; /* it is the condition of an open branch, and so known to be true */
} BuilderEntry;

struct IrBuilder {
    Arena *arena;
    IrSignature signature;
    GPtrArray *entries;
    GHashTable *visible; /* the entries that an equal instruction may reuse */
    GPtrArray *stack;    /* those, and the instructions that opened the enclosing blocks, in order */
    int fence_count;
};

static guint hash_instruction(gconstpointer key) {
    const IrInstruction *in = key;
    uint64_t hash = in->op;
    if (in->op == IR_CONSTANT)
        hash += (uint64_t)in->constant.integer;
    else if (in->op == IR_APPLY)
        hash += (uint64_t)in->apply * IR_OP_COUNT;
    else if (ir_is_access(in->op))
        hash += (uint64_t)in->access.offset * 8191 + (uint64_t)in->access.fences_before * IR_OP_COUNT;

    for (int i = 0; i < IR_MAX_ARGS; i++)
        hash = hash * 1000003 + (uint64_t)in->args[i];
    return (guint)(hash ^ hash >> 32);
}

static gboolean equal_instructions(gconstpointer a, gconstpointer b) {
    const IrInstruction *one = a, *other = b;
    return one->op == other->op && memcmp(one, other, ir_instruction_bytes(one)) == 0;
}

IrBuilder *ir_builder_new(Arena *arena, IrSignature signature) {
    IrBuilder *builder = g_new(IrBuilder, 1);
    *builder = (IrBuilder){.arena = arena,
                           .signature = signature,
                           .entries = g_ptr_array_new(),
                           .visible = g_hash_table_new(hash_instruction, equal_instructions),
                           .stack = g_ptr_array_new()};
    return builder;
}

static BuilderEntry *entry_of(const IrBuilder *builder, IrValue value) {
    return builder->entries->pdata[value];
}

const IrInstruction *ir_get(const IrBuilder *builder, IrValue value) {
    return &entry_of(builder, value)->instruction;
}

const IrFunction *ir_builder_finish(IrBuilder *builder) {
    int count = (int)builder->entries->len;
    IrInstruction *instructions = ARENA_NEW(builder->arena, IrInstruction, count);
    for (int i = 0; i < count; i++)
        instructions[i] = *ir_get(builder, i);
    IrFunction *function = ARENA_NEW(builder->arena, IrFunction, 1);
    *function = (IrFunction){builder->signature, instructions, count};

    g_ptr_array_unref(builder->entries);
    g_ptr_array_unref(builder->stack);
    g_hash_table_unref(builder->visible);
    g_free(builder);
    return function;
}

static IrInstruction instruction(IrOp op, DType type, int lanes, IrValue first, IrValue second) {
    return (IrInstruction){.op = op, .type = type, .lanes = lanes, .args = {first, second, IR_NONE}};
}

static BuilderEntry *append(IrBuilder *builder, IrInstruction in) {
    BuilderEntry *entry = ARENA_NEW(builder->arena, BuilderEntry, 1);
    *entry = (BuilderEntry){in, (IrValue)builder->entries->len, false};
    g_ptr_array_add(builder->entries, entry);
    return entry;
}

static IrValue reuse_or_append(IrBuilder *builder, IrInstruction in) {
    BuilderEntry *entry = g_hash_table_lookup(builder->visible, &in);
    if (entry)
        return entry->holds && in.op != IR_CONSTANT ? ir_truth(builder, true) : entry->value;
    entry = append(builder, in);
    g_hash_table_add(builder->visible, entry);
    g_ptr_array_add(builder->stack, entry);
    return entry->value;
}

bool ir_is_constant(const IrBuilder *builder, IrValue value, int64_t integer) {
    const IrInstruction *in = ir_get(builder, value);
    return in->op == IR_CONSTANT && !dtype_info(in->type)->is_float && in->constant.integer == integer;
}

IrValue ir_constant(IrBuilder *builder, DType type, Scalar value) {
    IrInstruction in = instruction(IR_CONSTANT, type, 1, IR_NONE, IR_NONE);
    in.constant = value;
    return reuse_or_append(builder, in);
}

IrValue ir_index(IrBuilder *builder, int64_t value) {
    return ir_constant(builder, DTYPE_I64, (Scalar){.integer = value});
}

IrValue ir_size(IrBuilder *builder, Size size) {
    if (size_is_fixed(size))
        return ir_index(builder, size_value(size));
    IrInstruction in = instruction(IR_SIZE, DTYPE_I64, 1, IR_NONE, IR_NONE);
    in.size = size;
    return reuse_or_append(builder, in);
}

IrValue ir_truth(IrBuilder *builder, bool value) {
    return ir_constant(builder, DTYPE_BOOL, (Scalar){.integer = value});
}

IrValue ir_builtin(IrBuilder *builder, IrOp op, int lanes) {
    return reuse_or_append(builder, instruction(op, DTYPE_I64, lanes, IR_NONE, IR_NONE));
}

IrValue ir_splat(IrBuilder *builder, IrValue value, int lanes) {
    const IrInstruction *in = ir_get(builder, value);
    assert(in->lanes == 1 || in->lanes == lanes);
    return in->lanes == lanes
               ? value
               : reuse_or_append(builder, instruction(IR_SPLAT, in->type, lanes, value, IR_NONE));
}

static IrValue with_operands(IrBuilder *builder, IrInstruction in, int count, const IrValue args[]) {
    for (int i = 0; i < count; i++)
        in.lanes = MAX(in.lanes, ir_get(builder, args[i])->lanes);
    for (int i = 0; i < count; i++)
        in.args[i] = ir_splat(builder, args[i], in.lanes);
    return reuse_or_append(builder, in);
}

static IrValue apply(IrBuilder *builder, TeOp op, DType type, int count, const IrValue args[]) {
    IrInstruction in = instruction(IR_APPLY, type, 1, IR_NONE, IR_NONE);
    in.apply = op;
    return with_operands(builder, in, count, args);
}

IrValue ir_multiply_add(IrBuilder *builder, IrValue left, IrValue right, IrValue sum) {
    IrInstruction in = instruction(IR_MULTIPLY_ADD, ir_get(builder, sum)->type, 1, IR_NONE, IR_NONE);
    return with_operands(builder, in, 3, (IrValue[]){left, right, sum});
}

IrValue ir_cast(IrBuilder *builder, DType type, IrValue value) {
    const IrInstruction *in = ir_get(builder, value);
    if (in->type == type)
        return value;
    if (in->op == IR_CONSTANT)
        return ir_constant(builder, type, dtype_round(type, te_scalar_cast(in->type, type, in->constant)));
    return apply(builder, TE_CAST, type, 1, &value);
}

IrValue ir_bitcast(IrBuilder *builder, DType type, IrValue value) {
    return ir_get(builder, value)->type == type ? value : apply(builder, TE_BITCAST, type, 1, &value);
}

static IrValue fold(IrBuilder *builder, TeOp op, DType type, const IrInstruction *a, const IrInstruction *b) {
    return ir_constant(builder, type,
                       dtype_round(type, te_scalar_apply(op, a->type, a->constant, b->constant)));
}

IrValue ir_unary(IrBuilder *builder, TeOp op, IrValue value) {
    const IrInstruction *in = ir_get(builder, value);
    return in->op == IR_CONSTANT ? fold(builder, op, in->type, in, in)
                                 : apply(builder, op, in->type, 1, &value);
}

IrValue ir_binary(IrBuilder *builder, TeOp op, IrValue left, IrValue right) {
    const IrInstruction *a = ir_get(builder, left), *b = ir_get(builder, right);
    assert(a->type == b->type);
    DType type = te_op_info(op)->gives_bool ? DTYPE_BOOL : a->type;
    if (a->op == IR_CONSTANT && b->op == IR_CONSTANT)
        return fold(builder, op, type, a, b);
    if (op == TE_ADD || op == TE_OR || op == TE_MUL || op == TE_AND) {
        int neutral = op == TE_MUL || op == TE_AND;
        bool is_logic = op == TE_AND || op == TE_OR;
        if (ir_is_constant(builder, right, neutral) || (is_logic && ir_is_constant(builder, left, !neutral)))
            return left;
        if (ir_is_constant(builder, left, neutral) || (is_logic && ir_is_constant(builder, right, !neutral)))
            return right;
    }
    return apply(builder, op, type, 2, (IrValue[]){left, right});
}

IrValue ir_select(IrBuilder *builder, IrValue condition, IrValue yes, IrValue no) {
    if (ir_get(builder, condition)->op == IR_CONSTANT)
        return ir_is_constant(builder, condition, true) ? yes : no;

    /* A scalar load that is left out gives zero by itself. */
    const IrInstruction *load = ir_get(builder, yes), *other = ir_get(builder, no);
    if (load->op == IR_LOAD && load->args[1] == condition && load->lanes == 1 && other->op == IR_CONSTANT &&
        other->constant.integer == 0)
        return yes;
    return apply(builder, TE_SELECT, ir_get(builder, yes)->type, 3, (IrValue[]){condition, yes, no});
}

IrValue ir_reduce_to(IrBuilder *builder, TeOp reducer, IrValue value, int lanes) {
    IrInstruction in = instruction(IR_REDUCE, ir_get(builder, value)->type, lanes, value, IR_NONE);
    in.apply = reducer;
    return reuse_or_append(builder, in);
}

IrValue ir_reduce(IrBuilder *builder, TeOp reducer, IrValue value) {
    return ir_reduce_to(builder, reducer, value, 1);
}

IrValue ir_interleave(IrBuilder *builder, IrValue first, IrValue second, IrInterleave how) {
    const IrInstruction *like = ir_get(builder, first);
    IrInstruction in = instruction(IR_INTERLEAVE, like->type, like->lanes, first, second);
    in.interleave = how;
    return reuse_or_append(builder, in);
}

IrValue ir_dot(IrBuilder *builder, IrValue sum, const IrValue words[2], DotFactors factors, int terms) {
    IrInstruction in =
        instruction(IR_DOT, ir_get(builder, sum)->type, ir_get(builder, sum)->lanes, sum, IR_NONE);
    for (int side = 0; side < 2; side++)
        in.args[1 + side] = ir_splat(builder, words[side], in.lanes);
    in.dot = (IrDot){factors, terms};
    return append(builder, in)->value;
}

static IrInstruction memory_instruction(const IrBuilder *builder, IrOp op, IrAddress address,
                                        IrValue second) {
    DType type = dot_word_type(builder->signature.storages[address.storage].type, address.terms);
    IrInstruction in = instruction(op, type, address.lanes, address.index, second);
    in.access = (IrAccess){.offset = address.offset,
                           .stride = address.stride,
                           .storage = address.storage,
                           .active = address.active,
                           .fences_before = builder->fence_count};
    return in;
}

IrValue ir_load(IrBuilder *builder, IrAddress address, IrValue mask) {
    if (mask != IR_NONE)
        mask = ir_splat(builder, mask, address.lanes);
    return reuse_or_append(builder, memory_instruction(builder, IR_LOAD, address, mask));
}

void ir_store(IrBuilder *builder, IrAddress address, IrValue value) {
    append(builder, memory_instruction(builder, IR_STORE, address, ir_splat(builder, value, address.lanes)));
}

void ir_store_where(IrBuilder *builder, IrAddress address, IrValue value, IrValue mask) {
    IrInstruction in =
        memory_instruction(builder, IR_STORE, address, ir_splat(builder, value, address.lanes));
    in.args[2] = ir_is_constant(builder, mask, true) ? IR_NONE : mask;
    append(builder, in);
}

void ir_prefetch(IrBuilder *builder, IrAddress address) {
    reuse_or_append(builder, memory_instruction(builder, IR_PREFETCH, address, IR_NONE));
}

IrValue ir_variable(IrBuilder *builder, DType type, int lanes) {
    return append(builder, instruction(IR_VARIABLE, type, lanes, IR_NONE, IR_NONE))->value;
}

IrValue ir_read(IrBuilder *builder, IrValue variable) {
    const IrInstruction *in = ir_get(builder, variable);
    return append(builder, instruction(IR_READ, in->type, in->lanes, variable, IR_NONE))->value;
}

static BuilderEntry *statement(IrBuilder *builder, IrOp op, IrValue first, IrValue second) {
    return append(builder, instruction(op, DTYPE_I64, 1, first, second));
}

void ir_matrix_shapes(IrBuilder *builder, const MatrixShape shapes[MATRIX_REGISTERS]) {
    IrInstruction *in = &statement(builder, IR_MATRIX_SHAPES, IR_NONE, IR_NONE)->instruction;
    memcpy(in->matrix_shapes, shapes, sizeof in->matrix_shapes);
}

void ir_matrix_transfer(IrBuilder *builder, IrOp op, int number, IrAddress address) {
    if (op == IR_MATRIX_ZERO) {
        statement(builder, op, IR_NONE, IR_NONE)->instruction.matrix_register = number;
        return;
    }

    address.lanes = address.active = address.terms = 1;
    IrInstruction in = memory_instruction(builder, op, address, IR_NONE);
    in.access.matrix_register = number;
    append(builder, in);
}

void ir_matrix_dot(IrBuilder *builder, const int registers[3], const DType types[2]) {
    statement(builder, IR_MATRIX_DOT, IR_NONE, IR_NONE)->instruction.matrix_dot =
        (IrMatrixDot){{types[0], types[1]}, {registers[0], registers[1], registers[2]}};
}

void ir_matrix_release(IrBuilder *builder) {
    statement(builder, IR_MATRIX_RELEASE, IR_NONE, IR_NONE);
}

void ir_write(IrBuilder *builder, IrValue variable, IrValue value) {
    statement(builder, IR_WRITE, variable, ir_splat(builder, value, ir_get(builder, variable)->lanes));
}

void ir_fence(IrBuilder *builder) {
    builder->fence_count++;
    statement(builder, IR_FENCE, IR_NONE, IR_NONE);
}

IrValue ir_accumulate(IrBuilder *builder, IrValue a, IrValue b, IrValue sum) {
    const IrInstruction *total = ir_get(builder, sum);
    a = ir_splat(builder, a, total->lanes);
    IrInstruction in =
        instruction(IR_ACCUMULATE, total->type, total->lanes, a, ir_splat(builder, b, total->lanes));
    in.args[2] = sum;
    return append(builder, in)->value;
}

void ir_fail(IrBuilder *builder, IrValue condition) {
    reuse_or_append(builder, instruction(IR_FAIL, DTYPE_BOOL, 1, condition, IR_NONE));
}

void ir_barrier(IrBuilder *builder) {
    statement(builder, IR_BARRIER, IR_NONE, IR_NONE);
}

IrValue ir_loop(IrBuilder *builder, IrValue begin, IrValue end) {
    BuilderEntry *entry = statement(builder, IR_LOOP, begin, end);
    g_ptr_array_add(builder->stack, entry);
    return entry->value;
}

IrValue ir_pieces(IrBuilder *builder, IrValue is_shared) {
    BuilderEntry *entry = statement(builder, IR_PIECES, is_shared, IR_NONE);
    g_ptr_array_add(builder->stack, entry);
    return entry->value;
}

void ir_if(IrBuilder *builder, IrValue condition) {
    g_ptr_array_add(builder->stack, statement(builder, IR_IF, condition, IR_NONE));
    entry_of(builder, condition)->holds = true;
}

static void leave_block(IrBuilder *builder) {
    for (;;) {
        const BuilderEntry *entry = g_ptr_array_steal_index(builder->stack, builder->stack->len - 1);
        IrOp op = entry->instruction.op;
        if (op == IR_IF)
            entry_of(builder, entry->instruction.args[0])->holds = false;
        if (ir_opens_block(op))
            return;
        g_hash_table_remove(builder->visible, entry);
    }
}

void ir_else(IrBuilder *builder) {
    leave_block(builder);
    g_ptr_array_add(builder->stack, statement(builder, IR_ELSE, IR_NONE, IR_NONE));
}

void ir_end(IrBuilder *builder) {
    leave_block(builder);
    statement(builder, IR_END, IR_NONE, IR_NONE);
}
