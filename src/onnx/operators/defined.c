/* The file's operands are the node's attributes of the same names, and then its inputs in order. The file
 * describes the last dimensions of each. Those before them broadcast, and every stage that follows from them
 * gets them too. */
#include "onnx/operators/defined.h"

#include "te/symbols.h"
#include "te/verify.h"

typedef struct {
    Op *op;
    const UserDefinition *definition;
    const TeProgram *program;
    Node **nodes; /* by tensor */
    SymShape batch;
    int batch_rank; /* of the stage at hand: that of `batch`, or 0 */
} Expansion;

static bool is_operand(const TeTensor *tensor) {
    return tensor->kind == TE_INPUT || tensor->kind == TE_CONST;
}

static Node *constant_of(Op *op, DType type, SymShape shape, const void *values) {
    return graph_constant(op->graph, type, &shape,
                          g_bytes_new(values, (size_t)size_value(sym_shape_bytes(&shape, type))));
}

/* Null if the node has none of this name that holds numbers. */
static Node *attribute_values(Op *op, const char *name) {
    const Onnx__Attribute *own;
    if ((own = op_attribute(op, name, ATTRIBUTE_FLOAT)))
        return constant_of(op, DTYPE_F32, (SymShape){0}, &own->f);
    if ((own = op_attribute(op, name, ATTRIBUTE_INT)))
        return constant_of(op, DTYPE_I64, (SymShape){0}, &own->i);
    if ((own = op_attribute(op, name, ATTRIBUTE_FLOATS)))
        return constant_of(op, DTYPE_F32, (SymShape){1, {size_of((int64_t)own->n_floats)}}, own->floats);
    if ((own = op_attribute(op, name, ATTRIBUTE_INTS)))
        return constant_of(op, DTYPE_I64, (SymShape){1, {size_of((int64_t)own->n_ints)}}, own->ints);
    return NULL;
}

static tn_status find_operands(Expansion *expansion) {
    Op *op = expansion->op;
    const char *path = expansion->definition->path;
    int next = 0;
    for (int t = 0; t < expansion->program->count; t++) {
        const TeTensor *tensor = &expansion->program->tensors[t];
        if (tensor->pitch)
            return error_set(op->err, "%s: `%s` has a pitch, and an operator's tensors are dense", path,
                             tensor->name);
        if (!is_operand(tensor))
            continue;

        Node *attribute = attribute_values(op, tensor->name);
        Node *node = expansion->nodes[t] =
            attribute ? op_cast(op, attribute, tensor->type) : op_input(op, next++);
        if (!node)
            return error_set(op->err, "%s: it has neither an attribute nor an input for `%s`", path,
                             tensor->name);
        if (node->type != tensor->type || node->shape.rank < tensor->shape.rank)
            return error_set(op->err, "%s: `%s` is %s%s, and gets %s%s", path, tensor->name,
                             dtype_info(tensor->type)->name, sym_shape_text(op->arena, &tensor->shape),
                             dtype_info(node->type)->name, sym_shape_text(op->arena, &node->shape));
    }
    return next >= op->input_count
               ? TN_OK
               : error_set(op->err, "it has %d inputs, and %s takes %d", op->input_count, path, next);
}

/* How many dimensions the node has before those that the file describes. */
static int leading_rank(const Expansion *expansion, int t) {
    return expansion->nodes[t]->shape.rank - expansion->program->tensors[t].shape.rank;
}

/* From an attribute of its name, or else from the first dimension that is linear in it. */
static Size value_of_symbol(const Expansion *expansion, Size symbol) {
    const Onnx__Attribute *attribute =
        op_attribute(expansion->op, size_as_symbol(symbol)->name, ATTRIBUTE_INT);
    if (attribute)
        return attribute->i >= 0 && attribute->i <= SHAPE_MAX_ELEMENTS ? size_of(attribute->i)
                                                                       : size_invalid();

    for (int t = 0; t < expansion->program->count; t++) {
        const TeTensor *tensor = &expansion->program->tensors[t];
        for (int d = 0; is_operand(tensor) && d < tensor->shape.rank; d++) {
            Size declared = tensor->shape.dims[d], factor;
            if (size_is_fixed(declared) ||
                !size_divide_exactly(size_plus(declared, -declared.offset), symbol, &factor) ||
                !size_is_fixed(factor))
                continue;
            Size given = expansion->nodes[t]->shape.dims[leading_rank(expansion, t) + d];
            return size_div(size_plus(given, -declared.offset), factor);
        }
    }
    return size_invalid();
}

