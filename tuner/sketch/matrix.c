/* Where the target has matrix instructions, a sum of narrow products usually uses them. Vectors stay a
 * choice, since they are quicker for a small product. Axes that fill a matrix's rows and depth are the
 * likeliest. */
#include "base/integer.h"
#include "tuner/sketch/rules.h"

static int64_t words_of(const Nest *nest, Dot dot) {
    return ceil_div(nest->region.extents[dot.axis], dot.size);
}

static int largest_divisor(int64_t extent, int most) {
    while (extent % most != 0)
        most--;
    return most;
}

/* The fewest matrices, as evenly filled as they can be. */
static int even_rows(int64_t extent) {
    return (int)ceil_div(extent, ceil_div(extent, MATRIX_SIDE));
}

static bool is_offered(const Space *space, LoopTree *tree, const Nest *nest, Dot dot) {
    return nest_can_use_matrices(tree, nest, dot) &&
           dot_find_matrix(space->target.dots, (DType[]){nest_row_factor(nest, dot)->type,
                                                         nest_column_factor(nest, dot)->type}) !=
               DOT_KIND_COUNT;
}

void draw_matrix_shape(const Space *space, const Nest *nest, Dot *dot) {
    int64_t extent = nest->region.extents[dot->row_axis];
    const int64_t rows[] = {even_rows(extent), largest_divisor(extent, MATRIX_SIDE), MIN(extent, MATRIX_SIDE),
                            space_pick_size(space, extent, MATRIX_SIDE)};
    dot->rows = (int)rows[space_pick_weighted(space, (double[]){4, 2, 2, 1}, G_N_ELEMENTS(rows))];
    dot->depth =
        largest_divisor(words_of(nest, *dot), space_chance(space, 0.95) ? MATRIX_SIDE : MATRIX_SIDE / 2);
}

/* A schedule from another region or another task keeps its axes. */
static bool refit(const Space *space, LoopTree *tree, const Nest *nest, Dot *dot) {
    if (dot->rows == 0 || !is_offered(space, tree, nest, *dot))
        return false;
    dot->rows = (int)MIN(dot->rows, nest->region.extents[dot->row_axis]);
    if (words_of(nest, *dot) % dot->depth != 0)
        dot->depth = largest_divisor(words_of(nest, *dot), MATRIX_SIDE);
    return true;
}

bool draw_matrices(const Space *space, LoopTree *tree, const Nest *nest, StageSchedule *stage, bool redraw) {
    if (!redraw)
        return refit(space, tree, nest, &stage->dot);
    int rank = nest->tensor->shape.rank, count = 0;
    int size = DOT_WORD_BYTES / dtype_info(nest->body.factors[0]->type)->bytes;
    Dot choices[SHAPE_MAX_RANK * TE_MAX_AXES];
    double weights[SHAPE_MAX_RANK * TE_MAX_AXES + 1];
    for (int axis = rank; axis < te_axis_count(nest->tensor); axis++) {
        for (int row_axis = 0; row_axis < rank; row_axis++) {
            Dot dot = {axis, size, row_axis, .rows = even_rows(nest->region.extents[row_axis])};
            if (!is_offered(space, tree, nest, dot))
                continue;
            /* Constants make the better columns, since their pack costs nothing. */
            bool is_backwards = tree->tensors[nest_row_factor(nest, dot)->index].is_constant;
            weights[count] = dot.rows * largest_divisor(words_of(nest, dot), MATRIX_SIDE) *
                             (is_backwards ? 0.03 : 1) *
                             (nest_column_axes(nest, dot) >> (rank - 1) & 1 ? 1 : 0.1) * (row_axis + 1);
            choices[count++] = dot;
        }
    }
    weights[count] = 2 * MATRIX_SIDE; /* of vectors */
    int pick = count > 0 ? space_pick_weighted(space, weights, count + 1) : 0;
    if (pick == count)
        return false;
    stage->dot = choices[pick];
    draw_matrix_shape(space, nest, &stage->dot);
    return true;
}
