/* A dimension is fixed, named, or just open. A --shape or a --const also binds the names in its input's
 * shape, for the other inputs. A name that nothing binds becomes a symbol.
 *
 * Names are not always true, and ONNX Runtime ignores them. So two kinds of dimension get a symbol of their
 * own, which the operators replace if it is what its name says:
 *
 * - A name's second use in one input, as in [batch, 3, size, size].
 * - A name plus a number. A mask that is labelled "past + 1" covers any number of new tokens. */
#include "onnx/input_sizes.h"

#include "base/text.h"
#include "graph/open_sizes.h"
#include "onnx/format/dimension.h"

#include <inttypes.h>

/* What a name stands for. */
typedef struct {
    Size size;
    const char *option; /* that binds it, or null */
} NamedSize;

typedef struct {
    Arena *arena;
    const ParsedBindings *bindings;
    GHashTable *sizes; /* name to NamedSize */
    Input *input;      /* being bound */
} SizeBinder;

const char *input_dimension_label(const Input *input, int d) {
    return input->declared ? dimension_label(input->declared->dim[d]) : NULL;
}

const char *input_dimension_name(Arena *arena, const Input *input, int d) {
    return arena_printf(arena, "%s[%d]", input->name, d);
}

static const char *option_text(Arena *arena, const char *option, const Binding *binding) {
    return arena_printf(arena, "%s %s=%s", option, text_shell_quote(arena, binding->name), binding->text);
}

static void note_option(Input *input, const char *option) {
    if (option && !g_slist_find(input->options, option))
        input->options = g_slist_append(input->options, (void *)option);
}

static void define(SizeBinder *binder, const char *name, Size size, const char *option) {
    if (name && !g_hash_table_contains(binder->sizes, name))
        g_hash_table_insert(binder->sizes, (void *)name,
                            arena_copy(binder->arena, &(NamedSize){size, option}, sizeof(NamedSize)));
}

static Size look_up(const char *name, void *context) {
    SizeBinder *binder = context;
    const NamedSize *named = g_hash_table_lookup(binder->sizes, name);
    if (named)
        note_option(binder->input, named->option);
    return named ? named->size : size_invalid();
}

static Size look_up_or_declare(SizeBinder *binder, const char *name) {
    define(binder, name, size_named(name, SIZE_USUAL_VALUE), NULL);
    return look_up(name, binder);
}

/* Whole shapes. */

static tn_status refuse_shape(const SizeBinder *binder, const Binding *binding, const char *option,
                              const char *hint, Error *err) {
    const Input *input = binder->input;
    Shape own = {.rank = input->shape.rank};
    for (int d = 0; d < own.rank; d++)
        own.dims[d] = size_is_fixed(input->shape.dims[d]) ? size_value(input->shape.dims[d]) : -1;
    error_format(err, "%s gives input \"%s\" the shape %s, and the model has %s", option, input->name,
                 shape_text(binder->arena, &binding->shape), shape_text(binder->arena, &own));
    return error_hint(err, "%s", hint);
}

/* A range is a symbol with the dimension's label, if it is the first to have that. */
static tn_status bind_dimension(SizeBinder *binder, const Binding *binding, int d, const char *option,
                                Error *err) {
    Input *input = binder->input;
    const char *label = input_dimension_label(input, d), *own = input_dimension_name(binder->arena, input, d);
    const Binding *dim = bindings_find(&binder->bindings->dims, label ? label : own);
    if (dim && (dim->shape.dims[0] > binding->max.dims[d] || dim->max.dims[0] < binding->shape.dims[d]))
        return error_set(err,
                         "%s makes dimension \"%s\" of input \"%s\" %" PRId64 "%s, and --dim makes it %s",
                         option, dim->name, input->name, binding->shape.dims[d],
                         binding->shape.dims[d] < binding->max.dims[d] ? " or more" : "", dim->text);

    Binding range = *binding;
    if (dim) {
        range.shape.dims[d] = MAX(range.shape.dims[d], dim->shape.dims[0]);
        range.max.dims[d] = MIN(range.max.dims[d], dim->max.dims[0]);
    }
    input->shape.dims[d] =
        binding_size(&range, d, label && !g_hash_table_contains(binder->sizes, label) ? label : own);
    define(binder, label, input->shape.dims[d], input->options->data);
    return TN_OK;
}

static tn_status bind_shape(SizeBinder *binder, const Binding *binding, const char *option, Error *err) {
    Input *input = binder->input;
    if (input->has_shape && binding->shape.rank != input->shape.rank)
        return refuse_shape(binder, binding, option, "keep the rank", err);

    note_option(input, option_text(binder->arena, option, binding));
    input->shape.rank = binding->shape.rank;
    input->has_shape = true;
    for (int d = 0; d < input->shape.rank; d++)
        TRY(bind_dimension(binder, binding, d, option, err));
    return TN_OK;
}

