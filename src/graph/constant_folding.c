/* Any stage can be folded by the evaluator. Transposing and scaling are applied to all of a model's weights,
 * so they have faster loops of their own. */
#include "graph/constant_folding.h"

#include "graph/access.h"
#include "te/eval.h"
#include "te/verify.h"
#include "tensor/permute.h"

#include <math.h>

/* The evaluator needs some seconds for this many points. A larger stage is left to be computed at run
 * time. */
static const double MAX_EVALUATED_POINTS = 1 << 26;

/* A graph's budget, so that a small file cannot ask for gigabytes or minutes. Each byte of the model's files
 * adds enough to widen, scale and transpose it. Work is counted in nodes of expressions. */
static const double BASE_BYTES = 1 << 29, BYTES_PER_SOURCE_BYTE = 16;
static const double BASE_WORK = 1 << 29, WORK_PER_SOURCE_BYTE = 64;
/* Stages this small are shape arithmetic, which must be folded even when the budget is spent. */
static const double MAX_FREE_POINTS = 64;
/* A routine is compiled code, but may sort. */
enum { ROUTINE_WORK_PER_POINT = 8 };

static const void *values_of(const Node *node) {
    return g_bytes_get_data(node->data, NULL);
}

static size_t bytes_of(const Node *node) {
    return (size_t)size_value(sym_shape_bytes(&node->shape, node->type));
}

static GBytes *transpose(const Graph *graph, const Node *node) {
    const TeExpr *load = node->stage.body;
    const Node *source = graph_loaded(graph, load);
    Tensor squeezed = {.type = node->type, .data = (void *)values_of(source)};
    int dim_of_axis[SHAPE_MAX_RANK] = {0}, order[SHAPE_MAX_RANK], count = 0;
    for (int d = 0; d < load->count; d++) {
        if (load->args[d]->op != TE_AXIS)
            continue;
        dim_of_axis[load->args[d]->index] = squeezed.shape.rank;
        squeezed.shape.dims[squeezed.shape.rank++] = size_value(source->shape.dims[d]);
    }

    bool moves = false;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (!(load->axes >> axis & 1))
            continue;
        moves |= dim_of_axis[axis] != count;
        order[count++] = dim_of_axis[axis];
    }
    if (!moves)
        return g_bytes_ref(source->data);

    size_t bytes = g_bytes_get_size(source->data);
    void *values = g_malloc(bytes);
    tensor_permute(&squeezed, order, values);
    return g_bytes_new_take(values, bytes);
}

/* Whether the node is f32 weights times or over a factor that varies along at most one axis. */
static bool is_scaling(const Graph *graph, const Node *node) {
    const TeExpr *body = node->stage.body;
    if (node->type != DTYPE_F32 || (body->op != TE_MUL && body->op != TE_DIV) ||
        !access_is_identity(graph, body->args[0], &node->shape))
        return false;
    const TeExpr *factor = body->args[1];
    if (factor->op == TE_LITERAL)
        return true;
    if (!access_is_plain(graph, factor) || __builtin_popcount(factor->axes) > 1)
        return false;
    Size channels = factor->axes ? node->shape.dims[__builtin_ctz(factor->axes)] : size_of(1);
    return size_equal(sym_shape_elements(&graph_loaded(graph, factor)->shape), channels);
}

static GBytes *scale(const Graph *graph, const Node *node) {
    const TeExpr *factor = node->stage.body->args[1];
    const float *weights = values_of(graph_loaded(graph, node->stage.body->args[0]));
    const float literal = (float)factor->value.real;
    const float *factors = factor->op == TE_LITERAL ? &literal : values_of(graph_loaded(graph, factor));
    Shape shape = sym_shape_value(&node->shape);
    int64_t count = shape_elements(&shape), channels = 1, run = count;
    if (factor->axes) {
        int64_t strides[SHAPE_MAX_RANK];
        shape_strides(&shape, strides);
        channels = shape.dims[__builtin_ctz(factor->axes)];
        run = strides[__builtin_ctz(factor->axes)];
    }
    bool divides = node->stage.body->op == TE_DIV;
    float *values = g_new(float, count);
    for (int64_t i = 0; i < count;)
        for (int64_t channel = 0; channel < channels; channel++)
            for (int64_t end = i + run; i < end; i++)
                values[i] = divides ? weights[i] / factors[channel] : weights[i] * factors[channel];
    return g_bytes_new_take(values, (size_t)count * sizeof(float));
}

