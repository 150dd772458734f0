/* A function's frame and its control flow: one LLVM construct for each instruction of the loop IR. */
#include "codegen/emitter.h"
#include "runtime/kernel.h"

#include <string.h>

/* An open loop or branch. */
typedef struct {
    IrValue opener;
    LLVMBasicBlockRef body, exit;
} OpenBlock;

typedef struct {
    const Emitter *emitter;
    LLVMBuilderRef builder;
    const IrFunction *ir;
    LLVMValueRef function;
    LLVMValueRef failed;              /* a variable: whether an index was out of range */
    LLVMValueRef *values;             /* by IrValue */
    LLVMValueRef *bases, *alias_tags; /* by storage */
    GArray *blocks;
    bool accumulates; /* it has an IR_ACCUMULATE */
} Frame;

static LLVMTypeRef pointer_type(const Frame *frame) {
    return LLVMPointerTypeInContext(frame->emitter->context, 0);
}

static LLVMValueRef index_constant(const Frame *frame, size_t value) {
    return emit_constant(frame->emitter, DTYPE_I64, 1, (Scalar){.integer = (int64_t)value});
}

static LLVMValueRef integer_parameter(const Frame *frame, int parameter) {
    return emit_cast(frame->emitter, DTYPE_I32, DTYPE_I64, LLVMGetParam(frame->function, parameter));
}

static LLVMValueRef advance(const Frame *frame, LLVMValueRef pointer, LLVMValueRef bytes) {
    return LLVMBuildGEP2(frame->builder, emit_type(frame->emitter, DTYPE_U8, 1), pointer, &bytes, 1, "");
}

static LLVMValueRef argument(const Frame *frame, int index) {
    LLVMValueRef slot = index_constant(frame, index);
    slot = LLVMBuildGEP2(frame->builder, pointer_type(frame), LLVMGetParam(frame->function, PARAMETER_ARGS),
                         &slot, 1, "");
    return LLVMBuildLoad2(frame->builder, pointer_type(frame), slot, "");
}

static LLVMValueRef storage_base(const Frame *frame, const Storage *storage) {
    if (storage->kind == MEMORY_ARGUMENT)
        return argument(frame, storage->argument.position);
    if (storage->kind == MEMORY_TABLE)
        return emit_table(frame->emitter, storage->table,
                          (size_t)size_value(storage->elements) * dtype_info(storage->type)->bytes);
    if (frame->ir->signature.is_prepare && (storage->kind == MEMORY_SHARED || storage->kind == MEMORY_THREAD))
        return NULL; /* where these lie depends on sizes, which `prepare` does not get */

    LLVMValueRef start = storage->kind == MEMORY_PREPARED
                             ? argument(frame, frame->ir->signature.prepared_argument)
                             : LLVMGetParam(frame->function, PARAMETER_SCRATCH);
    if (storage->kind == MEMORY_THREAD) {
        const KernelInfo *info = frame->ir->signature.info;
        LLVMValueRef others =
            LLVMBuildMul(frame->builder, integer_parameter(frame, PARAMETER_THREAD),
                         emit_size(frame->emitter, frame->function, info->thread_scratch_bytes), "");
        start = advance(frame, advance(frame, start, others),
                        emit_size(frame->emitter, frame->function, info->shared_scratch_bytes));
    }
    return advance(frame, start, emit_size(frame->emitter, frame->function, storage->offset));
}

/* Each storage gets a type of its own for LLVM's type-based alias analysis. */
static LLVMValueRef alias_tag(const Frame *frame, int storage) {
    LLVMContextRef context = frame->emitter->context;
    g_autofree char *name = g_strdup_printf("storage %d", storage);
    LLVMMetadataRef zero = LLVMValueAsMetadata(index_constant(frame, 0));
    LLVMMetadataRef root =
        LLVMMDNodeInContext2(context, (LLVMMetadataRef[]){LLVMMDStringInContext2(context, "memory", 6)}, 1);
    LLVMMetadataRef type = LLVMMDNodeInContext2(
        context, (LLVMMetadataRef[]){LLVMMDStringInContext2(context, name, strlen(name)), root, zero}, 3);
    return LLVMMetadataAsValue(context,
                               LLVMMDNodeInContext2(context, (LLVMMetadataRef[]){type, type, zero}, 3));
}

