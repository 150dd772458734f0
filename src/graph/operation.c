#include "graph/operation.h"

#include "graph/closed_size.h"
#include "graph/constant_folding.h"
#include "graph/shape_values.h"

static Operation *last_operation(const Graph *graph) {
    return graph->operations->pdata[graph->operations->len - 1];
}

Operation *graph_add_operation(Graph *graph, OperationKind kind) {
    Operation *operation = ARENA_NEW(graph->arena, Operation, 1);
    *operation = (Operation){kind, graph->origin, (int)graph->outputs->len,
                             .defined = g_array_new(false, false, sizeof(DynamicSize))};
    g_ptr_array_add(graph->operations, operation);
    return operation;
}

void operation_free(void *operation) {
    Operation *own = operation;
    g_array_unref(own->defined);
    g_free((void *)own->results);
    for (int b = 0; b < (int)G_N_ELEMENTS(own->bodies); b++)
        g_clear_pointer(&own->bodies[b], graph_free);
}

int graph_add_operand(Graph *graph, Node *node) {
    g_array_append_vals(graph->outputs, &(GraphOutput){node->origin, node->shape, .node = node}, 1);
    last_operation(graph)->operand_count++;
    return graph->operand_count++;
}

Node *graph_add_result(Graph *graph, const TensorType *type) {
    Operation *operation = last_operation(graph);
    Node *node = graph_opaque(graph, type);
    node->operation = operation;
    node->epoch = (int)graph->operations->len;
    operation->results = g_renew(Node *, operation->results, operation->result_count + 1);
    return operation->results[operation->result_count++] = node;
}

Size graph_define_size(Graph *graph, Size bound, Size guess) {
    int64_t max = size_is_valid(bound) ? size_bounds(bound).high : SHAPE_MAX_ELEMENTS;
    SizeSymbol wanted = {graph->label ? graph->label : "size", 0, CLAMP(max, 1, SHAPE_MAX_ELEMENTS),
                         MAX(size_typical(guess), 1), 0};
    DynamicSize defined = size_facts_define(&graph->sizes, graph->origin, wanted);
    defined.bound = bound;
    defined.guess = guess;
    defined.origin = graph_describe_origin(graph);
    g_array_append_val(last_operation(graph)->defined, defined);
    g_hash_table_insert(graph->epochs, (void *)defined.symbol.terms,
                        GUINT_TO_POINTER(graph->operations->len));
    return size_facts_simplify(&graph->sizes, defined.form);
}

/* An earlier operation with this key, or null. */
static Operation *find_equal(const Graph *graph, const GString *key) {
    return g_hash_table_lookup(graph->known_operations, key->str);
}

static void remember(Graph *graph, const GString *key) {
    g_hash_table_insert(graph->known_operations, arena_printf(graph->arena, "%s", key->str),
                        last_operation(graph));
}

static void append_size(GString *key, Size size) {
    g_string_append_printf(key, " %p+%" G_GINT64_FORMAT, (const void *)size.terms, size.offset);
}

void graph_call_routine(Graph *graph, const RoutineCall *call, Node *const operands[], int operand_count,
                        const TensorType types[], int result_count, Node *results[]) {
    if (call->routine->function &&
        constant_fold_routine(graph, call, operands, operand_count, types, result_count, results))
        return;

    g_autoptr(GString) key = g_string_new(call->routine->name);
    g_string_append(key, call->routine->nodes ? call->routine->nodes : "");
    for (int i = 0; i < operand_count; i++)
        g_string_append_printf(key, " %d", node_storage(operands[i])->id);
    for (int s = 0; s < call->size_count; s++)
        append_size(key, call->sizes[s]);

    Operation *operation = find_equal(graph, key);
    if (!operation) {
        operation = graph_add_operation(graph, OPERATION_ROUTINE);
        operation->routine = *call;
        operation->routine.sizes =
            arena_copy(graph->arena, call->sizes, (size_t)call->size_count * sizeof(Size));
        for (int i = 0; i < operand_count; i++)
            graph_add_operand(graph, operands[i]);
        for (int r = 0; r < result_count; r++)
            graph_add_result(graph, &types[r]);
        remember(graph, key);
    }
    for (int r = 0; r < result_count; r++)
        results[r] = graph_reshape(graph, operation->results[r], &types[r].shape);
}

static Size defined_by(const Graph *graph, const Operation *operation) {
    return size_facts_simplify(&graph->sizes, g_array_index(operation->defined, DynamicSize, 0).symbol);
}

static Size define_once(Graph *graph, const GString *key, Size bound, Size guess) {
    remember(graph, key);
    return graph_define_size(graph, bound, guess);
}

