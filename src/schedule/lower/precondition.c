/* The test is a program of the tensor language, which takes the largest magnitude of each position, then of
 * each window, and compares the windows of each tile:
 *
 *     size[p]   = max(c) bits of |x[p, c]|
 *     window[i] = max(r) size[stride * i + r]
 *     high[T]   = max(j) window[T * m + j], and low[T] likewise
 *     unsuited  = max(T) (high[T] is huge, or far above low[T])
 *
 * A magnitude's bits, as an integer, are in the order of the magnitudes, with infinity and NaN on top. Their
 * difference is about the logarithm of the ratio. */
#include "schedule/lower/precondition.h"

#include "base/integer.h"
#include "schedule/loops/simple.h"
#include "te/accuracy.h"
#include "te/scalar.h"

enum { MANTISSA_BITS = 23 };

static bool is_axis_quotient(const TeExpr *index) {
    return index->op == TE_DIV && index->args[0]->op == TE_AXIS && index->args[1]->op == TE_LITERAL;
}

/* The elements from one value of a dimension to the next, which stays the same when others are merged. */
static Size stride_of(const TeTensor *stage, int dimension) {
    Size stride = size_of(1);
    for (int d = dimension + 1; d < stage->shape.rank; d++)
        stride = size_mul(stride, stage->shape.dims[d]);
    return stride;
}

/* The last transform has the convolution's name and elements, and reads tile `i / m` for output `i`. */
static bool read_tiles(const TeTensor *transform, WinogradUse *use) {
    const TeExpr *results = transform->body->args[1];
    int unmatched = 0;
    for (int s = 0; s < CONVOLUTION_MAX_WINDOWS; s++)
        use->tiles[s] = 1;
    for (int d = 0; d < results->count; d++) {
        if (!is_axis_quotient(results->args[d]))
            continue;
        int axis = results->args[d]->args[0]->index;
        unmatched++;
        for (int s = 0; s < use->convolution.window_count && axis < transform->shape.rank; s++) {
            const ConvolutionWindow *window = &use->convolution.windows[s];
            if (size_equal(stride_of(use->convolution.stage, window->axis), stride_of(transform, axis)) &&
                size_equal(window->outputs, transform->shape.dims[axis])) {
                use->tiles[s] = results->args[d]->args[1]->value.integer;
                unmatched--;
            }
        }
    }
    return unmatched == 0 && MAX(use->tiles[0], use->tiles[1]) > 1;
}

static void mark_sources(const TeExpr *expr, bool is_needed[]) {
    for (int i = 0; i < expr->count; i++)
        mark_sources(expr->args[i], is_needed);
    if (expr->op == TE_LOAD)
        is_needed[expr->index] = true;
}

/* Marks the convolution's data and what it is computed from. False if the test would have to repeat a
 * reduction. */
static bool find_sources(const TeProgram *task, const ConvolutionStage *convolution, bool is_needed[]) {
    mark_sources(convolution->data, is_needed);
    for (int t = convolution->index - 1; t >= 0; t--) {
        if (is_needed[t] && task->tensors[t].reduce_count > 0)
            return false;
        if (is_needed[t] && task->tensors[t].kind == TE_STAGE)
            mark_sources(task->tensors[t].body, is_needed);
    }
    return true;
}

tn_status winograd_find_use(Arena *arena, const TeProgram *task, const TeProgram *program, WinogradUse *use,
                            Error *err) {
    int last = program->count - 1;
    while (last >= 0 && !method_has_transform(task, program, &program->tensors[last]))
        last--;
    int stage = last < 0 ? -1 : te_program_find(task, program->tensors[last].name);
    if (stage < 0 || !convolution_read(arena, task, stage, &use->convolution) ||
        !read_tiles(&program->tensors[last], use))
        return error_set(err, "its program has tables that are no transform of one of the task's filters");
    if (task->tensors[use->convolution.weights->index].kind != TE_CONST)
        return error_set(err, "Winograd's method needs weights that are a `const`");
    if (!find_sources(task, &use->convolution, (bool[TE_MAX_TENSORS]){false}))
        return error_set(err, "Winograd's method needs data that the task computes without a reduction");
    return TN_OK;
}

