#include "schedule/loops/filter.h"

#include "schedule/loops/loop_tree.h"

#include <string.h>

static bool is_direct_load(const TeExpr *expr) {
    return expr->op == TE_LOAD && !load_is_indirect(expr);
}

int filter_only_dimension(const TeExpr *load, int axis) {
    int found = -1, count = 0;
    for (int d = 0; d < load->count; d++) {
        if (load->args[d]->axes >> axis & 1) {
            found = d;
            count++;
        }
    }
    return count == 1 ? found : -1;
}

static bool read_slide(Arena *arena, const Filter *filter, int dimension, Slide *slide) {
    const TeTensor *stage = filter->stage;
    Symbols symbols = {.arena = arena};
    Affine axes[TE_MAX_AXES], index;
    for (int axis = 0; axis < te_axis_count(stage); axis++) {
        Symbol *symbol = symbol_new(&symbols, SYMBOL_FREE, (Range){0, te_axis_extent(stage, axis) - 1}, 0);
        symbol->binding = axis;
        axes[axis] = affine_symbol(&symbols, symbol);
    }
    const TeExpr *expr = filter->data->args[dimension];
    if (!affine_from_expr(&symbols, expr, axes, &index) || !affine_is_linear(index) || index.count != 2 ||
        __builtin_popcount(expr->axes) != 2 || index.terms[0].factor < 1 || index.terms[1].factor != 1)
        return false;
    int axis = index.terms[0].symbol->binding, tap_axis = index.terms[1].symbol->binding;
    *slide = (Slide){.axis = axis,
                     .tap_axis = tap_axis,
                     .data_dimension = dimension,
                     .weights_dimension = filter_only_dimension(filter->weights, tap_axis),
                     .outputs = te_axis_extent(stage, axis),
                     .taps = te_axis_extent(stage, tap_axis),
                     .stride = index.terms[0].factor,
                     .offset = index.constant};
    return axis < stage->shape.rank && tap_axis >= stage->shape.rank && slide->taps > slide->stride &&
           filter_only_dimension(filter->data, axis) == dimension &&
           filter_only_dimension(filter->data, tap_axis) == dimension &&
           !(filter->weights->axes >> axis & 1) && slide->weights_dimension >= 0 &&
           filter->weights->args[slide->weights_dimension]->op == TE_AXIS;
}

static bool find_factors(const TeTensor *stage, bool is_narrow, const TeExpr *factors[2]) {
    if (is_narrow)
        return dot_find_factors(stage, stage->body, factors);
    if (stage->kind != TE_STAGE || stage->type != DTYPE_F32 || stage->reduce_count == 0 ||
        stage->reducer != TE_ADD || stage->body->op != TE_MUL)
        return false;
    factors[0] = stage->body->args[0];
    factors[1] = stage->body->args[1];
    return true;
}

static bool read_filter(Arena *arena, const TeProgram *program, const bool constants[], int t, bool is_narrow,
                        Filter *filter) {
    const TeTensor *stage = &program->tensors[t];
    const TeExpr *factors[2];
    if (!find_factors(stage, is_narrow, factors) || !is_direct_load(factors[0]) ||
        !is_direct_load(factors[1]))
        return false;
    int side = constants[factors[0]->index] ? 0 : 1;
    *filter = (Filter){t, stage, factors[1 - side], factors[side], .slide_count = 0};
    if (!constants[filter->weights->index] || constants[filter->data->index])
        return false;
    for (int d = 0; d < filter->data->count; d++) {
        Slide slide;
        if (!read_slide(arena, filter, d, &slide))
            continue;
        if (filter->slide_count == FILTER_MAX_WINDOWS)
            memmove(filter->slides, filter->slides + 1, (size_t)--filter->slide_count * sizeof slide);
        filter->slides[filter->slide_count++] = slide;
    }
    return filter->slide_count > 0;
}

static bool find_largest(Arena *arena, const TeProgram *program, bool is_narrow, Filter *filter) {
    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    double most_points = 0;
    for (int t = 0; t < program->count; t++) {
        Filter found;
        if (read_filter(arena, program, constants, t, is_narrow, &found) &&
            te_stage_points(found.stage) > most_points) {
            *filter = found;
            most_points = te_stage_points(found.stage);
        }
    }
    return most_points > 0;
}

bool filter_find(Arena *arena, const TeProgram *program, Filter *filter) {
    return find_largest(arena, program, false, filter);
}

bool filter_find_narrow(Arena *arena, const TeProgram *program, Filter *filter) {
    return find_largest(arena, program, true, filter);
}

bool filter_read(Arena *arena, const TeProgram *program, int stage, Filter *filter) {
    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    return read_filter(arena, program, constants, stage, false, filter) ||
           read_filter(arena, program, constants, stage, true, filter);
}

Weights filter_weights(const TeProgram *program, const Filter *filter, const void *values) {
    const TeTensor *tensor = &program->tensors[filter->weights->index];
    Weights weights = {tensor->type, tensor->shape, values,
                       .summed_dimensions =
                           weights_summed_dimensions(filter->weights, filter->stage->shape.rank)};
    for (int s = 0; s < filter->slide_count; s++)
        weights.tap_dimensions |= 1U << filter->slides[s].weights_dimension;
    return weights;
}

const Slide *filter_slide_of(const Filter *filter, int axis) {
    for (const Slide *slide = filter->slides; slide < filter->slides + filter->slide_count; slide++)
        if (slide->axis == axis || slide->tap_axis == axis)
            return slide;
    return NULL;
}
