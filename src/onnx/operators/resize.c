/* Nearest-neighbour resizing. Where each element comes from is worked out here, axis by axis. */
#include "onnx/operator.h"

#include <math.h>

/* Of one resized axis; its table of sources is filled at compile time. */
enum { MOST_RESIZED_LENGTH = 1 << 24 };

typedef enum { HALF_PIXEL, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC } Mapping;
static const char *const MAPPINGS[] = {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric",
                                       NULL};

typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL } Rounding;
static const char *const ROUNDINGS[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};

static const char *const MODES[] = {"nearest", NULL};

typedef struct {
    int mapping, rounding;
    int64_t from, to;
    float scale;
} Axis;

/* The first choice is the default. */
static tn_status read_choice(Op *op, const char *name, const char *const choices[], int *choice) {
    const char *given = op_string(op, name, choices[0]);
    for (*choice = 0; choices[*choice]; (*choice)++)
        if (g_str_equal(choices[*choice], given))
            return TN_OK;
    return error_set(op->err, "%s \"%s\" is not supported", name, given);
}

/* In single precision, as in ONNX Runtime, since that decides ties. */
static int64_t source_of(const Axis *axis, int64_t position) {
    float at = (float)position, x = (at + 0.5F) / axis->scale - 0.5F;
    if (axis->mapping == ASYMMETRIC)
        x = at / axis->scale;
    else if (axis->mapping != HALF_PIXEL && axis->to == 1)
        x = 0;
    else if (axis->mapping == ALIGN_CORNERS)
        x = at * (float)(axis->from - 1) / (float)(axis->to - 1);
    const float rounded[] = {[PREFER_FLOOR] = ceilf(x - 0.5F), floorf(x + 0.5F), floorf(x), ceilf(x)};
    return (int64_t)CLAMP((double)rounded[axis->rounding], 0, (double)(axis->from - 1));
}

/* Plain repetition is a division; anything else is looked up. */
static const TeExpr *source_index(Op *op, const Axis *axis, int d) {
    int64_t *sources = g_new(int64_t, axis->to), repeats = MAX(axis->to / axis->from, 1);
    g_autoptr(GBytes) table = g_bytes_new_take(sources, (size_t)axis->to * sizeof *sources);
    bool is_regular = true;
    for (int64_t i = 0; i < axis->to; i++) {
        sources[i] = source_of(axis, i);
        is_regular &= sources[i] == i / repeats;
    }
    const TeExpr *position = te_axis(op->arena, d);
    if (is_regular)
        return te_binary(op->arena, TE_DIV, position, te_index(op->arena, repeats));
    Node *lookup = graph_constant(op->graph, DTYPE_I64, &(Shape){1, {axis->to}}, g_bytes_ref(table));
    return access_at(op->graph, lookup, &position);
}

static tn_status read_modes(Op *op, Axis *axis) {
    int mode = 0;
    if (op->file->opset < 11)
        return error_set(op->err, "it is supported from opset 11 on");
    op_float(op, "cubic_coeff_a", 0); /* these only concern modes that are refused */
    op_float(op, "extrapolation_value", 0);
    op_int(op, "exclude_outside", 0);
    op_int(op, "antialias", 0);
    TRY(read_choice(op, "keep_aspect_ratio_policy", (const char *const[]){"stretch", NULL}, &mode));
    TRY(read_choice(op, "mode", MODES, &mode));
    TRY(read_choice(op, "coordinate_transformation_mode", MAPPINGS, &axis->mapping));
    return read_choice(op, "nearest_mode", ROUNDINGS, &axis->rounding);
}

static tn_status build_resize(Op *op) {
    const Node *x = op->inputs[0], *scales = op_input(op, 2);
    Shape shape = x->shape;
    Axis axis = {0};
    Integers sizes;
    TRY(read_modes(op, &axis));
    TRY(op_require_constant(op, 2));
    TRY(op_list(op, "sizes", 3, &sizes));
    bool has_sizes = sizes.count == shape.rank;
    if (!has_sizes && (!scales || scales->type != DTYPE_F32 || shape_elements(&scales->shape) != shape.rank))
        return error_set(op->err, "it needs a scale or a size for each axis");
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape.rank; d++) {
        axis.from = shape.dims[d];
        axis.scale = has_sizes ? (float)sizes.items[d] / (float)MAX(axis.from, 1)
                               : (float)node_element(scales, d).real;
        double length = has_sizes ? (double)sizes.items[d] : floorf((float)axis.from * axis.scale);
        if (axis.from == 0 || !(length >= 1 && length <= MOST_RESIZED_LENGTH))
            return error_set(op->err, "the length of dimension %d is out of range", d);
        shape.dims[d] = axis.to = (int64_t)length;
        indices[d] = source_index(op, &axis, d);
    }
    return op_compute(op, &shape, (Stage){.body = access_at(op->graph, x, indices)}, &op->outputs[0]);
}

const Operator RESIZE_OPERATORS[] = {
    {"Resize", 1, 4, TE_TAKES_ANY, 1, .build = build_resize},
    {0},
};
