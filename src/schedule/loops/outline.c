#include "schedule/loops/outline.h"

#include "te/text.h"

#include <inttypes.h>

enum { INDENT = 2, LONGEST_EXPRESSION = 400 };

static const char *const KIND_WORDS[LOOP_KIND_COUNT] = {"parallel", "for", "unroll", "vector"};

typedef struct {
    const LoopTree *tree;
    GString *text;
} Outline;

static GString *start_line(const Outline *outline, int depth) {
    g_string_append_printf(outline->text, "%*s", INDENT * depth, "");
    return outline->text;
}

static void add_statement(const Outline *outline, int depth, int t) {
    const LoopTree *tree = outline->tree;
    const TeTensor *tensor = &tree->program->tensors[t];
    GString *text = g_string_append(start_line(outline, depth), tensor->name);
    for (int d = 0; d < tensor->shape.rank; d++)
        g_string_append_printf(text, "%s%s%s", d ? ", " : "[", te_axis_name(tensor, d),
                               d + 1 == tensor->shape.rank ? "]" : "");
    const char *sign = tensor->reduce_count == 0   ? ""
                       : tensor->reducer == TE_ADD ? "+"
                       : tensor->reducer == TE_MUL ? "*"
                                                   : te_op_info(tensor->reducer)->name;
    const char *body = te_print_expr(tree->arena, tree->program, tensor, tree->tensors[t].body);
    g_string_append_printf(text, " %s= %.*s%s\n", sign, LONGEST_EXPRESSION, body,
                           strlen(body) > LONGEST_EXPRESSION ? "..." : "");
}

static void add_packs(const Outline *outline, int depth, const Nest *nest, int level) {
    for (const Pack *pack = nest->stage->packs; pack < nest->stage->packs + nest->stage->pack_count; pack++)
        if (pack->level == level)
            g_string_append_printf(start_line(outline, depth), "pack %s%s%s\n",
                                   outline->tree->program->tensors[pack->tensor].name,
                                   level == PACK_IN_PREPARE ? " at compile time" : "",
                                   pack->prefetch_bytes || pack->block_bytes ? ", and prefetch it" : "");
}

static void add_loop(const Outline *outline, int depth, const Nest *nest, int position) {
    const Loop *loop = &nest->stage->loops[position];
    int64_t step = nest->counters.strides[position];
    GString *text = start_line(outline, depth);
    Size end = loop->is_open ? te_axis_size(nest->tensor, loop->axis)
               : nest->region.open_axes >> loop->axis & 1
                   ? size_of(loop->extent * step)
                   : size_of(MIN(loop->extent * step, nest->region.extents[loop->axis]));
    g_string_append_printf(text, "%s %s < %s", KIND_WORDS[loop->kind], te_axis_name(nest->tensor, loop->axis),
                           size_text(outline->tree->arena, end));
    if (step > 1)
        g_string_append_printf(text, " step %" PRId64, step);
    g_string_append_c(text, '\n');
}

static void add_dot(const Outline *outline, int depth, const Nest *nest) {
    Dot dot = nest->stage->dot;
    GString *text = start_line(outline, depth);
    if (nest_uses_matrices(nest))
        g_string_append_printf(text, "matrix %s < %d, ", te_axis_name(nest->tensor, dot.row_axis), dot.rows);
    g_string_append_printf(text, "dot %s < %d\n", te_axis_name(nest->tensor, dot.axis),
                           stage_step(nest->stage, dot.axis));
}

static void add_nest(const Outline *outline, int depth, const Nest *nest) {
    const LoopTree *tree = outline->tree;
    int inner = depth + nest->stage->loop_count;
    for (int level = 0; level <= nest->stage->loop_count; level++) {
        for (int n = 0; n < tree->nest_count; n++)
            if (tree->nests[n]->region.parent == nest && tree->nests[n]->stage->level == level)
                add_nest(outline, depth + level, tree->nests[n]);
        add_packs(outline, depth + level, nest, level);
        if (level < nest->stage->loop_count)
            add_loop(outline, depth + level, nest, level);
    }
    if (nest->stage->dot.size > 1)
        add_dot(outline, inner++, nest);
    add_statement(outline, inner, nest->host);
    if (nest->body.member_count > 1 && nest->tensor->reduce_count > 0) {
        g_string_append(start_line(outline, depth + nest->tile.entry), "then, for each sum of the tile\n");
        inner = depth + nest->tile.entry + 1;
    }
    for (int m = 1; m < nest->body.member_count; m++)
        add_statement(outline, inner, nest->body.members[m]);
}

const char *outline_loop_tree(const LoopTree *tree) {
    g_autoptr(GString) text = g_string_new(NULL);
    Outline outline = {tree, text};
    for (int n = 0; n < tree->nest_count; n++) {
        if (tree->nests[n]->region.parent || !tree->nests[n]->region.in_prepare)
            continue;
        g_string_append_printf(text, "compute %s at compile time\n", tree->nests[n]->tensor->name);
    }
    for (int n = 0; n < tree->nest_count; n++)
        add_packs(&outline, 0, tree->nests[n], PACK_IN_PREPARE);
    for (int n = 0; n < tree->nest_count; n++)
        if (!tree->nests[n]->region.parent && !tree->nests[n]->region.in_prepare)
            add_nest(&outline, 0, tree->nests[n]);
    return arena_printf(tree->arena, "%s", text->str);
}
