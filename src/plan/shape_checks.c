/* The checks come in the order in which they explain best: a dimension by itself, the inputs against each
 * other, the model's conditions, and then what is too large. */
#include "plan/shape_checks.h"

#include <inttypes.h>

enum { MAX_QUOTED_BYTES = 160 /* of a name or an expression, so that the rest of a message has room */ };

/* The input dimension that gives a symbol its value. */
typedef struct {
    int input; /* -1 if there is none */
    int dimension;
    LinearSize size;
} SymbolSource;

typedef struct {
    Arena *arena;
    PlanDraft *draft;
    SizeProgram *program;
    const CallGraph *graph;
    SymbolSource *sources; /* by symbol */
    GHashTable *dynamic;   /* by its terms: a DynamicSize */
    int level;             /* before which no check is made */
} ShapeChecker;

LinearSize linear_size_of(const OpenSizes *open, Size size) {
    Size term = size_sub(size, size_of(size.offset)), factor;
    for (int s = 0; !size_is_fixed(size) && s < open->symbol_count; s++)
        if (size_divide_exactly(term, open->symbols[s], &factor) && size_is_fixed(factor) &&
            size_value(factor) > 0)
            return (LinearSize){s, size_value(factor), size.offset};
    return (LinearSize){.symbol = -1};
}

static const Buffer *input_of(const CallGraph *graph, int input) {
    return &graph->buffers[graph->inputs[input]];
}

/* A session gives those dimensions of a state that it carries from run to run. The others follow the inputs.
 */
static bool is_given(const CallGraph *graph, int input, int d) {
    const ModelState *state = call_graph_state(graph, input);
    return !state || (state->carried >> d & 1);
}

static bool is_plain(LinearSize size) {
    return size.factor == 1 && size.offset == 0;
}

/* The first dimension that is the symbol itself, or else the first that is linear in it. */
static SymbolSource *find_sources(Arena *arena, const CallGraph *graph) {
    SymbolSource *sources = ARENA_NEW(arena, SymbolSource, graph->open.symbol_count);
    for (int s = 0; s < graph->open.symbol_count; s++)
        sources[s].input = -1;

    for (int i = 0; i < graph->input_count; i++) {
        for (int d = 0; d < input_of(graph, i)->shape.rank; d++) {
            LinearSize size = linear_size_of(&graph->open, input_of(graph, i)->shape.dims[d]);
            SymbolSource *known = size.symbol < 0 || !is_given(graph, i, d) ? NULL : &sources[size.symbol];
            if (known && (known->input < 0 || (is_plain(size) && !is_plain(known->size))))
                *known = (SymbolSource){i, d, size};
        }
    }
    return sources;
}

tn_status shape_checks_require_sources(const CallGraph *graph, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const SymbolSource *sources = find_sources(arena, graph);
    for (int s = 0; s < graph->open.symbol_count; s++) {
        if (sources[s].input >= 0)
            continue;
        const char *name = size_as_symbol(graph->open.symbols[s])->name;
        error_format(err, "the inputs' shapes do not tell the size %s", name);
        return error_hint(err, "give an input a dimension such as %s or 2 * %s + 1", name, name);
    }
    return TN_OK;
}

static ShapeChecker checker_new(Arena *arena, PlanDraft *draft, const CallGraph *graph) {
    GHashTable *dynamic = g_hash_table_new(NULL, NULL);
    for (const DynamicSize *size = graph->open.dynamic;
         size && size < graph->open.dynamic + graph->open.dynamic_count; size++)
        g_hash_table_insert(dynamic, (void *)size->symbol.terms, (void *)size);
    return (ShapeChecker){arena,   draft, plan_draft_steps(draft), graph, find_sources(arena, graph),
                          dynamic, 0};
}

static void checker_clear(ShapeChecker *checker) {
    g_hash_table_unref(checker->dynamic);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ShapeChecker, checker_clear)

