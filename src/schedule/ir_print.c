/* The loop IR as text, for people. */
#include "schedule/ir.h"

static const struct {
    const char *name;
    bool has_value;
} OPS[IR_OP_COUNT] = {
    [IR_LANE_INDICES] = {"lane_indices", true},
    [IR_THREAD] = {"thread", true},
    [IR_THREAD_COUNT] = {"thread_count", true},
    [IR_SPLAT] = {"splat", true},
    [IR_APPLY] = {"", true},
    [IR_REDUCE] = {"reduce ", true},
    [IR_DOT] = {"dot", true},
    [IR_LOAD] = {"load", true},
    [IR_STORE] = {"store", false},
    [IR_PREFETCH] = {"prefetch", false},
    [IR_VARIABLE] = {"variable", true},
    [IR_READ] = {"read", true},
    [IR_WRITE] = {"write", false},
    [IR_FENCE] = {"fence", false},
    [IR_FAIL] = {"fail_if", false},
    [IR_BARRIER] = {"barrier", false},
    [IR_LOOP] = {"loop", true},
    [IR_IF] = {"if", false},
    [IR_ELSE] = {"else", false},
    [IR_END] = {"end", false},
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