typedef struct {
    Arena *arena;
    const WinogradUse *use;
    TeProgram *program;
    int numbers[TE_MAX_TENSORS];             /* by tensor of the task */
    int dimensions[CONVOLUTION_MAX_WINDOWS]; /* by window, in the test's stages */
} Test;

static const TeExpr *renumber(const TeExpr *node, void *context) {
    const Test *test = context;
    return node->op == TE_LOAD
               ? te_load(test->arena, test->numbers[node->index], node->type, node->count, node->args)
               : node;
}

static void copy_sources(Test *test, const TeProgram *task, Precondition *precondition) {
    bool is_needed[TE_MAX_TENSORS] = {false};
    find_sources(task, &test->use->convolution, is_needed);
    for (int t = 0, argument = 0; t < task->count; argument += te_is_argument(&task->tensors[t++])) {
        TeTensor tensor = task->tensors[t];
        if (!is_needed[t])
            continue;
        if (tensor.kind == TE_STAGE) {
            tensor.body = te_rewrite(test->arena, tensor.body, renumber, test);
            tensor.is_output = false;
            tensor.pitch = 0;
        } else if (tensor.kind != TE_TABLE) {
            tensor.kind = TE_INPUT; /* so that nothing is prepared */
            precondition->sources[precondition->source_count++] = argument;
        }
        test->numbers[t] = te_program_add(test->program, &tensor);
    }
}

static const TeExpr *with(const Test *test, const TeExpr *value, TeOp op, int64_t number) {
    return te_binary(test->arena, op, value, te_number(test->arena, value->type, (double)number));
}

static TeTensor reduction(const char *name, SymShape shape, TeOp reducer) {
    return (TeTensor){.name = name, .kind = TE_STAGE, .type = DTYPE_I32, .shape = shape, .reducer = reducer};
}

static const TeExpr *reduce_over(const Test *test, TeTensor *stage, Size extent) {
    stage->reduce_extents[stage->reduce_count++] = extent;
    return te_axis(test->arena, te_axis_count(stage) - 1);
}

static int add_sizes(Test *test) {
    const ConvolutionStage *convolution = &test->use->convolution;
    TeTensor sizes = reduction("size", (SymShape){0}, TE_MAX);
    const TeExpr *axes[TE_MAX_AXES], *indices[SHAPE_MAX_RANK];
    for (int axis = 0; axis < te_axis_count(convolution->stage); axis++) {
        const ConvolutionWindow *window = convolution_window_of(convolution, axis);
        Size extent = te_axis_size(convolution->stage, axis);
        int64_t run = index_common_run(convolution->data, axis);
        if (run == 0 || (window && axis == window->tap_axis)) {
            axes[axis] = te_index(test->arena, 0);
        } else if (axis >= convolution->stage->shape.rank) {
            axes[axis] = reduce_over(test, &sizes, extent);
        } else {
            axes[axis] = with(test, te_axis(test->arena, sizes.shape.rank), TE_MUL, run);
            if (window)
                test->dimensions[window - convolution->windows] = sizes.shape.rank;
            sizes.shape.dims[sizes.shape.rank++] =
                window ? size_plus(convolution_reach(window), -window->offset) : size_ceil_div(extent, run);
        }
    }

    for (int d = 0; d < convolution->data->count; d++)
        indices[d] = te_substitute(test->arena, convolution->data->args[d], axes);
    for (const ConvolutionWindow *window = convolution->windows;
         window < convolution->windows + convolution->window_count; window++)
        indices[window->data_dimension] = with(test, axes[window->axis], TE_ADD, window->offset);
    const TeExpr *value = te_load(test->arena, test->numbers[convolution->data->index],
                                  convolution->data->type, convolution->data->count, indices);
    value = te_bitcast(test->arena, DTYPE_I32, te_cast(test->arena, DTYPE_F32, value));
    sizes.body = with(test, value, TE_BIT_AND, INT32_MAX);
    return te_program_add(test->program, &sizes);
}

