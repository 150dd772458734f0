/* Loop IR to LLVM IR; private to this folder. In registers a bool is an i1; f16 and bf16 are their bits. */
#pragma once

#include "codegen/kernel_trees.h"
#include "schedule/ir/ir.h"
#include "te/symbols.h"

#include <llvm-c/Core.h>

/* Where instruction sets differ in ways that LLVM does not make up for. */
typedef struct {
    /* Of an element, or 0 for none. For a narrower one, LLVM would branch on each lane. */
    int least_masked_bytes;
    int masked_register_bytes; /* of the instructions, whatever vectors the target plans for */
    bool has_half_conversion;  /* without it, LLVM would call the compiler's own library */
    bool has_fused_multiply_add;
    bool has_rounding;             /* without it, LLVM would call roundeven, which glibc has from 2.25 on */
    int bf16_conversion_lanes;     /* the most, or 0; x86's instruction takes subnormal numbers as zero */
    bool extremes_keep_nan;        /* the minimum and maximum instructions give NaN if either operand is */
    int accumulated_bytes;         /* of the widest vector that x86 can multiply and add; or 0 */
    const char *vector_constraint; /* for inline assembly */
    const DotRow *dots;
} Dialect;

typedef struct {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    Dialect dialect;
    TeSymbols symbols; /* of the task */
} Emitter;

/* kernel_parts.c */

/* Those of the two functions that the request names. */
MUST_USE tn_status emit_kernel_and_prepare(const Emitter *emitter, const CompileRequest *request,
                                           const KernelTrees *trees, Error *err);

/* emit.c */

enum {
    PARAMETER_ARGS,
    PARAMETER_SCRATCH,
    PARAMETER_THREAD,
    PARAMETER_THREADS,
    PARAMETER_BARRIER,
    PARAMETER_SIZES,
    PARAMETER_COUNT
};

/* Both add a tuned_kernel to the module, the first with no body. */
LLVMValueRef emit_kernel_declaration(const Emitter *emitter, const char *symbol);
LLVMValueRef emit_function(const Emitter *emitter, const IrFunction *function, const char *symbol);

/* threads.c */
void emit_barrier(const Emitter *emitter, LLVMValueRef kernel);
/* The first or the next run of an IR_PIECES; 0 if there is none. */
LLVMValueRef emit_pieces(const Emitter *emitter, LLVMValueRef kernel, LLVMValueRef is_shared, bool is_first);

/* sizes.c */

/* Computes a size from the kernel's parameter. */
LLVMValueRef emit_size(const Emitter *emitter, LLVMValueRef kernel, Size size);
/* Returns from the kernel with a failure unless the signature's requirements hold. */
void emit_requirements(const Emitter *emitter, LLVMValueRef kernel, const IrSignature *signature);

/* A kernel that calls functions[N] for the first alternative N that applies, and otherwise functions[count].
 */
LLVMValueRef emit_choice_by_size(const Emitter *emitter, const ScheduleAlternative alternatives[],
                                 const LLVMValueRef functions[], int count, const char *symbol);

/* dispatch.c */

typedef struct {
    const Precondition *precondition;   /* null for a balanced program, which has no `test` */
    LLVMValueRef test, guarded, direct; /* kernels; the last may be null */
} Dispatch;

LLVMValueRef emit_dispatch(const Emitter *emitter, const Dispatch *dispatch, const char *symbol);

/* values.c */

LLVMTypeRef emit_type(const Emitter *emitter, DType type, int lanes);
int value_lanes(LLVMValueRef value);
/* The same in every lane. */
LLVMValueRef emit_constant(const Emitter *emitter, DType type, int lanes, Scalar value);
/* Lane N is first + N * step. */
LLVMValueRef emit_ramp(const Emitter *emitter, DType type, int lanes, int64_t first, int64_t step);
/* Lane N is the vector's lane first + N * step. */
LLVMValueRef emit_lanes(const Emitter *emitter, LLVMValueRef vector, int lanes, int first, int step);
LLVMValueRef emit_joined(const Emitter *emitter, LLVMValueRef halves[2]);
/* The address of a constant copy. */
LLVMValueRef emit_table(const Emitter *emitter, const void *bytes, size_t count);
/* `overloads` are the types that pick the intrinsic's variant. */
LLVMValueRef emit_declaration(const Emitter *emitter, const char *name, LLVMTypeRef overloads[],
                              int overload_count);
LLVMValueRef emit_intrinsic(const Emitter *emitter, const char *name, LLVMTypeRef overloads[],
                            int overload_count, LLVMValueRef args[], int count);
/* A call of an intrinsic whose variant follows from its first argument. */
LLVMValueRef emit_simple_intrinsic(const Emitter *emitter, const char *name, LLVMValueRef args[], int count);

/* arithmetic.c */

