/* Rounding an f32 to a short integer, and reading that back, in few instructions and with the same values.
 *
 * The last place of 1.5 * 2^23 is 1. Adding it to a value that is held to the integer's range therefore
 * rounds, and leaves the integer in the low bits. Sums of such whole numbers are exact, so zero points join
 * the bounds and that constant, outside the loops. */
#include "codegen/emitter.h"

#define SHIFTER 0x1.8p23

typedef struct {
    const Emitter *emitter;
    const IrInstruction *all;
    const LLVMValueRef *values;
    /* Of type(round(operand) + zero): */
    DType type;
    LLVMValueRef operand, zero;
} Quantiser;

static bool is_zero_point(const Quantiser *q, IrValue value) {
    const IrInstruction *in = &q->all[value];
    return in->op == IR_SPLAT ? is_zero_point(q, in->args[0])
                              : ir_applies(in, TE_CAST) && is_short_integer(q->all[in->args[0]].type);
}

static bool match(Quantiser *q, const IrInstruction *in) {
    if (!ir_applies(in, TE_CAST) || !is_short_integer(in->type) || q->all[in->args[0]].type != DTYPE_F32)
        return false;
    const IrInstruction *steps = &q->all[in->args[0]];
    q->type = in->type;
    q->zero = emit_constant(q->emitter, DTYPE_F32, in->lanes, (Scalar){0});
    if (ir_applies(steps, TE_ADD) && is_zero_point(q, steps->args[1])) {
        q->zero = q->values[steps->args[1]];
        steps = &q->all[steps->args[0]];
    }
    q->operand = ir_applies(steps, TE_ROUND) ? q->values[steps->args[0]] : NULL;
    return q->operand != NULL;
}

static LLVMValueRef shifter(const Quantiser *q) {
    return emit_constant(q->emitter, DTYPE_F32, value_lanes(q->operand), (Scalar){.real = SHIFTER});
}

/* The integer, less its zero point, plus the shifter. */
static LLVMValueRef shifted(const Quantiser *q) {
    return LLVMBuildFAdd(q->emitter->builder, emit_saturation(q->emitter, q->type, q->operand, q->zero),
                         shifter(q), "");
}

static LLVMValueRef as_integer(const Quantiser *q) {
    LLVMBuilderRef builder = q->emitter->builder;
    LLVMTypeRef type = emit_type(q->emitter, DTYPE_I32, value_lanes(q->operand));
    LLVMValueRef bits = LLVMBuildBitCast(builder, shifted(q), type, "");
    return emit_cast(q->emitter, DTYPE_I32, q->type,
                     LLVMBuildAdd(builder, bits, LLVMBuildFPToSI(builder, q->zero, type, ""), ""));
}

LLVMValueRef emit_quantiser(const Emitted *emitted, const IrInstruction *in) {
    const Emitter *emitter = emitted->emitter;
    Quantiser q = {.emitter = emitter, .all = emitted->all, .values = emitted->values};
    if (match(&q, in))
        return as_integer(&q);
    bool subtracts = ir_applies(in, TE_SUB) && is_zero_point(&q, in->args[1]);
    const IrInstruction *widened = subtracts ? &q.all[in->args[0]] : in;
    if (in->type != DTYPE_F32 || !ir_applies(widened, TE_CAST) || !match(&q, &q.all[widened->args[0]]))
        return NULL;
    LLVMValueRef excess = LLVMBuildFSub(emitter->builder, shifter(&q), q.zero, "");
    if (subtracts)
        excess = LLVMBuildFAdd(emitter->builder, excess, q.values[in->args[1]], "");
    return LLVMBuildFSub(emitter->builder, shifted(&q), excess, "");
}
