#include "onnx/typical.h"

#include "graph/open_sizes.h"
#include "graph/usual_sizes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_SETS = 64 };
/* Guessed sizes are lowered until no open tensor has more elements, so that a trial fits in memory. */
static const double MAX_GUESSED_ELEMENTS = 1 << 27;

/* A size, and the value that --typical gives it. */
typedef struct {
    const char *name;
    Size size;
    int64_t value;
} TypicalValue;

static tn_status refuse_text(const char *text, Error *err) {
    error_format(err, "cannot understand --typical %s", text);
    error_format_hint(err, "--typical batch=1,seq=24@70, or --typical x=1x3x48x320");
    return TN_USAGE;
}

/* Sets `share` to 0 if the text has none. A name may hold "@", and a value may not. */
static tn_status parse_set(Arena *arena, const char *text, BindingList *list, double *share, Error *err) {
    const char *equals = strrchr(text, '='), *at = equals ? strchr(equals, '@') : NULL;
    char *end = NULL;
    *share = at ? g_ascii_strtod(at + 1, &end) : 0;
    if (at && (*end || !(*share > 0 && *share <= 100)))
        return refuse_text(text, err);
    const char *sizes = at ? arena_printf(arena, "%.*s", (int)(at - text), text) : text;
    return bindings_parse_set(arena, sizes, list) ? TN_OK : refuse_text(text, err);
}

static Size find_dimension(const OpenSizes *open, const char *name) {
    for (int s = 0; s < open->symbol_count; s++)
        if (g_str_equal(size_as_symbol(open->symbols[s])->name, name))
            return open->symbols[s];
    for (int a = 0; a < open->alias_count; a++)
        if (g_str_equal(open->aliases[a].name, name))
            return open->aliases[a].size;
    return size_invalid();
}

static const Buffer *find_input(const CallGraph *graph, const char *name) {
    for (int i = 0; i < graph->input_count; i++)
        if (g_str_equal(graph->buffers[graph->inputs[i]].name, name))
            return &graph->buffers[graph->inputs[i]];
    return NULL;
}

static tn_status refuse_name(const OpenSizes *open, const char *name, Error *err) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (int s = 0; s < open->symbol_count; s++)
        g_string_append_printf(names, "%s\"%s\"", s ? ", " : "", size_as_symbol(open->symbols[s])->name);
    error_format(err, "\"%s\" is neither an open dimension nor an input", name);
    return error_hint(err, "one of %s", names->str);
}

static tn_status list_values(const Model *model, const Binding *binding, GArray *given, Error *err) {
    Size dimension = find_dimension(&model->graph.open, binding->name);
    const Buffer *input = find_input(&model->graph, binding->name);
    if (!input && !size_is_valid(dimension))
        return refuse_name(&model->graph.open, binding->name, err);

    bool is_dimension = size_is_valid(dimension) && (!input || binding->shape.rank == 1);
    SymShape shape = is_dimension ? (SymShape){1, {dimension}} : input->shape;
    if (shape.rank != binding->shape.rank)
        return error_set(err, "\"%s\" takes %d number%s", binding->name, shape.rank,
                         shape.rank == 1 ? "" : "s");
    for (int d = 0; d < shape.rank; d++) {
        const char *name =
            is_dimension ? binding->name : arena_printf(model->arena, "%s[%d]", binding->name, d);
        g_array_append_vals(given, &(TypicalValue){name, shape.dims[d], binding->shape.dims[d]}, 1);
    }
    return TN_OK;
}

/* A symbol that is given no value keeps a usual one. */
static tn_status find_values(const Model *model, const GArray *given, int64_t values[], Error *err) {
    const OpenSizes *open = &model->graph.open;
    const TypicalValue *items = (const TypicalValue *)given->data;
    uint32_t kept = 0;
    for (guint i = given->len; i-- > 0;) {
        Size symbol;
        if (!size_is_linear(items[i].size, &symbol))
            continue;
        values[open_sizes_find(open, symbol)] = size_solve(items[i].size, items[i].value);
        kept |= 1U << open_sizes_find(open, symbol);
    }

    SizeCondition *conditions =
        ARENA_NEW(model->arena, SizeCondition, open->condition_count + (int)given->len);
    OpenSizes wanted = *open;
    wanted.conditions =
        memcpy(conditions, open->conditions, (size_t)open->condition_count * sizeof *conditions);
    for (guint i = 0; i < given->len; i++)
        conditions[wanted.condition_count++] = (SizeCondition){
            items[i].size, size_of(items[i].value), true,
            arena_printf(model->arena, "\"%s\" is given as %" PRId64, items[i].name, items[i].value)};
    return usual_sizes_fit(&wanted, kept, values) ? TN_OK : open_sizes_check(&wanted, values, err);
}

