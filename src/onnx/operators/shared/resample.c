#include "onnx/operators/shared/resample.h"

#include "base/integer.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"

#include <math.h>

enum {
    MAX_UNROLLED_TAPS = 4, /* more make a reduction */
    MAX_WEIGHTS = 1 << 26, /* in one axis's table */
};

static double rounded(const ResizeMethod *method, double value) {
    return method->is_double ? value : (double)(float)value;
}

static double crop_position(const ResizeMethod *method, const ResizeAxis *stretch, double at) {
    double last = (double)(size_value(stretch->from) - 1);
    if (size_value(stretch->to) == 1)
        return rounded(method, stretch->start + stretch->end) * last / 2;
    double reach =
        rounded(method, rounded(method, at * rounded(method, stretch->end - stretch->start)) * last);
    return rounded(method, stretch->start * last) +
           rounded(method, reach / (double)(size_value(stretch->to) - 1));
}

double resample_position(const ResizeMethod *method, const ResizeAxis *stretch, int64_t element) {
    double at = (double)element, from = (double)size_value(stretch->from),
           to = (double)size_value(stretch->to);
    double scale = rounded(method, stretch->scale), centre = rounded(method, (at + 0.5) / scale);
    switch (method->mapping) {
    case MAP_HALF_PIXEL_SYMMETRIC: {
        double offset = from / 2 * (1 - rounded(method, to / rounded(method, scale * from)));
        return rounded(method, rounded(method, rounded(method, offset) + centre) - 0.5);
    }
    case MAP_PYTORCH_HALF_PIXEL: return to > 1 ? rounded(method, centre - 0.5) : 0;
    case MAP_ALIGN_CORNERS: return to > 1 ? rounded(method, rounded(method, at * (from - 1)) / (to - 1)) : 0;
    case MAP_ASYMMETRIC: return rounded(method, at / scale);
    case MAP_TF_HALF_PIXEL: return centre;
    case MAP_CROP: /* what lies outside is replaced afterwards */
        return fmin(fmax(rounded(method, crop_position(method, stretch, at)), -1), from);
    default: return rounded(method, centre - 0.5);
    }
}

static Node *table_of(Op *op, DType type, const SymShape *shape, void *values) {
    return graph_constant(op->graph, type, shape,
                          g_bytes_new_take(values, (size_t)size_value(sym_shape_bytes(shape, type))));
}

/* An expression for sources[axis d], which it takes over: a division for a whole factor up, a product for a
 * whole factor down, and else a look-up. */
static const TeExpr *source_index(Op *op, const ResizeAxis *stretch, int64_t *sources, int d) {
    int64_t count = size_value(stretch->to), first_run = 1;
    while (first_run < count && sources[first_run] == sources[0])
        first_run++;
    int64_t repeats = MAX(count / size_value(stretch->from), 1),
            shift = (sources[0] + 1) * repeats - first_run;
    int64_t step = count > 1 ? sources[1] - sources[0] : 0;
    bool is_divided = true, is_affine = step >= 0;
    for (int64_t i = 0; i < count; i++) {
        is_divided &= sources[i] == floor_div(i + shift, repeats);
        is_affine &= sources[i] == sources[0] + i * step;
    }
    const TeExpr *element = te_axis(op->arena, d);
    if (!is_divided && !is_affine)
        return access_at(op->graph, table_of(op, DTYPE_I64, &(SymShape){1, {size_of(count)}}, sources),
                         &element);
    int64_t first = sources[0];
    g_free(sources);
    return is_affine ? op_affine(op, element, step, first)
                     : by_index(op, op_affine(op, element, 1, shift), TE_DIV, repeats);
}

/* The index of each element's first tap, and how far it gets outside the data. */
typedef struct {
    const TeExpr *index;
    int64_t least, excess; /* the lowest index; the highest, less the data's last */
} TapIndex;

static TapIndex tap_index(Op *op, const ResizeAxis *stretch, int64_t *sources, int d) {
    int64_t first = sources[0], last = sources[size_value(stretch->to) - 1];
    return (TapIndex){source_index(op, stretch, sources, d), MIN(first, last),
                      MAX(first, last) + 1 - size_value(stretch->from)};
}