static LLVMBasicBlockRef new_block(const Frame *frame) {
    return LLVMCreateBasicBlockInContext(frame->emitter->context, "");
}

static void enter_block(const Frame *frame, LLVMBasicBlockRef block) {
    LLVMAppendExistingBasicBlock(frame->function, block);
    LLVMPositionBuilderAtEnd(frame->builder, block);
}

static void open_block(const Frame *frame, IrValue opener, LLVMValueRef condition) {
    OpenBlock block = {opener, new_block(frame), new_block(frame)};
    LLVMBuildCondBr(frame->builder, condition, block.body, block.exit);
    enter_block(frame, block.body);
    g_array_append_val(frame->blocks, block);
}

/* A loop is tested before it starts and at the end of each pass, the form that LLVM's later passes want. */
static LLVMValueRef open_loop(const Frame *frame, IrValue opener, LLVMValueRef begin, LLVMValueRef end) {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(frame->builder);
    open_block(frame, opener, LLVMBuildICmp(frame->builder, LLVMIntSLT, begin, end, ""));
    LLVMValueRef counter = LLVMBuildPhi(frame->builder, LLVMTypeOf(begin), "");
    LLVMAddIncoming(counter, &begin, &before, 1);
    return counter;
}

static LLVMValueRef open_pieces(const Frame *frame, IrValue opener, LLVMValueRef is_shared) {
    LLVMValueRef first = emit_pieces(frame->emitter, frame->function, is_shared, true);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(frame->builder);
    open_block(frame, opener, LLVMBuildIsNotNull(frame->builder, first, ""));
    LLVMValueRef pieces = LLVMBuildPhi(frame->builder, LLVMTypeOf(first), "");
    LLVMAddIncoming(pieces, &first, &before, 1);
    return pieces;
}

static void open_else(const Frame *frame) {
    OpenBlock *block = &g_array_index(frame->blocks, OpenBlock, frame->blocks->len - 1);
    LLVMBasicBlockRef otherwise = block->exit;
    block->exit = new_block(frame);
    LLVMBuildBr(frame->builder, block->exit);
    enter_block(frame, otherwise);
}

static void close_block(const Frame *frame) {
    OpenBlock block = g_array_index(frame->blocks, OpenBlock, frame->blocks->len - 1);
    g_array_set_size(frame->blocks, frame->blocks->len - 1);
    const IrInstruction *opener = block.opener == IR_NONE ? NULL : &frame->ir->instructions[block.opener];
    if (opener) {
        LLVMValueRef counter = frame->values[block.opener];
        bool counts = opener->op == IR_LOOP;
        LLVMValueRef next =
            counts ? LLVMBuildNSWAdd(frame->builder, counter, index_constant(frame, 1), "")
                   : emit_pieces(frame->emitter, frame->function, frame->values[opener->args[0]], false);
        LLVMAddIncoming(counter, &next, (LLVMBasicBlockRef[]){LLVMGetInsertBlock(frame->builder)}, 1);
        LLVMValueRef end = counts ? frame->values[opener->args[1]] : index_constant(frame, 0);
        LLVMBuildCondBr(frame->builder, LLVMBuildICmp(frame->builder, LLVMIntNE, next, end, ""), block.body,
                        block.exit);
    } else {
        LLVMBuildBr(frame->builder, block.exit);
    }
    enter_block(frame, block.exit);
}

static void emit_fence(const Frame *frame) {
    static const char CLOBBERS[] = "~{memory}";
    LLVMTypeRef signature = LLVMFunctionType(LLVMVoidTypeInContext(frame->emitter->context), NULL, 0, false);
    LLVMValueRef nothing = LLVMGetInlineAsm(signature, "", 0, CLOBBERS, strlen(CLOBBERS), true, false,
                                            LLVMInlineAsmDialectATT, false);
    LLVMBuildCall2(frame->builder, signature, nothing, NULL, 0, "");
}

