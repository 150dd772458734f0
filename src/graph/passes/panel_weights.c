/* Keeps weights as small as the file has them. A product with a matrix of 2 to 8 bits in blocks, or of f16 or
 * bf16, reads that from panels (graph/panels.h) and widens it in registers. So does a lookup of its rows.
 * A table that is also a product's weights, as tied embeddings are, gets one set of panels for both.
 *
 * A decoder's step takes as long as reading its weights. So in a model with states, f32 weights that are
 * exact in 16 bits, as those of a 16-bit checkpoint are, count as such.
 *
 * If the product's other operand is i8 with scales, the product becomes a scaled sum (te/scaled_sum.h). */
#include "graph/access.h"
#include "graph/panels.h"
#include "graph/passes/passes.h"
#include "graph/quantised.h"
#include "te/scaled_sum.h"

/* Each product is compared with the tables, so their number is limited. */
enum { MAX_TIED_TABLES = 8 };

typedef struct {
    WeightMatrix matrix;
    DType type;    /* in which floats are kept */
    Panels panels; /* all zeros until a reader needs them */
} SharedMatrix;

typedef struct {
    Graph *graph;
    GHashTable *matrices[2]; /* by the dimension of the terms, and then by the node that is read */
    SharedMatrix *tables[MAX_TIED_TABLES];
    int table_count;
} PanelPass;

/* Null if the load reads no weights. */
static SharedMatrix *matrix_of(PanelPass *pass, const TeExpr *load, int along) {
    Node *node = graph_loaded(pass->graph, load);
    SharedMatrix found = {0}, *shared = g_hash_table_lookup(pass->matrices[along], node);
    if (shared || !weight_matrix_find(pass->graph, node, along, &found.matrix))
        return shared;

    for (int t = 0; t < pass->table_count && !shared; t++)
        if (weight_matrix_equal(pass->graph, &pass->tables[t]->matrix, &found.matrix))
            shared = pass->tables[t];
    bool may_narrow = !shared && pass->graph->states->len > 0;
    found.type = may_narrow ? weight_matrix_exact_type(&found.matrix) : found.matrix.values->type;
    shared = shared ? shared : arena_copy(pass->graph->arena, &found, sizeof found);
    g_hash_table_insert(pass->matrices[along], node, shared);
    return shared;
}

static bool is_table(const PanelPass *pass, const SharedMatrix *shared) {
    for (int t = 0; t < pass->table_count; t++)
        if (pass->tables[t] == shared)
            return true;
    return false;
}

static const Panels *panels_of(PanelPass *pass, SharedMatrix *shared) {
    if (!shared->panels.values)
        shared->panels = panels_make(pass->graph, &shared->matrix, shared->type);
    return &shared->panels;
}

/* The matrix of which the load takes one column, at a loaded index; or null. */
static SharedMatrix *looked_up(PanelPass *pass, const TeExpr *load) {
    if (load->op != TE_LOAD || load->count != 2 || load->args[0]->has_load == load->args[1]->has_load)
        return NULL;
    return matrix_of(pass, load, load->args[0]->has_load);
}

static void note_tables(PanelPass *pass, const Node *node) {
    for (int i = 0; i < node->load_count && pass->table_count < MAX_TIED_TABLES; i++) {
        SharedMatrix *shared = looked_up(pass, node->loads[i]);
        if (shared && !is_table(pass, shared))
            pass->tables[pass->table_count++] = shared;
    }
}

/* The last panel may have surplus columns, so an index past the matrix is moved past the panels too. */
static const TeExpr *kept_in_range(Arena *arena, const TeExpr *column, const WeightMatrix *matrix) {
    const TeExpr *exists = te_binary(arena, TE_LT, column, te_index(arena, weight_matrix_columns(matrix)));
    return te_select(arena, exists, column, te_index(arena, -1));
}

