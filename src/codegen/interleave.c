/* An activation is a long chain of dependent operations, and a tile has one for each of its vectors. One
 * after another, they fill the core's queues with operations that wait. So a few chains take turns, an
 * instruction each.
 *
 * A chain is the instructions of a basic block from one store to the next. */
#include "codegen/emitter.h"

#include <string.h>

enum {
    CHAINS_AT_ONCE = 4,
    MIN_OPERATIONS = 12, /* on vectors of floats; the core overlaps shorter chains by itself */
    MAX_OPERATIONS = 64, /* a longer one holds the tile's sums, and has work enough that does not wait */
};

typedef struct {
    LLVMValueRef next, last; /* what is left of it; `next` is null once all is placed */
} Chain;

static bool is_float_operation(LLVMValueRef instruction) {
    LLVMTypeRef type = LLVMTypeOf(instruction);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind &&
           LLVMGetTypeKind(LLVMGetElementType(type)) == LLVMFloatTypeKind &&
           (LLVMIsABinaryOperator(instruction) || LLVMIsACallInst(instruction));
}

/* Whether it only loads, or computes a value. */
static bool can_move(LLVMValueRef instruction) {
    if (!LLVMIsACallInst(instruction))
        return !LLVMIsAPHINode(instruction) && !LLVMIsATerminatorInst(instruction) &&
               !LLVMIsAAllocaInst(instruction);
    LLVMValueRef callee = LLVMGetCalledValue(instruction);
    if (!LLVMIsAFunction(callee) || LLVMGetIntrinsicID(callee) == 0)
        return false;
    for (unsigned a = 0; a < LLVMGetNumArgOperands(instruction); a++)
        if (LLVMGetTypeKind(LLVMTypeOf(LLVMGetOperand(instruction, a))) != LLVMVectorTypeKind)
            return false;
    return LLVMGetTypeKind(LLVMTypeOf(instruction)) == LLVMVectorTypeKind &&
           strstr(LLVMGetValueName2(callee, &(size_t){0}), "masked") == NULL;
}

static LLVMValueRef alias_tag_of(LLVMValueRef access) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(access));
    return LLVMGetMetadata(access, LLVMGetMDKindIDInContext(context, "tbaa", 4));
}

/* Reads the chain that starts at `*position`, and moves that on. False unless it can join the `count` before
 * it: it may not load from a storage that they store to. */
static bool read_chain(LLVMValueRef *position, Chain chains[], int count) {
    int operations = 0;
    for (LLVMValueRef first = *position, at; (at = *position);) {
        *position = LLVMGetNextInstruction(at);
        if (!can_move(at))
            return false;
        for (int c = 0; LLVMIsALoadInst(at) && c < count; c++)
            if (!alias_tag_of(at) || !alias_tag_of(chains[c].last) ||
                alias_tag_of(at) == alias_tag_of(chains[c].last))
                return false;
        operations += is_float_operation(at);
        if (LLVMIsAStoreInst(at)) {
            chains[count] = (Chain){first, at};
            return operations >= MIN_OPERATIONS && operations <= MAX_OPERATIONS;
        }
    }
    return false;
}

static bool is_ready(LLVMValueRef instruction, GHashTable *waiting) {
    for (int o = 0; o < LLVMGetNumOperands(instruction); o++)
        if (g_hash_table_contains(waiting, LLVMGetOperand(instruction, (unsigned)o)))
            return false;
    return true;
}

/* In its turn, a chain gives instructions up to its next float operation. The stores keep their order, and
 * come after all that came before them. */
static void take_turns(LLVMBuilderRef builder, Chain chains[], int count) {
    g_autoptr(GHashTable) waiting = g_hash_table_new(NULL, NULL);
    LLVMValueRef end = LLVMGetNextInstruction(chains[count - 1].last);
    for (LLVMValueRef at = chains[0].next; at != end; at = LLVMGetNextInstruction(at))
        g_hash_table_add(waiting, at);

    LLVMPositionBuilderBefore(builder, end);
    while (chains[count - 1].next) {
        for (int c = 0; c < count; c++) {
            for (LLVMValueRef at; (at = chains[c].next) && is_ready(at, waiting);) {
                if (at == chains[c].last && c > 0 && chains[c - 1].next)
                    break;
                chains[c].next = at == chains[c].last ? NULL : LLVMGetNextInstruction(at);
                g_hash_table_remove(waiting, at);
                LLVMInstructionRemoveFromParent(at);
                LLVMInsertIntoBuilder(builder, at);
                if (is_float_operation(at))
                    break;
            }
        }
    }
}

static void interleave_block(LLVMBuilderRef builder, LLVMBasicBlockRef block) {
    for (LLVMValueRef position = LLVMGetFirstInstruction(block); position;) {
        Chain chains[CHAINS_AT_ONCE];
        int count = 0;
        while (count < CHAINS_AT_ONCE && read_chain(&position, chains, count))
            count++;
        if (count > 1)
            take_turns(builder, chains, count);
    }
}

void interleave_chains(const Emitter *emitter) {
    for (LLVMValueRef function = LLVMGetFirstFunction(emitter->module); function;
         function = LLVMGetNextFunction(function))
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
             block = LLVMGetNextBasicBlock(block))
            interleave_block(emitter->builder, block);
}