/* Users' text, which must not hold the mark of a value. */
static const char *quote(const ShapeChecker *checker, const char *text) {
    g_autofree char *start = g_strndup(text, MAX_QUOTED_BYTES), *valid = g_utf8_make_valid(start, -1);
    for (char *c = valid; *c; c++)
        if (g_ascii_iscntrl(*c))
            *c = '?';
    return arena_printf(checker->arena, "%s%s", valid, strlen(text) > MAX_QUOTED_BYTES ? "..." : "");
}

static const char *expression_text(const ShapeChecker *checker, Size size) {
    return quote(checker, size_text(checker->arena, size));
}

static const char *step_text(const ShapeChecker *checker, int step) {
    return arena_printf(checker->arena, "%c%d%c", TUNED_VALUE_MARK, step, TUNED_VALUE_MARK);
}

static const char *value_text(const ShapeChecker *checker, Size size) {
    return step_text(checker, size_program_add(checker->program, size));
}

static const char *dimension_name(const ShapeChecker *checker, int input, int d) {
    return arena_printf(checker->arena, "dimension %d of %s \"%s\"", d,
                        call_graph_state(checker->graph, input) ? "state" : "input",
                        quote(checker, input_of(checker->graph, input)->name));
}

/* `dimension 1 of input "ids" is 7` */
static const char *given_text(const ShapeChecker *checker, int input, int d) {
    return arena_printf(checker->arena, "%s is %s", dimension_name(checker, input, d),
                        step_text(checker, size_program_given(checker->program, input, d)));
}

static const char *source_text(const ShapeChecker *checker, Size symbol) {
    const DynamicSize *dynamic = g_hash_table_lookup(checker->dynamic, symbol.terms);
    if (dynamic)
        return arena_printf(checker->arena, "from %s", quote(checker, dynamic->origin));
    const SymbolSource *source = &checker->sources[linear_size_of(&checker->graph->open, symbol).symbol];
    return arena_printf(checker->arena, "%s%s", is_plain(source->size) ? "" : "from ",
                        dimension_name(checker, source->input, source->dimension));
}

/* `, where seq is 7 (dimension 1 of input "ids")`, for each symbol in these sizes. */
static const char *symbols_text(const ShapeChecker *checker, const Size sizes[], int count) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    for (int s = 0; s < count; s++)
        size_collect_symbols(sizes[s], symbols);

    g_autoptr(GString) text = g_string_new(NULL);
    for (guint s = 0; s < symbols->len; s++) {
        Size symbol = g_array_index(symbols, Size, s);
        g_string_append_printf(text, "%s %s is %s (%s)", s ? " and" : ", where",
                               expression_text(checker, symbol), value_text(checker, symbol),
                               source_text(checker, symbol));
    }
    return arena_printf(checker->arena, "%s", text->str);
}

static void check_range(const ShapeChecker *checker, int step, int64_t min, int64_t max, const char *text) {
    plan_draft_add_check(checker->draft, checker->level, size_program_number(checker->program, min), step,
                         false, text);
    plan_draft_add_check(checker->draft, checker->level, step, size_program_number(checker->program, max),
                         false, text);
}

static void bind_symbol(const ShapeChecker *checker, int s) {
    const SymbolSource *source = &checker->sources[s];
    Size symbol = checker->graph->open.symbols[s];
    int given = size_program_given(checker->program, source->input, source->dimension);
    int term = size_program_apply_number(checker->program, TUNED_STEP_SUM, given, -source->size.offset);
    int step = size_program_apply_number(checker->program, TUNED_STEP_QUOTIENT, term, source->size.factor);
    size_program_bind(checker->program, symbol, step);

    const SizeSymbol *range = size_as_symbol(symbol);
    const char *name = expression_text(checker, symbol);
    const char *text = given_text(checker, source->input, source->dimension);
    if (!is_plain(source->size))
        text = arena_printf(checker->arena, "%s, which makes %s %s", text, name, step_text(checker, step));
    check_range(checker, step, range->min, range->max,
                arena_printf(checker->arena, "%s, and %s must be from %" PRId64 " to %" PRId64, text, name,
                             range->min, range->max));
}

