/* The operations of the size in prefix order: each is a SizeOp and, if it has no operands, a number. */
#include "base/size_variant.h"

static void append_size(GVariantBuilder *builder, Size size, const Size symbols[]) {
    SizeStep step = size_last_step(size);
    int64_t number = step.op == SIZE_CONSTANT ? size_value(size) : 0;
    while (step.op == SIZE_SYMBOL && !size_equal(symbols[number], size))
        number++;
    g_variant_builder_add(builder, "(ix)", (int)step.op, number);

    for (int side = 0; side < 2 && step.op != SIZE_CONSTANT && step.op != SIZE_SYMBOL; side++)
        append_size(builder, step.operands[side], symbols);
}

/* An invalid size has no operations. */
GVariant *size_to_variant(Size size, const Size symbols[]) {
    GVariantBuilder builder;
    g_variant_builder_init(&builder, G_VARIANT_TYPE("a(ix)"));
    if (size_is_valid(size))
        append_size(&builder, size, symbols);
    return g_variant_builder_end(&builder);
}

static Size read_size(GVariantIter *operations, const Size symbols[]) {
    int op;
    int64_t number;
    if (!g_variant_iter_next(operations, "(ix)", &op, &number))
        return size_invalid();
    if (op == SIZE_CONSTANT || op == SIZE_SYMBOL)
        return op == SIZE_CONSTANT ? size_of(number) : symbols[number];

    Size left = read_size(operations, symbols);
    return size_apply((SizeOp)op, left, read_size(operations, symbols));
}

Size size_from_variant(GVariant *variant, const Size symbols[]) {
    GVariantIter operations;
    g_variant_iter_init(&operations, variant);
    return read_size(&operations, symbols);
}
