/* The loop IR: value numbering, fingerprints, and a broken function for each of the verifier's rules. */
#include "schedule/ir/builder.h"
#include "tests/support/suite.h"

#include <string.h>

enum { INPUT, OUTPUT, WEIGHTS, TABLE, PACKED, SUMS, TEMPORARY, STORAGE_COUNT };

static const float ONE = 1;
static const Storage STORAGES[STORAGE_COUNT] = {
    [INPUT] = {MEMORY_ARGUMENT, "x", DTYPE_F32, .elements = {.offset = 64}, .argument = {.position = 0}},
    [OUTPUT] = {MEMORY_ARGUMENT, "y", DTYPE_F32, .elements = {.offset = 64},
                .argument = {1, .is_output = true}},
    [WEIGHTS] = {MEMORY_ARGUMENT, "w", DTYPE_F32, .elements = {.offset = 64},
                 .argument = {.position = 2}}, /* only `prepare` reads it */
    [TABLE] = {MEMORY_TABLE, "table", DTYPE_F32, .elements = {.offset = 1}, .table = &ONE},
    [PACKED] = {MEMORY_PREPARED, "pack", DTYPE_I8, .elements = {.offset = 1024}},
    [SUMS] = {MEMORY_THREAD, "partial", DTYPE_I32, .elements = {.offset = 256}},
    [TEMPORARY] = {MEMORY_PREPARING, "temporary", DTYPE_F32, .elements = {.offset = 64}},
};
static const KernelInfo INFO = {.uses_argument = {true, true}, .prepares_argument = {[2] = true}};

static IrBuilder *new_builder(Arena *arena) {
    return ir_builder_new(arena, (IrSignature){false, STORAGES, STORAGE_COUNT, 3, &INFO, NULL, 0});
}

static IrAddress vector_at(int storage, IrValue index) {
    return (IrAddress){.storage = storage, .index = index, .stride = 1, .lanes = 4, .active = 4, .terms = 1};
}

/* The positions of the instructions in VALID. */
enum {
    ZERO,
    EIGHT,
    THREAD,
    LANES,
    IS_FIRST,
    VARIABLE,
    IF,
    LOOP,
    LOAD,
    READ,
    MULTIPLY_ADD,
    WRITE,
    LOOP_END,
    ELSE,
    FAIL,
    IF_END,
    BARRIER,
    FENCE,
    RESULT,
    ROOT,
    BITS,
    MASK,
    SELECT,
    MASKED_LOAD,
    STORE,
    REDUCE,
    SPLAT,
    WORDS,
    DOT,
    SHAPES,
    MATRIX_ZERO,
    MATRIX_LOAD,
    MATRIX_DOT,
    MATRIX_STORE,
    RELEASE,
    INSTRUCTION_COUNT
};

enum { NO = IR_NONE };