/* The index of a tap that is between `least` and `most`, clamped on the sides where it must be. */
static const TeExpr *keep_inside(Op *op, const TapIndex *first, const TeExpr *tap, int64_t least,
                                 int64_t most, Size length) {
    const TeExpr *index = plus(op, first->index, tap);
    if (first->least + least < 0)
        index = by_index(op, index, TE_MAX, 0);
    return first->excess + most > 0 ? by_size(op, index, TE_MIN, size_plus(length, -1)) : index;
}

/* Resizing an open length by a whole factor repeats one pattern, which a short fixed length shows. The factor
 * is a power of two, unless the pattern is only of indices, so that rounding is the same all along. */
static bool find_pattern(const ResizeMethod *method, const ResizeAxis *stretch, ResizeAxis *pattern) {
    enum { PERIODS = 4, MAX_FACTOR = 64 };
    double factor = stretch->scale < 1 ? 1 / stretch->scale : stretch->scale;
    if (stretch->has_open_scale || factor > MAX_FACTOR || factor != floor(factor) ||
        method->excludes_outside || method->mapping == MAP_ALIGN_CORNERS || method->mapping == MAP_CROP)
        return false;

    int64_t whole = (int64_t)factor;
    bool is_exact = whole == round_up_to_power_of_two(whole);
    *pattern = *stretch;
    pattern->from = size_of(stretch->scale < 1 ? PERIODS * whole : PERIODS);
    pattern->to = size_of(stretch->scale < 1 ? PERIODS : PERIODS * whole);
    if (stretch->scale > 1)
        return is_exact || method->interpolation == INTERPOLATE_NEAREST;
    return is_exact && method->mapping != MAP_HALF_PIXEL_SYMMETRIC &&
           method->mapping != MAP_PYTORCH_HALF_PIXEL;
}

const TeExpr *resample_nearest(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d) {
    ResizeAxis fixed = *stretch;
    if (!resample_is_fixed(stretch) && !find_pattern(method, stretch, &fixed))
        return resample_open_nearest(op, method, stretch, d);

    int64_t *sources = g_new0(int64_t, size_value(fixed.to));
    for (int64_t i = 0; i < size_value(fixed.to); i++) {
        double x = resample_position(method, &fixed, i);
        const double choices[] = {[ROUND_PREFER_FLOOR] = ceil(x - (0.5 + TIE_DISTANCE)),
                                  floor(x + (0.5 + TIE_DISTANCE)),
                                  floor(x),
                                  ceil(x),
                                  fixed.scale < 1 ? ceil(x) : floor(x)};
        sources[i] = (int64_t)choices[method->rounding];
    }
    TapIndex first = tap_index(op, &fixed, sources, d);
    return keep_inside(op, &first, te_index(op->arena, 0), 0, 0, stretch->from);
}

static double kernel_at(const ResizeMethod *method, double distance) {
    double x = fabs(distance), slope = method->cubic_slope;
    if (method->interpolation == INTERPOLATE_LINEAR)
        return fmax(1 - x, 0);
    if (x <= 1)
        return (x - 1) * (((slope + 2) * x - 1) * x - 1);
    return x < 2 ? (x - 1) * (x - 2) * (x - 2) * slope : 0;
}

/* Antialiasing widens the kernel by the factor that the axis shrinks by. */
static double kernel_scale(const ResizeMethod *method, const ResizeAxis *stretch) {
    return method->antialiases ? fmin(stretch->scale, 1) : 1;
}

/* Fills one element's weights, and returns the index of its first tap. */
static int64_t weigh(const ResizeMethod *method, const ResizeAxis *stretch, int64_t element, int64_t taps,
                     double weights[]) {
    double position = resample_position(method, stretch, element), total = 0;
    int64_t first = (int64_t)floor(position) + 1 - taps / 2;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t index = first + tap;
        bool counts = !method->excludes_outside || (index >= 0 && index < size_value(stretch->from));
        weights[tap] =
            counts ? kernel_at(method, ((double)index - position) * kernel_scale(method, stretch)) : 0;
        total += weights[tap];
    }
    for (int64_t tap = 0; total != 0 && tap < taps; tap++)
        weights[tap] /= total;
    return first;
}

typedef struct {
    TapIndex first;
    Node *weights;     /* by row and tap */
    const TeExpr *row; /* that the element takes */
} TapTable;

