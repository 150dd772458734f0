/* The loop IR as text, for people. */
#include "schedule/ir/ir.h"

static const struct {
    const char *name;
    bool has_value;
    int registers; /* of matrices, that it names */
} OPS[IR_OP_COUNT] = {
    [IR_LANE_INDICES] = {"lane_indices", .has_value = true},
    [IR_THREAD] = {"thread", .has_value = true},
    [IR_THREAD_COUNT] = {"thread_count", .has_value = true},
    [IR_SPLAT] = {"splat", .has_value = true},
    [IR_APPLY] = {"", .has_value = true},
    [IR_REDUCE] = {"reduce ", .has_value = true},
    [IR_MULTIPLY_ADD] = {"multiply_add", .has_value = true},
    [IR_DOT] = {"dot", .has_value = true},
    [IR_LOAD] = {"load", .has_value = true},
    [IR_STORE] = {"store", .has_value = false},
    [IR_PREFETCH] = {"prefetch", .has_value = false},
    [IR_MATRIX_LOAD] = {"matrix_load", .registers = 1},
    [IR_MATRIX_STORE] = {"matrix_store", .registers = 1},
    [IR_MATRIX_ZERO] = {"matrix_zero", .registers = 1},
    [IR_MATRIX_DOT] = {"matrix_dot", .registers = 3},
    [IR_MATRIX_SHAPES] = {"matrix_shapes", .registers = 0},
    [IR_MATRIX_RELEASE] = {"matrix_release", .registers = 0},
    [IR_VARIABLE] = {"variable", .has_value = true},
    [IR_READ] = {"read", .has_value = true},
    [IR_WRITE] = {"write", .has_value = false},
    [IR_FENCE] = {"fence", .has_value = false},
    [IR_FAIL] = {"fail_if", .has_value = false},
    [IR_BARRIER] = {"barrier", .has_value = false},
    [IR_LOOP] = {"loop", .has_value = true},
    [IR_IF] = {"if", .has_value = false},
    [IR_ELSE] = {"else", .has_value = false},
    [IR_END] = {"end", .has_value = false},
};

static void print_operand(GString *text, const IrFunction *function, IrValue value) {
    const IrInstruction *in = &function->instructions[value];
    if (in->op != IR_CONSTANT)
        g_string_append_printf(text, "%%%d", value);
    else if (dtype_info(in->type)->is_float)
        g_string_append_printf(text, "%g", in->value.real);
    else
        g_string_append_printf(text, "%" G_GINT64_FORMAT, in->value.integer);
}

static void print_address(GString *text, const IrFunction *function, const IrInstruction *in) {
    g_string_append_printf(text, " %s.%d[", function->storages[in->storage].name, in->storage);
    print_operand(text, function, in->args[0]);
    g_string_append_printf(text, " + %" G_GINT64_FORMAT, in->offset);
    if (in->lanes > 1)
        g_string_append_printf(text, ", %d lanes by %" G_GINT64_FORMAT, in->active, in->stride);
    if (OPS[in->op].registers > 0)
        g_string_append_printf(text, ", rows by %" G_GINT64_FORMAT, in->stride);
    g_string_append_c(text, ']');
}

static void print_instruction(GString *text, const IrFunction *function, IrValue value) {
    const IrInstruction *in = &function->instructions[value];
    if (OPS[in->op].has_value) {
        g_string_append_printf(text, "%%%d: %s", value, dtype_info(in->type)->name);
        if (in->lanes > 1)
            g_string_append_printf(text, "x%d", in->lanes);
        g_string_append(text, " = ");
    }
    g_string_append(text, OPS[in->op].name);
    if (in->op == IR_APPLY || in->op == IR_REDUCE)
        g_string_append(text, in->apply == TE_CAST      ? "cast"
                              : in->apply == TE_BITCAST ? "bitcast"
                                                        : te_op_info(in->apply)->name);
    if (in->op == IR_DOT)
        g_string_append_printf(text, "%d %s %s", in->active, dtype_info(ir_dot_factor(in, 0))->name,
                               dtype_info(ir_dot_factor(in, 1))->name);
    for (int r = 0; r < OPS[in->op].registers; r++)
        g_string_append_printf(text, " m%d", in->registers[r]);
    for (int r = 0; in->op == IR_MATRIX_SHAPES && r < MATRIX_REGISTERS; r++)
        g_string_append_printf(text, " %dx%d", ir_matrix_shape(in, r).rows, ir_matrix_shape(in, r).words);
    bool is_access = ir_is_access(in->op);
    if (is_access)
        print_address(text, function, in);
    for (int i = is_access; i < 3 && in->args[i] != IR_NONE; i++) {
        g_string_append(text, i > 0 ? ", " : " ");
        print_operand(text, function, in->args[i]);
    }
    g_string_append_c(text, '\n');
}

const char *ir_print(Arena *arena, const IrFunction *function) {
    g_autoptr(GString) text = g_string_new("");
    int depth = 0;
    for (IrValue value = 0; value < function->count; value++) {
        IrOp op = function->instructions[value].op;
        if (op == IR_CONSTANT)
            continue;
        depth -= op == IR_END || op == IR_ELSE;
        g_string_append_printf(text, "%*s", 2 * depth, "");
        print_instruction(text, function, value);
        depth += op == IR_LOOP || op == IR_IF || op == IR_ELSE;
    }
    return arena_copy(arena, text->str, text->len + 1);
}