/* A kernel that keeps every rule. */
static const IrInstruction VALID[INSTRUCTION_COUNT] = {
    [ZERO] = {IR_CONSTANT, DTYPE_I64, 1, {NO, NO, NO}, .constant = {.integer = 0}},
    [EIGHT] = {IR_CONSTANT, DTYPE_I64, 1, {NO, NO, NO}, .constant = {.integer = 8}},
    [THREAD] = {IR_THREAD, DTYPE_I64, 1, .args = {NO, NO, NO}},
    [LANES] = {IR_LANE_INDICES, DTYPE_I64, 4, .args = {NO, NO, NO}},
    [IS_FIRST] = {IR_APPLY, DTYPE_BOOL, 1, {THREAD, ZERO, NO}, .apply = TE_EQ},
    [VARIABLE] = {IR_VARIABLE, DTYPE_F32, 4, .args = {NO, NO, NO}},
    [IF] = {IR_IF, DTYPE_I64, 1, .args = {IS_FIRST, NO, NO}},
    [LOOP] = {IR_LOOP, DTYPE_I64, 1, .args = {ZERO, EIGHT, NO}},
    [LOAD] = {IR_LOAD, DTYPE_F32, 4, {LOOP, NO, NO}, .access = {0, 1, INPUT, 4, 0, 0}},
    [READ] = {IR_READ, DTYPE_F32, 4, .args = {VARIABLE, NO, NO}},
    [MULTIPLY_ADD] = {IR_MULTIPLY_ADD, DTYPE_F32, 4, .args = {LOAD, LOAD, READ}},
    [WRITE] = {IR_WRITE, DTYPE_I64, 1, .args = {VARIABLE, MULTIPLY_ADD, NO}},
    [LOOP_END] = {IR_END, DTYPE_I64, 1, .args = {NO, NO, NO}},
    [ELSE] = {IR_ELSE, DTYPE_I64, 1, .args = {NO, NO, NO}},
    [FAIL] = {IR_FAIL, DTYPE_BOOL, 1, .args = {IS_FIRST, NO, NO}},
    [IF_END] = {IR_END, DTYPE_I64, 1, .args = {NO, NO, NO}},
    [BARRIER] = {IR_BARRIER, DTYPE_I64, 1, .args = {NO, NO, NO}},
    [FENCE] = {IR_FENCE, DTYPE_I64, 1, .args = {NO, NO, NO}},
    [RESULT] = {IR_READ, DTYPE_F32, 4, .args = {VARIABLE, NO, NO}},
    [ROOT] = {IR_APPLY, DTYPE_F32, 4, {RESULT, NO, NO}, .apply = TE_SQRT},
    [BITS] = {IR_APPLY, DTYPE_I32, 4, {ROOT, NO, NO}, .apply = TE_BITCAST},
    [MASK] = {IR_APPLY, DTYPE_BOOL, 4, {ROOT, RESULT, NO}, .apply = TE_LT},
    [SELECT] = {IR_APPLY, DTYPE_F32, 4, {MASK, ROOT, RESULT}, .apply = TE_SELECT},
    [MASKED_LOAD] = {IR_LOAD, DTYPE_F32, 4, {LANES, MASK, NO}, .access = {0, 0, INPUT, 4, 1, 0}},
    [STORE] = {IR_STORE, DTYPE_F32, 4, {ZERO, SELECT, NO}, .access = {0, 1, OUTPUT, 3, 1, 0}},
    [REDUCE] = {IR_REDUCE, DTYPE_I32, 1, {BITS, NO, NO}, .apply = TE_ADD},
    [SPLAT] = {IR_SPLAT, DTYPE_I32, 4, .args = {REDUCE, NO, NO}},
    [WORDS] = {IR_LOAD, DTYPE_U32, 4, {ZERO, NO, NO}, .access = {0, 4, PACKED, 4, 1, 0}},
    [DOT] = {IR_DOT, DTYPE_I32, 4, {SPLAT, WORDS, WORDS}, .dot = {{.types = {DTYPE_I8, DTYPE_I8}}, 4}},
    [SHAPES] = {IR_MATRIX_SHAPES,
                DTYPE_I64,
                1,
                {NO, NO, NO},
                .matrix_shapes = {{2, 4}, {2, 3}, {3, 4}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, {16, 16}}},
    [MATRIX_ZERO] = {IR_MATRIX_ZERO, DTYPE_I64, 1, {NO, NO, NO}, .matrix_register = 0},
    [MATRIX_LOAD] = {IR_MATRIX_LOAD, DTYPE_I8, 1, {ZERO, NO, NO}, .access = {0, 64, PACKED, 1, 1, 1}},
    [MATRIX_DOT] =
        {IR_MATRIX_DOT, DTYPE_I64, 1, {NO, NO, NO}, .matrix_dot = {{DTYPE_I8, DTYPE_I8}, {0, 1, 2}}},
    [MATRIX_STORE] = {IR_MATRIX_STORE, DTYPE_I32, 1, {ZERO, NO, NO}, .access = {0, 4, SUMS, 1, 1, 0}},
    [RELEASE] = {IR_MATRIX_RELEASE, DTYPE_I64, 1, .args = {NO, NO, NO}},
};

static IrFunction function_of(const IrInstruction instructions[], int count) {
    return (IrFunction){{false, STORAGES, STORAGE_COUNT, 3, &INFO, NULL, 0}, instructions, count};
}