static void emit_failure(const Frame *frame, LLVMValueRef condition) {
    LLVMValueRef any = emit_reduction(frame->emitter, TE_OR, DTYPE_BOOL, condition, 1);
    LLVMValueRef earlier = LLVMBuildLoad2(frame->builder, LLVMTypeOf(any), frame->failed, "");
    LLVMBuildStore(frame->builder, LLVMBuildOr(frame->builder, earlier, any, ""), frame->failed);
}

static LLVMValueRef emit_splat(const Frame *frame, const IrInstruction *in, LLVMValueRef scalar) {
    LLVMValueRef nothing = LLVMGetPoison(emit_type(frame->emitter, in->type, in->lanes));
    LLVMValueRef first =
        LLVMBuildInsertElement(frame->builder, nothing, scalar, index_constant(frame, 0), "");
    return LLVMBuildShuffleVector(frame->builder, first, nothing,
                                  emit_ramp(frame->emitter, DTYPE_I32, in->lanes, 0, 0), "");
}

static LLVMValueRef emit_apply(const Frame *frame, const IrInstruction *in, LLVMValueRef args[]) {
    DType operands = frame->ir->instructions[in->args[0]].type;
    if (in->apply == TE_SELECT)
        return LLVMBuildSelect(frame->builder, args[0], args[1], args[2], "");
    LLVMValueRef joined = emit_idiom(&(Emitted){frame->emitter, frame->ir->instructions, frame->values}, in);
    if (joined)
        return joined;
    if (in->apply == TE_CAST)
        return emit_cast(frame->emitter, operands, in->type, args[0]);
    if (in->apply == TE_BITCAST)
        return LLVMBuildBitCast(frame->builder, args[0], emit_type(frame->emitter, in->type, in->lanes), "");
    return emit_operation(frame->emitter, in->apply, operands, args[0], args[1]);
}

static LLVMValueRef emit_instruction(const Frame *frame, IrValue value) {
    const Emitter *emitter = frame->emitter;
    const IrInstruction *in = &frame->ir->instructions[value];
    LLVMValueRef args[IR_MAX_ARGS];
    for (int i = 0; i < IR_MAX_ARGS; i++)
        args[i] = in->args[i] == IR_NONE ? NULL : frame->values[in->args[i]];
    MemoryAccess access = {0};
    if (ir_is_access(in->op)) {
        int storage = in->access.storage;
        access = (MemoryAccess){in,
                                frame->ir->signature.storages[storage].type,
                                frame->bases[storage],
                                args[0],
                                frame->alias_tags[storage],
                                frame->accumulates && in->op == IR_LOAD};
    }

    switch (in->op) {
    case IR_CONSTANT: return emit_constant(emitter, in->type, 1, in->constant);
    case IR_LANE_INDICES: return emit_ramp(emitter, DTYPE_I64, in->lanes, 0, 1);
    case IR_THREAD: return integer_parameter(frame, PARAMETER_THREAD);
    case IR_THREAD_COUNT: return integer_parameter(frame, PARAMETER_THREADS);
    case IR_SPLAT: return emit_splat(frame, in, args[0]);
    case IR_APPLY: return emit_apply(frame, in, args);
    case IR_REDUCE: return emit_reduction(emitter, in->apply, in->type, args[0], in->lanes);
    case IR_INTERLEAVE: return emit_interleave(emitter, in, args);
    case IR_MULTIPLY_ADD: return emit_multiply_add(emitter, in->type, args[0], args[1], args[2]);
    case IR_ACCUMULATE:
        return emit_accumulation(&(Emitted){emitter, frame->ir->instructions, frame->values}, in);
    case IR_DOT: return emit_dot(emitter, in, args);
    case IR_LOAD: return emit_load(emitter, &access, args[1]);
    case IR_SIZE:
    case IR_VARIABLE: return frame->values[value];
    case IR_READ: return LLVMBuildLoad2(frame->builder, emit_type(emitter, in->type, in->lanes), args[0], "");
    case IR_WRITE: return LLVMBuildStore(frame->builder, args[1], args[0]);
    case IR_LOOP: return open_loop(frame, value, args[0], args[1]);
    case IR_PIECES: return open_pieces(frame, value, args[0]);
    case IR_STORE: emit_store(emitter, &access, args[1], args[2]); break;
    case IR_PREFETCH: emit_prefetch(emitter, &access); break;
    case IR_MATRIX_LOAD:
    case IR_MATRIX_STORE: emit_matrix_access(emitter, &access); break;
    case IR_MATRIX_ZERO:
    case IR_MATRIX_DOT:
    case IR_MATRIX_SHAPES:
    case IR_MATRIX_RELEASE: emit_matrix_instruction(emitter, in); break;
    case IR_FENCE: emit_fence(frame); break;
    case IR_FAIL: emit_failure(frame, args[0]); break;
    case IR_BARRIER: emit_barrier(emitter, frame->function); break;
    case IR_IF: open_block(frame, IR_NONE, args[0]); break;
    case IR_ELSE: open_else(frame); break;
    case IR_END: close_block(frame); break;
    case IR_OP_COUNT: break;
    }
    return NULL;
}

