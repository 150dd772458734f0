#include "te/size_values.h"

#include "te/verify.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* What moving a byte costs, in operations: weights come from memory, and other tensors from a cache. */
static const double WEIGHT_BYTE_COST = 8, TENSOR_BYTE_COST = 2;
/* Register tiles have up to 32 rows. A task without weights fills its tiles with so many steps. */
static const double MIN_ROWS = 32, MIN_STEPS = 32768;

SizeValues size_values_typical(const TeProgram *program) {
    TeSymbols symbols = te_symbols(program);
    SizeValues sizes = {.count = symbols.count};
    for (int s = 0; s < symbols.count; s++)
        sizes.items[s] = size_typical(symbols.items[s]);
    return sizes;
}

bool size_values_equal(const SizeValues *one, const SizeValues *other) {
    return one->count == other->count &&
           memcmp(one->items, other->items, (size_t)one->count * sizeof *one->items) == 0;
}

double size_values_distance(const SizeValues *one, const SizeValues *other) {
    double net = 0, gross = 0;
    for (int s = 0; s < one->count; s++) {
        double change = log2((double)MAX(one->items[s], 1) / (double)MAX(other->items[s], 1));
        net += change;
        gross += fabs(change);
    }
    return (fabs(net) + gross) / 2;
}

const char *size_values_text(Arena *arena, const TeProgram *program, const SizeValues *sizes) {
    TeSymbols symbols = te_symbols(program);
    g_autoptr(GString) text = g_string_new("");
    for (int s = 0; s < symbols.count; s++)
        g_string_append_printf(text, "%s%s=%" PRId64, s ? "," : "", size_as_symbol(symbols.items[s])->name,
                               sizes->items[s]);
    return arena_printf(arena, "%s", text->str);
}

tn_status size_values_parse(const char *text, const TeSymbols *symbols, SizeValues *sizes, Error *err) {
    g_auto(GStrv) parts = g_strsplit(text, ",", TE_MAX_SYMBOLS + 1);
    bool is_given[TE_MAX_SYMBOLS] = {false};
    *sizes = (SizeValues){.count = symbols->count};
    for (char **part = parts; *part; part++) {
        g_auto(GStrv) sides = g_strsplit(*part, "=", 2);
        gint64 value = 0;
        if (g_strv_length(sides) != 2 ||
            !g_ascii_string_to_signed(sides[1], 10, 0, SHAPE_MAX_ELEMENTS, &value, NULL))
            return error_set(err, "expected NAME=VALUE with a value from 0 to %" PRId64 ", and found `%s`",
                             (int64_t)SHAPE_MAX_ELEMENTS, *part);

        int s = te_find_symbol(symbols, sides[0]);
        if (s < 0 || is_given[s])
            return error_set(err, "`%s` %s", sides[0], s < 0 ? "is no open size of the task" : "is repeated");
        is_given[s] = true;
        sizes->items[s] = value;
    }

    for (int s = 0; s < symbols->count; s++)
        if (!is_given[s])
            return error_set(err, "`%s` has no value", size_as_symbol(symbols->items[s])->name);
    return TN_OK;
}

tn_status size_values_apply(Arena *arena, const TeProgram *program, const char *text,
                            const TeProgram **result, Error *err) {
    TeSymbols symbols = te_symbols(program);
    SizeValues sizes;
    TRY(size_values_parse(text, &symbols, &sizes, err));
    *result = sizes.count ? te_program_typically_at(arena, program, sizes.items) : program;
    return TN_OK;
}

static tn_status check_extents(const TeTensor *tensor, const TeSymbols *symbols, const SizeValues *sizes,
                               int64_t least, Error *err) {
    double elements = 1, terms = 1;
    for (int axis = 0; axis < te_axis_count(tensor); axis++) {
        Size extent = te_size_at(te_axis_size(tensor, axis), symbols, sizes->items);
        if (!size_is_fixed(extent))
            return error_set(err, "an extent of `%s` overflows", tensor->name);
        if (size_value(extent) < least)
            return error_set(err, "`%s` has an extent of %" PRId64, tensor->name, size_value(extent));

        bool is_row = tensor->pitch && axis == tensor->shape.rank - 1;
        *(axis < tensor->shape.rank ? &elements : &terms) *=
            (double)(is_row ? tensor->pitch : MAX(size_value(extent), 1));
    }
    if (fmax(elements, terms) > (double)SHAPE_MAX_ELEMENTS)
        return error_set(err, "`%s` is too large", tensor->name);
    return TN_OK;
}

static tn_status check(const TeProgram *program, const SizeValues *sizes, int64_t least, Error *err) {
    TeSymbols symbols = te_symbols(program);
    if (symbols.count == 0)
        return TN_OK;
    for (int s = 0; s < symbols.count; s++)
        if (sizes->items[s] < least || sizes->items[s] > SHAPE_MAX_ELEMENTS)
            return error_set(err, "`%s` cannot be %" PRId64, size_as_symbol(symbols.items[s])->name,
                             sizes->items[s]);
    for (int t = 0; t < program->count; t++)
        TRY(check_extents(&program->tensors[t], &symbols, sizes, least, err));

    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) conditions = te_conditions(program);
    for (guint c = 0; c < conditions->len; c++) {
        TeCondition condition = g_array_index(conditions, TeCondition, c);
        Size slack = te_size_at(condition.slack, &symbols, sizes->items);
        if (!size_is_fixed(slack) || size_value(slack) < 0)
            return error_set(err, "the task needs %s >= 0", size_text(arena, condition.margin));
    }
    return TN_OK;
}

tn_status size_values_check(const TeProgram *program, const SizeValues *sizes, Error *err) {
    return check(program, sizes, 0, err);
}

tn_status size_values_check_timable(const TeProgram *program, const SizeValues *sizes, Error *err) {
    return check(program, sizes, 1, err);
}

double te_rough_cost(const TeProgram *program) {
    double cost = te_flops(program);
    for (const TeTensor *tensor = program->tensors; tensor < program->tensors + program->count; tensor++)
        if (te_is_argument(tensor))
            cost += sym_shape_typical_elements(&tensor->shape) * dtype_info(tensor->type)->bytes *
                    (tensor->kind == TE_CONST ? WEIGHT_BYTE_COST : TENSOR_BYTE_COST);
    return cost;
}

static double most_weights(const TeProgram *program) {
    double most = 0;
    for (const TeTensor *tensor = program->tensors; tensor < program->tensors + program->count; tensor++)
        if (tensor->kind == TE_CONST && tensor->shape.rank > 1)
            most = fmax(most, sym_shape_typical_elements(&tensor->shape));
    return most;
}

bool te_has_weights(const TeProgram *program) {
    return most_weights(program) > 0;
}

static double most_steps(const TeProgram *program) {
    double most = 0;
    for (const TeTensor *tensor = program->tensors; tensor < program->tensors + program->count; tensor++)
        if (tensor->kind == TE_STAGE)
            most = fmax(most, te_stage_points(tensor));
    return most;
}

bool te_is_typically_tiny(const TeProgram *program) {
    g_autoptr(Arena) arena = arena_new();
    int64_t ones[TE_MAX_SYMBOLS];
    for (int s = 0; s < TE_MAX_SYMBOLS; s++)
        ones[s] = 1;

    double steps = most_steps(program), weights = most_weights(program);
    return steps < MIN_ROWS * most_steps(te_program_typically_at(arena, program, ones)) &&
           steps < (weights > 0 ? MIN_ROWS * weights : MIN_STEPS);
}
