/* Loads and stores. None touches an element that its instruction does not name, or one between two that it
 * does. None demands any alignment.
 *
 * Where the processor has no masked accesses, as with NEON, the code has no branches either. A tail is an
 * access of a shorter vector, which LLVM splits into a few of full, half and quarter width. A load under a
 * mask that is known only at run time goes ahead, with its unwanted lanes pointed at zeros, and a store
 * with them pointed at the stack.
 *
 * A masked access to a page that is not mapped takes hundreds of cycles, even with no lane set. So on every
 * processor, a condition that all lanes share picks the address instead: padding's rows lie far outside.
 *
 * Lanes at a constant stride are moved one by one, which beats the instructions that gather and scatter. */
#include "codegen/emitter.h"

/* Up to this stride, loading the whole stretch and picking from it beats a gather. */
enum { MAX_SHUFFLED_STRIDE = 4 };

static DType stored_type(const MemoryAccess *access) {
    return access->instruction->type == DTYPE_BOOL ? DTYPE_U8 : access->instruction->type;
}

static bool can_mask(const Emitter *emitter, const MemoryAccess *access) {
    int least = emitter->dialect.least_masked_bytes;
    return least > 0 && dtype_info(access->instruction->type)->bytes >= least;
}

/* The elements in each lane. */
static int terms_of(const MemoryAccess *access) {
    return dtype_info(access->instruction->type)->bytes / dtype_info(access->element)->bytes;
}

static LLVMValueRef small_constant(const Emitter *emitter, int value) {
    return emit_ramp(emitter, DTYPE_I32, 1, value, 0);
}

static LLVMValueRef element_pointer(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef pointer,
                                    LLVMValueRef index) {
    DType type = terms_of(access) > 1 ? access->element : stored_type(access);
    return LLVMBuildGEP2(emitter->builder, emit_type(emitter, type, 1), pointer, &index, 1, "");
}

/* A tile's accesses share a few pointers, and differ in constant offsets. The `freeze` makes no code, but
 * shows LLVM's strength reduction the pointers alone: over all the accesses, it takes most of the time. */
LLVMValueRef emit_first_address(const Emitter *emitter, const MemoryAccess *access) {
    LLVMValueRef shared = element_pointer(emitter, access, access->base, access->index);
    if (!LLVMIsConstant(access->index))
        shared = access->avoids_index ? emit_pointer_in_register(emitter, shared)
                                      : LLVMBuildFreeze(emitter->builder, shared, "");
    return element_pointer(emitter, access, shared,
                           emit_ramp(emitter, DTYPE_I64, 1, access->instruction->access.offset, 0));
}

static LLVMValueRef lane_pointers(const Emitter *emitter, const MemoryAccess *access) {
    const IrInstruction *in = access->instruction;
    if (value_lanes(access->index) == 1)
        return element_pointer(emitter, access, emit_first_address(emitter, access),
                               emit_ramp(emitter, DTYPE_I64, in->lanes, 0, in->access.stride));
    LLVMValueRef offsets = emit_ramp(emitter, DTYPE_I64, in->lanes, in->access.offset, in->access.stride);
    return element_pointer(emitter, access, access->base,
                           LLVMBuildAdd(emitter->builder, access->index, offsets, ""));
}

static LLVMValueRef lane_pointer(const Emitter *emitter, const MemoryAccess *access, int lane) {
    MemoryAccess one = *access;
    if (value_lanes(access->index) > 1)
        one.index =
            LLVMBuildExtractElement(emitter->builder, access->index, small_constant(emitter, lane), "");
    return element_pointer(emitter, access, emit_first_address(emitter, &one),
                           emit_ramp(emitter, DTYPE_I64, 1, lane * access->instruction->access.stride, 0));
}

static LLVMValueRef leading_lanes(const Emitter *emitter, int lanes, int active) {
    return LLVMBuildICmp(emitter->builder, LLVMIntSLT, emit_ramp(emitter, DTYPE_I32, lanes, 0, 1),
                         emit_ramp(emitter, DTYPE_I32, lanes, active, 0), "");
}

