/* Combines parallel contractions, such as the query, key and value projections of attention, into one. Their
 * weights are concatenated, so their common input is read once, and each old result is a slice of the new
 * one's last dimension. Branches are combined only if their elementwise epilogues have the same form, and all
 * their readers can read such a slice in place. */
#include "graph/access.h"
#include "graph/passes/concat.h"
#include "graph/passes/inline_slices.h"
#include "graph/passes/passes.h"

#include <string.h>

enum { MAX_STEPS = 16 };

/* A contraction, then the stages that compute each element from the same element and from constants. */
typedef struct {
    Node *steps[MAX_STEPS];
    int count;
    bool needs_own_memory;
} Chain;

/* Of a constant, or of a step of a chain, which is as wide as its weights. */
static int64_t width_of(const Node *node) {
    return size_value(te_row_length(&node->shape));
}

static bool is_last_axis(const TeExpr *index, const Node *node) {
    return index->op == TE_AXIS && index->index == node->shape.rank - 1;
}

/* Whether the node is a contraction whose last dimension runs over its weights alone. Weights with other
 * readers are ruled out, since the concatenated copy would store them a second time. */
static bool can_widen(const Graph *graph, const Node *node) {
    Contraction product;
    return access_contraction(graph, node, &product) && node->shape.rank > 0 && node->input_count == 2 &&
           !(product.data->axes >> (node->shape.rank - 1) & 1) && product.weights->count > 0 &&
           is_last_axis(product.weights->args[product.weights->count - 1], node) &&
           graph_loaded(graph, product.weights)->reader_count == 1;
}

static bool uses_position(const TeExpr *expr) {
    bool uses = expr->op == TE_AXIS;
    for (int i = 0; expr->op != TE_LOAD && i < expr->count; i++)
        uses |= uses_position(expr->args[i]);
    return uses;
}

/* The chain that the node continues, or null. `chains` is by id. */
static Chain *chain_before(const Graph *graph, const Node *node, Chain *const chains[]) {
    Chain *chain = NULL;
    if (node->kind != NODE_STAGE || node->stage.reduce_count > 0 || uses_position(node->stage.body))
        return NULL;
    for (int i = 0; i < node->load_count; i++) {
        const TeExpr *load = node->loads[i];
        const Node *input = graph_loaded(graph, load);
        if (input->kind == NODE_CONSTANT &&
            (load->count == 0 || (load->count == 1 && is_last_axis(load->args[0], node) &&
                                  size_equal(te_row_length(&input->shape), te_row_length(&node->shape)))))
            continue;
        if (!chains[input->id] || (chain && chain != chains[input->id]) ||
            !access_is_identity(graph, load, &node->shape))
            return NULL;
        chain = chains[input->id];
    }
    return chain && chain->count < MAX_STEPS ? chain : NULL;
}

static Node *result_of(const Chain *chain) {
    return chain->steps[chain->count - 1];
}

/* Marks the chains that `reader` keeps from being combined. An elementwise reader could no longer be fused
 * into the contraction's task, and a concatenation could no longer have the result computed in place. */
static void note_outside_reads(const Graph *graph, const Node *reader, Chain *const chains[]) {
    ConcatPieces pieces;
    for (int i = 0; i < reader->load_count; i++) {
        Node *input = graph_loaded(graph, reader->loads[i]), *step = node_storage(input);
        Chain *chain = chains[step->id];
        if (!chain || chain == chains[reader->id])
            continue;
        bool is_apart = input->kind == NODE_RESHAPE
                            ? slices_only_splits(input) && !concat_find_pieces(reader, &pieces)
                            : reader->stage.reduce_count > 0 || reader->stage.is_padding;
        chain->needs_own_memory |=
            step != result_of(chain) || !is_apart || !slices_can_redirect(reader->loads[i]);
    }
}