static tn_status read_set(Model *model, const char *text, TypicalSizes *set, Error *err) {
    const OpenSizes *open = &model->graph.open;
    BindingList list = {0};
    TRY(parse_set(model->arena, text, &list, &set->share, err));

    g_autoptr(GArray) given = g_array_new(false, false, sizeof(TypicalValue));
    int64_t *values = arena_copy(model->arena, open->typical[USUAL_MIDDLE_SET].values,
                                 (size_t)open->symbol_count * sizeof(int64_t));
    set->values = values;
    tn_status status = TN_OK;
    for (int i = 0; status == TN_OK && i < list.count; i++)
        status = list_values(model, &list.items[i], given, err);
    if (status != TN_OK || find_values(model, given, values, err) != TN_OK)
        return error_context(err, "--typical %s", text);

    if (model_check_sizes(model, values, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "--typical %s", text);
    return error_hint(err, "smaller sizes; a library runs larger ones than it is tuned for");
}

/* Sets without a share divide what the others leave of 100. */
static tn_status share_the_rest(TypicalSizes sets[], int count, Error *err) {
    double rest = 100;
    int unshared = 0;
    for (int t = 0; t < count; t++) {
        rest -= sets[t].share;
        unshared += sets[t].share == 0;
    }
    if (unshared && rest <= 0)
        return error_usage(err,
                           "the shares of --typical add up to 100, and leave nothing for those without one");
    for (int t = 0; t < count; t++)
        sets[t].share = sets[t].share == 0 ? rest / unshared : sets[t].share;
    return TN_OK;
}

/* Joins equal sets, and makes the shares add up to 1. */
static void set_typical(OpenSizes *open, TypicalSizes sets[], int count) {
    double total = 0;
    for (int t = 0; t < count; t++)
        total += sets[t].share;

    open->typical = sets;
    open->typical_count = 0;
    for (int t = 0; t < count; t++) {
        TypicalSizes own = sets[t], *same = sets;
        while (same < sets + open->typical_count &&
               memcmp(same->values, own.values, (size_t)open->symbol_count * sizeof(int64_t)) != 0)
            same++;
        if (same == sets + open->typical_count)
            sets[open->typical_count++] = (TypicalSizes){own.values, 0, NULL};
        same->share += own.share / total;
    }
}

static bool is_too_large(const CallGraph *graph, const int64_t values[]) {
    for (const Buffer *buffer = graph->buffers; buffer < graph->buffers + graph->buffer_count; buffer++) {
        double elements = 1;
        for (int d = 0; d < buffer->shape.rank && !sym_shape_is_dynamic(&buffer->shape); d++) {
            Size extent = open_sizes_at(&graph->open, buffer->shape.dims[d], values);
            elements *= size_is_valid(extent) ? (double)size_value(extent) : INFINITY;
        }
        if (elements > MAX_GUESSED_ELEMENTS && !sym_shape_is_fixed(&buffer->shape))
            return true;
    }
    return false;
}

/* Takes a quarter off every value at a time. */
static void lower_guess(const CallGraph *graph, int64_t values[]) {
    for (bool has_moved = true; has_moved && is_too_large(graph, values);) {
        has_moved = false;
        for (int s = 0; s < graph->open.symbol_count; s++) {
            has_moved |= values[s] > 1;
            values[s] = MAX(values[s] * 3 / 4, 1);
        }
    }
}

static tn_status fit_guesses(Model *model, Error *err) {
    OpenSizes *open = &model->graph.open;
    TypicalSizes *sets = ARENA_NEW(model->arena, TypicalSizes, open->typical_count);
    int count = 0;
    for (const TypicalSizes *guess = open->typical; guess < open->typical + open->typical_count; guess++) {
        int64_t *values =
            arena_copy(model->arena, guess->values, (size_t)open->symbol_count * sizeof(int64_t));
        lower_guess(&model->graph, values);
        if (usual_sizes_fit(open, 0, values) || open_sizes_check(open, values, err) == TN_OK)
            sets[count++] = (TypicalSizes){values, guess->share, NULL};
    }
    if (count == 0) {
        error_prefix(err, "found no sizes at which the model works");
        return error_hint(err, "name some with --typical, or fix them with --dim or --shape");
    }
    set_typical(open, sets, count);
    return TN_OK;
}

static void list_aliases(Model *model, const SizeFacts *facts) {
    SizeAlias *aliases = ARENA_NEW(model->arena, SizeAlias, facts->replaced->len);
    int count = 0;
    for (guint r = 0; r < facts->replaced->len; r++)
        if (!size_is_dynamic(g_array_index(facts->replaced, Size, r)))
            aliases[count++] = (SizeAlias){size_as_symbol(g_array_index(facts->replaced, Size, r))->name,
                                           g_array_index(facts->replacements, Size, r)};
    model->graph.open.aliases = aliases;
    model->graph.open.alias_count = count;
}

static tn_status choose_for_inputs(Model *model, const SizeFacts *facts, char **texts, Error *err) {
    OpenSizes *open = &model->graph.open;
    if (open->symbol_count == 0 && texts) {
        error_format(err, "--typical is for open sizes, and the model has none");
        return error_hint(err, "leave --typical out");
    }
    if (open->symbol_count == 0)
        return open_sizes_check(open, NULL, err);
    if (facts)
        list_aliases(model, facts);
    if (!texts)
        return fit_guesses(model, err);

    int count = (int)g_strv_length(texts);
    if (count > MAX_SETS)
        return error_usage(err, "--typical is given %d times, above the limit of %d", count, MAX_SETS);
    TypicalSizes *sets = ARENA_NEW(model->arena, TypicalSizes, count);
    for (int t = 0; t < count; t++)
        TRY(read_set(model, texts[t], &sets[t], err));
    TRY(share_the_rest(sets, count, err));
    set_typical(open, sets, count);
    return TN_OK;
}

void typical_guess_dynamic(Model *model) {
    OpenSizes *open = &model->graph.open;
    if (open->dynamic_count == 0)
        return;

    int count = MAX(open->typical_count, 1);
    TypicalSizes *sets = ARENA_NEW(model->arena, TypicalSizes, count);
    for (int t = 0; t < count; t++) {
        int64_t *values = ARENA_NEW(model->arena, int64_t, open->symbol_count + open->dynamic_count);
        for (int s = 0; s < open->symbol_count; s++)
            values[s] = open->typical[t].values[s];
        open_sizes_guess_dynamic(open, values);
        sets[t] = (TypicalSizes){values, open->symbol_count ? open->typical[t].share : 1, NULL};
    }
    open->typical = sets;
    open->typical_count = count;
}

tn_status typical_choose(Model *model, const SizeFacts *facts, char **texts, Error *err) {
    TRY(choose_for_inputs(model, facts, texts, err));
    typical_guess_dynamic(model);
    return TN_OK;
}

static bool has_sizes(const ParsedBindings *variant, const BindingList *list) {
    for (const Binding *wanted = list->items; wanted && wanted < list->items + list->count; wanted++) {
        const Binding *shape = bindings_find(&variant->shapes, wanted->name);
        const Binding *own = shape ? shape : bindings_find(&variant->dims, wanted->name);
        if (!own || !shape_equal(&own->shape, &wanted->shape))
            return false;
    }
    return true;
}

static tn_status add_share(const ParsedBindings variants[], int count, const BindingList *list, double share,
                           double shares[], Error *err) {
    int matches = 0;
    for (int v = 0; v < count; v++)
        matches += has_sizes(&variants[v], list);
    if (matches == 0) {
        error_format(err, "no variant has these sizes");
        return error_hint(err, "the names and values of a --variant, with @ and its share after them");
    }

    for (int v = 0; v < count; v++)
        shares[v] += has_sizes(&variants[v], list) ? share / matches : 0;
    return TN_OK;
}

tn_status typical_share_variants(Model *model, const ParsedBindings variants[], char **texts, Error *err) {
    static const double UNNAMED_PERCENT = 1; /* so that every variant is still tuned */
    int count = (int)g_strv_length(texts), variant_count = model->graph.variant_count;
    TypicalSizes *sets = ARENA_NEW(model->arena, TypicalSizes, count);
    BindingList *lists = ARENA_NEW(model->arena, BindingList, count);
    for (int t = 0; t < count; t++)
        TRY(parse_set(model->arena, texts[t], &lists[t], &sets[t].share, err));
    TRY(share_the_rest(sets, count, err));

    double *shares = ARENA_NEW(model->arena, double, variant_count), total = 0;
    for (int t = 0; t < count; t++)
        if (add_share(variants, variant_count, &lists[t], sets[t].share, shares, err) != TN_OK)
            return error_context(err, "--typical %s", texts[t]);

    for (int v = 0; v < variant_count; v++) {
        shares[v] = shares[v] > 0 ? shares[v] : UNNAMED_PERCENT;
        total += shares[v];
    }
    for (int v = 0; v < variant_count; v++)
        shares[v] /= total;
    model->graph.variant_shares = shares;
    return TN_OK;
}