/* `type` is that of the operands. A unary operation ignores `b`. */
LLVMValueRef emit_operation(const Emitter *emitter, TeOp op, DType type, LLVMValueRef a, LLVMValueRef b);
/* a * b + c, with one rounding if the target has an instruction for that. Nothing else is fused. */
LLVMValueRef emit_multiply_add(const Emitter *emitter, DType type, LLVMValueRef a, LLVMValueRef b,
                               LLVMValueRef c);
LLVMValueRef emit_reduction(const Emitter *emitter, TeOp reducer, DType type, LLVMValueRef vector, int left);
LLVMValueRef emit_interleave(const Emitter *emitter, const IrInstruction *in, LLVMValueRef args[2]);
LLVMValueRef emit_cast(const Emitter *emitter, DType from, DType to, LLVMValueRef value);

/* Of 8 or 16 bits. */
bool is_short_integer(DType type);
/* Holds an f32 to where its sum with `zero` is in the range of such an integer. NaN makes that sum 0. */
LLVMValueRef emit_saturation(const Emitter *emitter, DType type, LLVMValueRef value, LLVMValueRef zero);

/* idioms.c and quantisers.c */

/* A function so far, by IrValue. */
typedef struct {
    const Emitter *emitter;
    const IrInstruction *all;
    const LLVMValueRef *values;
} Emitted;

static inline bool ir_applies(const IrInstruction *in, TeOp op) {
    return in->op == IR_APPLY && in->apply == op;
}

/* Peephole patterns: code for an IR_APPLY together with the operations that lead to it, or null if none
 * matches. */
LLVMValueRef emit_idiom(const Emitted *emitted, const IrInstruction *in);
/* The same for the patterns that quantise a float, or dequantise what was just quantised. */
LLVMValueRef emit_quantiser(const Emitted *emitted, const IrInstruction *in);

/* accumulate.c */

LLVMValueRef emit_accumulation(const Emitted *emitted, const IrInstruction *in);
/* The same pointer, which LLVM cannot take apart into a base and an index. */
LLVMValueRef emit_pointer_in_register(const Emitter *emitter, LLVMValueRef pointer);

/* interleave.c: reorders the optimised module's instructions. */

void interleave_chains(const Emitter *emitter);

/* quotients.c */

/* x / divisor in f32; null unless there is a quicker way than a division. */
LLVMValueRef emit_quotient(const Emitter *emitter, LLVMValueRef x, double divisor);

/* dots.c */

LLVMValueRef emit_dot(const Emitter *emitter, const IrInstruction *in, LLVMValueRef args[3]);

/* halves.c */

/* Between f32 and the bits of an f16 or a bf16. Narrowing rounds to nearest, and ties to even. */
LLVMValueRef emit_widen(const Emitter *emitter, DType from, LLVMValueRef bits);
LLVMValueRef emit_narrow(const Emitter *emitter, DType to, LLVMValueRef value);

/* functions.c */

/* A function of floats that no instruction computes. */
LLVMValueRef emit_math(const Emitter *emitter, TeOp op, DType type, LLVMValueRef a, LLVMValueRef b);
/* exp(sign * x) + 1 in f32, for a sign of 1 or -1, with no care for results of exp that the sum would lose.
 */
LLVMValueRef emit_exp_plus_one(const Emitter *emitter, double sign, LLVMValueRef x);
/* erf(x) + 1, within 3e-7. */
LLVMValueRef emit_erf_plus_one(const Emitter *emitter, LLVMValueRef x);
/* exp(x), but 0 below `least`, which is no less than this. */
enum { EXP_MIN_CUTOFF = -86 };
LLVMValueRef emit_exp_from(const Emitter *emitter, LLVMValueRef x, LLVMValueRef least);

/* functions64.c */

/* sin, cos, pow or fmod, in f32. */
LLVMValueRef emit_math_by_f64(const Emitter *emitter, TeOp op, LLVMValueRef a, LLVMValueRef b);

/* memory.c */

typedef struct {
    const IrInstruction *instruction;
    DType element; /* of the storage, in which indices count */
    LLVMValueRef base, index;
    LLVMValueRef alias_tag; /* tells LLVM that different storages do not overlap */
    bool avoids_index;      /* an address of two registers slows a loop that is bound by its loads */
} MemoryAccess;

LLVMValueRef emit_first_address(const Emitter *emitter, const MemoryAccess *access);
/* `mask` may be null. */
LLVMValueRef emit_load(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef mask);
void emit_store(const Emitter *emitter, const MemoryAccess *access, LLVMValueRef value, LLVMValueRef mask);
void emit_prefetch(const Emitter *emitter, const MemoryAccess *access);

/* matrices.c */

/* IR_MATRIX_LOAD or IR_MATRIX_STORE. */
void emit_matrix_access(const Emitter *emitter, const MemoryAccess *access);
/* Any other matrix instruction. */
void emit_matrix_instruction(const Emitter *emitter, const IrInstruction *in);
