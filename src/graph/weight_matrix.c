#include "graph/weight_matrix.h"

#include "base/integer.h"
#include "graph/access.h"
#include "te/scaled_sum.h"

#include <limits.h>
#include <string.h>

/* A smaller matrix of floats stays in the cache, and gains more from being packed for its schedule. */
enum { MIN_FLOAT_ELEMENTS = 1 << 16 };
/* With shorter blocks, the scales are as large as the integers. */
enum { MIN_BLOCK_TERMS = 4 };

static bool is_large_matrix(const Node *node) {
    return node->kind == NODE_CONSTANT && node->shape.rank == 2 && sym_shape_is_fixed(&node->shape) &&
           node_element_count(node) >= MIN_FLOAT_ELEMENTS;
}

Node *weight_matrix_widen(Graph *graph, Node *node) {
    Stage stage = {.body = te_cast(graph->arena, DTYPE_F32, access_broadcast(graph, node, node->shape.rank))};
    return is_large_matrix(node) ? graph_append(graph, &node->shape, stage)
                                 : graph_compute(graph, &node->shape, stage);
}

static bool is_map(const Node *node) {
    return node->kind == NODE_STAGE && node->stage.reduce_count == 0;
}

/* The constant of which `expr`, in `node`, converts each element to f32; or null. */
static Node *converted_constant(const Graph *graph, const Node *node, const TeExpr *expr) {
    if (expr->op != TE_CAST || expr->type != DTYPE_F32 ||
        !access_is_identity(graph, expr->args[0], &node->shape))
        return NULL;
    Node *source = graph_loaded(graph, expr->args[0]);
    return source->kind == NODE_CONSTANT ? source : NULL;
}

Node *weight_matrix_before_widening(const Graph *graph, const Node *node) {
    Node *source = is_map(node) ? converted_constant(graph, node, node->stage.body) : NULL;
    return source && dtype_is_half(source->type) ? source : NULL;
}

/* The constant that a scale or a zero point reads, or null. */
static const Node *table_of(const Graph *graph, const TeExpr *parameter) {
    const TeExpr *load = access_before_cast(parameter);
    const Node *node = load->op == TE_LOAD ? graph_loaded(graph, load) : NULL;
    return !node || node->kind == NODE_CONSTANT ? node : weight_matrix_before_widening(graph, node);
}

static bool is_block_index(const TeExpr *index) {
    return index->op == TE_LITERAL || index->op == TE_AXIS ||
           (index->op == TE_DIV && index->args[0]->op == TE_AXIS && index->args[1]->op == TE_LITERAL &&
            index->args[1]->value.integer > 0);
}

static bool is_parameter(const Graph *graph, const TeExpr *parameter) {
    const TeExpr *load = access_before_cast(parameter);
    bool is_known = table_of(graph, parameter);
    for (int d = 0; is_known && d < load->count; d++)
        is_known = is_block_index(load->args[d]);
    return is_known;
}

/* (f32(values) - zero) * scale. Integers of 8 bits without blocks are left to the integer contractions. */
static bool find_integers(const Graph *graph, const Node *node, WeightMatrix *matrix) {
    const TeExpr *body = node->stage.body;
    if (!is_map(node) || body->op != TE_MUL)
        return false;
    bool has_zero = body->args[0]->op == TE_SUB;
    matrix->scale = body->args[1];
    matrix->zero = has_zero ? body->args[0]->args[1] : NULL;
    matrix->values = converted_constant(graph, node, has_zero ? body->args[0]->args[0] : body->args[0]);
    if (!matrix->values || (matrix->values->type != DTYPE_U8 && matrix->values->type != DTYPE_I8) ||
        !is_parameter(graph, matrix->scale) || (has_zero && !is_parameter(graph, matrix->zero)))
        return false;

    int64_t block = common_divisor(te_block_length(matrix->scale, matrix->along),
                                   has_zero ? te_block_length(matrix->zero, matrix->along) : 0);
    matrix->bits = matrix->values->bits ? matrix->values->bits : CHAR_BIT;
    matrix->block = block ? block : weight_matrix_terms(matrix);
    return block >= MIN_BLOCK_TERMS || (block == 0 && matrix->values->bits);
}