static void bind_dynamic_size(const ShapeChecker *checker, const DynamicSize *size) {
    const SizeSymbol *range = size_as_symbol(size->symbol);
    int bound = size_program_number(checker->program, range->max);
    if (size_is_valid(size->bound))
        bound = size_program_apply(checker->program, TUNED_STEP_MINIMUM, bound,
                                   size_program_add(checker->program, size->bound));
    int step = size_program_variable(checker->program, plan_draft_add_variables(checker->draft, 1),
                                     size->update + 1, bound);
    size_program_bind(checker->program, size->symbol, step);

    check_range(checker, step, range->min, range->max,
                arena_printf(checker->arena,
                             "%s makes the size %s %s, and it must be from %" PRId64 " to %" PRId64 "%s%s",
                             quote(checker, size->origin), expression_text(checker, size->symbol),
                             step_text(checker, step), range->min, range->max, size->reason ? ": " : "",
                             size->reason ? quote(checker, size->reason) : ""));
}

static void check_dimension(const ShapeChecker *checker, int input, int d) {
    Size size = input_of(checker->graph, input)->shape.dims[d];
    int symbol = linear_size_of(&checker->graph->open, size).symbol;
    const char *text = arena_printf(checker->arena, "%s, and must be %s", given_text(checker, input, d),
                                    expression_text(checker, size));
    if (symbol >= 0 && checker->sources[symbol].input == input && checker->sources[symbol].dimension == d)
        text = arena_printf(checker->arena, "%s for a whole number %s", text,
                            expression_text(checker, checker->graph->open.symbols[symbol]));
    else
        text = arena_printf(checker->arena, "%s%s", text, symbols_text(checker, &size, 1));

    int wanted = size_program_add(checker->program, size);
    plan_draft_add_check(checker->draft, checker->level, size_program_given(checker->program, input, d),
                         wanted, true, text);
}

static void check_condition(const ShapeChecker *checker, const SizeCondition *condition) {
    const Size sides[] = {condition->left, condition->right};
    int left = size_program_add(checker->program, sides[0]),
        right = size_program_add(checker->program, sides[1]);
    const char *relation = condition->is_equality ? "==" : "<=";
    plan_draft_add_check(checker->draft, checker->level, left, right, condition->is_equality,
                         arena_printf(checker->arena, "the model needs %s %s %s, but that is %s %s %s%s: %s",
                                      expression_text(checker, sides[0]), relation,
                                      expression_text(checker, sides[1]), step_text(checker, left), relation,
                                      step_text(checker, right), symbols_text(checker, sides, 2),
                                      quote(checker, condition->reason)));
}

/* As in a Shape, an empty dimension counts as 1 towards the limit. */
static void check_tensor(const ShapeChecker *checker, const Buffer *buffer) {
    SizeProgram *program = checker->program;
    const SymShape *shape = &buffer->shape;
    int zero = size_program_number(program, 0), elements = size_program_number(program, 1);
    g_autoptr(GString) values = g_string_new(NULL);
    for (int d = 0; d < shape->rank; d++)
        g_string_append_printf(values, "%s%s", d ? ", " : "", value_text(checker, shape->dims[d]));
    const char *start =
        arena_printf(checker->arena, "tensor \"%s\" would have the shape [%s]",
                     quote(checker, buffer->tensor.name ? buffer->tensor.name : buffer->name), values->str);

    /* The message has all dimensions, so the check waits for the last of them. */
    int level = checker->level;
    for (int d = 0; d < shape->rank; d++)
        level = MAX(level, size_program_level(program, size_program_add(program, shape->dims[d])));

    for (int d = 0; d < shape->rank; d++) {
        int extent = size_program_add(program, shape->dims[d]);
        if (size_bounds(shape->dims[d]).low < 0)
            plan_draft_add_check(checker->draft, level, zero, extent, false,
                                 arena_printf(checker->arena, "%s, which is negative%s", start,
                                              symbols_text(checker, &shape->dims[d], 1)));
        elements = size_program_apply(program, TUNED_STEP_PRODUCT, elements,
                                      size_program_apply_number(program, TUNED_STEP_MAXIMUM, extent, 1));
    }
    plan_draft_add_check(
        checker->draft, checker->level, elements, size_program_number(program, SHAPE_MAX_ELEMENTS), false,
        arena_printf(checker->arena, "%s, which is over the limit of %" PRId64 " elements%s", start,
                     SHAPE_MAX_ELEMENTS, symbols_text(checker, shape->dims, shape->rank)));
}

