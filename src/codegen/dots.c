/* IR_DOT, by the target's instruction, or term by term where it has none. Integer sums come out equal. */
#include "codegen/emitter.h"

#include <string.h>

enum { WIDTH_COUNT = 3 };

static const struct {
    const char *names[WIDTH_COUNT]; /* for 4, 8 and 16 lanes */
    bool is_overloaded;             /* by the types of its result and of its factors */
    bool leaves_sum;                /* it only multiplies and adds neighbours */
} INTRINSICS[DOT_FIRST_MATRIX] = {
    [DOT_VPDPBUSD] = {.names = {"llvm.x86.avx512.vpdpbusd.128", "llvm.x86.avx512.vpdpbusd.256",
                                "llvm.x86.avx512.vpdpbusd.512"}},
    [DOT_VPDPWSSD] = {.names = {"llvm.x86.avx512.vpdpwssd.128", "llvm.x86.avx512.vpdpwssd.256",
                                "llvm.x86.avx512.vpdpwssd.512"}},
    [DOT_VPMADDWD] = {{"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"},
                      .leaves_sum = true},
    [DOT_VDPBF16PS] = {.names = {"llvm.x86.avx512bf16.dpbf16ps.128", "llvm.x86.avx512bf16.dpbf16ps.256",
                                 "llvm.x86.avx512bf16.dpbf16ps.512"}},
    [DOT_SDOT] = {{"llvm.aarch64.neon.sdot"}, .is_overloaded = true},
    [DOT_UDOT] = {{"llvm.aarch64.neon.udot"}, .is_overloaded = true},
    [DOT_USDOT] = {{"llvm.aarch64.neon.usdot"}, .is_overloaded = true},
    [DOT_SMMLA] = {{"llvm.aarch64.neon.smmla"}, .is_overloaded = true},
    [DOT_BFDOT] = {{"llvm.aarch64.neon.bfdot"}, .is_overloaded = true},
};

static LLVMValueRef terms_of(const Emitter *emitter, LLVMValueRef words, DType type, int size) {
    return LLVMBuildBitCast(emitter->builder, words, emit_type(emitter, type, value_lanes(words) * size), "");
}

static LLVMValueRef add_term_by_term(const Emitter *emitter, const IrInstruction *in, const DType types[2],
                                     LLVMValueRef args[3]) {
    LLVMValueRef sum = args[0];
    for (int term = 0; term < in->dot.terms; term++) {
        LLVMValueRef factors[2];
        for (int side = 0; side < 2; side++) {
            LLVMValueRef all = terms_of(emitter, args[1 + side], types[side], in->dot.terms);
            factors[side] = emit_cast(emitter, types[side], in->type,
                                      emit_lanes(emitter, all, in->lanes, term, in->dot.terms));
        }
        sum = emit_multiply_add(emitter, in->type, factors[0], factors[1], sum);
    }
    return sum;
}

/* Whole words of terms of the type that the instruction takes. */
static LLVMValueRef fill_words(const Emitter *emitter, LLVMValueRef words, DType from, DType to, int size) {
    LLVMTypeRef type = emit_type(emitter, DTYPE_U32, value_lanes(words));
    if (dtype_info(from)->bytes == dtype_info(to)->bytes && size > 1)
        return words;
    LLVMValueRef terms = emit_cast(emitter, from, to, terms_of(emitter, words, from, size));
    return LLVMBuildCast(emitter->builder, size == 1 ? LLVMZExt : LLVMBitCast, terms, type, "");
}

static LLVMTypeRef factor_type(const Emitter *emitter, DotKind kind, int lanes) {
    DType type = dot_info(kind)->factors[0];
    LLVMTypeRef element =
        type == DTYPE_BF16 ? LLVMBFloatTypeInContext(emitter->context) : emit_type(emitter, type, 1);
    return LLVMVectorType(element, (unsigned)(lanes * DOT_WORD_BYTES / dtype_info(type)->bytes));
}

