/* MatMulNBits and GatherBlockQuantized: a product and a lookup of weights that are dequantised in blocks. The
 * weights are unpacked to a byte each here, and graph/passes/panel_weights.c packs them again. */
#include "base/integer.h"
#include "graph/block_rounding.h"
#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "tensor/bit_fields.h"

#include <inttypes.h>
#include <limits.h>

enum { MIN_BLOCK = 16, ACCURACY_INT8 = 4 };

typedef struct {
    int bits, axis;
    int64_t block;
} Blocking;

static tn_status read_blocking(Op *op, int64_t usual_block, Blocking *blocking) {
    int64_t bits = op_int(op, "bits", 4), block = op_int(op, "block_size", usual_block);
    if (bits != 2 && bits != 4 && bits != CHAR_BIT)
        return error_set(op->err, "its bits are %" PRId64 ", and must be 2, 4 or 8", bits);
    if (block < MIN_BLOCK || block > SHAPE_MAX_ELEMENTS || (block & (block - 1)))
        return error_set(op->err, "its block_size is %" PRId64 ", and must be a power of two from 16 on",
                         block);
    *blocking = (Blocking){(int)bits, .block = block};
    return TN_OK;
}

/* The first `count` integers of each row of bytes. */
static Node *unpack_rows(Op *op, Node *packed, int bits, int64_t count) {
    int last = packed->shape.rank - 1;
    SymShape shape = packed->shape;
    shape.dims[last] = size_of(count);
    if (packed->kind == NODE_CONSTANT && !sym_shape_is_empty(&shape)) {
        int64_t width = size_value(packed->shape.dims[last]), rows = node_element_count(packed) / width;
        const uint8_t *from = g_bytes_get_data(packed->data, NULL);
        uint8_t *bytes = g_malloc((size_t)(rows * count));
        for (int64_t row = 0; row < rows; row++)
            fields_unpack(from + row * width, (FieldType){.bits = bits}, count, bytes + row * count);
        Node *node =
            graph_constant(op->graph, DTYPE_U8, &shape, g_bytes_new_take(bytes, (size_t)(rows * count)));
        node->bits = bits;
        return node;
    }

    const TeExpr *place = expr_axis(op, last);
    const TeExpr *shift = by_index(op, by_index(op, place, TE_MOD, CHAR_BIT / bits), TE_MUL, bits);
    const TeExpr *byte = expr_along(op, packed, last, by_index(op, place, TE_DIV, CHAR_BIT / bits));
    const TeExpr *field = expr_binary(op, byte, TE_SHIFT_RIGHT, te_cast(op->arena, DTYPE_U8, shift));
    return op_map(op, &shape, by_number(op, field, TE_BIT_AND, (1 << bits) - 1));
}

static Node *middle_of(Op *op, int bits) {
    return graph_constant(op->graph, DTYPE_U8, &(SymShape){0}, g_bytes_new(&(uint8_t){1 << (bits - 1)}, 1));
}

/* `block` is the index of an element's block. `zeros` may be null, or one value. */
static Node *dequantise(Op *op, const Node *integers, const Node *scales, const Node *zeros, int axis,
                        const TeExpr *block) {
    const TeExpr *steps = te_cast(op->arena, DTYPE_F32, op_load(op, integers));
    if (zeros) {
        const TeExpr *zero = zeros->shape.rank ? expr_along(op, zeros, axis, block) : op_load(op, zeros);
        steps = minus(op, steps, te_cast(op->arena, DTYPE_F32, zero));
    }
    op->graph->label = "dequantize";
    Stage stage = {.body = times(op, steps, expr_along(op, scales, axis, block))};
    return sym_shape_is_empty(&integers->shape) ? graph_compute(op->graph, &integers->shape, stage)
                                                : graph_append(op->graph, &integers->shape, stage);
}

enum { PRODUCT_A, PRODUCT_B, PRODUCT_SCALES, PRODUCT_ZEROS, PRODUCT_GROUPS, PRODUCT_BIAS };

/* Older files have these inputs flat, so only the number of elements counts. */
static tn_status read_matrix(Op *op, int input, int64_t rows, int64_t columns, Node **matrix) {
    SymShape shape = {2, {size_of(rows), size_of(columns)}};
    TRY(op_check_shape(op, &shape));
    if (!op_assume_equal(op, sym_shape_elements(&op->inputs[input]->shape), sym_shape_elements(&shape)))
        return error_set(op->err, "its input \"%s\" must have %" PRId64 " x %" PRId64 " elements",
                         op->proto->input[input], rows, columns);
    *matrix = graph_reshape(op->graph, op->inputs[input], &shape);
    return TN_OK;
}

