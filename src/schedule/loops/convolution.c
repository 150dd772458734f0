#include "schedule/loops/convolution.h"

#include "schedule/loops/loop_tree.h"

#include <string.h>

static bool is_direct_load(const TeExpr *expr) {
    return expr->op == TE_LOAD && !load_is_indirect(expr);
}

int convolution_only_dimension(const TeExpr *load, int axis) {
    int found = -1, count = 0;
    for (int d = 0; d < load->count; d++) {
        if (load->args[d]->axes >> axis & 1) {
            found = d;
            count++;
        }
    }
    return count == 1 ? found : -1;
}

static bool read_window(Arena *arena, const ConvolutionStage *convolution, int dimension,
                        ConvolutionWindow *window) {
    const TeTensor *stage = convolution->stage;
    Symbols symbols = {.arena = arena};
    Affine axes[TE_MAX_AXES], index;
    for (int axis = 0; axis < te_axis_count(stage); axis++)
        axes[axis] = affine_symbol(&symbols, symbol_new_axis(&symbols, axis, te_axis_size(stage, axis)));

    const TeExpr *expr = convolution->data->args[dimension];
    if (!affine_from_expr(&symbols, expr, axes, &index) || !affine_is_linear(index) || index.count != 2 ||
        expr->has_size || __builtin_popcount(expr->axes) != 2 || index.terms[0].factor < 1 ||
        index.terms[1].factor != 1)
        return false;
    int axis = index.terms[0].symbol->axis, tap_axis = index.terms[1].symbol->axis;
    *window =
        (ConvolutionWindow){.axis = axis,
                            .tap_axis = tap_axis,
                            .data_dimension = dimension,
                            .weights_dimension = convolution_only_dimension(convolution->weights, tap_axis),
                            .outputs = te_axis_size(stage, axis),
                            .taps = te_typical_extent(stage, tap_axis),
                            .stride = index.terms[0].factor,
                            .offset = index.constant};
    return axis < stage->shape.rank && tap_axis >= stage->shape.rank && window->taps > window->stride &&
           convolution_only_dimension(convolution->data, axis) == dimension &&
           convolution_only_dimension(convolution->data, tap_axis) == dimension &&
           !(convolution->weights->axes >> axis & 1) && window->weights_dimension >= 0 &&
           convolution->weights->args[window->weights_dimension]->op == TE_AXIS;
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

static bool read_convolution(Arena *arena, const TeProgram *program, const bool constants[], int t,
                             bool is_narrow, ConvolutionStage *convolution) {
    const TeTensor *stage = &program->tensors[t];
    const TeExpr *factors[2];
    if (!find_factors(stage, is_narrow, factors) || !is_direct_load(factors[0]) ||
        !is_direct_load(factors[1]))
        return false;
    int side = constants[factors[0]->index] ? 0 : 1;
    *convolution = (ConvolutionStage){t, stage, factors[1 - side], factors[side], .window_count = 0};
    if (!constants[convolution->weights->index] || constants[convolution->data->index] ||
        te_open_axes(stage) >> stage->shape.rank || (te_open_axes(stage) & convolution->weights->axes) ||
        convolution->weights->has_size)
        return false;
    for (int d = 0; d < convolution->data->count; d++) {
        ConvolutionWindow window;
        if (!read_window(arena, convolution, d, &window))
            continue;
        if (convolution->window_count == CONVOLUTION_MAX_WINDOWS)
            memmove(convolution->windows, convolution->windows + 1,
                    (size_t)--convolution->window_count * sizeof window);
        convolution->windows[convolution->window_count++] = window;
    }
    return convolution->window_count > 0;
}

static bool find_largest(Arena *arena, const TeProgram *program, bool is_narrow,
                         ConvolutionStage *convolution) {
    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    double max_points = 0;
    for (int t = 0; t < program->count; t++) {
        ConvolutionStage found;
        if (read_convolution(arena, program, constants, t, is_narrow, &found) &&
            te_stage_points(found.stage) > max_points) {
            *convolution = found;
            max_points = te_stage_points(found.stage);
        }
    }
    return max_points > 0;
}

bool convolution_find(Arena *arena, const TeProgram *program, ConvolutionStage *convolution) {
    return find_largest(arena, program, false, convolution);
}

bool convolution_find_narrow(Arena *arena, const TeProgram *program, ConvolutionStage *convolution) {
    return find_largest(arena, program, true, convolution);
}

bool convolution_read(Arena *arena, const TeProgram *program, int stage, ConvolutionStage *convolution) {
    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    return read_convolution(arena, program, constants, stage, false, convolution) ||
           read_convolution(arena, program, constants, stage, true, convolution);
}

Weights convolution_weights(const TeProgram *program, const ConvolutionStage *convolution,
                            const void *values) {
    const TeTensor *tensor = &program->tensors[convolution->weights->index];
    Weights weights = {tensor->type, sym_shape_value(&tensor->shape), values,
                       .summed_dimensions =
                           weights_summed_dimensions(convolution->weights, convolution->stage->shape.rank)};
    for (int s = 0; s < convolution->window_count; s++)
        weights.tap_dimensions |= 1U << convolution->windows[s].weights_dimension;
    return weights;
}

Size convolution_reach(const ConvolutionWindow *window) {
    return size_plus(size_times(size_plus(window->outputs, -1), window->stride),
                     window->offset + window->taps);
}

const ConvolutionWindow *convolution_window_of(const ConvolutionStage *convolution, int axis) {
    for (const ConvolutionWindow *window = convolution->windows;
         window < convolution->windows + convolution->window_count; window++)
        if (window->axis == axis || window->tap_axis == axis)
            return window;
    return NULL;
}