/* LLVM regroups sums of integers and hoists their loads, and spills the tile to do so. This empty inline
 * assembly makes no code, but keeps each step in its place. */
static LLVMValueRef pin(const Emitter *emitter, LLVMValueRef sum) {
    const char *constraint = emitter->dialect.vector_constraint;
    LLVMTypeRef type = LLVMTypeOf(sum), signature = LLVMFunctionType(type, &type, 1, false);
    LLVMValueRef nothing = LLVMGetInlineAsm(signature, "", 0, constraint, strlen(constraint), true, false,
                                            LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(emitter->builder, signature, nothing, &sum, 1, "");
}

/* The sums of two products of their bytes, as i16. */
static LLVMValueRef multiply_bytes(const Emitter *emitter, const LLVMValueRef factors[2]) {
    static const char *const NAMES[WIDTH_COUNT] = {
        "llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx512.pmaddubs.w.512"};
    int lanes = value_lanes(factors[0]);
    LLVMValueRef bytes[] = {terms_of(emitter, factors[0], DTYPE_U8, DOT_WORD_BYTES),
                            terms_of(emitter, factors[1], DTYPE_I8, DOT_WORD_BYTES)};
    return emit_intrinsic(emitter, NAMES[__builtin_ctz(lanes / DOT_MIN_LANES)], NULL, 0, bytes, 2);
}

/* The same without the instruction, for code that runs on another processor than it was made for. */
static LLVMValueRef multiply_bytes_plainly(const Emitter *emitter, const LLVMValueRef factors[2]) {
    LLVMValueRef wide[2];
    for (int side = 0; side < 2; side++) {
        DType type = side == 0 ? DTYPE_U8 : DTYPE_I8;
        wide[side] =
            emit_cast(emitter, type, DTYPE_I16, terms_of(emitter, factors[side], type, DOT_WORD_BYTES));
    }
    LLVMValueRef products = LLVMBuildMul(emitter->builder, wide[0], wide[1], "");
    int pairs = value_lanes(products) / 2;
    LLVMValueRef even = emit_lanes(emitter, products, pairs, 0, 2);
    return LLVMBuildAdd(emitter->builder, even, emit_lanes(emitter, products, pairs, 1, 2), "");
}

static LLVMValueRef add_pairs(const Emitter *emitter, LLVMValueRef sums, LLVMValueRef pairs) {
    pairs = LLVMBuildAdd(emitter->builder, terms_of(emitter, sums, DTYPE_I16, 2), pairs, "");
    return LLVMBuildBitCast(emitter->builder, pairs, LLVMTypeOf(sums), "");
}

static LLVMValueRef call_instruction(const Emitter *emitter, DotChoice choice, bool keeps_pairs,
                                     LLVMValueRef args[3]) {
    DotKind kind = choice.kind;
    if (keeps_pairs)
        return pin(emitter, add_pairs(emitter, args[0], multiply_bytes(emitter, args + 1)));
    if (choice.paired_steps > 0) {
        args[1] = multiply_bytes(emitter, args + 1);
        args[2] = emit_constant(emitter, DTYPE_I16, value_lanes(args[1]), (Scalar){.integer = 1});
    }

    int lanes = value_lanes(args[0]), first = INTRINSICS[kind].leaves_sum;
    LLVMTypeRef overloads[] = {LLVMTypeOf(args[0]), factor_type(emitter, kind, lanes)};
    LLVMValueRef callee =
        emit_declaration(emitter, INTRINSICS[kind].names[__builtin_ctz(lanes / DOT_MIN_LANES)], overloads,
                         INTRINSICS[kind].is_overloaded ? 2 : 0);
    LLVMValueRef typed[3];
    for (int a = first; a < 3; a++)
        typed[a] =
            LLVMBuildBitCast(emitter->builder, args[a], LLVMTypeOf(LLVMGetParam(callee, a - first)), "");
    LLVMValueRef result = LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee,
                                         typed + first, 3 - first, "");
    return pin(emitter,
               INTRINSICS[kind].leaves_sum ? LLVMBuildAdd(emitter->builder, args[0], result, "") : result);
}

