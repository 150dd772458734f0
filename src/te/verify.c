/* An index is first bounded symbolically (range.c). Where that is not enough, every point that matters to it
 * is tried, which either proves it or finds the point to show in the error. */
#include "te/verify.h"

#include "te/range.h"
#include "te/scalar.h"
#include "te/symbols.h"
#include "te/text.h"

#include <inttypes.h>

enum { SEARCH_STEP_LIMIT = 1 << 26 }; /* nodes evaluated for one index: under a second */
static const double MAX_STAGE_POINTS = 0x1p60;

typedef struct {
    const TeProgram *program;
    const TeTensor *stage;
    int readable;
    Error *err;
    GArray *conditions; /* that receives them, or null */
} Verifier;

bool te_accepts(TeOp op, DType type) {
    if (dtype_is_half(type))
        return op == TE_SELECT || op == TE_CAST || op == TE_BITCAST;
    return te_takes(te_op_info(op)->takes, type);
}

/* Of an expression without loads. */
static Scalar value_at(const TeExpr *expr, const int64_t point[]) {
    if (expr->count == 0)
        return expr->op == TE_AXIS ? (Scalar){.integer = point[expr->index]} : expr->value;
    Scalar first = value_at(expr->args[0], point);
    if (expr->op == TE_SELECT)
        return value_at(expr->args[first.integer ? 1 : 2], point);
    if (expr->op == TE_CAST)
        return te_scalar_cast(expr->args[0]->type, expr->type, first);
    if (expr->op == TE_BITCAST)
        return te_scalar_bitcast(expr->args[0]->type, expr->type, first);
    return te_scalar_apply(expr->op, expr->args[0]->type, first,
                           expr->count == 2 ? value_at(expr->args[1], point) : first);
}

/* Splits a guard into parts that must all be met, leaving out those that depend on data. */
static void collect_parts(const TeExpr *condition, bool holds, GArray *parts) {
    if (condition->op == TE_NOT) {
        collect_parts(condition->args[0], !holds, parts);
    } else if (condition->op == (holds ? TE_AND : TE_OR)) {
        collect_parts(condition->args[0], holds, parts);
        collect_parts(condition->args[1], holds, parts);
    } else if (!condition->has_load) {
        g_array_append_vals(parts, &(TeGuard){condition, holds, NULL}, 1);
    }
}

/* Keeps the parts that share an axis with `axes`, directly or through each other. Returns all their axes. */
static uint32_t keep_related(GArray *parts, uint32_t axes) {
    for (int round = 0; round < TE_MAX_AXES; round++)
        for (guint p = 0; p < parts->len; p++)
            if (g_array_index(parts, TeGuard, p).condition->axes & axes || axes == 0)
                axes |= g_array_index(parts, TeGuard, p).condition->axes;
    for (guint p = parts->len; p-- > 0;)
        if (g_array_index(parts, TeGuard, p).condition->axes & ~axes)
            g_array_remove_index(parts, p);
    return axes;
}

static bool all_met(const GArray *parts, const int64_t point[], int64_t *steps) {
    for (guint p = 0; p < parts->len; p++) {
        const TeGuard *part = &g_array_index(parts, TeGuard, p);
        *steps += part->condition->size;
        if (value_at(part->condition, point).integer != part->holds)
            return false;
    }
    return true;
}

static bool next_point(const TeTensor *stage, uint32_t axes, int64_t point[]) {
    for (int axis = te_axis_count(stage) - 1; axis >= 0; axis--) {
        if ((axes >> axis & 1) && ++point[axis] < size_value(te_axis_size(stage, axis)))
            return true;
        point[axis] = 0;
    }
    return false;
}

/* The index leaves its range at `point`, or goes as far as `reach`. Both are null if the search gave up. */
static tn_status range_error(const Verifier *verifier, const TeExpr *load, int d, uint32_t axes,
                             const int64_t point[], const Size *reach) {
    g_autoptr(Arena) arena = arena_new();
    const TeTensor *stage = verifier->stage, *source = &verifier->program->tensors[load->index];
    const char *index = te_print_expr(arena, verifier->program, stage, load->args[d]);
    g_autoptr(GString) finding = g_string_new(point || reach ? NULL : "cannot be shown to stay in range");
    if (reach)
        g_string_append_printf(finding, "reaches %s", size_text(arena, *reach));
    if (point)
        g_string_append_printf(finding, "is %" PRId64, value_at(load->args[d], point).integer);
    for (int axis = 0, shown = 0; point && axis < te_axis_count(stage); axis++)
        if (axes >> axis & 1)
            g_string_append_printf(finding, "%s%s = %" PRId64, shown++ ? ", " : " at ",
                                   te_axis_name(stage, axis), point[axis]);
    error_format(verifier->err, "reads outside `%s`: index `%.200s` %s, and dimension %d has extent %s",
                 source->name, index, finding->str, d, size_text(arena, source->shape.dims[d]));
    return error_hint(
        verifier->err,
        "correct the extents, guard the load with select(condition, %s[...], 0), or clamp the index with min and max",
        source->name);
}

