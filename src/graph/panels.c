#include "graph/panels.h"

#include "base/integer.h"
#include "graph/access.h"
#include "te/scaled_sum.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* A panel's row of 32-bit values is a cache line, and a whole number of vectors on every target. */
enum { PANEL_COLUMNS = 16, WORD_BYTES = 4, WORD_BITS = 32 };

/* The matrix's elements, and how far apart they lie. */
typedef struct {
    const uint8_t *bytes;
    int64_t columns, terms, column_stride, term_stride;
} Elements;

static Elements elements_of(const WeightMatrix *matrix) {
    int64_t columns = weight_matrix_columns(matrix), terms = weight_matrix_terms(matrix);
    return (Elements){g_bytes_get_data(matrix->values->data, NULL), columns, terms, matrix->along ? terms : 1,
                      matrix->along ? 1 : columns};
}

static int64_t panel_elements(int64_t columns, int64_t rows) {
    return round_up(columns, PANEL_COLUMNS) * rows;
}

static int64_t place_of(int64_t column, int64_t row, int64_t rows) {
    return (column / PANEL_COLUMNS * rows + row) * PANEL_COLUMNS + column % PANEL_COLUMNS;
}

/* Takes over `data`. */
static const Node *add_panels(Graph *graph, DType type, int64_t columns, int64_t rows, void *data) {
    SymShape shape = {3, {size_of(ceil_div(columns, PANEL_COLUMNS)), size_of(rows), size_of(PANEL_COLUMNS)}};
    Node *node = graph_constant(graph, type, &shape,
                                g_bytes_new_take(data, (size_t)size_value(sym_shape_bytes(&shape, type))));
    node->is_in_place = true;
    return node;
}

static void copy_float(const Node *source, int64_t from, DType type, char *values, int64_t to) {
    size_t bytes = (size_t)dtype_info(type)->bytes;
    if (source->type == type)
        memcpy(values + to * bytes, (const char *)g_bytes_get_data(source->data, NULL) + from * bytes, bytes);
    else
        dtype_store(type, values, to, node_element(source, from));
}

static const Node *arrange_floats(Graph *graph, const WeightMatrix *matrix, DType type) {
    Elements from = elements_of(matrix);
    char *values =
        g_malloc0_n((size_t)panel_elements(from.columns, from.terms), (size_t)dtype_info(type)->bytes);
    for (int64_t first = 0; first < from.columns; first += PANEL_COLUMNS)
        for (int64_t k = 0; k < from.terms; k++)
            for (int64_t n = first; n < MIN(first + PANEL_COLUMNS, from.columns); n++)
                copy_float(matrix->values, n * from.column_stride + k * from.term_stride, type, values,
                           place_of(n, k, from.terms));
    return add_panels(graph, type, from.columns, from.terms, values);
}

/* What makes the matrix's integers unsigned. */
static int sign_offset(const WeightMatrix *matrix) {
    return matrix->values->type == DTYPE_I8 ? 1 << (matrix->bits - 1) : 0;
}

static const Node *arrange_integers(Graph *graph, const WeightMatrix *matrix) {
    Elements from = elements_of(matrix);
    int bits = matrix->bits, fields = WORD_BITS / bits, offset = sign_offset(matrix);
    int64_t rows = ceil_div(from.terms, fields);
    uint32_t *words = g_new0(uint32_t, panel_elements(from.columns, rows));
    for (int64_t first = 0; first < from.columns; first += PANEL_COLUMNS) {
        for (int64_t row = 0; row < rows; row++) {
            unsigned count = (unsigned)MIN(fields, from.terms - row * fields);
            for (int64_t n = first; n < MIN(first + PANEL_COLUMNS, from.columns); n++) {
                const uint8_t *bytes = from.bytes + n * from.column_stride + row * fields * from.term_stride;
                uint32_t word = 0;
                for (unsigned f = 0; f < count; f++)
                    word |= (uint32_t)(uint8_t)(bytes[f * from.term_stride] + offset)
                            << (f % WORD_BYTES * CHAR_BIT + f / WORD_BYTES * bits);
                words[place_of(n, row, rows)] = word;
            }
        }
    }
    return add_panels(graph, DTYPE_U32, from.columns, rows, words);
}

/* The scales or the zero points, in the order of the panels. Surplus columns repeat the last. */
typedef struct {
    float *values;
    int64_t columns, blocks, count;
} Parameters;

static Parameters read_parameters(const Graph *graph, const WeightMatrix *matrix, const TeExpr *parameter,
                                  int offset) {
    int64_t columns = weight_matrix_columns(matrix),
            blocks = ceil_div(weight_matrix_terms(matrix), matrix->block);
    Parameters read = {g_new0(float, panel_elements(columns, blocks)), columns, blocks,
                       panel_elements(columns, blocks)};
    for (int64_t n = 0; n < round_up(columns, PANEL_COLUMNS); n++) {
        for (int64_t b = 0; b < blocks; b++) {
            double value =
                weight_matrix_parameter(graph, matrix, parameter, MIN(n, columns - 1), b * matrix->block);
            read.values[place_of(n, b, blocks)] = (float)(offset ? value + offset : value);
        }
    }
    return read;
}

