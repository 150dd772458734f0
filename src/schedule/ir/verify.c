/* The loop IR's verifier. LLVM's own would catch some of these faults, but it cannot tell signed from
 * unsigned, knows nothing of storages, threads or matrix registers, and names no instruction of ours. */
#include "schedule/ir/ir.h"

/* What the verifier knows of an instruction that it has passed. */
typedef struct {
    IrValue block;  /* the loop or the branch that encloses it, or IR_NONE */
    bool is_closed; /* of one of those three: the block that it opened has ended */
} InstructionScope;

typedef struct {
    const IrFunction *function;
    InstructionScope *scopes; /* by instruction */
    IrValue block;            /* the innermost open one, or IR_NONE */
    int fence_count;
    const MatrixShape *shapes; /* of the matrix registers; null while they are not in use */
} IrVerifier;

static const IrInstruction *operand(const IrVerifier *verifier, const IrInstruction *in, int position) {
    return &verifier->function->instructions[in->args[position]];
}

static bool is_type(DType type) {
    return (unsigned)type < DTYPE_COUNT;
}

/* A loop's counter belongs to the loop's own block. */
static bool is_visible(const IrVerifier *verifier, IrValue value) {
    bool is_counter = ir_is_loop(verifier->function->instructions[value].op);
    IrValue block = is_counter ? value : verifier->scopes[value].block;
    return block == IR_NONE || !verifier->scopes[block].is_closed;
}

static tn_status check_operands(const IrVerifier *verifier, IrValue value, Error *err) {
    const IrInstruction *in = &verifier->function->instructions[value];
    const IrOpInfo *info = ir_op_info(in->op);
    for (int i = 0; i < IR_MAX_ARGS; i++) {
        IrValue arg = in->args[i];
        if (arg == IR_NONE && i < info->min_args)
            return error_set(err, "operand %d is missing", i);
        if (arg == IR_NONE)
            continue;
        if (i >= info->max_args || (i > 0 && in->args[i - 1] == IR_NONE))
            return error_set(err, "operand %d is one too many", i);
        if (arg < 0 || arg >= value)
            return error_set(err, "it uses %%%d, which is not defined before it", arg);

        IrOp source = operand(verifier, in, i)->op;
        if (!ir_op_info(source)->has_value)
            return error_set(err, "it uses %%%d, which has no value", arg);
        if (!is_visible(verifier, arg))
            return error_set(err, "it uses %%%d, whose block has ended", arg);
        bool needs_variable = i == 0 && (in->op == IR_READ || in->op == IR_WRITE);
        if (needs_variable != (source == IR_VARIABLE))
            return error_set(err, "%%%d is %s", arg,
                             needs_variable ? "not a variable" : "a variable, and must be read first");
    }
    return TN_OK;
}

static tn_status expect_result(const IrInstruction *in, DType type, int lanes, Error *err) {
    if (in->type != type || in->lanes != lanes)
        return error_set(err, "it is %sx%d, and must be %sx%d", dtype_info(in->type)->name, in->lanes,
                         dtype_info(type)->name, lanes);
    return TN_OK;
}

static tn_status expect_operand(const IrVerifier *verifier, const IrInstruction *in, int position, DType type,
                                int lanes, Error *err) {
    if (expect_result(operand(verifier, in, position), type, lanes, err) != TN_OK)
        return error_context(err, "operand %d", position);
    return TN_OK;
}

/* Whether `op` is an operation on values, and takes values of this type. */
static bool can_apply(TeOp op, DType type) {
    return (unsigned)op < TE_OP_COUNT && op != TE_LITERAL && op != TE_AXIS && op != TE_SIZE &&
           op != TE_LOAD && te_takes(te_op_info(op)->takes, type);
}

static tn_status check_apply(const IrVerifier *verifier, const IrInstruction *in, Error *err) {
    DType type = in->apply == TE_SELECT ? in->type : operand(verifier, in, 0)->type;
    if (!can_apply(in->apply, type))
        return error_set(err, "its operation does not take %s", dtype_info(type)->name);

    const TeOpInfo *info = te_op_info(in->apply);
    for (int i = 0; i < IR_MAX_ARGS; i++) {
        if ((in->args[i] != IR_NONE) != (i < info->arity))
            return error_set(err, "its operation takes %d operands", info->arity);
        bool is_condition = in->apply == TE_SELECT && i == 0;
        if (i < info->arity)
            TRY(expect_operand(verifier, in, i, is_condition ? DTYPE_BOOL : type, in->lanes, err));
    }

    if (in->apply == TE_BITCAST && !te_can_bitcast(type, in->type))
        return error_set(err, "the bits of %s are no %s", dtype_info(type)->name, dtype_info(in->type)->name);
    if (in->apply == TE_CAST || in->apply == TE_BITCAST)
        return TN_OK;
    return expect_result(in, info->gives_bool ? DTYPE_BOOL : type, in->lanes, err);
}