static void add_condition(GArray *conditions, TeCondition condition) {
    for (guint c = 0; c < conditions->len; c++)
        if (size_equal(g_array_index(conditions, TeCondition, c).slack, condition.slack))
            return;
    g_array_append_val(conditions, condition);
}

static tn_status check_open_index(const Verifier *verifier, const TeExpr *load, int d,
                                  const TeGuard *guards) {
    TeReach reaches[2];
    te_find_reaches(verifier->stage, guards, load->args[d],
                    verifier->program->tensors[load->index].shape.dims[d], reaches);
    for (const TeReach *reach = reaches; reach < reaches + 2; reach++) {
        if (reach->verdict >= TE_NEVER_INSIDE)
            return range_error(verifier, load, d, 0, NULL,
                               reach->verdict == TE_UNBOUNDED ? NULL : &reach->reach);
        if (reach->verdict == TE_SOMETIMES_INSIDE && verifier->conditions)
            add_condition(verifier->conditions, (TeCondition){reach->slack, reach->margin, false});
    }
    return TN_OK;
}

static bool any_has_size(const GArray *parts) {
    for (guint p = 0; p < parts->len; p++)
        if (g_array_index(parts, TeGuard, p).condition->has_size)
            return true;
    return false;
}

static tn_status check_index(const Verifier *verifier, const TeExpr *load, int d, const TeGuard *guards) {
    const TeExpr *index = load->args[d];
    Size size = verifier->program->tensors[load->index].shape.dims[d];
    int64_t extent = MAX(size_bounds(size).low, 0);
    if (index->has_load || te_prove_in_range(verifier->stage, guards, index, extent))
        return TN_OK;
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(TeGuard));
    for (const TeGuard *guard = guards; guard; guard = guard->outer)
        collect_parts(guard->condition, guard->holds, parts);
    uint32_t axes = keep_related(parts, index->axes);
    if (!size_is_fixed(size) || index->has_size || any_has_size(parts) ||
        (axes & te_open_axes(verifier->stage)))
        return check_open_index(verifier, load, d, guards);

    int64_t point[TE_MAX_AXES] = {0}, steps = 0;
    do {
        if ((steps += index->size) > SEARCH_STEP_LIMIT)
            return range_error(verifier, load, d, axes, NULL, NULL);
        int64_t value = value_at(index, point).integer;
        if ((value < 0 || value >= extent) && all_met(parts, point, &steps))
            return range_error(verifier, load, d, axes, point, NULL);
    } while (next_point(verifier->stage, axes, point));
    return TN_OK;
}

static tn_status check_loads(const Verifier *verifier, const TeExpr *expr, const TeGuard *guards) {
    for (int i = 0; i < expr->count && expr->has_load; i++) {
        TeGuard branch = {expr->args[0], i == 1, guards};
        TRY(check_loads(verifier, expr->args[i], expr->op == TE_SELECT && i > 0 ? &branch : guards));
        if (expr->op == TE_LOAD)
            TRY(check_index(verifier, expr, i, guards));
    }
    return TN_OK;
}

/* What the builders of expr.h cannot know or do not check. */
static tn_status check_types(const Verifier *verifier, const TeExpr *expr) {
    for (int i = 0; i < expr->count; i++)
        TRY(check_types(verifier, expr->args[i]));
    if (expr->op == TE_LOAD) {
        if (expr->index < 0 || expr->index >= verifier->readable)
            return error_set(verifier->err, "reads tensor %d, which does not come before it", expr->index);
        const TeTensor *source = &verifier->program->tensors[expr->index];
        if (expr->count != source->shape.rank || expr->type != source->type)
            return error_set(verifier->err, "reads `%s` with the wrong rank or type", source->name);
    } else if (expr->op == TE_SIZE && !size_is_valid(expr->open)) {
        return error_set(verifier->err, "uses a size that is too large, or whose expression is too long");
    } else if (expr->count > 0 && !te_accepts(expr->op, expr->args[0]->type)) {
        return error_set(verifier->err, "`%s` is not defined on %s", te_op_info(expr->op)->name,
                         dtype_info(expr->args[0]->type)->name);
    }
    return TN_OK;
}

static tn_status check_reduction(const TeTensor *stage, Error *err) {
    TeOp op = stage->reducer;
    if (stage->reduce_count < 0 || te_axis_count(stage) > TE_MAX_AXES)
        return error_set(err, "has more axes than the limit of %d", TE_MAX_AXES);
    for (int r = 0; r < stage->reduce_count; r++) {
        SizeBounds bounds = size_bounds(stage->reduce_extents[r]);
        if (!size_is_valid(stage->reduce_extents[r]))
            return error_set(err,
                             "has a reduction axis whose extent is too large, or its expression too long");
        if (bounds.high < 1 || bounds.low > SHAPE_MAX_ELEMENTS)
            return error_set(err, "has a reduction axis of extent %" PRId64,
                             bounds.high < 1 ? bounds.high : bounds.low);
    }
    if (!te_open_axes(stage) && te_stage_points(stage) > MAX_STAGE_POINTS)
        return error_set(err, "has %.3g points, above the limit of %.3g", te_stage_points(stage),
                         MAX_STAGE_POINTS);
    bool is_reducer = op == TE_ADD || op == TE_MUL || op == TE_MIN || op == TE_MAX;
    if (stage->reduce_count > 0 && (!is_reducer || !te_accepts(op, stage->type)))
        return error_set(err, "its reducer is not defined on %s", dtype_info(stage->type)->name);
    return TN_OK;
}