static tn_status bind_whole(SizeBinder *binder, Error *err) {
    Input *input = binder->input;
    const Binding *shape = bindings_find(&binder->bindings->shapes, input->name);
    const Binding *constant = bindings_find(&binder->bindings->constants, input->name);
    if (shape)
        TRY(bind_shape(binder, shape, "--shape", err));
    if (!constant)
        return TN_OK;

    Binding held = *constant;
    TRY(bindings_read_constant(constant, input->type, input->shape.rank, &held.shape, &input->values, err));
    held.max = held.shape;
    for (int d = 0; d < MIN(input->shape.rank, held.shape.rank); d++)
        if (size_is_fixed(input->shape.dims[d]) && !size_is(input->shape.dims[d], held.shape.dims[d]))
            return refuse_shape(binder, &held, "--const",
                                "keep the rank and the fixed sizes, or change those with --shape", err);
    return bind_shape(binder, &held, "--const", err);
}

/* Dimensions that no shape binds. Until then, their sizes are invalid. */

/* A symbol for this dimension alone, with the range of `like` if that is a symbol. */
static Size own_symbol(SizeBinder *binder, const char *name, Size like) {
    if (size_as_symbol(like)) {
        SizeSymbol symbol = *size_as_symbol(like);
        symbol.name = name;
        define(binder, name, size_of_symbol(symbol), NULL);
    }
    return look_up_or_declare(binder, name);
}

static bool repeats_label(const Input *input, int d) {
    for (int earlier = 0; earlier < d; earlier++)
        if (g_strcmp0(input_dimension_label(input, earlier), input_dimension_label(input, d)) == 0)
            return true;
    return false;
}

static Size evaluate_dimension(SizeBinder *binder, int d) {
    const Input *input = binder->input;
    const char *label = input_dimension_label(input, d), *own = input_dimension_name(binder->arena, input, d);
    if (!label || g_hash_table_contains(binder->sizes, own))
        return look_up_or_declare(binder, own);

    /* "dim-1" is an expression only where the user has fixed "dim". */
    bool is_name = dimension_may_be_name(label);
    for (const char *const *name = dimension_names(binder->arena, label); !is_name && *name; name++)
        define(binder, *name, size_named(*name, SIZE_USUAL_VALUE), NULL);
    Size size = dimension_evaluate(label, look_up, binder);
    if (!size_is_valid(size) || (is_name && !size_is_fixed(size)))
        size = look_up_or_declare(binder, label);
    return !size_is_fixed(size) && repeats_label(input, d) ? own_symbol(binder, own, size) : size;
}

/* The symbols that some dimension is; or, with `is_scaled`, that one is a multiple of, but for an offset. */
static GHashTable *find_determined(const GArray *inputs, bool is_scaled) {
    GHashTable *symbols = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        Size symbol;
        for (int d = 0; d < input->shape.rank; d++)
            if (size_is_linear(input->shape.dims[d], &symbol) &&
                (is_scaled || size_equal(symbol, input->shape.dims[d])))
                g_hash_table_add(symbols, (void *)size_as_symbol(symbol));
    }
    return symbols;
}

static bool has_all_symbols(GHashTable *set, Size size) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    size_collect_symbols(size, symbols);
    for (guint s = 0; s < symbols->len; s++)
        if (!g_hash_table_contains(set, size_as_symbol(g_array_index(symbols, Size, s))))
            return false;
    return true;
}

/* A run's shapes must give every symbol a value. */
static void replace_doubtful_expressions(SizeBinder *binder, GArray *inputs) {
    g_autoptr(GHashTable) bare = find_determined(inputs, false), determined = find_determined(inputs, true);
    for (guint i = 0; i < inputs->len; i++) {
        Input *input = binder->input = &g_array_index(inputs, Input, i);
        for (int d = 0; !input->is_refused && d < input->shape.rank; d++) {
            Size *size = &input->shape.dims[d];
            if (!size_is_fixed(*size) &&
                (!has_all_symbols(determined, *size) || (size->offset > 0 && has_all_symbols(bare, *size))))
                *size = look_up_or_declare(binder, input_dimension_label(input, d));
        }
    }
}

tn_status input_sizes_bind(Arena *arena, GArray *inputs, const ParsedBindings *bindings, Error *err) {
    g_autoptr(GHashTable) sizes = g_hash_table_new(g_str_hash, g_str_equal);
    SizeBinder binder = {arena, bindings, sizes, NULL};
    const BindingList *dims = &bindings->dims;
    for (const Binding *dim = dims->items; dim && dim < dims->items + dims->count; dim++)
        if (size_is_fixed(binding_size(dim, 0, dim->name)))
            define(&binder, dim->name, binding_size(dim, 0, dim->name), option_text(arena, "--dim", dim));

    for (guint i = 0; i < inputs->len; i++) {
        binder.input = &g_array_index(inputs, Input, i);
        if (!binder.input->is_refused)
            TRY(bind_whole(&binder, err));
    }
    for (const Binding *dim = dims->items; dim && dim < dims->items + dims->count; dim++)
        define(&binder, dim->name, binding_size(dim, 0, dim->name), option_text(arena, "--dim", dim));

    for (guint i = 0; i < inputs->len; i++) {
        Input *input = binder.input = &g_array_index(inputs, Input, i);
        for (int d = 0; d < input->shape.rank; d++)
            if (!size_is_valid(input->shape.dims[d]))
                input->shape.dims[d] = evaluate_dimension(&binder, d);
    }
    replace_doubtful_expressions(&binder, inputs);
    return TN_OK;
}