static LLVMValueRef tagged(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef instruction) {
    if (LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction))
        LLVMSetAlignment(instruction, 1);
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(emitter->context, "tbaa", 4), access->alias_tag);
    return instruction;
}

enum { MASKED_ARGUMENTS = 4 };

/* From LLVM 22 on, these intrinsics take no alignment, and assume none. */
static LLVMValueRef call_masked(const Emitter *emitter, const char *name, LLVMTypeRef overloads[2],
                                LLVMValueRef args[MASKED_ARGUMENTS], int alignment_position) {
    int count = (int)LLVMCountParams(emit_declaration(emitter, name, overloads, 2));
    for (int a = alignment_position; count < MASKED_ARGUMENTS && a < count; a++)
        args[a] = args[a + 1];
    return emit_intrinsic(emitter, name, overloads, 2, args, count);
}

static LLVMValueRef masked_load(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef pointer,
                                LLVMValueRef mask) {
    LLVMTypeRef type = emit_type(emitter, stored_type(access), value_lanes(mask));
    LLVMValueRef args[] = {pointer, small_constant(emitter, 1), mask, LLVMConstNull(type)};
    return tagged(emitter, access,
                  call_masked(emitter, value_lanes(pointer) > 1 ? "llvm.masked.gather" : "llvm.masked.load",
                              (LLVMTypeRef[]){type, LLVMTypeOf(pointer)}, args, 1));
}

static LLVMValueRef masked_store(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef pointer,
                                 LLVMValueRef value, LLVMValueRef mask) {
    LLVMValueRef args[] = {value, pointer, small_constant(emitter, 1), mask};
    return tagged(emitter, access,
                  call_masked(emitter, value_lanes(pointer) > 1 ? "llvm.masked.scatter" : "llvm.masked.store",
                              (LLVMTypeRef[]){LLVMTypeOf(value), LLVMTypeOf(pointer)}, args, 2));
}

/* Stores `value`, or loads if that is null, in those of the first `active` lanes that the mask has.
 *
 * It goes a register at a time. When LLVM 19 splits a wider access for AVX2, and then finds that one part's
 * mask is empty, it loads that whole part or aborts. */
static LLVMValueRef masked_move(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef pointer,
                                LLVMValueRef value, LLVMValueRef mask, int active) {
    int lanes = value_lanes(mask), half = lanes / 2;
    if (active <= 0)
        return LLVMConstNull(emit_type(emitter, stored_type(access), lanes));
    if (value_lanes(pointer) > 1 || half < 2 ||
        lanes * dtype_info(stored_type(access))->bytes <= emitter->dialect.masked_register_bytes) {
        mask = LLVMBuildAnd(emitter->builder, mask, leading_lanes(emitter, lanes, active), "");
        return value ? masked_store(emitter, access, pointer, value, mask)
                     : masked_load(emitter, access, pointer, mask);
    }

    LLVMValueRef halves[2];
    for (int first = 0; first < lanes; first += half)
        halves[first > 0] = masked_move(
            emitter, access,
            element_pointer(emitter, access, pointer, small_constant(emitter, first * terms_of(access))),
            value ? emit_lanes(emitter, value, half, first, 1) : NULL,
            emit_lanes(emitter, mask, half, first, 1), active - first);
    return value ? NULL : emit_joined(emitter, halves);
}

/* Keeps the leading lanes. Those that it adds are zero. */
static LLVMValueRef resize(const Emitter *emitter, LLVMValueRef vector, int lanes) {
    LLVMValueRef picks[IR_MAX_LANES];
    int present = value_lanes(vector);
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = small_constant(emitter, MIN(lane, present));
    return LLVMBuildShuffleVector(emitter->builder, vector, LLVMConstNull(LLVMTypeOf(vector)),
                                  LLVMConstVector(picks, lanes), "");
}