/* Variables come first in the entry block, where LLVM turns them into registers. */
static void emit_entry(Frame *frame) {
    const IrFunction *ir = frame->ir;
    enter_block(frame, new_block(frame));
    for (IrValue value = 0; value < ir->count; value++) {
        const IrInstruction *in = &ir->instructions[value];
        frame->accumulates |= in->op == IR_ACCUMULATE && frame->emitter->dialect.accumulated_bytes > 0;
        if (in->op == IR_VARIABLE)
            frame->values[value] =
                LLVMBuildAlloca(frame->builder, emit_type(frame->emitter, in->type, in->lanes), "");
    }
    LLVMTypeRef flag = emit_type(frame->emitter, DTYPE_BOOL, 1);
    frame->failed = LLVMBuildAlloca(frame->builder, flag, "");
    LLVMBuildStore(frame->builder, LLVMConstNull(flag), frame->failed);
    for (int s = 0; s < ir->signature.storage_count; s++) {
        frame->bases[s] = storage_base(frame, &ir->signature.storages[s]);
        frame->alias_tags[s] = alias_tag(frame, s);
    }

    for (IrValue value = 0; value < ir->count; value++)
        if (ir->instructions[value].op == IR_SIZE)
            frame->values[value] = emit_size(frame->emitter, frame->function, ir->instructions[value].size);
    emit_requirements(frame->emitter, frame->function, &ir->signature);
}

LLVMValueRef emit_kernel_declaration(const Emitter *emitter, const char *symbol) {
    LLVMTypeRef pointer = LLVMPointerTypeInContext(emitter->context, 0),
                integer = emit_type(emitter, DTYPE_I32, 1);
    LLVMTypeRef parameters[PARAMETER_COUNT] = {pointer, pointer, integer, integer, pointer, pointer};
    return LLVMAddFunction(emitter->module, symbol,
                           LLVMFunctionType(integer, parameters, PARAMETER_COUNT, false));
}

LLVMValueRef emit_function(const Emitter *emitter, const IrFunction *function, const char *symbol) {
    _Static_assert(TUNED_KERNEL_OK == 0 && TUNED_KERNEL_INDEX_OUT_OF_RANGE == 1, "the status is a flag");
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(OpenBlock));
    Frame frame = {.emitter = emitter,
                   .builder = emitter->builder,
                   .ir = function,
                   .values = ARENA_NEW(arena, LLVMValueRef, function->count),
                   .bases = ARENA_NEW(arena, LLVMValueRef, function->signature.storage_count),
                   .alias_tags = ARENA_NEW(arena, LLVMValueRef, function->signature.storage_count),
                   .blocks = blocks};
    frame.function = emit_kernel_declaration(emitter, symbol);
    emit_entry(&frame);
    for (IrValue value = 0; value < function->count; value++)
        frame.values[value] = emit_instruction(&frame, value);
    LLVMValueRef failed = LLVMBuildLoad2(frame.builder, emit_type(emitter, DTYPE_BOOL, 1), frame.failed, "");
    LLVMBuildRet(frame.builder, LLVMBuildZExt(frame.builder, failed, emit_type(emitter, DTYPE_I32, 1), ""));
    return frame.function;
}