/* `count` runs of `length` values along a window's dimension, `step` apart. The last may be short. */
typedef struct {
    int window;
    Size count;
    int64_t step, length;
} Runs;

static int add_extremes(Test *test, int source, TeOp reducer, Runs runs) {
    SymShape shape = test->program->tensors[source].shape;
    int along = test->dimensions[runs.window];
    Size end = shape.dims[along];
    shape.dims[along] = runs.count;
    TeTensor stage = reduction(reducer == TE_MAX ? "high" : "low", shape, reducer);
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape.rank; d++)
        indices[d] = te_axis(test->arena, d);
    indices[along] =
        te_binary(test->arena, TE_ADD, with(test, te_axis(test->arena, along), TE_MUL, runs.step),
                  reduce_over(test, &stage, size_of(runs.length)));
    stage.body = te_load(test->arena, source, DTYPE_I32, shape.rank, indices);
    if (!size_at_most(size_plus(size_times(runs.count, runs.step), runs.length - runs.step), end))
        stage.body =
            te_select(test->arena, te_binary(test->arena, TE_LT, indices[along], te_size(test->arena, end)),
                      stage.body, te_literal(test->arena, DTYPE_I32, te_scalar_identity(reducer, DTYPE_I32)));
    return te_program_add(test->program, &stage);
}

static void add_verdict(Test *test, int highs, int lows) {
    Arena *arena = test->arena;
    SymShape tiles = test->program->tensors[highs].shape;
    TeTensor verdict = reduction("unsuited", (SymShape){0}, TE_MAX);
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < tiles.rank; d++)
        indices[d] = reduce_over(test, &verdict, tiles.dims[d]);
    const TeExpr *high = te_load(arena, highs, DTYPE_I32, tiles.rank, indices),
                 *low = te_load(arena, lows, DTYPE_I32, tiles.rank, indices);
    const TeExpr *is_uneven =
        with(test, te_binary(arena, TE_SUB, high, low), TE_GT, WINOGRAD_SPREAD_BITS << MANTISSA_BITS);
    const TeExpr *is_tiny = te_binary(arena, TE_AND, with(test, high, TE_GT, 0),
                                      with(test, high, TE_LT, te_bits_of_power(LEAST_DATA_EXPONENT)));
    const TeExpr *is_huge = with(test, high, TE_GT, te_bits_of_power(GREATEST_DATA_EXPONENT));
    verdict.body = te_cast(arena, DTYPE_I32,
                           te_binary(arena, TE_OR, is_uneven, te_binary(arena, TE_OR, is_tiny, is_huge)));
    verdict.is_output = true;
    te_program_add(test->program, &verdict);
}

tn_status precondition_loop_tree(Arena *arena, const TeProgram *task, const WinogradUse *use,
                                 const Target *target, Precondition *precondition, Error *err) {
    const ConvolutionStage *convolution = &use->convolution;
    Test test = {.arena = arena, .use = use, .program = te_program_new(arena)};
    *precondition = (Precondition){0};
    copy_sources(&test, task, precondition);
    if (test.program->count + 2 + 3 * CONVOLUTION_MAX_WINDOWS > TE_MAX_TENSORS)
        return error_set(err, "the test of its data has too many tensors");

    int highs = add_sizes(&test);
    for (int s = 0; s < convolution->window_count; s++) {
        const ConvolutionWindow *window = &convolution->windows[s];
        highs = add_extremes(&test, highs, TE_MAX, (Runs){s, window->outputs, window->stride, window->taps});
    }
    int lows = highs;
    for (int s = 0; s < convolution->window_count; s++) {
        Runs tiles = {s, size_ceil_div(convolution->windows[s].outputs, use->tiles[s]), use->tiles[s],
                      use->tiles[s]};
        if (tiles.length == 1)
            continue;
        highs = add_extremes(&test, highs, TE_MAX, tiles);
        lows = add_extremes(&test, lows, TE_MIN, tiles);
    }
    add_verdict(&test, highs, lows);
    if (simple_loop_tree(arena, test.program, target, 0, &precondition->tree, err) != TN_OK)
        return error_context(err, "the test of its data");
    return TN_OK;
}
