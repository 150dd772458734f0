#include "te/eval_products.h"

#include <string.h>

enum { NEIGHBOURS = 8 /* elements that are summed side by side, so that no addition waits for the last */ };

/* A load's position as a linear function of the axes. */
typedef struct {
    const char *data;
    int64_t start, steps[TE_MAX_AXES];
} StridedLoad;

static int64_t extent_of(const TeTensor *stage, int axis) {
    return size_value(te_axis_size(stage, axis));
}

/* Adds `index * factor`. Like the language's own arithmetic, this wraps. */
static bool add_index(StridedLoad *walk, const TeExpr *index, uint64_t factor) {
    switch (index->op) {
    case TE_LITERAL:
        walk->start = (int64_t)((uint64_t)walk->start + factor * (uint64_t)index->value.integer);
        return true;
    case TE_AXIS:
        walk->steps[index->index] = (int64_t)((uint64_t)walk->steps[index->index] + factor);
        return true;
    case TE_ADD: return add_index(walk, index->args[0], factor) && add_index(walk, index->args[1], factor);
    case TE_SUB: return add_index(walk, index->args[0], factor) && add_index(walk, index->args[1], -factor);
    case TE_MUL:
        return index->args[1]->op == TE_LITERAL &&
               add_index(walk, index->args[0], factor * (uint64_t)index->args[1]->value.integer);
    default: return false;
    }
}

/* The verifier has shown that such a load stays inside its tensor. */
static bool find_strides(const TeProgram *program, const TeExpr *load, void *const data[],
                         StridedLoad *walk) {
    if (load->op != TE_LOAD)
        return false;
    int64_t strides[SHAPE_MAX_RANK];
    te_strides(&program->tensors[load->index], strides);
    *walk = (StridedLoad){.data = data[load->index]};
    for (int d = 0; d < load->count; d++)
        if (!add_index(walk, load->args[d], (uint64_t)strides[d]))
            return false;
    return true;
}

/* The sum of the steps of the axes before `end`, at the row-major `point` of the axes from `first` on. */
static int64_t offset_of(const StridedLoad *walk, const TeTensor *stage, int first, int end, int64_t point) {
    int64_t offset = 0;
    for (int axis = end - 1; axis >= first; point /= extent_of(stage, axis--))
        offset += point % extent_of(stage, axis) * walk->steps[axis];
    return offset;
}

static float load_at(const StridedLoad *walk, int64_t position) {
    float value;
    memcpy(&value, walk->data + position * (int64_t)sizeof value, sizeof value);
    return value;
}

/* `count` elements of one row, from `position` on. */
static void sum_neighbours(const TeTensor *stage, const StridedLoad *a, const StridedLoad *b,
                           int64_t position, int count, char *out) {
    int rank = stage->shape.rank, last = te_axis_count(stage) - 1;
    int64_t length = extent_of(stage, last), runs = 1;
    for (int axis = rank; axis < last; axis++)
        runs *= extent_of(stage, axis);
    int64_t a_first = a->start + offset_of(a, stage, 0, rank, position), a_across = a->steps[rank - 1];
    int64_t b_first = b->start + offset_of(b, stage, 0, rank, position), b_across = b->steps[rank - 1];
    double totals[NEIGHBOURS] = {0};
    for (int64_t run = 0; run < runs; run++) {
        int64_t at_a = a_first + offset_of(a, stage, rank, last, run),
                at_b = b_first + offset_of(b, stage, rank, last, run);
        for (int64_t k = 0; k < length; k++)
            for (int n = 0; n < count; n++)
                totals[n] += load_at(a, at_a + k * a->steps[last] + n * a_across) *
                             load_at(b, at_b + k * b->steps[last] + n * b_across);
    }
    for (int n = 0; n < count; n++)
        dtype_store(DTYPE_F32, out, te_place(stage, position + n), (Scalar){.real = totals[n]});
}

bool eval_sum_of_products(const TeProgram *program, int stage, void *const data[]) {
    const TeTensor *tensor = &program->tensors[stage];
    StridedLoad a, b;
    if (tensor->type != DTYPE_F32 || !tensor->shape.rank || !tensor->reduce_count ||
        tensor->reducer != TE_ADD || tensor->body->op != TE_MUL ||
        !find_strides(program, tensor->body->args[0], data, &a) ||
        !find_strides(program, tensor->body->args[1], data, &b))
        return false;
    int64_t width = extent_of(tensor, tensor->shape.rank - 1);
    for (int64_t row = 0, elements = te_fixed_elements(tensor); row < elements; row += width)
        for (int64_t column = 0; column < width; column += NEIGHBOURS)
            sum_neighbours(tensor, &a, &b, row + column, (int)MIN(NEIGHBOURS, width - column), data[stage]);
    return true;
}