/* LLVM does not split an intrinsic that is wider than a register. */
static LLVMValueRef add_by_instruction(const Emitter *emitter, DotChoice choice, bool keeps_pairs,
                                       LLVMValueRef args[3]) {
    int lanes = value_lanes(args[0]);
    if (lanes * DOT_WORD_BYTES <= emitter->dialect.dots[choice.kind].bytes)
        return call_instruction(emitter, choice, keeps_pairs, args);
    LLVMValueRef halves[2];
    for (int half = 0; half < 2; half++) {
        LLVMValueRef parts[3];
        for (int a = 0; a < 3; a++)
            parts[a] = emit_lanes(emitter, args[a], lanes / 2, half * lanes / 2, 1);
        halves[half] = add_by_instruction(emitter, choice, keeps_pairs, parts);
    }
    return emit_joined(emitter, halves);
}

/* As two ordinary dot products, one for each word of the factors. */
static LLVMValueRef add_squares_plainly(const Emitter *emitter, const IrInstruction *in,
                                        LLVMValueRef args[3]) {
    IrInstruction single = *in;
    single.dot.terms = DOT_WORD_BYTES;
    LLVMValueRef operands[3] = {args[0]}, picks[IR_MAX_LANES];
    for (int word = 0; word < 2; word++) {
        for (int side = 0; side < 2; side++) {
            for (int lane = 0; lane < in->lanes; lane++) {
                int factor = side == 0 ? lane / 2 % 2 : lane % 2;
                picks[lane] =
                    emit_constant(emitter, DTYPE_I32, 1,
                                  (Scalar){.integer = lane - lane % DOT_MIN_LANES + 2 * factor + word});
            }
            operands[1 + side] = LLVMBuildShuffleVector(emitter->builder, args[1 + side], args[1 + side],
                                                        LLVMConstVector(picks, in->lanes), "");
        }
        operands[0] = emit_dot(emitter, &single, operands);
    }
    return operands[0];
}

LLVMValueRef emit_dot(const Emitter *emitter, const IrInstruction *in, LLVMValueRef args[3]) {
    const DType *types = in->dot.factors.types;
    DotChoice choice;
    if (in->dot.terms == DOT_SQUARE_TERMS)
        return emitter->dialect.dots[DOT_SMMLA].bytes > 0
                   ? add_by_instruction(emitter, (DotChoice){.kind = DOT_SMMLA}, false, args)
                   : add_squares_plainly(emitter, in, args);
    if (in->type == DTYPE_U32 && dot_can_pair(in->dot.factors, &choice)) {
        LLVMValueRef operands[] = {args[0], args[1 + choice.swaps], args[2 - choice.swaps]};
        return emitter->dialect.dots[DOT_VPMADDWD].bytes > 0
                   ? add_by_instruction(emitter, choice, true, operands)
                   : add_pairs(emitter, args[0], multiply_bytes_plainly(emitter, operands + 1));
    }
    if (in->lanes < DOT_MIN_LANES ||
        !dot_choose(emitter->dialect.dots, in->dot.factors, in->dot.terms, &choice))
        return add_term_by_term(emitter, in, types, args);
    LLVMValueRef operands[3] = {args[0]};
    for (int operand = 0; operand < 2; operand++) {
        int side = operand != choice.swaps;
        DType taken = choice.paired_steps > 0 ? types[side] : dot_info(choice.kind)->factors[operand];
        operands[1 + operand] = fill_words(emitter, args[1 + side], types[side], taken, in->dot.terms);
    }
    return add_by_instruction(emitter, choice, false, operands);
}