/* One int-sized field of one instruction of VALID, with a wrong value. */
#define FIELD(name) offsetof(IrInstruction, name)
static const struct {
    int instruction;
    size_t field;
    int value;
    const char *message;
} FAULTS[] = {
    /* The form of an instruction. */
    {THREAD, FIELD(op), IR_OP_COUNT, "has no operation"},
    {THREAD, FIELD(type), DTYPE_COUNT, "it has no type"},
    {LANES, FIELD(lanes), 3, "3 lanes are no power of two"},
    {LANES, FIELD(lanes), 2 * IR_MAX_LANES, "no power of two up to 256"},
    {STORE, FIELD(args[1]), NO, "operand 1 is missing"},
    {READ, FIELD(args[1]), ZERO, "operand 1 is one too many"},
    {ROOT, FIELD(args[2]), RESULT, "operand 2 is one too many"},

    /* Definitions and blocks. */
    {LOAD, FIELD(args[0]), LOAD, "not defined before it"},
    {LOAD, FIELD(args[0]), -2, "not defined before it"},
    {ROOT, FIELD(args[0]), FENCE, "which has no value"},
    {ROOT, FIELD(args[0]), READ, "whose block has ended"},
    {STORE, FIELD(args[0]), LOOP, "whose block has ended"},
    {ROOT, FIELD(args[0]), VARIABLE, "must be read first"},
    {WRITE, FIELD(args[0]), LOAD, "not a variable"},
    {LOOP_END, FIELD(op), IR_ELSE, "it follows no if"},
    {IF_END, FIELD(op), IR_ELSE, "it follows no if"},
    {BARRIER, FIELD(op), IR_END, "no block is open"},
    {LOOP_END, FIELD(op), IR_BARRIER, "not every thread may reach it"},
    {IF_END, FIELD(op), IR_MATRIX_RELEASE, "not every thread may reach it"},

    /* Types and lanes. */
    {ZERO, FIELD(lanes), 4, "it is i64x4, and must be i64x1"},
    {THREAD, FIELD(type), DTYPE_I32, "must be i64x1"},
    {LANES, FIELD(type), DTYPE_I32, "must be i64x4"},
    {SPLAT, FIELD(args[0]), BITS, "operand 0: it is i32x4, and must be i32x1"},
    {IS_FIRST, FIELD(type), DTYPE_I64, "must be boolx1"},
    {IS_FIRST, FIELD(args[1]), LANES, "operand 1: it is i64x4"},
    {MASK, FIELD(args[1]), BITS, "operand 1: it is i32x4, and must be f32x4"},
    {ROOT, FIELD(apply), TE_NOT, "does not take f32"},
    {ROOT, FIELD(apply), TE_LOAD, "does not take f32"},
    {ROOT, FIELD(apply), TE_ADD, "takes 2 operands"},
    {BITS, FIELD(type), DTYPE_I64, "the bits of f32 are no i64"},
    {SELECT, FIELD(args[0]), ROOT, "must be boolx4"},
    {REDUCE, FIELD(apply), TE_LT, "cannot fold lanes of i32"},
    {REDUCE, FIELD(lanes), 8, "must be i32x4"},
    {MULTIPLY_ADD, FIELD(type), DTYPE_I32, "does not take i32"},
    {MULTIPLY_ADD, FIELD(args[2]), ZERO, "operand 2"},
    {DOT, FIELD(dot.factors.types[1]), DTYPE_BF16, "must both be bf16"},
    {DOT, FIELD(dot.factors.types[0]), DTYPE_I16, "4 terms of i16 make no word"},
    {DOT, FIELD(dot.terms), 2, "it is u32x4, and must be u16x4"},
    {DOT, FIELD(type), DTYPE_F32, "must be i32x4"},
    {READ, FIELD(lanes), 8, "must be f32x8"},
    {WRITE, FIELD(args[1]), ZERO, "must be f32x4"},
    {FAIL, FIELD(args[0]), ZERO, "must be boolx1"},
    {IF, FIELD(args[0]), THREAD, "must be boolx1"},
    {LOOP, FIELD(args[1]), LANES, "must be i64x1"},

    /* Memory. */
    {LOAD, FIELD(access.storage), STORAGE_COUNT, "there is no storage 7"},
    {LOAD, FIELD(access.storage), WEIGHTS, "w is not passed to this function"},
    {LOAD, FIELD(access.storage), TEMPORARY, "temporary is not passed to this function"},
    {LOAD, FIELD(access.storage), SUMS, "partial holds i32, not f32"},
    {STORE, FIELD(access.storage), INPUT, "x is read-only"},
    {STORE, FIELD(access.storage), TABLE, "table is read-only"},
    {MATRIX_STORE, FIELD(access.storage), PACKED, "pack is read-only"},
    {LOAD, FIELD(access.active), 5, "5 of its 4 lanes are active"},
    {LOAD, FIELD(access.active), 0, "0 of its 4 lanes are active"},
    {WORDS, FIELD(access.fences_before), 0, "it follows 1 fences, not 0"},
    {STORE, FIELD(args[0]), BITS, "must be i64x4"},
    {MASKED_LOAD, FIELD(lanes), 8, "it is i64x4, and must be i64x8"},
    {MASKED_LOAD, FIELD(args[1]), IS_FIRST, "must be boolx4"},
    {STORE, FIELD(args[1]), BITS, "must be f32x4"},

    /* Matrices. */
    {MATRIX_DOT, FIELD(matrix_dot.factors[0]), DTYPE_F32, "must both be bf16"},
    {SHAPES, FIELD(matrix_shapes[6]), 0, "m6 cannot be 0x0"},
    {FENCE, FIELD(op), IR_MATRIX_ZERO, "the matrix registers have no shapes"},
    {MATRIX_ZERO, FIELD(matrix_register), MATRIX_REGISTERS, "no matrix register 8"},
    {MATRIX_LOAD, FIELD(access.matrix_register), -1, "no matrix register -1"},
    {MATRIX_DOT, FIELD(matrix_dot.registers[2]), 0, "it names m0 twice"},
    {MATRIX_DOT, FIELD(matrix_dot.registers[2]), 7, "2x4 is not the product of 2x3 and 16x16"},
};

