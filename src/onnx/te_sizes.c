#include "onnx/te_sizes.h"

#include "graph/size_facts.h"
#include "graph/usual_sizes.h"
#include "te/symbols.h"
#include "te/verify.h"

static bool require_range(SizeFacts *facts, Size size, const Binding *binding, int d) {
    static const char REASON[] = "--shape or --dim says so";
    int64_t min = binding->shape.dims[d], max = binding->max.dims[d];
    if (min == max)
        return size_facts_require_equal(facts, size, size_of(min), REASON);
    return size_facts_require_at_most(facts, size_of(min), size, REASON) &&
           (max == SHAPE_MAX_ELEMENTS || size_facts_require_at_most(facts, size, size_of(max), REASON));
}

static tn_status bind_shape(const TeTensor *input, const Binding *binding, SizeFacts *facts, Error *err) {
    bool fits = binding->shape.rank == input->shape.rank;
    for (int d = 0; fits && d < input->shape.rank; d++)
        fits = require_range(facts, input->shape.dims[d], binding, d);
    if (fits)
        return TN_OK;

    g_autoptr(Arena) arena = arena_new();
    SymShape now = size_facts_simplify_shape(facts, &input->shape);
    error_format(err, "%s does not fit input `%s`, whose shape is %s", binding->text, input->name,
                 sym_shape_text(arena, &now));
    return error_hint(err, "keep the rank and the fixed sizes, or change them in the file");
}

static tn_status bind_inputs(const TeProgram *program, const ParsedBindings *bindings, SizeFacts *facts,
                             Error *err) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const TeTensor *input = program->tensors; input < program->tensors + program->count; input++) {
        if (input->kind != TE_INPUT)
            continue;
        g_ptr_array_add(names, (void *)input->name);
        const Binding *shape = bindings_find(&bindings->shapes, input->name);
        if (shape && bind_shape(input, shape, facts, err) != TN_OK)
            return error_context(err, "--shape");

        const Binding *constant = bindings_find(&bindings->constants, input->name);
        if (!constant || sym_shape_is_fixed(&input->shape))
            continue;
        Binding held = *constant;
        g_autoptr(GBytes) values = NULL;
        TRY(bindings_read_constant(constant, input->type, input->shape.rank, &held.shape, &values, err));
        held.max = held.shape;
        if (bind_shape(input, &held, facts, err) != TN_OK)
            return error_context(err, "--const");
    }
    return bindings_check_names(&bindings->shapes, "--shape", "inputs", names, err);
}

static tn_status bind_symbols(const TeSymbols *symbols, const BindingList *dims, SizeFacts *facts,
                              Error *err) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (int s = 0; s < symbols->count; s++) {
        const char *name = size_as_symbol(symbols->items[s])->name;
        const Binding *dim = bindings_find(dims, name);
        g_ptr_array_add(names, (void *)name);
        if (dim && !require_range(facts, symbols->items[s], dim, 0))
            return error_set(err, "--dim %s=%s contradicts the other bindings", name, dim->text);
    }
    return bindings_check_names(dims, "--dim", "named dimensions", names, err);
}

static TeProgram *with_facts(const TeProgram *program, const SizeFacts *facts) {
    TeSymbols symbols = te_symbols(program);
    Size values[TE_MAX_SYMBOLS];
    for (int s = 0; s < symbols.count; s++)
        values[s] = size_facts_substitute(facts, symbols.items[s]);
    return te_program_substitute(program->arena, program, &symbols, values);
}

static TypicalSizes *guess_sizes(const TeProgram *program, const OpenSizes *open) {
    TeTensor *inputs = ARENA_NEW(program->arena, TeTensor, program->count);
    int count = 0;
    for (int t = 0; t < program->count; t++)
        if (program->tensors[t].kind == TE_INPUT)
            inputs[count++] = program->tensors[t];
    return usual_sizes_guess(program->arena, open, &(SymbolUses){inputs, .input_count = count});
}

/* The symbols' own typical values are those of the middle set, at which the program must work. */
static void choose_typical(const TeProgram *program, const TypicalSizes *middle, SizeFacts *facts) {
    g_autoptr(GArray) needed = te_conditions(program);
    g_autoptr(GArray) conditions = g_array_copy(facts->conditions);
    for (guint c = 0; c < needed->len; c++)
        g_array_append_vals(
            conditions, &(SizeCondition){size_of(0), g_array_index(needed, TeCondition, c).slack, false, ""},
            1);

    OpenSizes open = size_facts_open(program->arena, facts);
    open.conditions = (const SizeCondition *)conditions->data;
    open.condition_count = (int)conditions->len;
    int64_t *values = arena_copy(program->arena, middle->values, (size_t)open.symbol_count * sizeof(int64_t));
    if (usual_sizes_fit(&open, 0, values))
        for (int s = 0; s < open.symbol_count; s++)
            size_facts_set_typical(facts, s, values[s]);
}

tn_status te_sizes_bind(TeProgram **program, const ParsedBindings *bindings, OpenSizes *open, Error *err) {
    Arena *arena = (*program)->arena;
    TeSymbols symbols = te_symbols(*program);
    g_auto(SizeFacts) facts = size_facts_start();
    g_array_append_vals(facts.symbols, symbols.items, (guint)symbols.count);
    do {
        size_facts_restart(&facts, true);
        TRY(bind_inputs(*program, bindings, &facts, err));
        TRY(bind_symbols(&symbols, &bindings->dims, &facts, err));
    } while (facts.has_replaced);

    *open = (OpenSizes){0};
    if (symbols.count == 0)
        return TN_OK;
    *program = with_facts(*program, &facts);
    if (te_verify(*program, err) != TN_OK)
        return error_context(err, "at the sizes that are given");

    *open = size_facts_open(arena, &facts);
    const TypicalSizes *typical = guess_sizes(*program, open);
    choose_typical(*program, &typical[USUAL_MIDDLE_SET], &facts);
    *program = with_facts(*program, &facts);
    open->symbols = arena_copy(arena, open->symbols, (size_t)open->symbol_count * sizeof(Size));
    open->conditions = size_facts_open(arena, &facts).conditions;
    open->typical = typical;
    open->typical_count = open->symbol_count ? USUAL_SET_COUNT : 0;
    return TN_OK;
}