/* Null unless the type holds each value exactly. */
static const Node *store_as(Graph *graph, const Parameters *parameters, DType type) {
    g_autofree void *data = g_malloc_n((size_t)parameters->count, (size_t)dtype_info(type)->bytes);
    for (int64_t i = 0; i < parameters->count; i++) {
        float value = parameters->values[i];
        if (type == DTYPE_U8 && !(value >= 0 && value <= UINT8_MAX))
            return NULL;
        dtype_store(type, data, i,
                    type == DTYPE_U8 ? (Scalar){.integer = (int64_t)value} : (Scalar){.real = value});
        if (!isnan(value) && dtype_to_double(type, dtype_load(type, data, i)) != value)
            return NULL;
    }
    return add_panels(graph, type, parameters->columns, parameters->blocks, g_steal_pointer(&data));
}

static const Node *store_narrowly(Graph *graph, const Parameters *parameters, bool may_be_whole) {
    static const DType TYPES[] = {DTYPE_U8, DTYPE_BF16, DTYPE_F16, DTYPE_F32};
    const Node *node = NULL;
    for (const DType *type = TYPES + !may_be_whole; !node; type++)
        node = store_as(graph, parameters, *type);
    return node;
}

static bool are_one_byte(const Parameters *zeros) {
    float first = zeros->values[0];
    for (int64_t i = 0; i < zeros->count; i++)
        if (zeros->values[i] != first)
            return false;
    return first >= 0 && first <= UINT8_MAX && first == floorf(first);
}

Panels panels_make(Graph *graph, const WeightMatrix *matrix, DType type) {
    graph->origin = matrix->values->origin;
    if (!matrix->bits)
        return (Panels){.values = arrange_floats(graph, matrix, type)};

    Panels panels = {arrange_integers(graph, matrix), matrix->bits, .block = matrix->block};
    Parameters scales = read_parameters(graph, matrix, matrix->scale, 0);
    Parameters zeros = read_parameters(graph, matrix, matrix->zero, sign_offset(matrix));
    panels.scales = store_narrowly(graph, &scales, false);
    if (are_one_byte(&zeros))
        panels.zero = (int)zeros.values[0];
    else
        panels.zeros = store_narrowly(graph, &zeros, true);
    g_free(scales.values);
    g_free(zeros.values);
    return panels;
}

static const TeExpr *by(Graph *graph, const TeExpr *index, TeOp op, int64_t number) {
    return te_binary(graph->arena, op, index, te_index(graph->arena, number));
}

static const TeExpr *load_panels(Graph *graph, const Node *node, const TeExpr *column, const TeExpr *term,
                                 int64_t terms_per_row) {
    const TeExpr *zero = te_index(graph->arena, 0);
    const TeExpr *indices[] = {size_is(node->shape.dims[0], 1) ? zero
                                                               : by(graph, column, TE_DIV, PANEL_COLUMNS),
                               size_is(node->shape.dims[1], 1) ? zero
                               : terms_per_row > 1             ? by(graph, term, TE_DIV, terms_per_row)
                                                               : term,
                               by(graph, column, TE_MOD, PANEL_COLUMNS)};
    /* A loaded index must stay in sight of its check, and surplus columns do not exist. */
    if (column->has_load)
        indices[0] = by(graph, column, TE_DIV, PANEL_COLUMNS);
    return access_at(graph, node, indices);
}

static const TeExpr *load_field(Graph *graph, const Panels *panels, const TeExpr *column,
                                const TeExpr *term) {
    Arena *arena = graph->arena;
    int per_byte = CHAR_BIT / panels->bits;
    const TeExpr *shift = by(graph, by(graph, term, TE_MOD, WORD_BYTES), TE_MUL, CHAR_BIT);
    if (per_byte > 1) {
        const TeExpr *within_byte = by(graph, by(graph, term, TE_DIV, WORD_BYTES), TE_MOD, per_byte);
        shift = te_binary(arena, TE_ADD, shift, by(graph, within_byte, TE_MUL, panels->bits));
    }
    BitField field = {load_panels(graph, panels->values, column, term, WORD_BITS / panels->bits),
                      te_cast(arena, DTYPE_U32, shift), (1 << panels->bits) - 1};
    return te_cast(arena, DTYPE_I32, te_bit_field(arena, &field));
}

const TeExpr *panels_scale(Graph *graph, const Panels *panels, const TeExpr *column, const TeExpr *term) {
    return te_cast(graph->arena, DTYPE_F32, load_panels(graph, panels->scales, column, term, panels->block));
}

const TeExpr *panels_centred(Graph *graph, const Panels *panels, const TeExpr *column, const TeExpr *term) {
    Arena *arena = graph->arena;
    if (panels->zeros && panels->zeros->type != DTYPE_U8)
        return NULL;
    const TeExpr *zero = panels->zeros ? load_panels(graph, panels->zeros, column, term, panels->block)
                                       : te_number(arena, DTYPE_I32, panels->zero);
    return te_binary(arena, TE_SUB, load_field(graph, panels, column, term), te_cast(arena, DTYPE_I32, zero));
}

const TeExpr *panels_value(Graph *graph, const Panels *panels, const TeExpr *column, const TeExpr *term) {
    Arena *arena = graph->arena;
    if (!panels->bits)
        return load_panels(graph, panels->values, column, term, 1);

    const TeExpr *steps = panels_centred(graph, panels, column, term);
    if (!steps) {
        const TeExpr *zero = load_panels(graph, panels->zeros, column, term, panels->block);
        steps = te_binary(arena, TE_SUB, te_cast(arena, DTYPE_F32, load_field(graph, panels, column, term)),
                          te_cast(arena, DTYPE_F32, zero));
    }
    return te_binary(arena, TE_MUL, te_cast(arena, DTYPE_F32, steps),
                     panels_scale(graph, panels, column, term));
}