START_TEST(a_valid_function_passes) {
    IrFunction function = function_of(VALID, INSTRUCTION_COUNT);
    Error err;
    ASSERT_OK(ir_verify(&function, &err));
}

START_TEST(a_fault_is_reported_at_its_instruction) {
    IrInstruction instructions[INSTRUCTION_COUNT];
    memcpy(instructions, VALID, sizeof VALID);
    memcpy((char *)&instructions[FAULTS[_i].instruction] + FAULTS[_i].field, &FAULTS[_i].value, sizeof(int));

    IrFunction function = function_of(instructions, INSTRUCTION_COUNT);
    Error err;
    ASSERT_FAILS(ir_verify(&function, &err), FAULTS[_i].message);
    g_autofree char *start = g_strdup_printf("instruction %%%d ", FAULTS[_i].instruction);
    ck_assert_msg(g_str_has_prefix(err.message, start), "expected \"%s\" at \"%s\"", start, err.message);
}

START_TEST(a_function_must_end_its_blocks_and_release_its_matrices) {
    IrFunction in_branch = function_of(VALID, IF_END), unreleased = function_of(VALID, RELEASE);
    Error err;
    ASSERT_FAILS(ir_verify(&in_branch, &err), "(else): its block has no end");
    ASSERT_FAILS(ir_verify(&unreleased, &err), "never released");
}

START_TEST(a_value_of_one_branch_is_not_visible_in_the_other) {
    g_autoptr(Arena) arena = arena_new();
    IrBuilder *ir = new_builder(arena);
    IrValue thread = ir_builtin(ir, IR_THREAD, 1);
    ir_if(ir, ir_cast(ir, DTYPE_BOOL, thread));
    IrValue loaded = ir_load(ir, vector_at(INPUT, thread), IR_NONE);
    ir_else(ir);
    ir_store(ir, vector_at(OUTPUT, thread), loaded);
    ir_end(ir);

    Error err;
    ASSERT_FAILS(ir_verify(ir_builder_finish(ir), &err), "(store): it uses %3, whose block has ended");
}

