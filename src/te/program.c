#include "te/program.h"

#include "te/scaled_sum.h"
#include "te/small_weights.h"

#include <string.h>

TeProgram *te_program_new(Arena *arena) {
    TeProgram *program = ARENA_NEW(arena, TeProgram, 1);
    program->arena = arena;
    return program;
}

int te_program_add(TeProgram *program, const TeTensor *tensor) {
    if (program->count == program->capacity) {
        program->capacity = MAX(4, 2 * program->capacity);
        TeTensor *grown = ARENA_NEW(program->arena, TeTensor, program->capacity);
        for (int t = 0; t < program->count; t++)
            grown[t] = program->tensors[t];
        program->tensors = grown;
    }
    program->tensors[program->count] = *tensor;
    return program->count++;
}

int te_program_find(const TeProgram *program, const char *name) {
    for (int t = 0; t < program->count; t++)
        if (strcmp(program->tensors[t].name, name) == 0)
            return t;
    return -1;
}

Size te_row_length(const SymShape *shape) {
    return shape->rank ? shape->dims[shape->rank - 1] : size_of(1);
}

Size te_span(const TeTensor *tensor) {
    if (!tensor->pitch)
        return sym_shape_elements(&tensor->shape);
    SymShape wide = tensor->shape;
    wide.dims[wide.rank - 1] = size_of(tensor->pitch);
    Size gap = size_sub(size_of(tensor->pitch), te_row_length(&tensor->shape));
    return size_max(size_sub(sym_shape_elements(&wide), gap), size_of(0));
}

void te_strides(const TeTensor *tensor, int64_t strides[SHAPE_MAX_RANK]) {
    Shape wide = sym_shape_value(&tensor->shape);
    if (tensor->pitch)
        wide.dims[wide.rank - 1] = tensor->pitch;
    shape_strides(&wide, strides);
}

int64_t te_place(const TeTensor *tensor, int64_t position) {
    if (!tensor->pitch)
        return position;
    int64_t length = size_value(te_row_length(&tensor->shape));
    return position / length * tensor->pitch + position % length;
}

int64_t te_fixed_elements(const TeTensor *tensor) {
    return size_value(sym_shape_elements(&tensor->shape));
}

size_t te_fixed_bytes(const TeTensor *tensor) {
    return (size_t)te_fixed_elements(tensor) * (size_t)dtype_info(tensor->type)->bytes;
}

int64_t te_typical_extent(const TeTensor *stage, int axis) {
    return size_typical_extent(te_axis_size(stage, axis));
}

uint32_t te_open_axes(const TeTensor *stage) {
    uint32_t axes = 0;
    for (int axis = 0; axis < te_axis_count(stage); axis++)
        axes |= (uint32_t)!size_is_fixed(te_axis_size(stage, axis)) << axis;
    return axes;
}

bool te_is_open(const TeTensor *tensor) {
    return te_open_axes(tensor) || (tensor->kind == TE_STAGE && tensor->body->has_size);
}

const char *te_axis_name(const TeTensor *stage, int axis) {
    static const char *const SPATIAL[SHAPE_MAX_RANK] = {"i0", "i1", "i2", "i3", "i4",  "i5",
                                                        "i6", "i7", "i8", "i9", "i10", "i11"};
    static const char *const REDUCED[TE_MAX_AXES] = {"r0",  "r1",  "r2",  "r3",  "r4",  "r5",  "r6",  "r7",
                                                     "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
                                                     "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23"};
    if (stage->axis_names[axis])
        return stage->axis_names[axis];
    return axis < stage->shape.rank ? SPATIAL[axis] : REDUCED[axis - stage->shape.rank];
}

double te_stage_points(const TeTensor *stage) {
    double points = 1;
    for (int axis = 0; axis < te_axis_count(stage); axis++)
        points *= (double)te_typical_extent(stage, axis);
    return points;
}

double te_reduction_length(const TeTensor *stage) {
    double length = 1;
    for (int r = 0; r < stage->reduce_count; r++)
        length *= (double)size_typical_extent(stage->reduce_extents[r]);
    return length;
}

bool te_is_argument(const TeTensor *tensor) {
    return tensor->kind == TE_INPUT || tensor->kind == TE_CONST || tensor->is_output;
}

int te_arguments(const TeProgram *program, int tensors[TE_MAX_TENSORS]) {
    int count = 0;
    for (int t = 0; t < program->count; t++)
        if (te_is_argument(&program->tensors[t]))
            tensors[count++] = t;
    return count;
}

static bool loads_only(const TeExpr *expr, const bool allowed[]) {
    for (int i = 0; expr->has_load && i < expr->count; i++)
        if (!loads_only(expr->args[i], allowed))
            return false;
    return expr->op != TE_LOAD || allowed[expr->index];
}

void te_find_constants(const TeProgram *program, bool constants[TE_MAX_TENSORS]) {
    for (int t = 0; t < program->count; t++) {
        const TeTensor *tensor = &program->tensors[t];
        constants[t] = tensor->kind != TE_INPUT && !tensor->is_output && !tensor->is_in_place &&
                       !te_is_open(tensor) &&
                       (tensor->kind != TE_STAGE || loads_only(tensor->body, constants));
    }
}

bool te_has_cold_input(const TeProgram *program) {
    for (int t = 0; t < program->count; t++)
        if (program->tensors[t].is_cold)
            return true;
    return false;
}

bool te_loads_only_in_place(const TeProgram *program, const TeExpr *expr) {
    bool in_place[TE_MAX_TENSORS];
    for (int t = 0; t < program->count; t++)
        in_place[t] = program->tensors[t].is_in_place;
    return expr->has_load && loads_only(expr, in_place);
}

/* (field - zero) * scale. */
static bool is_unpacked_weight(const TeExpr *expr) {
    while (expr->op == TE_MUL || expr->op == TE_SUB || expr->op == TE_CAST)
        expr = expr->args[0];
    return te_find_bit_field(expr, &(BitField){0});
}

static int count_operations(const TeExpr *expr) {
    if (!expr->has_load || expr->op == TE_LOAD)
        return 0;
    if (te_clamped_weight(expr))
        return count_operations(te_clamped_weight(expr));

    if (expr->type == DTYPE_F32 && is_unpacked_weight(expr))
        return 0;

    int operations = expr->op != TE_SELECT && expr->op != TE_CAST && expr->op != TE_BITCAST;
    for (int i = 0; i < expr->count; i++)
        operations += count_operations(expr->args[i]);
    return operations;
}

double te_stage_flops(const TeTensor *stage) {
    ScaledSum sum;
    bool is_scaled = te_find_scaled_sum(stage, stage->body, &sum);
    return te_stage_points(stage) *
           ((is_scaled ? 1 : count_operations(stage->body)) + (stage->reduce_count > 0));
}

double te_flops(const TeProgram *program) {
    double flops = 0;
    for (int t = 0; t < program->count; t++)
        if (program->tensors[t].kind == TE_STAGE)
            flops += te_stage_flops(&program->tensors[t]);
    return flops;
}

double te_argument_bytes(const TeProgram *program) {
    double bytes = 0;
    for (int t = 0; t < program->count; t++)
        if (te_is_argument(&program->tensors[t]))
            bytes += sym_shape_typical_elements(&program->tensors[t].shape) *
                     dtype_info(program->tensors[t].type)->bytes;
    return bytes;
}
