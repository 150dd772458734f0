#include "graph/print.h"

#include "te/text.h"

static void append_stage(GString *out, const TeProgram *names, const Node *node) {
    g_autoptr(Arena) arena = arena_new();
    TeProgram *alone = te_program_new(arena);
    node_declare(node, alone, TE_STAGE, node->stage.body);
    TeTensor *stage = &alone->tensors[0];
    stage->name = names->tensors[node->id].name;
    te_append_head(out, stage);
    g_string_append(out, te_print_expr(arena, names, stage, stage->body));
}

static void append_quoted(GString *out, const char *before, const char *text) {
    g_autofree char *escaped = g_strescape(text, NULL);
    g_string_append_printf(out, "%s\"%s\"", before, escaped);
}

static void append_node(GString *out, const Graph *graph, const TeProgram *names, const Node *node) {
    const char *type = dtype_info(node->type)->name, *shape = sym_shape_text(names->arena, &node->shape);
    if (node->kind == NODE_RESHAPE)
        g_string_append_printf(out, "n%d: %s%s = reshape(n%d)", node->id, type, shape, node->inputs[0]->id);
    else if (node->kind != NODE_STAGE)
        g_string_append_printf(out, "%s n%d: %s%s", node->kind == NODE_INPUT ? "input" : "const", node->id,
                               type, shape);
    else
        append_stage(out, names, node);

    if (node->kind == NODE_INPUT)
        append_quoted(out, "  # ", node->origin);
    if (node->kind == NODE_STAGE) {
        g_string_append_printf(out, "  # %s",
                               node->stage.is_padding || !node->label ? "padding" : node->label);
        append_quoted(out, " of ", node->origin);
        if (node->is_in_place_concat)
            g_string_append(out, ", assembled");
        if (node->alias.whole)
            g_string_append_printf(out, ", in n%d at %s", node->alias.whole->id,
                                   size_text(names->arena, node->alias.offset));
        if (graph->group_count)
            g_string_append_printf(out, ", group %d", node->group);
        if (node->match)
            g_string_append_printf(out, ", pattern %s", node->match->pattern->name);
    }
    g_string_append_c(out, '\n');
}

char *graph_print(const Graph *graph) {
    g_autoptr(Arena) arena = arena_new();
    TeProgram names = {.arena = arena, .tensors = ARENA_NEW(arena, TeTensor, graph->nodes->len)};
    GString *out = g_string_new(NULL);
    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        names.tensors[node->id].name = arena_printf(arena, "n%d", node->id);
        append_node(out, graph, &names, node);
    }
    for (guint i = 0; i < graph->outputs->len; i++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        g_string_append_printf(out, "output n%d: %s", output->node->id,
                               sym_shape_text(arena, &output->shape));
        append_quoted(out, "  # ", output->name);
        g_string_append_c(out, '\n');
    }
    return g_string_free(out, FALSE);
}
