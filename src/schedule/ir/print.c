/* The loop IR as text, for people. */
#include "schedule/ir/ir.h"

static void print_operand(GString *text, const IrFunction *function, IrValue value) {
    const IrInstruction *in = &function->instructions[value];
    if (in->op != IR_CONSTANT)
        g_string_append_printf(text, "%%%d", value);
    else if (dtype_info(in->type)->is_float)
        g_string_append_printf(text, "%g", in->constant.real);
    else
        g_string_append_printf(text, "%" G_GINT64_FORMAT, in->constant.integer);
}

static void print_address(GString *text, const IrFunction *function, const IrInstruction *in) {
    const IrAccess *access = &in->access;
    bool is_matrix = in->op == IR_MATRIX_LOAD || in->op == IR_MATRIX_STORE;
    if (is_matrix)
        g_string_append_printf(text, " m%d", access->matrix_register);

    g_string_append_printf(text, " %s.%d[", function->signature.storages[access->storage].name,
                           access->storage);
    print_operand(text, function, in->args[0]);
    g_string_append_printf(text, " + %" G_GINT64_FORMAT, access->offset);
    if (in->lanes > 1)
        g_string_append_printf(text, ", %d lanes by %" G_GINT64_FORMAT, access->active, access->stride);
    if (is_matrix)
        g_string_append_printf(text, ", rows by %" G_GINT64_FORMAT, access->stride);
    g_string_append_c(text, ']');
}

static const char *name_of_applied(TeOp op) {
    return op == TE_CAST ? "cast" : op == TE_BITCAST ? "bitcast" : te_op_info(op)->name;
}

static void print_attributes(GString *text, const IrFunction *function, const IrInstruction *in) {
    switch (ir_op_info(in->op)->attributes) {
    case IR_HAS_NOTHING:
    case IR_HAS_CONSTANT: break; /* a constant is printed where it is used */
    case IR_HAS_SIZE: {
        g_autoptr(Arena) arena = arena_new();
        g_string_append_printf(text, " %s", size_text(arena, in->size));
        break;
    }
    case IR_HAS_APPLY:
        g_string_append_printf(text, "%s%s", in->op == IR_APPLY ? "" : " ", name_of_applied(in->apply));
        break;
    case IR_HAS_INTERLEAVE:
        g_string_append_printf(text, " %s %d", in->interleave.is_odd ? "odd" : "even", in->interleave.run);
        break;
    case IR_HAS_DOT:
        g_string_append_printf(text, "%d %s %s", in->dot.terms, dtype_info(in->dot.factors.types[0])->name,
                               dtype_info(in->dot.factors.types[1])->name);
        break;
    case IR_HAS_ACCESS: print_address(text, function, in); break;
    case IR_HAS_MATRIX_REGISTER: g_string_append_printf(text, " m%d", in->matrix_register); break;
    case IR_HAS_MATRIX_DOT:
        for (int r = 0; r < 3; r++)
            g_string_append_printf(text, " m%d", in->matrix_dot.registers[r]);
        break;
    case IR_HAS_MATRIX_SHAPES:
        for (int r = 0; r < MATRIX_REGISTERS; r++)
            g_string_append_printf(text, " %dx%d", in->matrix_shapes[r].rows, in->matrix_shapes[r].words);
        break;
    }
}

static void print_instruction(GString *text, const IrFunction *function, IrValue value) {
    const IrInstruction *in = &function->instructions[value];
    if (ir_op_info(in->op)->has_value) {
        g_string_append_printf(text, "%%%d: %s", value, dtype_info(in->type)->name);
        if (in->lanes > 1)
            g_string_append_printf(text, "x%d", in->lanes);
        g_string_append(text, " = ");
    }

    if (in->op != IR_APPLY) /* which goes by the name of what it applies */
        g_string_append(text, ir_op_info(in->op)->name);
    print_attributes(text, function, in);

    /* An access's first operand is a part of its address. */
    for (int i = ir_is_access(in->op); i < IR_MAX_ARGS && in->args[i] != IR_NONE; i++) {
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
        depth += ir_opens_block(op);
    }
    return arena_copy(arena, text->str, text->len + 1);
}