static GBytes *evaluate(const Node *node) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = node_program(arena, node);
    void **arguments = ARENA_NEW(arena, void *, node->input_count + 1);
    for (int i = 0; i < node->input_count; i++)
        arguments[i] = (void *)values_of(node->inputs[i]);
    Error ignored;
    if (te_verify(program, &ignored) != TN_OK)
        return NULL;
    size_t bytes = bytes_of(node);
    g_autofree void *values = arguments[node->input_count] = g_malloc(bytes);
    if (te_evaluate(program, arguments, &ignored) != TN_OK)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&values), bytes);
}

static bool spend_on(Graph *graph, double points, double result_bytes, int work_per_point) {
    double source = (double)graph->source_bytes;
    if (points <= MAX_FREE_POINTS)
        return true;
    double bytes = graph->folded_bytes + result_bytes;
    double work = graph->folded_work + points * work_per_point;
    if (bytes > BASE_BYTES + BYTES_PER_SOURCE_BYTE * source ||
        work > BASE_WORK + WORK_PER_SOURCE_BYTE * source)
        return false;
    graph->folded_bytes = bytes;
    graph->folded_work = work;
    return true;
}

static bool spend(Graph *graph, const Node *node, int work_per_point) {
    return spend_on(graph, node_points(node), (double)bytes_of(node), work_per_point);
}

GBytes *constant_fold(Graph *graph, const Node *node) {
    if (!node_has_fixed_axes(node) || node->stage.body->has_size)
        return NULL;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->kind != NODE_CONSTANT)
            return NULL;
    if (node->stage.reduce_count == 0 && access_is_one_to_one(graph, node->stage.body, node))
        return spend(graph, node, 1) ? transpose(graph, node) : NULL;
    if (node->stage.reduce_count == 0 && is_scaling(graph, node))
        return spend(graph, node, 1) ? scale(graph, node) : NULL;
    if (node_points(node) > MAX_EVALUATED_POINTS || !spend(graph, node, node->stage.body->size))
        return NULL;
    return evaluate(node);
}

/* Of a call's results and scratch memory; infinite unless all its sizes are fixed. */
static double routine_bytes(const RoutineCall *call, const TensorType types[], int result_count) {
    Size bytes = size_add(call->shared_bytes, call->thread_bytes);
    for (int r = 0; r < result_count; r++)
        bytes = size_add(bytes, sym_shape_bytes(&types[r].shape, types[r].type));
    for (int s = 0; s < call->size_count; s++)
        bytes = size_is_fixed(call->sizes[s]) ? bytes : size_invalid();
    return size_is_fixed(bytes) ? (double)size_value(bytes) : INFINITY;
}

bool constant_fold_routine(Graph *graph, const RoutineCall *call, Node *const operands[], int operand_count,
                           const TensorType types[], int result_count, Node *results[]) {
    void **arguments = ARENA_NEW(graph->arena, void *, operand_count + result_count);
    double bytes = routine_bytes(call, types, result_count), points = bytes / sizeof(int64_t);
    for (int i = 0; i < operand_count; i++) {
        if (operands[i]->kind != NODE_CONSTANT)
            return false;
        arguments[i] = (void *)values_of(operands[i]);
        points += (double)g_bytes_get_size(operands[i]->data) / sizeof(int64_t);
    }
    if (points > MAX_EVALUATED_POINTS || !spend_on(graph, points, bytes, ROUTINE_WORK_PER_POINT))
        return false;

    for (int r = 0; r < result_count; r++) {
        size_t own = (size_t)size_value(sym_shape_bytes(&types[r].shape, types[r].type));
        arguments[operand_count + r] = g_malloc0(own);
        results[r] = graph_constant(graph, types[r].type, &types[r].shape,
                                    g_bytes_new_take(arguments[operand_count + r], own));
    }
    int64_t sizes[TE_MAX_SYMBOLS];
    for (int s = 0; s < call->size_count; s++)
        sizes[s] = size_value(call->sizes[s]);
    g_autofree void *scratch = g_malloc((size_t)size_value(size_add(call->shared_bytes, call->thread_bytes)));
    return call->routine->function(arguments, scratch, 0, 1, NULL, sizes) == TUNED_KERNEL_OK;
}