static const TeExpr *rewrite_lookup(const TeExpr *load, void *context) {
    PanelPass *pass = context;
    Graph *graph = pass->graph;
    SharedMatrix *shared = looked_up(pass, load);
    if (!shared)
        return load;

    const WeightMatrix *matrix = &shared->matrix;
    int along = load->args[0]->has_load;
    const TeExpr *column = load->args[!along], *term = load->args[along], *value = NULL;
    if (matrix->bits || shared->panels.values)
        value =
            panels_value(graph, panels_of(pass, shared), kept_in_range(graph->arena, column, matrix), term);
    else
        value = access_at(graph, matrix->values,
                          (const TeExpr *[]){matrix->along ? column : term, matrix->along ? term : column});
    return te_cast(graph->arena, load->type, value);
}

typedef struct {
    const TeExpr *data, *column, *term;
    SharedMatrix *weights;
} MatrixProduct;

static bool find_product(PanelPass *pass, const Node *node, MatrixProduct *product) {
    const TeExpr *body = node->stage.body;
    if (node->type != DTYPE_F32 || node->stage.reduce_count != 1 || node->stage.reducer != TE_ADD ||
        body->op != TE_MUL)
        return false;
    for (int side = 1; side >= 0; side--) {
        const TeExpr *weights = body->args[side], *data = body->args[!side];
        if (data->op != TE_LOAD || weights->count != 2 || !access_is_plain(pass->graph, weights))
            continue;
        int along = weights->args[1]->axes >> node->shape.rank & 1;
        *product = (MatrixProduct){data, weights->args[!along], .term = weights->args[along]};
        if (product->term->axes >> node->shape.rank && !(data->axes & product->column->axes) &&
            (product->weights = matrix_of(pass, weights, along)))
            return true;
    }
    return false;
}

/* Under --precision bf16, a product of floats gets weights of that type from a later pass. */
static bool wants_panels(const PanelPass *pass, const SharedMatrix *shared) {
    return shared->matrix.bits ||
           (!pass->graph->is_bf16 && (dtype_is_half(shared->type) || is_table(pass, shared)));
}

/* Whether the data is i8 without a zero point. If so, `integers` is in the axes of the product. */
static bool find_bytes(Graph *graph, const TeExpr *data, Quantised *integers) {
    if (!quantised_is_dequantiser(graph, graph_loaded(graph, data), integers) || integers->zero ||
        integers->operand->type != DTYPE_I8)
        return false;
    *integers = quantised_substitute(graph->arena, *integers, data->args);
    return true;
}

static void rewrite_product(PanelPass *pass, Node *node, const MatrixProduct *product) {
    Graph *graph = pass->graph;
    Arena *arena = graph->arena;
    const Panels *panels = panels_of(pass, product->weights);
    graph_resume_operator(graph, node);
    if (g_strcmp0(node->label, "matmul") == 0)
        node->label = "dense";

    const TeExpr *centred =
        panels->bits ? panels_centred(graph, panels, product->column, product->term) : NULL;
    Quantised bytes;
    if (centred && find_bytes(graph, product->data, &bytes)) {
        const TeExpr *scale = panels_scale(graph, panels, product->column, product->term);
        ScaledSum sum = {te_binary(arena, TE_MUL, te_cast(arena, DTYPE_I32, bytes.operand), centred),
                         .scale = te_binary(arena, TE_MUL, bytes.scale, scale)};
        graph_set_body(graph, node, te_scaled_term(arena, &sum));
        return;
    }
    const TeExpr *value = panels_value(graph, panels, product->column, product->term);
    graph_set_body(graph, node, te_binary(arena, TE_MUL, product->data, te_cast(arena, DTYPE_F32, value)));
}

void graph_keep_weights_narrow(Graph *graph) {
    g_autoptr(GHashTable) by_rows = g_hash_table_new(NULL, NULL), by_columns = g_hash_table_new(NULL, NULL);
    PanelPass pass = {graph, .matrices = {by_rows, by_columns}};
    for (guint i = 0; i < graph->order->len; i++)
        note_tables(&pass, graph->order->pdata[i]);

    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        MatrixProduct product;
        if (node->kind == NODE_STAGE && find_product(&pass, node, &product) &&
            wants_panels(&pass, product.weights))
            rewrite_product(&pass, node, &product);
    }

    /* After the products, which decide whether a table of floats has panels. */
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind == NODE_STAGE && node->stage.reduce_count == 0)
            graph_set_body(graph, node, te_rewrite(graph->arena, node->stage.body, rewrite_lookup, &pass));
    }
}