static tn_status check_reduce(const IrVerifier *verifier, const IrInstruction *in, Error *err) {
    DType type = operand(verifier, in, 0)->type;
    if (!can_apply(in->apply, type) || te_op_info(in->apply)->arity != 2 ||
        (te_op_info(in->apply)->gives_bool && type != DTYPE_BOOL))
        return error_set(err, "its operation cannot fold lanes of %s", dtype_info(type)->name);
    return expect_result(in, type, MIN(in->lanes, MAX(operand(verifier, in, 0)->lanes, 1)), err);
}

static tn_status check_interleave(const IrVerifier *verifier, const IrInstruction *in, Error *err) {
    int run = in->interleave.run;
    if (run < 1 || in->lanes % (2 * run) != 0)
        return error_set(err, "its lanes are no whole number of pairs of runs");
    TRY(expect_operand(verifier, in, 0, in->type, in->lanes, err));
    return expect_operand(verifier, in, 1, in->type, in->lanes, err);
}

static tn_status check_multiply_add(const IrVerifier *verifier, const IrInstruction *in, Error *err) {
    if (!te_takes(TE_TAKES_FLOAT, in->type))
        return error_set(err, "it does not take %s", dtype_info(in->type)->name);
    for (int i = 0; i < 3; i++)
        TRY(expect_operand(verifier, in, i, in->type, in->lanes, err));
    return TN_OK;
}

/* Products of bf16 are summed in f32, and products of integers of 8 or 16 bits in i32. */
static tn_status check_factors(const DType factors[2], int terms, Error *err) {
    for (int side = 0; side < 2; side++) {
        DType type = factors[side];
        bool is_narrow = is_type(type) && dtype_info(type)->bytes < DOT_WORD_BYTES &&
                         (type == DTYPE_BF16 || te_takes(TE_TAKES_INTEGER, type));
        if (!is_narrow || (type == DTYPE_BF16) != (factors[0] == DTYPE_BF16))
            return error_set(err, "its factors must both be bf16, or both integers of 8 or 16 bits");
        if ((terms != 1 && terms != 2 && terms != 4) || terms * dtype_info(type)->bytes > DOT_WORD_BYTES)
            return error_set(err, "%d terms of %s make no word", terms, dtype_info(type)->name);
    }
    return TN_OK;
}

static tn_status check_dot(const IrVerifier *verifier, const IrInstruction *in, Error *err) {
    IrDot own = in->dot, *dot = &own;
    if (own.terms == DOT_SQUARE_TERMS && in->lanes >= DOT_MIN_LANES && in->type == DTYPE_I32)
        own.terms = DOT_WORD_BYTES;
    TRY(check_factors(dot->factors.types, dot->terms, err));
    bool may_pair = dot->terms == DOT_WORD_BYTES && in->lanes >= DOT_MIN_LANES &&
                    dot_can_pair(dot->factors, &(DotChoice){0});
    if (!may_pair || in->type != DTYPE_U32)
        TRY(expect_result(in, dot->factors.types[0] == DTYPE_BF16 ? DTYPE_F32 : DTYPE_I32, in->lanes, err));
    TRY(expect_operand(verifier, in, 0, in->type, in->lanes, err));
    for (int side = 0; side < 2; side++)
        TRY(expect_operand(verifier, in, 1 + side, dot_word_type(dot->factors.types[side], dot->terms),
                           in->lanes, err));
    return TN_OK;
}

/* The caller may pass null for an argument that KernelInfo does not list, and each function has only its own
 * scratch memory. */
static bool can_reach(const IrSignature *signature, const Storage *storage) {
    const KernelInfo *info = signature->info;
    if (storage->kind == MEMORY_ARGUMENT)
        return (signature->is_prepare ? info->prepares_argument
                                      : info->uses_argument)[storage->argument.position];
    if (storage->kind == MEMORY_TABLE || storage->kind == MEMORY_PREPARED)
        return true;
    return signature->is_prepare == (storage->kind == MEMORY_PREPARING);
}

static bool can_write(const IrSignature *signature, const Storage *storage) {
    if (storage->kind == MEMORY_ARGUMENT)
        return storage->argument.is_output;
    return storage->kind == MEMORY_PREPARED ? signature->is_prepare : storage->kind != MEMORY_TABLE;
}

