#include "schedule/loops/packing.h"

#include "te/canonical.h"
#include "te/text.h"

#include <inttypes.h>

/* A counter is named by its place among the pack's loops. */
static void append_affine(GString *text, const PackLayout *layout, Affine a) {
    g_string_append_printf(text, "(%" PRId64, a.constant);
    for (int i = 0; i < a.count; i++) {
        const Symbol *symbol = a.terms[i].symbol;
        g_string_append_printf(text, " + %" PRId64 " * ", a.terms[i].factor);
        for (int l = 0; l < layout->loop_count; l++)
            if (layout->loops[l].symbol == symbol)
                g_string_append_printf(text, "loop %d", l);
        if (!symbol_is_derived(symbol))
            continue;
        g_string_append_printf(text, "derived %d by %" PRId64 " in %" PRId64 "..%" PRId64, symbol->kind,
                               symbol->derived.divisor, symbol->range.low, symbol->range.high);
        append_affine(text, layout, symbol->derived.operand);
    }
    g_string_append_c(text, ')');
}

/* Whether the two are one loop in effect, both along their axis and in the pack. */
static bool continues(const Nest *nest, const struct PackLoop *outer, const struct PackLoop *inner) {
    return outer->position >= 0 && inner->position >= 0 && outer->loop->axis == inner->loop->axis &&
           outer->stride == inner->stride * inner->loop->extent &&
           nest->counters.strides[outer->position] ==
               nest->counters.strides[inner->position] * inner->loop->extent;
}

/* Neighbouring loops over one axis lay out the same bytes however they are split. */
static void append_pack(GString *text, const LoopTree *tree, const Nest *nest, const PackLayout *layout) {
    const TeExpr *load = nest_access_to(nest, layout->pack->tensor)->load;
    g_string_append_printf(
        text, "%s of %s by %d, %d along %d:", te_print_expr(tree->arena, tree->program, nest->tensor, load),
        nest->tensor->name, layout->terms, layout->depth, layout->terms > 1 ? nest->stage->dot.axis : -1);

    int64_t extent = 1;
    for (const struct PackLoop *loop = layout->loops; loop < layout->loops + layout->loop_count; loop++) {
        extent *= loop->loop->extent;
        if (loop + 1 < layout->loops + layout->loop_count && continues(nest, loop, loop + 1))
            continue;
        g_string_append_printf(text, " %d:%" PRId64 ":%" PRId64 ":%" PRId64,
                               loop->position < 0 ? -1 : loop->loop->axis, extent,
                               loop->position < 0 ? 0 : nest->counters.strides[loop->position], loop->stride);
        extent = 1;
    }

    for (int axis = 0; axis < nest->tensor->shape.rank; axis++)
        if (load->axes >> axis & 1)
            append_affine(text, layout, nest->region.origin[axis]);
}

static void append_place(GString *text, const Storage *storage) {
    g_string_append_printf(text, "\n%s at %" PRId64 ", %" PRId64 " long: ", storage->name,
                           size_value(storage->offset), size_value(storage->elements));
}

const char *loop_tree_packing(const LoopTree *tree) {
    g_autoptr(GString) text = g_string_new("in place:");
    for (int t = 0; t < tree->program->count; t++) {
        if (tree->tensors[t].storage < 0 || tree->program->tensors[t].kind != TE_CONST)
            continue;
        int position = tree->storages[tree->tensors[t].storage].argument.position;
        if (tree->info.uses_argument[position])
            g_string_append_printf(text, " %d", position);
    }

    for (int s = 0; s < tree->storage_count; s++) {
        if (tree->storages[s].kind != MEMORY_PREPARED)
            continue;
        append_place(text, &tree->storages[s]);
        for (int n = 0; n < tree->nest_count; n++)
            for (int p = 0; p < tree->nests[n]->stage->pack_count; p++)
                if (tree->nests[n]->buffers.packs[p].storage == s)
                    append_pack(text, tree, tree->nests[n], &tree->nests[n]->buffers.packs[p]);
    }

    /* Names mean the same only in the same program. */
    if (tree->info.prepared_bytes > 0 && tree->schedule->is_rewritten)
        g_string_append_printf(text, "\nin %" PRIx64, te_structure_hash(tree->program));
    return arena_printf(tree->arena, "%s", text->str);
}