START_TEST(prepare_reads_constants_and_writes_prepared_memory) {
    static const struct {
        int source;
        const char *message;
    } CASES[] = {
        {WEIGHTS, NULL}, {TEMPORARY, NULL}, {INPUT, "x is not passed"}, {SUMS, "partial is not passed"}};
    g_autoptr(Arena) arena = arena_new();
    IrBuilder *ir = ir_builder_new(arena, (IrSignature){true, STORAGES, STORAGE_COUNT, 3, &INFO, NULL, 0});
    IrValue zero = ir_index(ir, 0), loaded = ir_load(ir, vector_at(CASES[_i].source, zero), IR_NONE);
    ir_store(ir, vector_at(PACKED, zero), ir_cast(ir, DTYPE_I8, loaded));
    const IrFunction *function = ir_builder_finish(ir);

    Error err;
    if (CASES[_i].message)
        ASSERT_FAILS(ir_verify(function, &err), CASES[_i].message);
    else
        ASSERT_OK(ir_verify(function, &err));
}

START_TEST(only_equal_loads_between_two_fences_are_merged) {
    g_autoptr(Arena) arena = arena_new();
    IrBuilder *ir = new_builder(arena);
    IrAddress address = vector_at(INPUT, ir_index(ir, 0)), others[] = {address, address, address, address};
    others[0].storage = OUTPUT;
    others[1].offset = 1;
    others[2].stride = 2;
    others[3].active = 3;

    IrValue first = ir_load(ir, address, IR_NONE);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        ck_assert_int_ne(ir_load(ir, others[i], IR_NONE), first);
    ck_assert_int_eq(ir_load(ir, address, IR_NONE), first);
    ir_fence(ir);
    ck_assert_int_ne(ir_load(ir, address, IR_NONE), first);
    ir_builder_finish(ir);
}

static GBytes *fingerprint_of(const IrInstruction instructions[]) {
    IrFunction function = function_of(instructions, INSTRUCTION_COUNT);
    GByteArray *bytes = g_byte_array_new();
    ir_fingerprint(&function, bytes);
    return g_byte_array_free_to_bytes(bytes);
}

START_TEST(a_fingerprint_covers_each_kind_of_attribute) {
    IrInstruction changed[INSTRUCTION_COUNT];
    memcpy(changed, VALID, sizeof VALID);
    g_autoptr(GBytes) original = fingerprint_of(VALID), copy = fingerprint_of(changed);
    ck_assert(g_bytes_equal(original, copy));

    switch (_i) {
    case 0: changed[EIGHT].constant.integer += INT64_C(1) << 40; break;
    case 1: changed[ROOT].apply = TE_EXP; break;
    case 2: changed[DOT].dot.terms = 2; break;
    case 3: changed[MATRIX_LOAD].access.matrix_register = 2; break;
    case 4: changed[MATRIX_ZERO].matrix_register = 1; break;
    case 5: changed[MATRIX_DOT].matrix_dot.registers[2] = 3; break;
    default: changed[SHAPES].matrix_shapes[MATRIX_REGISTERS - 1].words = 1;
    }
    g_autoptr(GBytes) other = fingerprint_of(changed);
    ck_assert(!g_bytes_equal(original, other));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_valid_function_passes);
    tcase_add_loop_test(tests, a_fault_is_reported_at_its_instruction, 0, G_N_ELEMENTS(FAULTS));
    tcase_add_test(tests, a_function_must_end_its_blocks_and_release_its_matrices);
    tcase_add_test(tests, a_value_of_one_branch_is_not_visible_in_the_other);
    tcase_add_loop_test(tests, prepare_reads_constants_and_writes_prepared_memory, 0, 4);
    tcase_add_test(tests, only_equal_loads_between_two_fences_are_merged);
    tcase_add_loop_test(tests, a_fingerprint_covers_each_kind_of_attribute, 0, 7);
}
