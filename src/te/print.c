/* Keys are hashes of this text: any change to it moves them. */
#include "te/text.h"

#include "te/symbols.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    GString *out;
    const TeProgram *program;
    const TeTensor *stage;
} Printer;

static void print_expr(const Printer *printer, const TeExpr *expr, int min_precedence, bool type_is_known);

/* The fewest digits that read back as the same value. */
static void print_real(GString *out, DType type, double value) {
    if (!isfinite(value)) {
        g_string_append_printf(out, "%s%s", signbit(value) ? "-" : "", isnan(value) ? "nan" : "inf");
        return;
    }
    char text[G_ASCII_DTOSTR_BUF_SIZE], format[16];
    for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        g_snprintf(format, sizeof format, "%%.%dg", digits);
        g_ascii_formatd(text, sizeof text, format, value);
        if (dtype_round(type, (Scalar){.real = g_ascii_strtod(text, NULL)}).real == value)
            break;
    }
    g_string_append_printf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static void print_value(GString *out, DType type, Scalar value) {
    if (type == DTYPE_BOOL)
        g_string_append(out, value.integer ? "true" : "false");
    else if (dtype_info(type)->is_float)
        print_real(out, type, value.real);
    else if (dtype_info(type)->is_signed)
        g_string_append_printf(out, "%" PRId64, value.integer);
    else
        g_string_append_printf(out, "%" PRIu64, (uint64_t)value.integer);
}

static void print_literal(GString *out, const TeExpr *literal, bool type_is_known) {
    bool is_bare = type_is_known || literal->type == DTYPE_BOOL;
    if (!is_bare)
        g_string_append_printf(out, "%s(", dtype_info(literal->type)->name);
    print_value(out, literal->type, literal->value);
    g_string_append(out, is_bare ? "" : ")");
}

static void print_arguments(const Printer *printer, const char *name, const char *brackets,
                            const TeExpr *expr) {
    g_string_append_printf(printer->out, "%s%c", name, brackets[0]);
    for (int i = 0; i < expr->count; i++) {
        g_string_append(printer->out, i ? ", " : "");
        /* The builders fold every other operation whose operands are all literals. */
        bool both_literal = expr->op == TE_SELECT && i == 1 && expr->args[2]->op == TE_LITERAL;
        print_expr(printer, expr->args[i], 0, !both_literal && expr->op != TE_BITCAST);
    }
    g_string_append_c(printer->out, brackets[1]);
}

static void print_bitcast(const Printer *printer, const TeExpr *expr) {
    g_string_append(printer->out, "as_");
    print_arguments(printer, dtype_info(expr->type)->name, "()", expr);
}

static void print_operator(const Printer *printer, const TeExpr *expr, int min_precedence) {
    const TeOpInfo *info = te_op_info(expr->op);
    bool is_enclosed = info->precedence < min_precedence;
    g_string_append(printer->out, is_enclosed ? "(" : "");
    if (expr->count == 2)
        print_expr(printer, expr->args[0], info->precedence, true);
    g_string_append_printf(printer->out, expr->count == 2 ? " %s " : "%s", info->name);
    print_expr(printer, expr->args[expr->count - 1], info->precedence + 1, true);
    g_string_append(printer->out, is_enclosed ? ")" : "");
}

static void print_size(GString *out, Size size, bool is_operand) {
    g_autoptr(Arena) arena = arena_new();
    g_string_append_printf(out, is_operand && !size_as_symbol(size) ? "(%s)" : "%s", size_text(arena, size));
}