static tn_status check_pitch(const TeTensor *tensor, Error *err) {
    if (tensor->kind != TE_INPUT && !tensor->is_output)
        return error_set(err, "has a pitch, but is neither an input nor an output");
    if (!size_is_fixed(te_row_length(&tensor->shape)))
        return error_set(err, "has a pitch, so its last extent must be fixed");
    int64_t length = size_value(te_row_length(&tensor->shape));
    Size all_rows = size_div(sym_shape_elements(&tensor->shape), size_of(length));
    int64_t rows = MAX(size_bounds(all_rows).low, 1);
    if (size_is(all_rows, 1))
        return error_set(err, "has a pitch, but only one row");
    if (tensor->pitch <= length)
        return error_set(err, "has a pitch of %" PRId64 ", which must be above its last extent",
                         tensor->pitch);
    if (tensor->pitch > SHAPE_MAX_ELEMENTS / rows)
        return error_set(err, "has a pitch that makes it too large");
    return TN_OK;
}

static tn_status check_tensor(const Verifier *verifier) {
    const TeTensor *tensor = verifier->stage;
    Error *err = verifier->err;
    TRY(sym_shape_check(&tensor->shape, err));
    if (size_is(sym_shape_elements(&tensor->shape), 0))
        return error_set(err, "has a dimension of extent 0");
    if ((tensor->kind == TE_CONST || tensor->kind == TE_TABLE) && !sym_shape_is_fixed(&tensor->shape))
        return error_set(err, "is a constant, so its shape must be fixed");
    if (tensor->pitch)
        TRY(check_pitch(tensor, err));
    if (tensor->is_in_place && tensor->kind != TE_CONST)
        return error_set(err, "is in_place, which only a `const` without values can be");
    if (tensor->is_cold && tensor->kind != TE_INPUT)
        return error_set(err, "is cold, which only an `input` can be");
    if (tensor->kind == TE_TABLE && !tensor->table)
        return error_set(err, "is a table without values");
    if (tensor->kind != TE_STAGE)
        return tensor->is_output ? error_set(err, "is an output, but not a stage") : TN_OK;

    TRY(check_reduction(tensor, err));
    if (!tensor->body || tensor->body->type != tensor->type)
        return error_set(err, "has no body of type %s", dtype_info(tensor->type)->name);
    if (tensor->body->size > TE_MAX_EXPR_SIZE)
        return error_set(err, "the expression is too large (over %d nodes); split it into stages",
                         TE_MAX_EXPR_SIZE);
    if (tensor->body->axes >> te_axis_count(tensor))
        return error_set(err, "uses an axis that it does not have");

    TRY(check_types(verifier, tensor->body));
    return check_loads(verifier, tensor->body, NULL);
}

tn_status te_verify_tensor(const TeProgram *program, const TeTensor *tensor, int readable, Error *err) {
    if (check_tensor(&(Verifier){program, tensor, readable, err, NULL}) != TN_OK)
        return error_context(err, "`%s`", tensor->name ? tensor->name : "");
    return TN_OK;
}

tn_status te_verify(const TeProgram *program, Error *err) {
    if (program->count > TE_MAX_TENSORS)
        return error_set(err, "the program has more tensors than the limit of %d", TE_MAX_TENSORS);
    bool has_output = false;
    for (int t = 0; t < program->count; t++) {
        TRY(te_verify_tensor(program, &program->tensors[t], t, err));
        has_output |= program->tensors[t].is_output;
    }
    if (!te_symbols_fit(program))
        return error_set(err, "the program has more open sizes than the limit of %d", TE_MAX_SYMBOLS);
    return has_output ? TN_OK : error_set(err, "the program has no output");
}

GArray *te_conditions(const TeProgram *program) {
    GArray *conditions = g_array_new(false, false, sizeof(TeCondition));
    bool is_open = te_symbols(program).count > 0;
    for (const TeTensor *tensor = program->tensors; is_open && tensor < program->tensors + program->count;
         tensor++) {
        for (int axis = 0; axis < te_axis_count(tensor); axis++) {
            Size extent = te_axis_size(tensor, axis);
            if (!size_at_most(size_of(0), extent))
                add_condition(conditions, (TeCondition){extent, extent, .is_extent = true});
        }

        /* A program that was put together by a rewrite may have a load that cannot be bounded. */
        Error err;
        Verifier verifier = {program, tensor, program->count, &err, conditions};
        if (tensor->kind == TE_STAGE && check_loads(&verifier, tensor->body, NULL) != TN_OK)
            add_condition(conditions, (TeCondition){size_of(-1), size_of(-1), false});
    }
    return conditions;
}