static void add_dimensions(const ShapeChecker *checker, const int buffers[], int count) {
    for (int b = 0; b < count; b++) {
        const SymShape *shape = &checker->graph->buffers[buffers[b]].shape;
        for (int d = 0; d < shape->rank; d++) {
            int step = size_program_add(checker->program, shape->dims[d]);
            plan_draft_add_dimension(checker->draft, size_is_dynamic(shape->dims[d]) ? -1 - step : step);
        }
    }
}

static void check_controls(ShapeChecker *checker) {
    const CallGraph *graph = checker->graph;
    for (int k = 0; k < graph->control_count; k++) {
        const Control *control = &graph->controls[k];
        checker->level = k + 1;
        for (int c = 0; control->kind == CONTROL_UPDATE && c < control->update.condition_count; c++)
            check_condition(checker, &control->update.conditions[c]);
    }
}

void shape_checks_begin(PlanDraft *draft, const CallGraph *graph) {
    g_autoptr(Arena) arena = arena_new();
    g_auto(ShapeChecker) checker = checker_new(arena, draft, graph);
    for (int s = 0; s < graph->open.symbol_count; s++)
        bind_symbol(&checker, s);
    for (int d = 0; d < graph->open.dynamic_count; d++)
        bind_dynamic_size(&checker, &graph->open.dynamic[d]);
    for (int v = 0; v < graph->variant_count; v++) {
        add_dimensions(&checker, call_graph_inputs(graph, v), graph->input_count);
        add_dimensions(&checker, call_graph_outputs(graph, v), graph->output_count);
    }

    for (int i = 0; graph->open.symbol_count > 0 && i < graph->input_count; i++)
        for (int d = 0; d < input_of(graph, i)->shape.rank; d++)
            if (is_given(graph, i, d))
                check_dimension(&checker, i, d);
    for (int i = 0; i < graph->input_count; i++)
        check_tensor(&checker, input_of(graph, i));
    for (int c = 0; c < graph->open.condition_count; c++)
        check_condition(&checker, &graph->open.conditions[c]);
    check_controls(&checker);
    for (int b = 0; b < graph->buffer_count; b++) {
        checker.level = graph->buffers[b].entry;
        if (!sym_shape_is_fixed(&graph->buffers[b].shape))
            check_tensor(&checker, &graph->buffers[b]);
    }
}

void shape_checks_end(PlanDraft *draft, const CallGraph *graph, int memory_bytes) {
    g_autoptr(Arena) arena = arena_new();
    g_auto(ShapeChecker) checker = checker_new(arena, draft, graph);
    const char *symbols = symbols_text(&checker, graph->open.symbols, graph->open.symbol_count);
    int zero = size_program_number(checker.program, 0),
        limit = size_program_number(checker.program, PLAN_MAX_REGION_BYTES);
    plan_draft_add_check(draft, 0, size_program_overflowed(checker.program), zero, true,
                         arena_printf(arena, "a size that the model computes overflows%s", symbols));
    plan_draft_add_check(draft, 0, memory_bytes, limit, false,
                         arena_printf(arena, "the model would need %s bytes of working memory%s",
                                      step_text(&checker, memory_bytes), symbols));
}