static tn_status bind_sizes(Expansion *expansion) {
    Op *op = expansion->op;
    const char *path = expansion->definition->path;
    TeSymbols symbols = te_symbols(expansion->program);
    Size values[TE_MAX_SYMBOLS];
    for (int s = 0; s < symbols.count; s++) {
        values[s] = value_of_symbol(expansion, symbols.items[s]);
        if (!size_is_valid(values[s]) || !op_assume_at_most(op, size_of(0), values[s]))
            return error_set(op->err, "%s: neither its inputs nor an attribute give a value to the size `%s`",
                             path, size_as_symbol(symbols.items[s])->name);
    }

    g_autoptr(GArray) conditions = te_conditions(expansion->program);
    for (guint c = 0; c < conditions->len; c++)
        if (!op_assume_at_most(op, size_of(0),
                               size_substitute(g_array_index(conditions, TeCondition, c).slack, symbols.count,
                                               symbols.items, values)))
            return error_set(op->err, "%s: at these sizes it would read outside a tensor", path);
    expansion->program = te_program_substitute(op->arena, expansion->program, &symbols, values);
    return TN_OK;
}

static tn_status check_shapes(Expansion *expansion) {
    Op *op = expansion->op;
    for (int t = 0; t < expansion->program->count; t++) {
        const TeTensor *tensor = &expansion->program->tensors[t];
        if (!is_operand(tensor))
            continue;

        SymShape leading = expansion->nodes[t]->shape;
        leading.rank = leading_rank(expansion, t);
        TRY(op_broadcast(op, &leading, &expansion->batch));
        for (int d = 0; d < tensor->shape.rank; d++)
            if (!op_assume_equal(op, tensor->shape.dims[d], leading.dims[leading.rank + d]))
                return error_set(op->err, "%s: `%s` must end in the shape %s", expansion->definition->path,
                                 tensor->name, sym_shape_text(op->arena, &tensor->shape));
    }
    return TN_OK;
}

static bool reads_batch(const Expansion *expansion, const TeExpr *expr) {
    bool reads = expr->op == TE_LOAD && leading_rank(expansion, expr->index) > 0;
    for (int i = 0; !reads && i < expr->count; i++)
        reads = reads_batch(expansion, expr->args[i]);
    return reads;
}

static const TeExpr *into_graph(const TeExpr *expr, void *context) {
    const Expansion *expansion = context;
    Op *op = expansion->op;
    if (expr->op == TE_AXIS)
        return te_axis(op->arena, expansion->batch_rank + expr->index);
    if (expr->op != TE_LOAD)
        return expr;

    const Node *node = expansion->nodes[expr->index];
    const TeExpr *indices[SHAPE_MAX_RANK];
    int leading = leading_rank(expansion, expr->index);
    for (int d = 0; d < node->shape.rank; d++)
        indices[d] = d >= leading ? expr->args[d - leading]
                     : size_is(node->shape.dims[d], 1)
                         ? te_index(op->arena, 0)
                         : te_axis(op->arena, expansion->batch_rank - leading + d);
    return access_at(op->graph, node, indices);
}

static tn_status add_stage(Expansion *expansion, int t) {
    Op *op = expansion->op;
    const TeTensor *tensor = &expansion->program->tensors[t];
    SymShape shape = expansion->batch;
    shape.rank = expansion->batch_rank =
        tensor->is_output || reads_batch(expansion, tensor->body) ? shape.rank : 0;
    if (shape.rank + tensor->shape.rank > SHAPE_MAX_RANK || tensor->reduce_count > SHAPE_MAX_RANK)
        return error_set(op->err,
                         "%s: `%s` would have more than the limit of %d dimensions or reduction axes",
                         expansion->definition->path, tensor->name, SHAPE_MAX_RANK);

    for (int d = 0; d < tensor->shape.rank; d++)
        shape.dims[shape.rank++] = tensor->shape.dims[d];
    Stage stage = {te_rewrite(op->arena, tensor->body, into_graph, expansion), tensor->reduce_count,
                   .reducer = tensor->reducer};
    for (int r = 0; r < tensor->reduce_count; r++)
        stage.reduce_extents[r] = tensor->reduce_extents[r];
    return op_compute(op, &shape, stage, &expansion->nodes[t]);
}

tn_status user_definition_build(Op *op) {
    const UserDefinition *definition = (const UserDefinition *)op->row;
    Expansion expansion = {op, definition, definition->program,
                           .nodes = ARENA_NEW(op->arena, Node *, definition->program->count)};
    TRY(find_operands(&expansion));
    TRY(bind_sizes(&expansion));
    TRY(check_shapes(&expansion));

    for (int t = 0, output = 0; t < expansion.program->count; t++) {
        const TeTensor *tensor = &expansion.program->tensors[t];
        if (tensor->kind == TE_TABLE)
            expansion.nodes[t] = constant_of(op, tensor->type, tensor->shape, tensor->table);
        if (tensor->kind == TE_STAGE)
            TRY(add_stage(&expansion, t));
        if (tensor->is_output && output < op->output_count)
            op->outputs[output++] = expansion.nodes[t];
    }
    return TN_OK;
}
