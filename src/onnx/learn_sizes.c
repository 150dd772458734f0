#include "onnx/learn_sizes.h"

#include "graph/open_sizes.h"
#include "graph/usual_sizes.h"

#include <math.h>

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
static void walk_until_settled(Graph *graph, GraphWalk *walk, void *context, bool folds_weights) {
    for (int count = 1; count <= MAX_SIZE_WALKS; count++) {
        g_auto(ImportDiagnostics) diagnostics = diagnostics_start(graph->arena, false);
        graph_restart(graph);
        size_facts_restart(&graph->sizes, count < MAX_SIZE_WALKS);
        graph->folded_work = folds_weights ? 0 : INFINITY;
        walk(context, &diagnostics);

        if (size_facts_have_changed(&graph->sizes))
            continue;
        if (folds_weights || diagnostics.obstacles->len == 0)
            return;
        folds_weights = true;
    }
}

static void append_dimensions(GArray *sizes, const SymShape *shape) {
    for (int d = 0; d < shape->rank; d++)
        if (!size_is_dynamic(shape->dims[d]))
            g_array_append_val(sizes, shape->dims[d]);
}

static TypicalSizes *guess_sizes(Graph *graph, const OpenSizes *open) {
    TeTensor *inputs = ARENA_NEW(graph->arena, TeTensor, graph->inputs->len);
    for (guint i = 0; i < graph->inputs->len; i++)
        inputs[i] = (TeTensor){.type = ((const Node *)graph->inputs->pdata[i])->type,
                               .shape = g_array_index(graph->input_shapes, SymShape, i)};

    g_autoptr(GArray) outputs = g_array_new(false, false, sizeof(Size));
    for (guint i = (guint)graph->operand_count; i < graph->outputs->len; i++)
        append_dimensions(outputs, &g_array_index(graph->outputs, GraphOutput, i).shape);

    g_autoptr(GArray) convolved = g_array_new(false, false, sizeof(Size));
    for (guint id = 0; id < graph->nodes->len; id++) {
        const Node *node = graph->nodes->pdata[id];
        if (node->stage.layout == LAYOUT_CHANNELS_LAST)
            append_dimensions(convolved, &node->shape);
    }
    return usual_sizes_guess(graph->arena, open,
                             &(SymbolUses){inputs, (int)graph->inputs->len, true, outputs, convolved});
}

/* The passes judge sizes by the symbols' own typical values. Those come from the file and never from
 * --typical, so that the option changes no task. */
static void choose_typical(Graph *graph) {
    OpenSizes open = size_facts_open(graph->arena, &graph->sizes);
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

static tn_status check_count(int count, int limit, Error *err) {
    if (count <= limit)
        return TN_OK;
    error_format(err, "the model has more than the limit of %d independent open sizes", TE_MAX_SYMBOLS);
    return error_hint(err, "fix some with --dim or --shape");
}

static tn_status settle_inputs(Graph *graph, GraphWalk *walk, void *context, Error *err) {
    TRY(check_count((int)graph->sizes.symbols->len, MAX_DECLARED_SYMBOLS, err));
    g_autoptr(GArray) declared = g_array_copy(graph->sizes.symbols);
    walk_until_settled(graph, walk, context, false);

    int count = size_facts_open(graph->arena, &graph->sizes).symbol_count;
    TRY(check_count(count, TE_MAX_SYMBOLS, err));
    if (count > 0)
        choose_typical(graph);
    return check_ranges(graph, declared, err);
}

/* Most models with fixed inputs have nothing to learn, and are walked once. */
static bool walk_fixed(Graph *graph, GraphWalk *walk, void *context, ImportDiagnostics *diagnostics) {
    g_auto(ImportDiagnostics) own = diagnostics_start(diagnostics->arena, diagnostics->keeps_going);
    size_facts_restart(&graph->sizes, true);
    walk(context, &own);
    if (size_facts_have_changed(&graph->sizes))
        return false;
    diagnostics_merge(diagnostics, &own);
    graph->sizes.is_learning = false;
    return true;
}

void learn_sizes(Graph *graph, const GArray *inputs, GraphWalk *walk, void *context,
                 ImportDiagnostics *diagnostics) {
    Error err = {0};
    declare_symbols(inputs, graph->sizes.symbols);
    if (graph->sizes.symbols->len > 0) {
        if (settle_inputs(graph, walk, context, &err) != TN_OK)
            diagnostics_add(diagnostics, OBSTACLE_SIZES, NULL, &err);
    } else if (walk_fixed(graph, walk, context, diagnostics)) {
        return;
    } else {
        walk_until_settled(graph, walk, context, true);
    }

    graph_restart(graph);
    size_facts_restart(&graph->sizes, false);
    walk(context, diagnostics);
}