static void append_expr(GString *key, const TeExpr *expr) {
    g_string_append_printf(key, "(%d %d %d %" G_GINT64_FORMAT, expr->op, expr->type, expr->index,
                           expr->value.integer);
    append_size(key, expr->open);
    for (int i = 0; i < expr->count; i++)
        append_expr(key, expr->args[i]);
    g_string_append_c(key, ')');
}

/* An element that a run can read as it is needs no stage. */
static void add_read(Graph *graph, const TeExpr *value) {
    int64_t element = shape_values_position(graph, value);
    bool is_direct =
        element >= 0 && (value->type == DTYPE_I64 || value->type == DTYPE_I32 || value->type == DTYPE_BOOL);
    Node *node = is_direct ? graph_loaded(graph, value)
                           : graph_append(graph, &(SymShape){0},
                                          (Stage){.body = te_cast(graph->arena, DTYPE_I64, value)});
    graph_add_operation(graph, OPERATION_READ)->element = is_direct ? element : 0;
    graph_add_operand(graph, node);
}

Size graph_read_size(Graph *graph, const TeExpr *value, Size bound, Size guess) {
    Size known =
        value->has_load ? size_invalid() : closed_size(graph, te_cast(graph->arena, DTYPE_I64, value));
    if (size_is_valid(known) || !graph_may_define_sizes(graph))
        return known;

    g_autoptr(GString) key = g_string_new("read");
    append_expr(key, value);
    if (find_equal(graph, key))
        return defined_by(graph, find_equal(graph, key));

    add_read(graph, value);
    return define_once(graph, key, bound, guess);
}

Size graph_name_size(Graph *graph, Size value) {
    if (!size_is_valid(value) || !graph_may_define_sizes(graph))
        return size_invalid();

    g_autoptr(GString) key = g_string_new("name");
    append_size(key, value);
    if (find_equal(graph, key))
        return defined_by(graph, find_equal(graph, key));

    graph_add_operation(graph, OPERATION_NAME)->value = value;
    return define_once(graph, key, value, value);
}

Size graph_short_size(Graph *graph, Size total) {
    enum { MAX_SYMBOLS_IN_SUM = 4 };
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    if (size_is_dynamic(total))
        size_collect_symbols(total, symbols);
    return symbols->len > MAX_SYMBOLS_IN_SUM ? graph_name_size(graph, total) : total;
}

/* By name, since a symbol becomes another when its range narrows. */
void graph_allow_stretching(Graph *graph, Size size) {
    const SizeSymbol *symbol = size_as_symbol(size);
    if (symbol && size_is_dynamic(size))
        g_hash_table_add(graph->stretchable, (void *)symbol->name);
}

bool graph_may_stretch(const Graph *graph, Size size) {
    const SizeSymbol *symbol = size_as_symbol(size);
    return graph && symbol &&
           (g_hash_table_contains(graph->stretchable, symbol->name) || graph_may_stretch(graph->outer, size));
}

Node *graph_draw_key(Graph *graph) {
    graph_add_operation(graph, OPERATION_DRAW);
    return graph_add_result(graph, &(TensorType){.type = DTYPE_U64});
}

int graph_size_epoch(const Graph *graph, Size size) {
    if (!size_is_dynamic(size))
        return 0;
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    size_collect_symbols(size, symbols);
    int epoch = 0;
    for (guint s = 0; s < symbols->len; s++)
        epoch =
            MAX(epoch,
                GPOINTER_TO_INT(g_hash_table_lookup(graph->epochs, g_array_index(symbols, Size, s).terms)));
    return epoch;
}

static int expr_epoch(const Graph *graph, const TeExpr *expr) {
    int epoch = expr->op == TE_SIZE ? graph_size_epoch(graph, expr->open) : 0;
    for (int i = 0; expr->has_size && i < expr->count; i++) {
        int own = expr_epoch(graph, expr->args[i]);
        epoch = MAX(epoch, own);
    }
    return epoch;
}

void graph_find_epochs(Graph *graph) {
    for (guint i = 0; graph->operations->len > 0 && i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->operation)
            continue;

        node->epoch = node->kind == NODE_STAGE ? expr_epoch(graph, node->stage.body) : 0;
        for (int axis = 0; axis < node->shape.rank + node->stage.reduce_count; axis++) {
            int own = graph_size_epoch(graph, node_axis_extent(node, axis));
            node->epoch = MAX(node->epoch, own);
        }
        for (int k = 0; k < node->input_count; k++)
            node->epoch = MAX(node->epoch, node->inputs[k]->epoch);
    }
}