static tn_status read_product_zeros(Op *op, int bits, int64_t columns, int64_t blocks, Node **zeros) {
    const Node *given = op_input(op, PRODUCT_ZEROS);
    *zeros = middle_of(op, bits);
    if (given && given->type != DTYPE_U8 && given->type != DTYPE_F32)
        return error_set(op->err, "its zero points must be u8, or have the type of its first input");
    if (!given)
        return TN_OK;

    bool is_packed = given->type == DTYPE_U8;
    TRY(read_matrix(op, PRODUCT_ZEROS, columns, is_packed ? ceil_div(blocks * bits, CHAR_BIT) : blocks,
                    zeros));
    *zeros = is_packed ? unpack_rows(op, *zeros, bits, blocks) : *zeros;
    return TN_OK;
}

/* The terms in the order of their blocks, if each block has its usual number of them; or null. */
static int64_t *sort_terms(Op *op, const Node *groups, int64_t block, int64_t terms) {
    int64_t *order = ARENA_NEW(op->arena, int64_t, terms),
            *counts = ARENA_NEW(op->arena, int64_t, ceil_div(terms, block));
    for (int64_t k = 0; k < terms; k++) {
        int64_t group = node_element(groups, k).integer, place = group * block + counts[group]++;
        if (counts[group] > block || place >= terms)
            return NULL;
        order[place] = k;
    }
    return order;
}

static Node *take_columns(Op *op, const Node *matrix, const int64_t order[]) {
    int64_t terms = size_value(matrix->shape.dims[1]), count = node_element_count(matrix);
    const uint8_t *from = g_bytes_get_data(matrix->data, NULL);
    uint8_t *bytes = g_malloc((size_t)count);
    for (int64_t row = 0; row < count; row += terms)
        for (int64_t k = 0; k < terms; k++)
            bytes[row + k] = from[row + order[k]];
    Node *node = graph_constant(op->graph, DTYPE_U8, &matrix->shape, g_bytes_new_take(bytes, (size_t)count));
    node->bits = matrix->bits;
    return node;
}

/* g_idx names each term's block. Where it can, this sorts the terms of both operands by that, so that blocks
 * lie together. `index` receives the block of a term. */
static tn_status follow_groups(Op *op, int64_t block, Node **x, Node **integers, const TeExpr **index) {
    const Node *groups = op_input(op, PRODUCT_GROUPS);
    int64_t terms = size_value((*integers)->shape.dims[1]);
    *index = by_index(op, expr_axis(op, 1), TE_DIV, block);
    if (!groups)
        return TN_OK;
    if (groups->type != DTYPE_I32 || groups->shape.rank != 1 ||
        !op_assume_at_most(op, size_of(terms), groups->shape.dims[0]))
        return error_set(op->err, "its g_idx must be K values of type i32");
    TRY(compose_check_known(op, groups, size_of(0), size_of(ceil_div(terms, block))));

    bool are_known = groups->kind == NODE_CONSTANT && (*integers)->kind == NODE_CONSTANT;
    const int64_t *order = are_known ? sort_terms(op, groups, block, terms) : NULL;
    if (!order) {
        *index = te_cast(op->arena, DTYPE_I64, EXPR_AT(op, groups, expr_axis(op, 1)));
        return TN_OK;
    }
    int64_t sorted = 0;
    while (sorted < terms && order[sorted] == sorted)
        sorted++;
    if (sorted == terms)
        return TN_OK;

    *integers = take_columns(op, *integers, order);
    Node *places = compose_constant(op, DTYPE_I64, &(SymShape){1, {size_of(terms)}}, order);
    return plain_build(
        op, &(PlainNode){"Gather", PLAIN_INPUTS(*x, places), .attributes = {PLAIN_INT("axis", -1)}}, x);
}

/* As [N, K]. The terms of `x` may change places. */
static tn_status read_weights(Op *op, const Blocking *blocking, int64_t columns, int64_t terms, Node **x,
                              Node **weights) {
    int64_t blocks = ceil_div(terms, blocking->block);
    Node *packed = NULL, *scales = NULL, *zeros = NULL;
    const TeExpr *block = NULL;
    if (op->inputs[PRODUCT_B]->type != DTYPE_U8 || op->inputs[PRODUCT_SCALES]->type != DTYPE_F32)
        return error_set(op->err,
                         "its weights must be u8, and its scales must have the type of its first input");
    TRY(op_check_shape(op, &(SymShape){2, {size_of(columns), size_of(terms)}}));
    TRY(read_matrix(op, PRODUCT_B, columns, blocks * blocking->block * blocking->bits / CHAR_BIT, &packed));
    TRY(read_matrix(op, PRODUCT_SCALES, columns, blocks, &scales));
    TRY(read_product_zeros(op, blocking->bits, columns, blocks, &zeros));

    Node *integers = unpack_rows(op, packed, blocking->bits, terms);
    TRY(follow_groups(op, blocking->block, x, &integers, &block));
    *weights = dequantise(op, integers, scales, zeros, 1, block);
    return TN_OK;
}