static TapTable tabulate_taps(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int64_t taps,
                              int d) {
    TapTable table = {.first = {.least = -1 - taps, .excess = 1}, .row = te_axis(op->arena, d)};
    ResizeAxis fixed = *stretch;
    if (!resample_is_fixed(stretch) && !find_pattern(method, stretch, &fixed)) {
        table.weights = resample_open_weights(op, method, stretch, size_of(taps / 2), d, &table.first.index);
        return table;
    }

    int64_t count = size_value(fixed.to), *sources = g_new0(int64_t, count);
    double *values = g_new(double, count *taps);
    for (int64_t i = 0; i < count; i++)
        sources[i] = weigh(method, &fixed, i, taps, values + i * taps);
    table.first = tap_index(op, &fixed, sources, d);
    if (!resample_is_fixed(stretch)) {
        count = (int64_t)ceil(stretch->scale);
        table.row = by_index(op, table.row, TE_MOD, count);
    }
    table.weights = table_of(op, DTYPE_F64, &(SymShape){2, {size_of(count), size_of(taps)}}, values);
    return table;
}

/* Where an axis stays as it is, a weight of 0 must not spread an infinity to the next channel or picture. */
static const TeExpr *weighted(Op *op, const ResizeAxis *stretch, const TeExpr *value, const TeExpr *weight) {
    const TeExpr *product = times(op, value, weight);
    return stretch->may_stay ? or_zero(op, by_number(op, weight, TE_NE, 0), product) : product;
}

/* Antialiasing by an open scale has an open number of taps. */
static tn_status filter_open_taps(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d,
                                  Node **x) {
    int64_t least = tap_count(method->interpolation) / 2;
    Size to = size_max(stretch->to, size_of(1));
    Size widened = size_plus(size_div(size_plus(size_times(stretch->from, least), -1), to), 1);
    if (stretch->given_scale) /* the result's length may have been rounded up */
        widened =
            size_add(widened, size_plus(size_div(size_times(stretch->from, least), size_mul(to, to)), 1));
    const TeExpr *first = NULL, *at[SHAPE_MAX_RANK];
    Node *weights = resample_open_weights(op, method, stretch, size_max(widened, size_of(least)), d, &first);
    weights = op_cast(op, weights, (*x)->type);

    SymShape shape = (*x)->shape;
    shape.dims[d] = stretch->to;
    Stage stage = {.reducer = TE_ADD};
    const TeExpr *tap = reduce_over(op, &stage, shape.rank, weights->shape.dims[1]);
    access_axes(op->graph, shape.rank, at);
    at[d] = expr_clamp(op, plus(op, first, tap), stretch->from);
    stage.body =
        weighted(op, stretch, access_at(op->graph, *x, at), EXPR_AT(op, weights, expr_axis(op, d), tap));
    return op_compute(op, &shape, stage, x);
}

tn_status resample_filter(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d, Node **x) {
    if (method->antialiases && stretch->has_open_scale)
        return filter_open_taps(op, method, stretch, d, x);

    double width = 2 * ceil((double)tap_count(method->interpolation) / 2 / kernel_scale(method, stretch));
    if (width * (double)size_typical_extent(stretch->to) > MAX_WEIGHTS)
        return error_set(op->err, "dimension %d needs more than %d weights", d, MAX_WEIGHTS);
    int64_t taps = (int64_t)width;
    TapTable table = tabulate_taps(op, method, stretch, taps, d);
    Node *weights = op_cast(op, table.weights, (*x)->type);

    SymShape shape = (*x)->shape;
    shape.dims[d] = stretch->to;
    Stage stage = {.reducer = TE_ADD};
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, at);
    int64_t terms = taps <= MAX_UNROLLED_TAPS ? taps : 1;
    for (int64_t term = 0; term < terms; term++) {
        const TeExpr *tap =
            terms > 1 ? te_index(op->arena, term) : reduce_over(op, &stage, shape.rank, size_of(taps));
        at[d] = keep_inside(op, &table.first, tap, term, term + taps - terms, stretch->from);
        const TeExpr *weight = access_at(op->graph, weights, (const TeExpr *[]){table.row, tap});
        const TeExpr *product = weighted(op, stretch, access_at(op->graph, *x, at), weight);
        stage.body = stage.body ? plus(op, stage.body, product) : product;
    }
    return op_compute(op, &shape, stage, x);
}