/* Loads `active` elements from `pointer` on, into a vector whose other lanes are zero. */
static LLVMValueRef leading_load(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef pointer,
                                 int lanes, int active) {
    if (active < lanes && can_mask(emitter, access))
        return masked_load(emitter, access, pointer, leading_lanes(emitter, lanes, active));
    LLVMTypeRef element = emit_type(emitter, stored_type(access), 1);
    LLVMValueRef loaded =
        LLVMBuildLoad2(emitter->builder, lanes > 1 ? LLVMVectorType(element, active) : element, pointer, "");
    tagged(emitter, access, loaded);
    return active < lanes ? resize(emitter, loaded, lanes) : loaded;
}

static LLVMValueRef shuffled_load(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef pointer) {
    const IrInstruction *in = access->instruction;
    int lanes = in->lanes * (in->access.stride == 2 ? 2 : MAX_SHUFFLED_STRIDE);
    LLVMValueRef stretch =
        leading_load(emitter, access, pointer, lanes, (in->access.active - 1) * (int)in->access.stride + 1);
    return LLVMBuildShuffleVector(emitter->builder, stretch, stretch,
                                  emit_ramp(emitter, DTYPE_I32, in->lanes, 0, in->access.stride), "");
}

static bool is_contiguous(const MemoryAccess *access) {
    return access->instruction->lanes == 1 ||
           (access->instruction->access.stride == terms_of(access) && value_lanes(access->index) == 1);
}

static bool is_shuffled(const MemoryAccess *access) {
    const IrInstruction *in = access->instruction;
    return value_lanes(access->index) == 1 && terms_of(access) == 1 && in->access.stride > 1 &&
           in->access.stride <= MAX_SHUFFLED_STRIDE && in->lanes * MAX_SHUFFLED_STRIDE <= IR_MAX_LANES;
}

/* As many as the longest load reads. */
static LLVMValueRef zeros(const Emitter *emitter) {
    LLVMValueRef global = LLVMGetNamedGlobal(emitter->module, "zeros");
    if (global)
        return global;
    LLVMTypeRef type = LLVMArrayType2(emit_type(emitter, DTYPE_I64, 1), IR_MAX_LANES);
    global = LLVMAddGlobal(emitter->module, type, "zeros");
    LLVMSetInitializer(global, LLVMConstNull(type));
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    return global;
}

/* The mask if it is a scalar, or the scalar that IR_SPLAT made it from, or null. */
static LLVMValueRef uniform_condition(LLVMValueRef mask) {
    if (value_lanes(mask) == 1)
        return mask;
    LLVMValueRef first = LLVMIsAShuffleVectorInst(mask) ? LLVMGetOperand(mask, 0) : NULL;
    return first && LLVMIsAInsertElementInst(first) ? LLVMGetOperand(first, 1) : NULL;
}

/* `pointer` if the conditions that all lanes of the mask share hold, and otherwise zeros. */
static LLVMValueRef redirect(const Emitter *emitter, LLVMValueRef pointer, LLVMValueRef mask) {
    if (value_lanes(mask) > 1 && LLVMIsABinaryOperator(mask) && LLVMGetInstructionOpcode(mask) == LLVMAnd)
        return redirect(emitter, redirect(emitter, pointer, LLVMGetOperand(mask, 0)),
                        LLVMGetOperand(mask, 1));
    LLVMValueRef condition = uniform_condition(mask);
    return condition ? LLVMBuildSelect(emitter->builder, condition, pointer, zeros(emitter), "") : pointer;
}

static LLVMValueRef lanewise_load(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef mask) {
    const IrInstruction *in = access->instruction;
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef result = LLVMConstNull(emit_type(emitter, stored_type(access), in->lanes));
    for (int lane = 0; lane < in->access.active; lane++) {
        LLVMValueRef number = small_constant(emitter, lane);
        LLVMValueRef pointer = lane_pointer(emitter, access, lane);
        if (mask)
            pointer = LLVMBuildSelect(builder, LLVMBuildExtractElement(builder, mask, number, ""), pointer,
                                      zeros(emitter), "");
        result =
            LLVMBuildInsertElement(builder, result, leading_load(emitter, access, pointer, 1, 1), number, "");
    }
    return result;
}