bool weight_matrix_find(const Graph *graph, const Node *node, int along, WeightMatrix *matrix) {
    if (node->shape.rank != 2 || !sym_shape_is_fixed(&node->shape) || sym_shape_is_empty(&node->shape))
        return false;
    while (is_map(node) && access_is_one_to_one(graph, node->stage.body, node) &&
           node->stage.body->count == 2) {
        const TeExpr *const *indices = node->stage.body->args;
        along ^= (indices[0]->axes >> 1 & 1) || (indices[1]->axes & 1);
        node = graph_loaded(graph, node->stage.body);
    }

    const Node *narrow = weight_matrix_before_widening(graph, node);
    *matrix = (WeightMatrix){narrow ? narrow : node, .along = along};
    if (matrix->values->kind == NODE_CONSTANT)
        return is_large_matrix(matrix->values) && dtype_info(matrix->values->type)->is_float;
    return find_integers(graph, node, matrix);
}

int64_t weight_matrix_columns(const WeightMatrix *matrix) {
    return size_value(matrix->values->shape.dims[!matrix->along]);
}

int64_t weight_matrix_terms(const WeightMatrix *matrix) {
    return size_value(matrix->values->shape.dims[matrix->along]);
}

double weight_matrix_parameter(const Graph *graph, const WeightMatrix *matrix, const TeExpr *parameter,
                               int64_t column, int64_t term) {
    if (!parameter)
        return 0;
    const Node *table = table_of(graph, parameter);
    const TeExpr *load = access_before_cast(parameter);
    int64_t position = 0;
    for (int d = 0; d < load->count; d++) {
        const TeExpr *index = load->args[d];
        int64_t value = !index->axes                       ? index->value.integer
                        : index->axes >> matrix->along & 1 ? term
                                                           : column;
        value /= index->op == TE_DIV ? index->args[1]->value.integer : 1;
        position = position * size_value(table->shape.dims[d]) + value;
    }
    return dtype_to_double(table->type, node_element(table, position));
}

static bool are_exact_in(const Node *values, DType type) {
    for (int64_t i = node_element_count(values) - 1; i >= 0; i--) {
        Scalar value = node_element(values, i);
        if (dtype_round(type, value).real != value.real)
            return false;
    }
    return true;
}

DType weight_matrix_exact_type(const WeightMatrix *matrix) {
    DType type = matrix->values->type;
    if (type != DTYPE_F32)
        return type;
    return are_exact_in(matrix->values, DTYPE_BF16)  ? DTYPE_BF16
           : are_exact_in(matrix->values, DTYPE_F16) ? DTYPE_F16
                                                     : type;
}

static const char *element_of(const WeightMatrix *matrix, const char *values, int64_t column, int64_t term) {
    int64_t width = size_value(matrix->values->shape.dims[1]);
    return values + dtype_info(matrix->values->type)->bytes *
                        (matrix->along ? column * width + term : term * width + column);
}

static bool have_equal_values(const WeightMatrix *a, const WeightMatrix *b) {
    enum { COLUMNS_AT_ONCE = 64 }; /* so that either order stays in the cache */
    if (a->along == b->along)
        return a->values == b->values || g_bytes_equal(a->values->data, b->values->data);

    const char *first = g_bytes_get_data(a->values->data, NULL),
               *second = g_bytes_get_data(b->values->data, NULL);
    int64_t columns = weight_matrix_columns(a), terms = weight_matrix_terms(a);
    for (int64_t start = 0; start < columns; start += COLUMNS_AT_ONCE)
        for (int64_t k = 0; k < terms; k++)
            for (int64_t n = start; n < MIN(start + COLUMNS_AT_ONCE, columns); n++)
                if (memcmp(element_of(a, first, n, k), element_of(b, second, n, k),
                           (size_t)dtype_info(a->values->type)->bytes) != 0)
                    return false;
    return true;
}

bool weight_matrix_equal(const Graph *graph, const WeightMatrix *a, const WeightMatrix *b) {
    int64_t columns = weight_matrix_columns(a), terms = weight_matrix_terms(a);
    if (columns != weight_matrix_columns(b) || terms != weight_matrix_terms(b) ||
        a->values->type != b->values->type || a->bits != b->bits || a->block != b->block ||
        !have_equal_values(a, b))
        return false;
    for (int64_t n = 0; a->bits && n < columns; n++)
        for (int64_t k = 0; k < terms; k += a->block)
            if (weight_matrix_parameter(graph, a, a->scale, n, k) !=
                    weight_matrix_parameter(graph, b, b->scale, n, k) ||
                weight_matrix_parameter(graph, a, a->zero, n, k) !=
                    weight_matrix_parameter(graph, b, b->zero, n, k))
                return false;
    return true;
}
