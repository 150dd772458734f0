#include "te/program.h"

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

int64_t te_row_length(const Shape *shape) {
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

void te_strides(const TeTensor *tensor, int64_t strides[SHAPE_MAX_RANK]) {
    Shape wide = tensor->shape;
    if (tensor->pitch)
        wide.dims[wide.rank - 1] = tensor->pitch;
    shape_strides(&wide, strides);
}

int64_t te_span(const TeTensor *tensor) {
    return te_place(tensor, shape_elements(&tensor->shape) - 1) + 1;
}

int64_t te_place(const TeTensor *tensor, int64_t position) {
    if (!tensor->pitch)
        return position;
    int64_t length = te_row_length(&tensor->shape);
    return position / length * tensor->pitch + position % length;
}

int te_axis_count(const TeTensor *stage) {
    return stage->shape.rank + stage->reduce_count;
}

int64_t te_axis_extent(const TeTensor *stage, int axis) {
    int rank = stage->shape.rank;
    return axis < rank ? stage->shape.dims[axis] : stage->reduce_extents[axis - rank];
}

const char *te_axis_name(const TeTensor *stage, int axis) {
    static const char *const SPATIAL[SHAPE_MAX_RANK] = {"i0", "i1", "i2", "i3", "i4", "i5", "i6", "i7"};
    static const char *const REDUCED[TE_MAX_AXES] = {"r0", "r1", "r2",  "r3",  "r4",  "r5",  "r6",  "r7",
                                                     "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"};
    if (stage->axis_names[axis])
        return stage->axis_names[axis];
    return axis < stage->shape.rank ? SPATIAL[axis] : REDUCED[axis - stage->shape.rank];
}

double te_stage_points(const TeTensor *stage) {
    double points = 1;
    for (int axis = 0; axis < te_axis_count(stage); axis++)
        points *= (double)te_axis_extent(stage, axis);
    return points;
}

double te_reduction_length(const TeTensor *stage) {
    return stage->kind == TE_STAGE ? te_stage_points(stage) / (double)shape_elements(&stage->shape) : 1;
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
        constants[t] = tensor->kind != TE_INPUT && !tensor->is_output &&
                       (tensor->kind != TE_STAGE || loads_only(tensor->body, constants));
    }
}

static int count_operations(const TeExpr *expr) {
    if (!expr->has_load || expr->op == TE_LOAD)
        return 0;
    int operations = expr->op != TE_SELECT && expr->op != TE_CAST && expr->op != TE_BITCAST;
    for (int i = 0; i < expr->count; i++)
        operations += count_operations(expr->args[i]);
    return operations;
}

double te_stage_flops(const TeTensor *stage) {
    return te_stage_points(stage) * (count_operations(stage->body) + (stage->reduce_count > 0));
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
            bytes += (double)shape_bytes(&program->tensors[t].shape, program->tensors[t].type);
    return bytes;
}