static GPtrArray *find_chains(const Graph *graph) {
    GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
    Chain **chains = ARENA_NEW(graph->arena, Chain *, graph->nodes->len);
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        Chain *chain = chain_before(graph, node, chains);
        if (can_widen(graph, node))
            g_ptr_array_add(list, chain = g_new0(Chain, 1));
        chains[node->id] = chain;
        if (chain)
            chain->steps[chain->count++] = node;
    }

    for (guint i = 0; i < graph->order->len; i++)
        note_outside_reads(graph, graph->order->pdata[i], chains);
    for (guint i = 0; i < graph->outputs->len; i++) {
        Chain *chain = chains[node_storage(g_array_index(graph->outputs, GraphOutput, i).node)->id];
        if (chain)
            chain->needs_own_memory = true;
    }
    return list;
}

static int input_position(const Node *node, int id) {
    int position = 0;
    while (node->inputs[position]->id != id)
        position++;
    return position;
}

static int step_position(const Chain *chain, const Node *node) {
    int position = chain->count - 1;
    while (position >= 0 && chain->steps[position] != node)
        position--;
    return position;
}

/* Equal, but for which nodes their stages have as inputs. */
static bool is_like(const Node *one, const TeExpr *a, const Node *other, const TeExpr *b) {
    if (a->op != b->op || a->type != b->type || a->count != b->count)
        return false;
    if (!a->has_load)
        return te_equal(a, b);
    bool alike = a->op != TE_LOAD || input_position(one, a->index) == input_position(other, b->index);
    for (int i = 0; alike && i < a->count; i++)
        alike = is_like(one, a->args[i], other, b->args[i]);
    return alike;
}

static bool is_own_constant(const Graph *graph, const Node *step, const Node *input) {
    Contraction product;
    return access_contraction(graph, step, &product) ? product.weights->index == input->id
                                                     : input->kind == NODE_CONSTANT;
}

static bool can_combine(const Graph *graph, const Chain *a, const Chain *b) {
    const Node *first = a->steps[0], *second = b->steps[0];
    bool alike =
        a->count == b->count && first->shape.rank == second->shape.rank &&
        first->stage.reduce_count == second->stage.reduce_count &&
        !memcmp(first->shape.dims, second->shape.dims, (size_t)(first->shape.rank - 1) * sizeof(Size)) &&
        !memcmp(first->stage.reduce_extents, second->stage.reduce_extents,
                sizeof first->stage.reduce_extents);
    for (int s = 0; alike && s < a->count; s++) {
        const Node *one = a->steps[s], *other = b->steps[s];
        alike = is_like(one, one->stage.body, other, other->stage.body);
        for (int k = 0; alike && k < one->input_count; k++) {
            const Node *x = one->inputs[k], *y = other->inputs[k];
            bool is_constant = is_own_constant(graph, one, x);
            alike = is_constant == is_own_constant(graph, other, y) &&
                    (is_constant || (s == 0 ? x == y : step_position(a, x) == step_position(b, y)));
        }
    }
    return alike;
}

typedef struct {
    Graph *graph;
    const GPtrArray *branches; /* of Chain */
    int64_t width;
    Node *joined[MAX_STEPS];
    int step; /* being joined */
} Join;

static Node *step_of(const Join *join, guint branch) {
    return ((const Chain *)join->branches->pdata[branch])->steps[join->step];
}

/* Concatenates the branches' constants along the last dimension. A scalar is repeated over its branch's
 * columns. */
static Node *join_constants(const Join *join, int input) {
    const Node *first = step_of(join, 0)->inputs[input];
    SymShape shape = first->shape;
    shape.rank = MAX(shape.rank, 1);
    shape.dims[shape.rank - 1] = size_of(join->width);
    size_t bytes = (size_t)size_value(sym_shape_bytes(&shape, first->type)),
           size = (size_t)dtype_info(first->type)->bytes;
    char *values = g_malloc(bytes), *next = values;
    for (size_t row = 0; next < values + bytes; row++) {
        for (guint i = 0; i < join->branches->len; i++) {
            const Node *constant = step_of(join, i)->inputs[input];
            const char *from = g_bytes_get_data(constant->data, NULL);
            size_t run = (size_t)width_of(constant) * size;
            for (char *end = next + (size_t)width_of(step_of(join, i)) * size; next < end; next += run)
                memcpy(next, from + row * run, run);
        }
    }
    return graph_constant(join->graph, first->type, &shape, g_bytes_new_take(values, bytes));
}

