#include "te/symbols.h"

#include <stdlib.h>

void te_collect_symbols(const TeExpr *expr, GArray *symbols) {
    if (expr->op == TE_SIZE)
        size_collect_symbols(expr->open, symbols);
    for (int i = 0; expr->has_size && i < expr->count; i++)
        te_collect_symbols(expr->args[i], symbols);
}

static GArray *collect(const TeProgram *program) {
    GArray *symbols = g_array_new(false, false, sizeof(Size));
    for (int t = 0; t < program->count; t++) {
        const TeTensor *tensor = &program->tensors[t];
        for (int axis = 0; axis < te_axis_count(tensor); axis++)
            size_collect_symbols(te_axis_size(tensor, axis), symbols);
        if (tensor->kind == TE_STAGE)
            te_collect_symbols(tensor->body, symbols);
    }
    return symbols;
}

bool te_symbols_fit(const TeProgram *program) {
    g_autoptr(GArray) all = collect(program);
    return all->len <= TE_MAX_SYMBOLS;
}

TeSymbols te_symbols_in_order_of_use(const TeProgram *program) {
    g_autoptr(GArray) all = collect(program);
    TeSymbols symbols = {.count = (int)MIN(all->len, TE_MAX_SYMBOLS)};
    for (int s = 0; s < symbols.count; s++)
        symbols.items[s] = g_array_index(all, Size, s);
    return symbols;
}

TeSymbols te_symbols(const TeProgram *program) {
    TeSymbols symbols = te_symbols_in_order_of_use(program);
    qsort(symbols.items, (size_t)symbols.count, sizeof(Size), size_compare_symbols);
    return symbols;
}

int te_find_symbol(const TeSymbols *symbols, const char *name) {
    for (int s = 0; s < symbols->count; s++)
        if (g_str_equal(size_as_symbol(symbols->items[s])->name, name))
            return s;
    return -1;
}

TeProgram *te_program_substitute(Arena *arena, const TeProgram *program, const TeSymbols *symbols,
                                 const Size values[]) {
    TeProgram *result = te_program_new(arena);
    for (int t = 0; t < program->count; t++) {
        TeTensor tensor = program->tensors[t];
        tensor.shape = sym_shape_substitute(&tensor.shape, symbols->count, symbols->items, values);
        for (int r = 0; r < tensor.reduce_count; r++)
            tensor.reduce_extents[r] =
                size_substitute(tensor.reduce_extents[r], symbols->count, symbols->items, values);
        if (tensor.kind == TE_STAGE)
            tensor.body = te_substitute_sizes(arena, tensor.body, symbols->count, symbols->items, values);
        te_program_add(result, &tensor);
    }
    return result;
}

static void fix_values(int count, const int64_t values[], Size fixed[]) {
    for (int s = 0; s < count; s++)
        fixed[s] = size_of(values[s]);
}

TeProgram *te_program_at(Arena *arena, const TeProgram *program, const int64_t values[]) {
    TeSymbols symbols = te_symbols(program);
    Size fixed[TE_MAX_SYMBOLS];
    fix_values(symbols.count, values, fixed);
    return te_program_substitute(arena, program, &symbols, fixed);
}

TeProgram *te_program_typically_at(Arena *arena, const TeProgram *program, const int64_t values[]) {
    TeSymbols symbols = te_symbols(program);
    Size changed[TE_MAX_SYMBOLS];
    for (int s = 0; s < symbols.count; s++) {
        SizeSymbol symbol = *size_as_symbol(symbols.items[s]);
        symbol.typical = values[s];
        changed[s] = size_of_symbol(symbol);
    }
    return te_program_substitute(arena, program, &symbols, changed);
}

Size te_size_at(Size size, const TeSymbols *symbols, const int64_t values[]) {
    Size fixed[TE_MAX_SYMBOLS];
    fix_values(symbols->count, values, fixed);
    return size_substitute(size, symbols->count, symbols->items, fixed);
}
