/* The part of graph.h that asks about one node. */
#include "graph/graph.h"

#include "te/verify.h"

Node *node_storage(Node *node) {
    return node->kind == NODE_RESHAPE ? node->inputs[0] : node;
}

Size node_axis_extent(const Node *node, int axis) {
    int rank = node->shape.rank;
    return axis < rank ? node->shape.dims[axis] : node->stage.reduce_extents[axis - rank];
}

bool node_has_fixed_axes(const Node *node) {
    for (int axis = 0; axis < node->shape.rank + node->stage.reduce_count; axis++)
        if (!size_is_fixed(node_axis_extent(node, axis)))
            return false;
    return true;
}

Size node_terms(const Node *node) {
    Size terms = size_of(1);
    for (int r = 0; r < node->stage.reduce_count; r++)
        terms = size_mul(terms, node->stage.reduce_extents[r]);
    return terms;
}

double node_max_terms(const Node *node) {
    double terms = 1;
    for (int r = 0; r < node->stage.reduce_count; r++)
        terms *= (double)MIN(size_bounds(node->stage.reduce_extents[r]).high, SHAPE_MAX_ELEMENTS);
    return terms;
}

bool node_is_quadratic(const Node *node) {
    if (sym_shape_is_fixed(&node->shape))
        return false;
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    Size elements = sym_shape_elements(&node->shape);
    size_collect_symbols(elements, symbols);
    for (guint s = 0; s < symbols->len; s++)
        if (size_degree(elements, size_as_symbol(g_array_index(symbols, Size, s))) > 1)
            return true;
    return false;
}

double node_points(const Node *node) {
    double points = sym_shape_typical_elements(&node->shape);
    for (int r = 0; r < node->stage.reduce_count; r++)
        points *= (double)size_typical_extent(node->stage.reduce_extents[r]);
    return points;
}

int64_t node_element_count(const Node *node) {
    return size_value(sym_shape_elements(&node->shape));
}

Scalar node_element(const Node *node, int64_t index) {
    return dtype_load(node->type, g_bytes_get_data(node->data, NULL), index);
}

int node_declare(const Node *node, TeProgram *program, TeKind kind, const TeExpr *body) {
    TeTensor tensor = {.kind = kind, .type = node->type, .shape = node->shape, .body = body};
    tensor.name = arena_printf(program->arena, "t%d", program->count);
    tensor.is_in_place = kind == TE_CONST && node->is_in_place;
    if (kind == TE_STAGE) {
        tensor.reduce_count = node->stage.reduce_count;
        tensor.reducer = node->stage.reducer;
        for (int r = 0; r < tensor.reduce_count; r++)
            tensor.reduce_extents[r] = node->stage.reduce_extents[r];
    }
    return te_program_add(program, &tensor);
}

typedef struct {
    Arena *arena;
    const Node *node;
} Numbering;

static const TeExpr *number_by_input(const TeExpr *expr, void *context) {
    const Numbering *numbering = context;
    if (expr->op != TE_LOAD)
        return expr;
    int position = 0;
    while (numbering->node->inputs[position]->id != expr->index)
        position++;
    return te_load(numbering->arena, position, expr->type, expr->count, expr->args);
}

TeProgram *node_program(Arena *arena, const Node *node) {
    TeProgram *program = te_program_new(arena);
    for (int i = 0; i < node->input_count; i++)
        node_declare(node->inputs[i], program, TE_INPUT, NULL);
    const TeExpr *body = te_rewrite(arena, node->stage.body, number_by_input, &(Numbering){arena, node});
    int result = node_declare(node, program, TE_STAGE, body);
    program->tensors[result].is_output = true;
    return program;
}

bool node_is_verified(const Node *node) {
    g_autoptr(Arena) arena = arena_new();
    Error ignored;
    return te_verify(node_program(arena, node), &ignored) == TN_OK;
}