static const TeExpr *load_joined(const TeExpr *load, void *context) {
    const Join *join = context;
    if (load->op != TE_LOAD)
        return load;
    Graph *graph = join->graph;
    const Node *step = step_of(join, 0), *input = graph_loaded(graph, load);
    const TeExpr *column = te_axis(graph->arena, step->shape.rank - 1);
    if (is_own_constant(graph, step, input))
        return access_at(graph, join_constants(join, input_position(step, input->id)),
                         load->count ? load->args : &column);
    int position = step_position(join->branches->pdata[0], input);
    return position < 0 ? load : access_at(graph, join->joined[position], load->args);
}

/* Gives new nodes an origin that lists the model's nodes of all branches. The stages of one operator keep one
 * origin. */
static void set_origin(const Join *join) {
    Graph *graph = join->graph;
    const Node *first = step_of(join, 0);
    g_autoptr(GString) names = g_string_new(first->origin);
    for (guint i = 1; i < join->branches->len; i++)
        g_string_append_printf(names, ", %s", step_of(join, i)->origin);
    const char *type = g_hash_table_lookup(graph->operators, first->origin);
    if (join->step == 0 || !g_str_equal(names->str, graph->origin))
        graph_begin_operator(graph, names->str, type ? type : "Identity");
    graph->label = first->label;
}

static void combine_branches(Graph *graph, const GPtrArray *branches, int64_t width) {
    Join join = {.graph = graph, .branches = branches, .width = width};
    const Chain *first = branches->pdata[0];
    SymShape shape = first->steps[0]->shape;
    int last = shape.rank - 1;
    shape.dims[last] = size_of(width);

    for (; join.step < first->count; join.step++) {
        set_origin(&join);
        Stage stage = first->steps[join.step]->stage;
        stage.body = te_rewrite(graph->arena, stage.body, load_joined, &join);
        join.joined[join.step] = graph_append(graph, &shape, stage);
    }

    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(graph, shape.rank, indices);
    int64_t begin = 0;
    for (guint i = 0; i < branches->len; i++) {
        Node *result = result_of(branches->pdata[i]);
        indices[last] =
            te_binary(graph->arena, TE_ADD, te_axis(graph->arena, last), te_index(graph->arena, begin));
        graph_set_body(graph, result, access_at(graph, join.joined[first->count - 1], indices));
        result->stage = (Stage){.body = result->stage.body};
        begin += width_of(result);
    }
}

void graph_combine_parallel_contractions(Graph *graph) {
    g_autoptr(GPtrArray) chains = find_chains(graph);
    for (guint i = 0; i < chains->len; i++) {
        const Chain *first = chains->pdata[i];
        if (first->needs_own_memory)
            continue;
        g_autoptr(GPtrArray) branches = g_ptr_array_new();
        int64_t width = 0;
        int64_t rows =
            MAX(size_bounds(sym_shape_elements(&first->steps[0]->shape)).low / width_of(first->steps[0]), 1);
        for (guint k = i; k < chains->len; k++) {
            Chain *chain = chains->pdata[k];
            if (chain->needs_own_memory || !can_combine(graph, first, chain) ||
                width + width_of(chain->steps[0]) > SHAPE_MAX_ELEMENTS / rows)
                continue;
            chain->needs_own_memory = true; /* so that it is not combined a second time */
            width += width_of(chain->steps[0]);
            g_ptr_array_add(branches, chain);
        }
        if (branches->len > 1)
            combine_branches(graph, branches, width);
    }
}
