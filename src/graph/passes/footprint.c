#include "graph/passes/footprint.h"

/* A symbol for which there is no room counts as more tensors than a task may have. */
static void add_symbol(Footprint *footprint, Size symbol) {
    TeSymbols *symbols = &footprint->symbols;
    for (int s = 0; s < symbols->count; s++)
        if (size_equal(symbols->items[s], symbol))
            return;
    if (symbols->count < TE_MAX_SYMBOLS)
        symbols->items[symbols->count++] = symbol;
    else
        footprint->tensors += MAX_GROUP_TENSORS + 1;
}

Footprint footprint_of(const Node *stage) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    te_collect_symbols(stage->stage.body, symbols);
    for (int axis = 0; axis < stage->shape.rank + stage->stage.reduce_count; axis++)
        size_collect_symbols(node_axis_extent(stage, axis), symbols);
    for (int k = 0; k < stage->input_count; k++)
        for (int d = 0; d < stage->inputs[k]->shape.rank; d++)
            size_collect_symbols(stage->inputs[k]->shape.dims[d], symbols);

    Footprint footprint = {.tensors =
                               1 + (stage->is_in_place_concat ? MAX_GROUP_TENSORS : stage->load_count)};
    for (guint s = 0; s < symbols->len; s++)
        add_symbol(&footprint, g_array_index(symbols, Size, s));
    return footprint;
}

void footprint_add(Footprint *whole, const Footprint *part) {
    whole->tensors += part->tensors;
    for (int s = 0; s < part->symbols.count; s++)
        add_symbol(whole, part->symbols.items[s]);
}

bool footprint_fits_with(const Footprint *whole, const Footprint *part) {
    Footprint both = *whole;
    footprint_add(&both, part);
    return both.tensors <= MAX_GROUP_TENSORS;
}
