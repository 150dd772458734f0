#include "onnx/learn_sizes.h"

#include "graph/open_sizes.h"
#include "graph/usual_sizes.h"

#include <math.h>

/* Most models take two or three walks. After the last, what is still unproved is only a condition. */
enum { MAX_WALKS = 24 };
/* Before the operators have shown which are equal. */
enum { MAX_DECLARED_SYMBOLS = 1024 };

/* A symbol that is named after its place is the first to be replaced. */
static void declare_symbols(const GArray *inputs, GArray *symbols) {
    for (int is_unnamed = 0; is_unnamed < 2; is_unnamed++) {
        for (guint i = 0; i < inputs->len && symbols->len <= MAX_DECLARED_SYMBOLS; i++) {
            const Input *input = &g_array_index(inputs, Input, i);
            Size symbol;
            for (int d = 0; !input->is_refused && d < input->shape.rank; d++)
                if (size_is_linear(input->shape.dims[d], &symbol) &&
                    g_str_has_suffix(size_as_symbol(symbol)->name, "]") == is_unnamed)
                    size_collect_symbols(symbol, symbols);
        }
    }
}

/* Weights rarely decide a shape, so they are folded only if the walk fails without that. */
static void walk_until_settled(Graph *graph, GraphWalk *walk, void *context) {
    bool folds_weights = false;
    for (int count = 1; count <= MAX_WALKS; count++) {
        g_auto(ImportDiagnostics) diagnostics = diagnostics_start(graph->arena, false);
        graph_restart(graph);
        size_facts_restart(&graph->sizes, count < MAX_WALKS);
        graph->folded_work = folds_weights ? 0 : INFINITY;
        walk(context, &diagnostics);

        if (graph->sizes.has_replaced || graph->sizes.has_rewritten)
            continue;
        if (folds_weights || diagnostics.obstacles->len == 0)
            return;
        folds_weights = true;
    }
}

static TypicalSizes *guess_sizes(Graph *graph, const OpenSizes *open) {
    TeTensor *inputs = ARENA_NEW(graph->arena, TeTensor, graph->inputs->len);
    for (guint i = 0; i < graph->inputs->len; i++)
        inputs[i] = (TeTensor){.type = ((const Node *)graph->inputs->pdata[i])->type,
                               .shape = g_array_index(graph->input_shapes, SymShape, i)};

    g_autoptr(GArray) outputs = g_array_new(false, false, sizeof(Size));
    for (guint i = 0; i < graph->outputs->len; i++) {
        const SymShape *shape = &g_array_index(graph->outputs, GraphOutput, i).shape;
        g_array_append_vals(outputs, shape->dims, (guint)shape->rank);
    }

    g_autoptr(GArray) convolved = g_array_new(false, false, sizeof(Size));
    for (guint id = 0; id < graph->nodes->len; id++) {
        const Node *node = graph->nodes->pdata[id];
        if (node->stage.layout == LAYOUT_CHANNELS_LAST)
            g_array_append_vals(convolved, node->shape.dims, (guint)node->shape.rank);
    }
    return usual_sizes_guess(graph->arena, open,
                             &(SymbolUses){inputs, (int)graph->inputs->len, true, outputs, convolved});
}

/* The passes judge sizes by the symbols' own typical values. Those come from the file and never from
 * --typical, so that the option changes no task. */
static void choose_typical(Graph *graph) {
    OpenSizes open = size_facts_open(&graph->sizes);
    graph->typical = guess_sizes(graph, &open);
    graph->typical_count = USUAL_SET_COUNT;

    int64_t values[TE_MAX_SYMBOLS];
    for (int s = 0; s < open.symbol_count; s++)
        values[s] = graph->typical[USUAL_MIDDLE_SET].values[s];
    if (usual_sizes_fit(&open, 0, values))
        for (int s = 0; s < open.symbol_count; s++)
            size_facts_set_typical(&graph->sizes, s, values[s]);
}

/* A dimension that the file leaves open may turn out to be fixed, but not one that the user gave a range. */
static tn_status check_ranges(const Graph *graph, const GArray *declared, Error *err) {
    for (guint s = 0; s < declared->len; s++) {
        Size symbol = g_array_index(declared, Size, s), now = size_facts_substitute(&graph->sizes, symbol);
        SizeBounds range = size_bounds(symbol);
        if (!size_is_fixed(now) || (range.low == 0 && range.high == SHAPE_MAX_ELEMENTS))
            continue;
        error_format(err, "dimension \"%s\" is given a range, and the model works only if it is %s",
                     size_as_symbol(symbol)->name, size_text(graph->arena, now));
        return error_hint(err, "give it that size, or export the model with that dimension dynamic");
    }
    return TN_OK;
}

static tn_status check_count(const GArray *symbols, guint limit, Error *err) {
    if (symbols->len <= limit)
        return TN_OK;
    error_format(err, "the model has more than the limit of %d independent open sizes", TE_MAX_SYMBOLS);
    return error_hint(err, "fix some with --dim or --shape");
}

tn_status learn_sizes(Graph *graph, const GArray *inputs, GraphWalk *walk, void *context, Error *err) {
    declare_symbols(inputs, graph->sizes.symbols);
    if (graph->sizes.symbols->len == 0)
        return TN_OK;
    TRY(check_count(graph->sizes.symbols, MAX_DECLARED_SYMBOLS, err));

    g_autoptr(GArray) declared = g_array_copy(graph->sizes.symbols);
    walk_until_settled(graph, walk, context);
    tn_status status = check_count(graph->sizes.symbols, TE_MAX_SYMBOLS, err);
    if (status == TN_OK && graph->sizes.symbols->len > 0)
        choose_typical(graph);

    graph_restart(graph);
    size_facts_restart(&graph->sizes, false);
    return status == TN_OK ? check_ranges(graph, declared, err) : status;
}
