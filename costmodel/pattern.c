#include "costmodel/pattern.h"

#include <math.h>

enum { CACHE_WAY_BYTES = 4096 };

static void start_pattern(const LoopTree *tree, int t, AccessPattern *pattern) {
    const TeTensor *tensor = &tree->program->tensors[t];
    StoredRegion stored = tensor_stored_region(tree, t);
    *pattern = (AccessPattern){.tensor = t,
                               .rank = tensor->shape.rank,
                               .element_bytes = dtype_info(tensor->type)->bytes,
                               .is_in_place = tensor->is_in_place,
                               .dims = ARENA_NEW(tree->arena, IndexPattern, tensor->shape.rank)};
    for (int d = 0; d < pattern->rank; d++) {
        pattern->dims[d].extent = (double)size_typical_extent(stored.extents[d]);
        pattern->dims[d].stride = (double)size_typical_extent(stored.strides[d]);
    }
}

static bool has_remainder_of(Affine index, Affine operand) {
    for (const AffineTerm *term = index.terms; term < index.terms + index.count; term++)
        if (term->symbol->kind == SYMBOL_REMAINDER &&
            affine_same_terms(term->symbol->derived.operand, operand))
            return true;
    return false;
}

/* An index such as `j / 16 * 8 + j % 8` moves by its remainder, but for a leap now and then. */
static void add_steps(Affine index, double scale, float steps[], uint32_t *leaping_axes) {
    for (int i = 0; i < index.count; i++) {
        const Symbol *symbol = index.terms[i].symbol;
        if (symbol->kind == SYMBOL_QUOTIENT && has_remainder_of(index, symbol->derived.operand)) {
            const Symbol *inner = symbol->derived.operand.terms[0].symbol;
            *leaping_axes |= inner->kind == SYMBOL_AXIS ? 1U << inner->axis : 0;
            continue;
        }
        double step = scale * fabs((double)index.terms[i].factor);
        if (symbol->kind == SYMBOL_AXIS)
            steps[symbol->axis] += (float)step;
        else if (symbol_is_derived(symbol))
            add_steps(symbol->derived.operand,
                      symbol->kind == SYMBOL_QUOTIENT ? step / (double)symbol->derived.divisor : step, steps,
                      leaping_axes);
    }
}

void pattern_of_load(LoopTree *tree, const Nest *nest, const TeExpr *load, AccessPattern *pattern) {
    start_pattern(tree, load->index, pattern);
    pattern->axes = load->axes;
    for (int d = 0; d < load->count; d++) {
        Affine index;
        pattern->dims[d].axes = load->args[d]->axes;
        if (affine_from_expr(&tree->symbols, load->args[d], nest->indexing.axes, &index)) {
            add_steps(index, 1, pattern->dims[d].steps, &pattern->leaping_axes);
            continue;
        }
        for (int axis = 0; axis < TE_MAX_AXES; axis++)
            pattern->dims[d].steps[axis] =
                load->args[d]->axes >> axis & 1 ? (float)pattern->dims[d].extent : 0;
    }
}

void pattern_of_store(const LoopTree *tree, const Nest *nest, int member, AccessPattern *pattern) {
    start_pattern(tree, nest->body.members[member], pattern);
    for (int d = 0; d < pattern->rank; d++) {
        pattern->dims[d].steps[d] = 1;
        pattern->dims[d].axes = 1U << d;
        pattern->axes |= 1U << d;
    }
}

double pattern_stride(const AccessPattern *pattern, int axis) {
    double stride = 0;
    for (int d = 0; d < pattern->rank; d++)
        stride += pattern->dims[d].steps[axis] * pattern->dims[d].stride;
    return stride;
}

double pattern_lane_stride(const AccessPattern *pattern, const Nest *nest) {
    int axis = nest->tile.vector_axis;
    double lanes = (double)nest->stage->loops[nest->stage->loop_count - 1].extent, stride = 0;
    if ((pattern->leaping_axes >> axis & 1) && fmod((double)nest->indexing.periods[axis], lanes) != 0)
        return lanes;
    for (int d = 0; d < pattern->rank; d++) {
        double step = pattern->dims[d].steps[axis];
        bool stays = pattern->is_in_place && step > 0 && fmod(round(1 / step), lanes) == 0;
        stride += stays ? 0 : step * pattern->dims[d].stride;
    }
    return stride;
}

Footprint pattern_footprint(const AccessPattern *pattern, const double counts[]) {
    double run = pattern->element_bytes, rows = 1, row_stride = 0;
    for (int d = pattern->rank - 1; d >= 0; d--) {
        double span = 1, distinct = 1, stride = pattern->dims[d].stride * pattern->element_bytes;
        for (uint32_t axes = pattern->dims[d].axes; axes; axes &= axes - 1) {
            int axis = __builtin_ctz(axes);
            span += pattern->dims[d].steps[axis] * (counts[axis] - 1);
            distinct *= counts[axis];
        }
        if (span + 0.01 < 2)
            continue;
        span = MIN(floor(span + 0.01), pattern->dims[d].extent);
        distinct = MIN(distinct, span);
        if (rows == 1 && stride * span / distinct - run < CACHE_LINE_BYTES) {
            run += (span - 1) * stride;
        } else if (distinct > 1) {
            row_stride = rows == 1 ? stride : row_stride;
            rows *= distinct;
        }
    }
    double row = MAX(run, CACHE_LINE_BYTES);
    int64_t apart = (int64_t)row_stride;
    double alignment = (double)MIN(apart & -apart, CACHE_WAY_BYTES);
    return (Footprint){rows * row, run, rows * MAX(row, alignment / 2)};
}