static LLVMValueRef load_stored(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef mask) {
    const IrInstruction *in = access->instruction;
    LLVMValueRef first =
        is_contiguous(access) || is_shuffled(access) ? emit_first_address(emitter, access) : NULL;
    if (first && mask)
        first = redirect(emitter, first, mask);
    if (first && (!mask || uniform_condition(mask)))
        return is_contiguous(access) ? leading_load(emitter, access, first, in->lanes, in->access.active)
                                     : shuffled_load(emitter, access, first);
    bool needs_branches = mask && !LLVMIsConstant(mask) && !can_mask(emitter, access);
    if (needs_branches || (!mask && value_lanes(access->index) == 1))
        return lanewise_load(emitter, access, mask);
    return masked_move(emitter, access, is_contiguous(access) ? first : lane_pointers(emitter, access), NULL,
                       mask ? mask : leading_lanes(emitter, in->lanes, in->lanes), in->access.active);
}

LLVMValueRef emit_load(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef mask) {
    return emit_cast(emitter, stored_type(access), access->instruction->type,
                     load_stored(emitter, access, mask));
}

/* Where the lanes that a mask leaves out are stored. It is on the stack, so that threads do not share it. */
static LLVMValueRef sink(const Emitter *emitter) {
    LLVMBasicBlockRef here = LLVMGetInsertBlock(emitter->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(here));
    LLVMPositionBuilderBefore(emitter->builder, LLVMGetFirstInstruction(entry));
    LLVMValueRef slot = LLVMBuildAlloca(emitter->builder, emit_type(emitter, DTYPE_I64, 1), "");
    LLVMPositionBuilderAtEnd(emitter->builder, here);
    return slot;
}

static void lanewise_store(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef value,
                           LLVMValueRef mask) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef unwanted = mask ? sink(emitter) : NULL;
    for (int lane = 0; lane < access->instruction->access.active; lane++) {
        LLVMValueRef number = small_constant(emitter, lane);
        LLVMValueRef element = LLVMBuildExtractElement(builder, value, number, "");
        LLVMValueRef pointer = lane_pointer(emitter, access, lane);
        if (mask)
            pointer = LLVMBuildSelect(builder, LLVMBuildExtractElement(builder, mask, number, ""), pointer,
                                      unwanted, "");
        tagged(emitter, access, LLVMBuildStore(builder, element, pointer));
    }
}

void emit_store(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef value, LLVMValueRef mask) {
    const IrInstruction *in = access->instruction;
    value = emit_cast(emitter, in->type, stored_type(access), value);
    bool contiguous = is_contiguous(access);
    if ((!contiguous && value_lanes(access->index) == 1) || (mask && !can_mask(emitter, access))) {
        lanewise_store(emitter, access, value, mask);
        return;
    }
    LLVMValueRef pointer = contiguous ? emit_first_address(emitter, access) : lane_pointers(emitter, access);
    if (contiguous && in->access.active == in->lanes && !mask) {
        tagged(emitter, access, LLVMBuildStore(emitter->builder, value, pointer));
        return;
    }
    if (contiguous && !can_mask(emitter, access)) {
        tagged(emitter, access,
               LLVMBuildStore(emitter->builder, resize(emitter, value, in->access.active), pointer));
        return;
    }
    masked_move(emitter, access, pointer, value, mask ? mask : leading_lanes(emitter, in->lanes, in->lanes),
                in->access.active);
}

void emit_prefetch(const Emitter *emitter, const MemoryAccess *access) {
    enum { FOR_READING = 0, INTO_SECOND_LEVEL = 2, DATA_CACHE = 1 };
    LLVMValueRef args[] = {emit_first_address(emitter, access), small_constant(emitter, FOR_READING),
                           small_constant(emitter, INTO_SECOND_LEVEL), small_constant(emitter, DATA_CACHE)};
    emit_simple_intrinsic(emitter, "llvm.prefetch", args, 4);
}