static tn_status check_storage(const IrSignature *signature, const IrInstruction *in, Error *err) {
    if (in->access.storage < 0 || in->access.storage >= signature->storage_count)
        return error_set(err, "there is no storage %d", in->access.storage);

    const Storage *storage = &signature->storages[in->access.storage];
    if (!can_reach(signature, storage))
        return error_set(err, "%s is not passed to this function", storage->name);
    if ((in->op == IR_STORE || in->op == IR_MATRIX_STORE) && !can_write(signature, storage))
        return error_set(err, "%s is read-only", storage->name);

    bool is_word = (in->type == DTYPE_U16 || in->type == DTYPE_U32) &&
                   dtype_info(in->type)->bytes > dtype_info(storage->type)->bytes;
    if (in->type != storage->type && !is_word)
        return error_set(err, "%s holds %s, not %s", storage->name, dtype_info(storage->type)->name,
                         dtype_info(in->type)->name);
    return TN_OK;
}

static tn_status check_access(const IrVerifier *verifier, const IrInstruction *in, Error *err) {
    TRY(check_storage(&verifier->function->signature, in, err));
    if (in->access.active < 1 || in->access.active > in->lanes)
        return error_set(err, "%d of its %d lanes are active", in->access.active, in->lanes);
    if (in->access.fences_before != verifier->fence_count)
        return error_set(err, "it follows %d fences, not %d", verifier->fence_count,
                         in->access.fences_before);

    TRY(expect_operand(verifier, in, 0, DTYPE_I64, operand(verifier, in, 0)->lanes == 1 ? 1 : in->lanes,
                       err));
    if (in->args[2] != IR_NONE)
        TRY(expect_operand(verifier, in, 2, DTYPE_BOOL, in->lanes, err));
    if (in->args[1] == IR_NONE)
        return TN_OK;
    return expect_operand(verifier, in, 1, in->op == IR_LOAD ? DTYPE_BOOL : in->type, in->lanes, err);
}

static tn_status check_matrix_register(const IrVerifier *verifier, int number, Error *err) {
    if (number < 0 || number >= MATRIX_REGISTERS)
        return error_set(err, "there is no matrix register %d", number);
    return verifier->shapes ? TN_OK : error_set(err, "the matrix registers have no shapes");
}

static tn_status check_matrix_dot(const IrVerifier *verifier, const IrMatrixDot *dot, Error *err) {
    const int *numbers = dot->registers;
    TRY(check_factors(dot->factors, 1, err));
    for (int r = 0; r < 3; r++) {
        TRY(check_matrix_register(verifier, numbers[r], err));
        if (numbers[r] == numbers[(r + 1) % 3])
            return error_set(err, "it names m%d twice", numbers[r]);
    }

    MatrixShape sums = verifier->shapes[numbers[0]], left = verifier->shapes[numbers[1]],
                right = verifier->shapes[numbers[2]];
    if (sums.rows != left.rows || left.words != right.rows || sums.words != right.words)
        return error_set(err, "%dx%d is not the product of %dx%d and %dx%d", sums.rows, sums.words, left.rows,
                         left.words, right.rows, right.words);
    return TN_OK;
}

/* Lowering sets the shapes at the start of each tile, in a branch that is skipped if they are set already. So
 * the latest shapes in the text are the ones in force. */
static tn_status set_matrix_shapes(IrVerifier *verifier, const MatrixShape shapes[], Error *err) {
    for (int r = 0; r < MATRIX_REGISTERS; r++)
        if (MIN(shapes[r].rows, shapes[r].words) < 1 || MAX(shapes[r].rows, shapes[r].words) > MATRIX_SIDE)
            return error_set(err, "m%d cannot be %dx%d", r, shapes[r].rows, shapes[r].words);
    verifier->shapes = shapes;
    return TN_OK;
}

/* Threads take different paths through the loops and branches, and all of them must arrive here. */
static tn_status expect_outermost(const IrVerifier *verifier, Error *err) {
    if (verifier->block != IR_NONE)
        return error_set(err, "it is inside %%%d, where not every thread may reach it", verifier->block);
    return TN_OK;
}

static tn_status close_block(IrVerifier *verifier, IrOp closer, Error *err) {
    IrValue block = verifier->block;
    if (closer == IR_ELSE && (block == IR_NONE || verifier->function->instructions[block].op != IR_IF))
        return error_set(err, "it follows no if");
    if (block == IR_NONE)
        return error_set(err, "no block is open");

    verifier->scopes[block].is_closed = true;
    verifier->block = verifier->scopes[block].block;
    return TN_OK;
}

