/* Runs of operations that activations, softmaxes and narrow tensors are full of, and that take far fewer
 * instructions together than apart. What they leave unused, LLVM removes. */
#include "codegen/emitter.h"

#include <float.h>
#include <math.h>

/* NaN unless it is a constant. */
static double number_of(const Emitted *e, IrValue value) {
    const IrInstruction *in = &e->all[value];
    return in->op == IR_SPLAT ? number_of(e, in->args[0]) : in->op == IR_CONSTANT ? in->constant.real : NAN;
}

/* exp(x) + 1 and erf(x) + 1, as in a sigmoid and a GELU. */
static LLVMValueRef function_plus_one(const Emitted *e, const IrInstruction *in) {
    for (int side = 0; side < 2; side++) {
        const IrInstruction *term = &e->all[in->args[side]];
        if (number_of(e, in->args[!side]) != 1)
            continue;
        if (ir_applies(term, TE_ERF))
            return emit_erf_plus_one(e->emitter, e->values[term->args[0]]);
        if (ir_applies(term, TE_EXP)) {
            const IrInstruction *exponent = &e->all[term->args[0]];
            bool is_negated = ir_applies(exponent, TE_NEG);
            return emit_exp_plus_one(e->emitter, is_negated ? -1 : 1,
                                     e->values[(is_negated ? exponent : term)->args[0]]);
        }
    }
    return NULL;
}

/* The test of an f32 select(a < b, ...), or null. */
static const IrInstruction *test_of(const Emitted *e, const IrInstruction *select) {
    bool is_choice = ir_applies(select, TE_SELECT) && select->type == DTYPE_F32;
    return is_choice && ir_applies(&e->all[select->args[0]], TE_LT) ? &e->all[select->args[0]] : NULL;
}

/* exp(select(x < least, -inf, x)), as in a softmax. */
static LLVMValueRef exp_with_cutoff(const Emitted *e, const IrInstruction *in) {
    const IrInstruction *select = &e->all[in->args[0]], *test = test_of(e, select);
    bool matches = test && test->args[0] == select->args[2] && number_of(e, select->args[1]) == -INFINITY &&
                   number_of(e, test->args[1]) >= EXP_MIN_CUTOFF;
    return matches ? emit_exp_from(e->emitter, e->values[test->args[0]], e->values[test->args[1]]) : NULL;
}

/* bf16(select(abs(x) < FLT_MIN, x * 0, x)). */
static LLVMValueRef flushing_cast(const Emitted *e, const IrInstruction *in) {
    const IrInstruction *select = &e->all[in->args[0]], *test = test_of(e, select);
    if (!test || in->lanes < 8 || in->lanes > e->emitter->dialect.bf16_conversion_lanes)
        return NULL;
    const IrInstruction *size = &e->all[test->args[0]], *zero = &e->all[select->args[1]];
    IrValue x = select->args[2];
    if (!ir_applies(size, TE_ABS) || size->args[0] != x || (float)number_of(e, test->args[1]) != FLT_MIN ||
        !ir_applies(zero, TE_MUL) || zero->args[0] != x || number_of(e, zero->args[1]) != 0 ||
        signbit(number_of(e, zero->args[1])))
        return NULL;
    const char *name =
        in->lanes == 8 ? "llvm.x86.avx512bf16.cvtneps2bf16.256" : "llvm.x86.avx512bf16.cvtneps2bf16.512";
    LLVMValueRef narrow = emit_intrinsic(e->emitter, name, NULL, 0, (LLVMValueRef[]){e->values[x]}, 1);
    return LLVMBuildBitCast(e->emitter->builder, narrow, emit_type(e->emitter, DTYPE_BF16, in->lanes), "");
}

LLVMValueRef emit_idiom(const Emitted *emitted, const IrInstruction *in) {
    if (in->type == DTYPE_F32 && in->apply == TE_ADD)
        return function_plus_one(emitted, in);
    if (in->type == DTYPE_F32 && in->apply == TE_EXP)
        return exp_with_cutoff(emitted, in);
    if (in->type == DTYPE_F32 && in->apply == TE_DIV)
        return emit_quotient(emitted->emitter, emitted->values[in->args[0]], number_of(emitted, in->args[1]));
    if (in->type == DTYPE_BF16 && in->apply == TE_CAST)
        return flushing_cast(emitted, in);
    return emit_quantiser(emitted, in);
}
