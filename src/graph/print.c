#include "graph/print.h"

#include "graph/operation.h"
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
    const char *role = node->operation ? "result" : node->kind == NODE_INPUT ? "input" : "const";
    const char *type = dtype_info(node->type)->name, *shape = sym_shape_text(names->arena, &node->shape);
    if (node->kind == NODE_RESHAPE)
        g_string_append_printf(out, "n%d: %s%s = reshape(n%d)", node->id, type, shape, node->inputs[0]->id);
    else if (node->kind != NODE_STAGE)
        g_string_append_printf(out, "%s n%d: %s%s", role, node->id, type, shape);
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

static void append_body(GString *out, const Graph *body) {
    g_autofree char *text = graph_print(body);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    g_string_append(out, "  body\n");
    for (char **line = lines; *line; line++)
        g_string_append_printf(out, "    %s\n", *line);
}

static void append_operation(GString *out, Arena *arena, const Graph *graph, const Operation *operation) {
    static const char *const KINDS[] = {
        [OPERATION_ROUTINE] = "routine", [OPERATION_READ] = "read",     [OPERATION_NAME] = "name",
        [OPERATION_DRAW] = "draw",       [OPERATION_BRANCH] = "branch", [OPERATION_LOOP] = "loop",
        [OPERATION_WRITE] = "write"};
    g_string_append(out, KINDS[operation->kind]);
    if (operation->kind == OPERATION_ROUTINE)
        g_string_append_printf(out, " %s", operation->routine.routine->name);
    for (int i = 0; i < operation->operand_count; i++)
        g_string_append_printf(
            out, " n%d", g_array_index(graph->outputs, GraphOutput, operation->first_operand + i).node->id);
    g_string_append(out, " ->");
    for (int i = 0; i < operation->result_count; i++)
        g_string_append_printf(out, " n%d", operation->results[i]->id);
    for (guint i = 0; i < operation->defined->len; i++)
        g_string_append_printf(out, " %s",
                               size_text(arena, g_array_index(operation->defined, DynamicSize, i).symbol));
    append_quoted(out, "  # ", operation->origin);
    g_string_append_c(out, '\n');

    for (size_t b = 0; b < G_N_ELEMENTS(operation->bodies) && operation->bodies[b]; b++)
        append_body(out, operation->bodies[b]);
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
    for (guint i = 0; i < graph->operations->len; i++)
        append_operation(out, arena, graph, graph->operations->pdata[i]);
    for (guint i = (guint)graph->operand_count; i < graph->outputs->len; i++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        g_string_append_printf(out, "output n%d: %s", output->node->id,
                               sym_shape_text(arena, &output->shape));
        append_quoted(out, "  # ", output->name);
        g_string_append_c(out, '\n');
    }
    return g_string_free(out, FALSE);
}