/* The rules of each operation, once its operands are known to exist. */
static tn_status check_operation(IrVerifier *verifier, const IrInstruction *in, Error *err) {
    switch (in->op) {
    case IR_CONSTANT: return expect_result(in, in->type, 1, err);
    case IR_LANE_INDICES: return expect_result(in, DTYPE_I64, in->lanes, err);
    case IR_SIZE:
    case IR_THREAD:
    case IR_THREAD_COUNT: return expect_result(in, DTYPE_I64, 1, err);
    case IR_SPLAT: return expect_operand(verifier, in, 0, in->type, 1, err);
    case IR_APPLY: return check_apply(verifier, in, err);
    case IR_REDUCE: return check_reduce(verifier, in, err);
    case IR_INTERLEAVE: return check_interleave(verifier, in, err);
    case IR_ACCUMULATE:
    case IR_MULTIPLY_ADD: return check_multiply_add(verifier, in, err);
    case IR_DOT: return check_dot(verifier, in, err);
    case IR_LOAD:
    case IR_STORE:
    case IR_PREFETCH: return check_access(verifier, in, err);
    case IR_MATRIX_LOAD:
    case IR_MATRIX_STORE:
        TRY(check_matrix_register(verifier, in->access.matrix_register, err));
        return check_access(verifier, in, err);
    case IR_MATRIX_ZERO: return check_matrix_register(verifier, in->matrix_register, err);
    case IR_MATRIX_DOT: return check_matrix_dot(verifier, &in->matrix_dot, err);
    case IR_MATRIX_SHAPES: return set_matrix_shapes(verifier, in->matrix_shapes, err);
    case IR_MATRIX_RELEASE: verifier->shapes = NULL; return expect_outermost(verifier, err);
    case IR_READ: return expect_operand(verifier, in, 0, in->type, in->lanes, err);
    case IR_WRITE:
        return expect_operand(verifier, in, 1, operand(verifier, in, 0)->type,
                              operand(verifier, in, 0)->lanes, err);
    case IR_FENCE: verifier->fence_count++; return TN_OK;
    case IR_FAIL: return expect_operand(verifier, in, 0, DTYPE_BOOL, operand(verifier, in, 0)->lanes, err);
    case IR_BARRIER: return expect_outermost(verifier, err);
    case IR_LOOP:
        TRY(expect_operand(verifier, in, 0, DTYPE_I64, 1, err));
        TRY(expect_operand(verifier, in, 1, DTYPE_I64, 1, err));
        return expect_result(in, DTYPE_I64, 1, err);
    case IR_PIECES:
        TRY(expect_outermost(verifier, err));
        TRY(expect_operand(verifier, in, 0, DTYPE_BOOL, 1, err));
        return expect_result(in, DTYPE_I64, 1, err);
    case IR_IF: return expect_operand(verifier, in, 0, DTYPE_BOOL, 1, err);
    case IR_ELSE:
    case IR_END: return close_block(verifier, in->op, err);
    case IR_VARIABLE:
    case IR_OP_COUNT: break;
    }
    return TN_OK;
}

static tn_status check_instruction(IrVerifier *verifier, IrValue value, Error *err) {
    const IrInstruction *in = &verifier->function->instructions[value];
    if (!is_type(in->type))
        return error_set(err, "it has no type");
    if (in->lanes < 1 || in->lanes > IR_MAX_LANES || (in->lanes & (in->lanes - 1)) != 0)
        return error_set(err, "its %d lanes are no power of two up to %d", in->lanes, IR_MAX_LANES);
    TRY(check_operands(verifier, value, err));
    TRY(check_operation(verifier, in, err));

    verifier->scopes[value].block = verifier->block;
    if (ir_opens_block(in->op))
        verifier->block = value;
    return TN_OK;
}

tn_status ir_verify(const IrFunction *function, Error *err) {
    g_autofree InstructionScope *scopes = g_new0(InstructionScope, function->count);
    IrVerifier verifier = {.function = function, .scopes = scopes, .block = IR_NONE};
    for (IrValue value = 0; value < function->count; value++) {
        IrOp op = function->instructions[value].op;
        if ((unsigned)op >= IR_OP_COUNT)
            return error_set(err, "instruction %%%d has no operation", value);
        if (check_instruction(&verifier, value, err) != TN_OK)
            return error_context(err, "instruction %%%d (%s)", value, ir_op_info(op)->name);
    }

    if (verifier.block != IR_NONE)
        return error_set(err, "instruction %%%d (%s): its block has no end", verifier.block,
                         ir_op_info(function->instructions[verifier.block].op)->name);
    return verifier.shapes ? error_set(err, "the matrix registers are never released") : TN_OK;
}