static void print_expr(const Printer *printer, const TeExpr *expr, int min_precedence, bool type_is_known) {
    if (expr->op == TE_LITERAL)
        print_literal(printer->out, expr, type_is_known);
    else if (expr->op == TE_AXIS)
        g_string_append(printer->out, te_axis_name(printer->stage, expr->index));
    else if (expr->op == TE_SIZE)
        print_size(printer->out, expr->open, min_precedence > 0);
    else if (expr->op == TE_LOAD)
        print_arguments(printer, printer->program->tensors[expr->index].name, "[]", expr);
    else if (expr->op == TE_CAST)
        print_arguments(printer, dtype_info(expr->type)->name, "()", expr);
    else if (expr->op == TE_BITCAST)
        print_bitcast(printer, expr);
    else if (te_op_info(expr->op)->precedence == 0)
        print_arguments(printer, te_op_info(expr->op)->name, "()", expr);
    else
        print_operator(printer, expr, min_precedence);
}

static void print_axes(GString *out, const TeTensor *stage, int first, int end) {
    for (int axis = first; axis < end; axis++) {
        g_string_append_printf(out, "%s%s:", axis > first ? ", " : "", te_axis_name(stage, axis));
        print_size(out, te_axis_size(stage, axis), false);
    }
}

static void print_pitch(GString *out, const TeTensor *tensor) {
    if (tensor->pitch)
        g_string_append_printf(out, " pitch %" PRId64, tensor->pitch);
}

void te_append_head(GString *out, const TeTensor *stage) {
    g_string_append_printf(out, "%s%s[", stage->is_output ? "output " : "", stage->name);
    print_axes(out, stage, 0, stage->shape.rank);
    g_string_append_c(out, ']');
    print_pitch(out, stage);
    g_string_append(out, " = ");
    if (stage->reduce_count > 0) {
        TeOp op = stage->reducer;
        g_string_append_printf(out, "%s(",
                               op == TE_ADD   ? "sum"
                               : op == TE_MUL ? "prod"
                                              : te_op_info(op)->name);
        print_axes(out, stage, stage->shape.rank, te_axis_count(stage));
        g_string_append(out, ") ");
    }
}

static void print_stage(GString *out, const TeProgram *program, const TeTensor *stage) {
    te_append_head(out, stage);
    print_expr(&(Printer){out, program, stage}, stage->body, 0, false);
}

static void print_declaration(Arena *arena, GString *out, const TeTensor *tensor) {
    g_string_append_printf(out, "%s %s: %s%s", tensor->kind == TE_INPUT ? "input" : "const", tensor->name,
                           dtype_info(tensor->type)->name, sym_shape_text(arena, &tensor->shape));
    print_pitch(out, tensor);
    if (tensor->is_in_place)
        g_string_append(out, " in_place");
    if (tensor->is_cold)
        g_string_append(out, " cold");
    if (tensor->kind != TE_TABLE)
        return;
    for (int64_t i = 0; i < te_fixed_elements(tensor); i++) {
        g_string_append(out, i ? ", " : " = [");
        print_value(out, tensor->type, dtype_load(tensor->type, tensor->table, i));
    }
    g_string_append_c(out, ']');
}

const char *te_print(Arena *arena, const TeProgram *program) {
    g_autoptr(GString) out = g_string_new(NULL);
    TeSymbols symbols = te_symbols(program);
    for (int s = 0; s < symbols.count; s++)
        g_string_append_printf(out, "%s%s%s", s ? ", " : "size ", size_as_symbol(symbols.items[s])->name,
                               s + 1 == symbols.count ? "\n" : "");

    for (int t = 0; t < program->count; t++) {
        if (program->tensors[t].kind == TE_STAGE)
            print_stage(out, program, &program->tensors[t]);
        else
            print_declaration(arena, out, &program->tensors[t]);
        g_string_append_c(out, '\n');
    }
    return arena_copy(arena, out->str, out->len + 1);
}

const char *te_print_expr(Arena *arena, const TeProgram *program, const TeTensor *stage, const TeExpr *expr) {
    g_autoptr(GString) out = g_string_new(NULL);
    print_expr(&(Printer){out, program, stage}, expr, 0, true);
    return arena_copy(arena, out->str, out->len + 1);
}