static tn_status build_matmul_nbits(Op *op) {
    Node *x = op->inputs[PRODUCT_A], *weights = NULL, *y = NULL;
    int64_t terms = op_int(op, "K", 0), columns = op_int(op, "N", 0);
    Blocking blocking = {0};
    TRY(read_blocking(op, 0, &blocking));
    TRY(plain_refuse_flag(op, "weight_prepacked"));
    if (MIN(terms, columns) < 1 || MAX(terms, columns) > SHAPE_MAX_ELEMENTS || x->type != DTYPE_F32 ||
        x->shape.rank == 0 || x->shape.rank == SHAPE_MAX_RANK ||
        !op_assume_equal(op, te_row_length(&x->shape), size_of(terms)))
        return error_set(op->err,
                         "its K and N must be positive, and its first input must be rows of K floats");

    SymShape rows = x->shape;
    rows.dims[rows.rank - 1] = size_of(terms);
    x = graph_reshape(op->graph, x, &rows);
    TRY(read_weights(op, &blocking, columns, terms, &x, &weights));
    if (op_int(op, "accuracy_level", 0) == ACCURACY_INT8)
        x = graph_round_in_blocks(op->graph, x, MIN(blocking.block, terms));
    TRY(plain_binary(op, "MatMul", x, plain_transpose(op, weights), &y));
    TRY(plain_add(op, op_input(op, PRODUCT_BIAS), &y));
    op->outputs[0] = y;
    return TN_OK;
}

enum { LOOKUP_DATA, LOOKUP_INDICES, LOOKUP_SCALES, LOOKUP_ZEROS };

/* Bytes hold several integers along the last dimension, and their usual zero point is the middle. */
static tn_status read_table(Op *op, Blocking *blocking, Node **table) {
    Node *data = op->inputs[LOOKUP_DATA], *zeros = op_input(op, LOOKUP_ZEROS);
    bool is_packed = !data->bits;
    if ((is_packed && data->type != DTYPE_U8) ||
        (zeros && (zeros->type != data->type || zeros->bits != data->bits)))
        return error_set(op->err,
                         "its data must be int4, uint4 or u8, and its zero points must have the same type");
    TRY(op_axis(op, op_int(op, "quantize_axis", 1), data->shape.rank, &blocking->axis));
    TRY(op_require_fixed(op, &data->shape, ~0U));

    int last = data->shape.rank - 1, per_byte = is_packed ? CHAR_BIT / blocking->bits : 1;
    SymShape shape = data->shape;
    shape.dims[last] = size_times(shape.dims[last], per_byte);
    TRY(op_check_shape(op, &shape));
    data = is_packed ? unpack_rows(op, data, blocking->bits, size_value(shape.dims[last])) : data;

    shape.dims[blocking->axis] = size_ceil_div(shape.dims[blocking->axis], blocking->block);
    TRY(compose_require_shape(op, LOOKUP_SCALES, &shape));
    int64_t count = size_value(shape.dims[last]);
    shape.dims[last] = size_of(ceil_div(count, per_byte));
    TRY(compose_require_shape(op, LOOKUP_ZEROS, &shape));
    if (is_packed)
        zeros = zeros ? unpack_rows(op, zeros, blocking->bits, count) : middle_of(op, blocking->bits);

    *table = dequantise(op, data, op_cast(op, op->inputs[LOOKUP_SCALES], DTYPE_F32), zeros, blocking->axis,
                        by_index(op, expr_axis(op, blocking->axis), TE_DIV, blocking->block));
    return TN_OK;
}

static tn_status build_gather_quantised(Op *op) {
    enum { USUAL_BLOCK = 128 };
    Node *table = NULL, *rows = NULL;
    Blocking blocking = {0};
    DType type = op->inputs[LOOKUP_SCALES]->type;
    if (!dtype_info(type)->is_float || type == DTYPE_F64)
        return error_set(op->err, "its scales must be f32, f16 or bf16");
    TRY(read_blocking(op, USUAL_BLOCK, &blocking));
    TRY(read_table(op, &blocking, &table));

    PlainNode gather = {"Gather", PLAIN_INPUTS(table, op->inputs[LOOKUP_INDICES]),
                        .attributes = {PLAIN_INT("axis", op_int(op, "gather_axis", 0))}};
    TRY(plain_build(op, &gather, &rows));
    op_set_output(op, 0, rows, type);
    return TN_OK;
}

const Operator MICROSOFT_BLOCK_WEIGHT_OPERATORS[] = {
    {"GatherBlockQuantized", 3, 4, TE_TAKES_INTEGER, 1, build_gather_quantised, .domain = MICROSOFT,
     .needs_fixed = "its data's shape", .takes_small_integers = true},
    {"MatMulNBits", 3, 6, TE_TAKES_FLOAT, 1, build_matmul_nbits, .domain = MICROSOFT},
    {0},
};
