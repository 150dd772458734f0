/* Resize and Upsample. Taking the nearest element is one stage; interpolation is one for each axis. */
#include "graph/closed_size.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"
#include "onnx/operators/shared/resample.h"

#include <math.h>

/* Of one resized axis; its tables are filled at compile time. */
enum { MAX_RESIZED_LENGTH = 1 << 24 };

/* In the order of their enumerations. */
static const char *const MODES[] = {"nearest", "linear", "cubic", NULL};
static const char *const MAPPINGS[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const ROUNDINGS[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
typedef enum { POLICY_STRETCH, POLICY_NOT_LARGER, POLICY_NOT_SMALLER } Policy;
static const char *const POLICIES[] = {"stretch", "not_larger", "not_smaller", NULL};

typedef struct {
    ResizeMethod method;
    ResizeAxis stretches[SHAPE_MAX_RANK]; /* by dimension */
    int axes[SHAPE_MAX_RANK], count;      /* the dimensions that the inputs speak of */
} Resize;

static Resize resize_start(const SymShape *shape) {
    Resize resize = {.count = shape->rank};
    for (int d = 0; d < shape->rank; d++) {
        resize.axes[d] = d;
        resize.stretches[d] = (ResizeAxis){shape->dims[d], shape->dims[d], .scale = 1, .end = 1};
    }
    return resize;
}

static bool is_changed(const ResizeAxis *stretch) {
    return !size_equal(stretch->to, stretch->from) || stretch->scale != 1 || stretch->start != 0 ||
           stretch->end != 1 || stretch->given_scale || stretch->given_start;
}

static tn_status set_length(Op *op, Resize *resize, int i, double scale, double length) {
    ResizeAxis *stretch = &resize->stretches[resize->axes[i]];
    if (scale == 1 && stretch->start == 0 && stretch->end == 1 && !stretch->given_start)
        return TN_OK;
    if (!(length >= 0 && length <= MAX_RESIZED_LENGTH) ||
        (length > 0 && !op_assume_at_most(op, size_of(1), stretch->from)))
        return error_set(op->err, "the length of dimension %d is out of range", resize->axes[i]);
    stretch->scale = scale;
    stretch->to = size_of((int64_t)length);
    return TN_OK;
}

/* Its length is floor(from * scale), in f32. */
static tn_status scale_open_axis(Op *op, ResizeAxis *stretch, double scale) {
    bool is_whole = scale == floor(scale) && scale <= MAX_RESIZED_LENGTH;
    const TeExpr *length = by_number(op, op_size_as(op, DTYPE_F32, stretch->from), TE_MUL, scale);
    stretch->scale = scale;
    stretch->to = is_whole ? size_times(stretch->from, (int64_t)scale)
                           : closed_size(op->graph, te_cast(op->arena, DTYPE_I64, length));
    return size_is_valid(stretch->to)
               ? TN_OK
               : operand_size(op, te_cast(op->arena, DTYPE_I64, length), stretch->from, &stretch->to);
}

static tn_status set_scale(Op *op, Resize *resize, int i, double scale) {
    ResizeAxis *stretch = &resize->stretches[resize->axes[i]];
    if (!(scale > 0))
        return error_set(op->err, "its scales must be positive");
    if (!size_is_fixed(stretch->from))
        return scale_open_axis(op, stretch, scale);

    /* A crop does not shorten the result, in ONNX Runtime and in ONNX's own evaluator. */
    return set_length(op, resize, i, scale,
                      floor((double)(float)((double)size_value(stretch->from) * scale)));
}

/* Reads an input of `count` floats. */
static tn_status read_floats(Op *op, int input, const char *name, int count, Node **floats) {
    operands_expect(op, input, count);
    Node *node = op_input(op, input);
    if (!node || !dtype_info(node->type)->is_float || !size_is(sym_shape_elements(&node->shape), count))
        return error_set(op->err, "its %s must be %d floats", name, count);

    *floats = compose_widen(op, node);
    return TN_OK;
}

static const TeExpr *float_at(Op *op, const Node *floats, int index) {
    return te_cast(op->arena, DTYPE_F64, op_element(op, floats, index));
}

static tn_status require_source(Op *op, const ResizeAxis *stretch) {
    if (!op_assume_at_most(op, size_min(stretch->to, size_of(1)), stretch->from))
        return error_set(op->err, "it cannot resize an empty dimension");
    return TN_OK;
}

/* For a scale that only a run has. `length` is a float, and is rounded down. */
static tn_status give_scale(Op *op, ResizeAxis *stretch, const TeExpr *scale, const TeExpr *length) {
    TRY(operand_size(op, te_cast(op->arena, DTYPE_I64, length), stretch->from, &stretch->to));
    stretch->scale = (double)size_typical_extent(stretch->to) / (double)size_typical_extent(stretch->from);
    stretch->has_open_scale = true;
    stretch->given_scale = scale;
    return require_source(op, stretch);
}

/* The batch and the channels, which a list from a run has to name too. */
static bool is_before_image(const Op *op, int d) {
    return d < op->inputs[0]->shape.rank - 2;
}

static tn_status read_scales(Op *op, int input, Resize *resize) {
    Node *scales = NULL;
    TRY(read_floats(op, input, "scales", resize->count, &scales));
    for (int i = 0; i < resize->count; i++) {
        const TeExpr *scale = float_at(op, scales, i);
        ResizeAxis *stretch = &resize->stretches[resize->axes[i]];
        if (scale->op == TE_LITERAL) {
            TRY(set_scale(op, resize, i, scale->value.real));
            continue;
        }
        const TeExpr *length = te_cast(op->arena, DTYPE_F32, by_size(op, scale, TE_MUL, stretch->from));
        const TeExpr *is_valid = both(op, by_number(op, scale, TE_GT, 0), by_number(op, length, TE_GE, 0));
        TRY(give_scale(op, stretch, scale, operand_if(op, is_valid, length)));
        stretch->may_stay = is_before_image(op, resize->axes[i]);
    }
    return TN_OK;
}

static tn_status size_open_axis(Op *op, ResizeAxis *stretch, Size to) {
    Size factor;
    stretch->to = to;
    if (size_divide_exactly(to, stretch->from, &factor) && size_is_fixed(factor) && size_value(factor) > 0) {
        stretch->scale = (double)size_value(factor);
        return TN_OK;
    }
    stretch->scale = (double)size_typical_extent(to) / (double)size_typical_extent(stretch->from);
    stretch->has_open_scale = true;
    return require_source(op, stretch);
}

/* One scale for all the axes, where a length is open. */
static tn_status keep_open_ratio(Op *op, Policy policy, const Size sizes[], Resize *resize) {
    const TeExpr *scale = NULL;
    for (int i = 0; i < resize->count; i++) {
        Size from = resize->stretches[resize->axes[i]].from;
        if (!op_assume_at_most(op, size_of(1), from))
            return error_set(op->err, "it cannot keep the aspect ratio of an empty image");
        const TeExpr *own = by_size(op, op_size_as(op, DTYPE_F64, sizes[i]), TE_DIV, from);
        scale = scale ? expr_binary(op, scale, policy == POLICY_NOT_LARGER ? TE_MIN : TE_MAX, own) : own;
    }

    for (int i = 0; i < resize->count; i++) {
        ResizeAxis *stretch = &resize->stretches[resize->axes[i]];
        TRY(give_scale(op, stretch, scale,
                       by_number(op, by_size(op, scale, TE_MUL, stretch->from), TE_ADD, 0.5)));
    }
    return TN_OK;
}

static tn_status read_lengths(Op *op, Resize *resize, Size sizes[]) {
    Operands given;
    operands_expect(op, 3, resize->count);
    TRY(operands_read(op, "sizes", 3, &given));
    if (given.count != resize->count)
        return error_set(op->err, "its sizes must be %d integers", resize->count);

    for (int i = 0; i < resize->count; i++) {
        ResizeAxis *stretch = &resize->stretches[resize->axes[i]];
        if (!te_is_size(given.items[i], &sizes[i])) {
            TRY(operand_size(op, given.items[i], stretch->from, &sizes[i]));
            stretch->may_stay = is_before_image(op, resize->axes[i]);
        }
        if (!op_assume_at_most(op, size_of(0), sizes[i]))
            return error_set(op->err, "its sizes must not be negative");
    }
    return TN_OK;
}

static tn_status read_sizes(Op *op, Policy policy, Resize *resize) {
    Size sizes[SHAPE_MAX_RANK] = {0};
    TRY(read_lengths(op, resize, sizes));

    double scales[SHAPE_MAX_RANK] = {0}, min = INFINITY, max = 0;
    for (int i = 0; i < resize->count; i++) {
        ResizeAxis *stretch = &resize->stretches[resize->axes[i]];
        if (!size_is_fixed(stretch->from) || !size_is_fixed(sizes[i])) {
            if (policy != POLICY_STRETCH)
                return keep_open_ratio(op, policy, sizes, resize);
            TRY(size_open_axis(op, stretch, sizes[i]));
            continue;
        }
        int64_t from = size_value(stretch->from), to = size_value(sizes[i]);
        scales[i] = to == from ? 1 : from ? (double)to / (double)from : (double)INFINITY;
        min = fmin(min, scales[i]);
        max = fmax(max, scales[i]);
    }

    for (int i = 0; i < resize->count; i++) {
        double scale = policy == POLICY_STRETCH ? scales[i] : policy == POLICY_NOT_LARGER ? min : max;
        const ResizeAxis *stretch = &resize->stretches[resize->axes[i]];
        if (size_is_fixed(stretch->from) && size_is_fixed(sizes[i]))
            TRY(set_length(op, resize, i, scale, round(scale * (double)size_value(stretch->from))));
    }
    return TN_OK;
}

static tn_status read_method(Op *op, ResizeMethod *method) {
    int mode = 0, mapping = 0, rounding = 0;
    TRY(op_choice(op, "mode", MODES, &mode));
    TRY(op_choice(op, "coordinate_transformation_mode", MAPPINGS, &mapping));
    TRY(op_choice(op, "nearest_mode", ROUNDINGS, &rounding));
    *method = (ResizeMethod){
        .interpolation = (Interpolation)mode,
        .mapping = (CoordinateTransform)mapping,
        .rounding = (Rounding)rounding,
        .cubic_slope = op_float(op, "cubic_coeff_a", -0.75F),
        .antialiases = op_int(op, "antialias", 0),
        .excludes_outside = op_int(op, "exclude_outside", 0),
    };
    return TN_OK;
}

static tn_status read_axes(Op *op, Resize *resize) {
    Integers axes = op_ints(op, "axes");
    int rank = resize->count;
    uint32_t set = 0;
    TRY(op_axis_set(op, axes, rank, &set));
    resize->count = axes.count ? (int)axes.count : rank;
    for (int i = 0; i < axes.count; i++)
        TRY(op_axis(op, axes.items[i], rank, &resize->axes[i]));

    if (resize->method.mapping != MAP_CROP)
        return TN_OK;
    Node *region = NULL;
    const TeExpr *is_finite = always(op);
    TRY(read_floats(op, 1, "roi", 2 * resize->count, &region));
    for (int i = 0; i < resize->count; i++) {
        ResizeAxis *stretch = &resize->stretches[resize->axes[i]];
        const TeExpr *start = float_at(op, region, i), *end = float_at(op, region, resize->count + i);
        is_finite = both(op, is_finite,
                         by_number(op, plus(op, minus(op, start, start), minus(op, end, end)), TE_EQ, 0));
        if (start->op == TE_LITERAL && end->op == TE_LITERAL) {
            stretch->start = start->value.real;
            stretch->end = end->value.real;
        } else {
            stretch->given_start = start;
            stretch->given_end = end;
            stretch->may_stay = is_before_image(op, resize->axes[i]);
        }
    }
    return operand_require(op, is_finite, "its roi must be finite");
}

/* The axes that shrink most go first, so that the later ones have least to do. Integers are rounded. */
static tn_status interpolate(Op *op, Resize *resize, Node **x) {
    DType type = (*x)->type;
    const DTypeInfo *info = dtype_info(type);
    if (type == DTYPE_BOOL)
        return error_set(op->err, "bool can only be resized in mode \"nearest\"");

    resize->method.is_double = type == DTYPE_F64 || (!info->is_float && info->bytes > 2);
    *x = op_cast(op, *x, resize->method.is_double ? DTYPE_F64 : DTYPE_F32);
    const ResizeAxis *stretches = resize->stretches;
    for (uint32_t done = 0;;) {
        int next = -1;
        for (int d = 0; d < (*x)->shape.rank; d++)
            if (!(done >> d & 1) && is_changed(&stretches[d]) &&
                (next < 0 || stretches[d].scale <= stretches[next].scale))
                next = d;
        if (next < 0)
            break;
        TRY(resample_filter(op, &resize->method, &stretches[next], next, x));
        done |= 1U << next;
    }

    if (!info->is_float)
        *x = op_map(op, &(*x)->shape, te_unary(op->arena, TE_ROUND, op_load(op, *x)));
    *x = op_cast(op, *x, type);
    return TN_OK;
}

/* Whether an element of the result lies inside the data. Those that do are a run along each axis. */
static const TeExpr *is_inside_data(Op *op, const Resize *resize, int rank) {
    const TeExpr *inside = always(op);
    for (int d = 0; resize->method.mapping == MAP_CROP && d < rank; d++) {
        const ResizeAxis *stretch = &resize->stretches[d];
        if (!is_changed(stretch))
            continue;
        if (!resample_is_fixed(stretch)) {
            inside = both(op, inside, resample_open_is_inside(op, &resize->method, stretch, d));
            continue;
        }
        int64_t begin = size_value(stretch->to), end = 0;
        for (int64_t i = 0; i < size_value(stretch->to); i++) {
            double position = resample_position(&resize->method, stretch, i);
            if (position >= 0 && position <= (double)(size_value(stretch->from) - 1)) {
                begin = MIN(begin, i);
                end = i + 1;
            }
        }
        inside = op_within(op, inside, d, stretch->to, size_of(begin), size_of(end));
    }
    return inside;
}

static tn_status compute(Op *op, Resize *resize, double outside) {
    Node *x = op->inputs[0];
    SymShape shape = x->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = resize->stretches[d].to;
    TRY(op_check_shape(op, &shape));

    const TeExpr *body = te_number(op->arena, x->type, outside), *at[SHAPE_MAX_RANK];
    if (!sym_shape_is_empty(&shape)) {
        bool is_nearest = resize->method.interpolation == INTERPOLATE_NEAREST;
        if (!is_nearest)
            TRY(interpolate(op, resize, &x));
        access_axes(op->graph, shape.rank, at);
        for (int d = 0; is_nearest && d < shape.rank; d++)
            if (is_changed(&resize->stretches[d]))
                at[d] = resample_nearest(op, &resize->method, &resize->stretches[d], d);
        body =
            te_select(op->arena, is_inside_data(op, resize, shape.rank), access_at(op->graph, x, at), body);
    }
    op->outputs[0] = op_map(op, &shape, body);
    return TN_OK;
}

/* Also Resize in opset 10. */
static tn_status build_upsample(Op *op) {
    Resize resize = resize_start(&op->inputs[0]->shape);
    int mode = 0;
    TRY(op_choice(op, "mode", (const char *const[]){"nearest", "linear", "bilinear", NULL}, &mode));
    resize.method = (ResizeMethod){.interpolation = mode ? INTERPOLATE_LINEAR : INTERPOLATE_NEAREST,
                                   .mapping = MAP_ASYMMETRIC,
                                   .rounding = ROUND_BY_SCALE};

    if (op->input_count > (op->file->opset < 9 ? 1 : 2))
        return error_set(op->err, "it has too many inputs for its opset");
    if (op->file->opset >= 9) {
        TRY(read_scales(op, 1, &resize));
    } else if (op->file->opset >= 7 || resize.count != 4) {
        const Onnx__Attribute *scales = op_attribute(op, "scales", ATTRIBUTE_FLOATS);
        if (!scales || scales->n_floats != (size_t)resize.count)
            return error_set(op->err, "its scales must be %d floats", resize.count);
        for (int d = 0; d < resize.count; d++)
            TRY(set_scale(op, &resize, d, scales->floats[d]));
    } else {
        TRY(set_scale(op, &resize, 2, op_float(op, "height_scale", 0)));
        TRY(set_scale(op, &resize, 3, op_float(op, "width_scale", 0)));
    }
    return compute(op, &resize, 0);
}

static bool is_given(const Op *op, int input) {
    return op_input(op, input) && !sym_shape_is_empty(&op->inputs[input]->shape);
}

static tn_status build_resize(Op *op) {
    if (op->file->opset < 11)
        return build_upsample(op);
    Resize resize = resize_start(&op->inputs[0]->shape);
    int policy = 0;
    TRY(read_method(op, &resize.method));
    TRY(op_choice(op, "keep_aspect_ratio_policy", POLICIES, &policy));
    TRY(read_axes(op, &resize));
    if (is_given(op, 2) == is_given(op, 3))
        return error_set(op->err, "it needs either scales or sizes");
    TRY(is_given(op, 2) ? read_scales(op, 2, &resize) : read_sizes(op, (Policy)policy, &resize));
    return compute(op, &resize, op_float(op, "extrapolation_value", 0));
}

const Operator RESIZE_OPERATORS[] = {
    {"Resize", 1, 4, TE_TAKES_ANY, 1, .build = build_resize},
    {"Upsample", 1, 2, TE_TAKES_ANY, 1, .build = build_upsample},
    {0},
};
