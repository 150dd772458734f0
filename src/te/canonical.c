/* Two steps alternate until nothing changes: ordering the tensors that the outputs need, and removing axes of
 * extent 1, which can fold a select and so leave a tensor unused. */
#include "te/canonical.h"

#include "te/symbols.h"
#include "te/text.h"

#include <string.h>

enum { KEY_DIGITS = 32 };

/* How a copy of an expression differs from the original. */
typedef struct {
    Arena *arena;
    const int *tensors;        /* the new index of each tensor; null keeps them */
    const uint32_t *dropped;   /* by tensor, a bit for each dimension that goes; null keeps them */
    const TeExpr *const *axes; /* what replaces each axis; null keeps them */
} Renaming;

static const TeExpr *copy_expr(const Renaming *renaming, const TeExpr *expr) {
    Arena *arena = renaming->arena;
    const TeExpr *args[SHAPE_MAX_RANK] = {NULL};
    uint32_t dropped = expr->op == TE_LOAD && renaming->dropped ? renaming->dropped[expr->index] : 0;
    int count = 0;
    for (int i = 0; i < expr->count; i++)
        if (!(dropped >> i & 1))
            args[count++] = copy_expr(renaming, expr->args[i]);
    switch (expr->op) {
    case TE_LITERAL: return te_literal(arena, expr->type, expr->value);
    case TE_SIZE: return te_size(arena, expr->open);
    case TE_AXIS: return renaming->axes ? renaming->axes[expr->index] : te_axis(arena, expr->index);
    case TE_LOAD:
        return te_load(arena, renaming->tensors ? renaming->tensors[expr->index] : expr->index, expr->type,
                       count, args);
    default: return te_with_arguments(arena, expr, args);
    }
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

/* Not by its symbols, whose names are not canonical yet. */
static uint64_t hash_size(Size size) {
    return size_is_fixed(size) ? (uint64_t)size_value(size) : UINT64_MAX;
}

/* By names and not by enumerators, so that a new operation or type moves no key. */
static uint64_t hash_expr(const TeExpr *expr, const uint64_t tensor_hashes[]) {
    uint64_t hash = mix(g_str_hash(te_op_info(expr->op)->name), g_str_hash(dtype_info(expr->type)->name));
    hash = mix(hash, expr->op == TE_LOAD ? tensor_hashes[expr->index] : (uint64_t)expr->index);
    hash = mix(mix(hash, (uint64_t)expr->value.integer), expr->axes);
    for (int i = 0; i < expr->count; i++)
        hash = mix(hash, hash_expr(expr->args[i], tensor_hashes));
    return hash;
}

static uint64_t hash_tensor(const TeTensor *tensor, const uint64_t tensor_hashes[]) {
    uint64_t hash = mix(g_str_hash(dtype_info(tensor->type)->name), tensor->kind == TE_INPUT);
    for (int axis = 0; axis < te_axis_count(tensor); axis++)
        hash = mix(hash, hash_size(te_axis_size(tensor, axis)));
    if (tensor->pitch)
        hash = mix(hash, (uint64_t)tensor->pitch);
    if (tensor->reduce_count > 0)
        hash = mix(mix(hash, (uint64_t)tensor->reduce_count), g_str_hash(te_op_info(tensor->reducer)->name));
    for (int64_t i = 0; tensor->kind == TE_TABLE && i < te_fixed_elements(tensor); i++)
        hash = mix(hash, (uint64_t)dtype_load(tensor->type, tensor->table, i).integer);
    return tensor->kind == TE_STAGE ? mix(hash, hash_expr(tensor->body, tensor_hashes)) : hash;
}

uint64_t te_structure_hash(const TeProgram *program) {
    uint64_t hashes[TE_MAX_TENSORS], hash = 0;
    for (int t = 0; t < program->count; t++) {
        hashes[t] = hash_tensor(&program->tensors[t], hashes);
        hash = mix(hash, hashes[t]);
    }
    return hash;
}

typedef struct {
    const TeProgram *from;
    TeProgram *to;
    int *positions; /* in `to`, of each tensor of `from`; -1 until it is placed */
} TensorOrdering;

static void place(TensorOrdering *walk, int tensor);

static void place_operands(TensorOrdering *walk, const TeExpr *expr) {
    if (expr->op == TE_LOAD)
        place(walk, expr->index);
    for (int i = 0; i < expr->count && expr->has_load; i++)
        place_operands(walk, expr->args[i]);
}

static void place(TensorOrdering *walk, int tensor) {
    if (walk->positions[tensor] >= 0)
        return;
    Arena *arena = walk->to->arena;
    TeTensor copy = walk->from->tensors[tensor];
    if (copy.kind == TE_STAGE) {
        place_operands(walk, copy.body);
        copy.body = copy_expr(&(Renaming){.arena = arena, .tensors = walk->positions}, copy.body);
    } else if (copy.kind == TE_TABLE) {
        copy.table = arena_copy(arena, copy.table, te_fixed_bytes(&copy));
    }
    memset(copy.axis_names, 0, sizeof copy.axis_names);
    copy.name = arena_printf(arena, "t%d", walk->to->count);
    walk->positions[tensor] = te_program_add(walk->to, &copy);
}

/* Outputs are walked in the order of their structural hashes. Updates `sources`, which is by tensor. */
static TeProgram *ordered_copy(Arena *arena, const TeProgram *program, int sources[]) {
    g_autofree uint64_t *hashes = g_new0(uint64_t, program->count);
    g_autofree int *positions = g_new(int, program->count);
    for (int t = 0; t < program->count; t++) {
        hashes[t] = hash_tensor(&program->tensors[t], hashes);
        positions[t] = -1;
    }

    TensorOrdering walk = {program, te_program_new(arena), positions};
    for (;;) {
        int next = -1;
        for (int t = 0; t < program->count; t++)
            if (program->tensors[t].is_output && positions[t] < 0 && (next < 0 || hashes[t] < hashes[next]))
                next = t;
        if (next < 0)
            break;
        place(&walk, next);
    }

    g_autofree int *before = g_memdup2(sources, (size_t)program->count * sizeof(int));
    for (int t = 0; t < program->count; t++)
        if (positions[t] >= 0)
            sources[positions[t]] = before[t];
    return walk.to;
}

/* A dimension that is indexed by data stays, since that index is still to be checked. */
static void keep_checked_dimensions(const TeExpr *expr, uint32_t dropped[]) {
    for (int i = 0; i < expr->count; i++) {
        if (!expr->args[i]->has_load)
            continue;
        if (expr->op == TE_LOAD)
            dropped[expr->index] &= ~(1U << i);
        keep_checked_dimensions(expr->args[i], dropped);
    }
}

static void drop_axes(Arena *arena, TeTensor *tensor, uint32_t own, const uint32_t dropped[]) {
    const TeTensor before = *tensor;
    const TeExpr *axes[TE_MAX_AXES];
    tensor->shape = (SymShape){0};
    tensor->reduce_count = 0;
    for (int axis = 0; axis < te_axis_count(&before); axis++) {
        bool goes = own >> axis & 1;
        axes[axis] = goes ? te_index(arena, 0) : te_axis(arena, te_axis_count(tensor));
        if (!goes && axis < before.shape.rank)
            tensor->shape.dims[tensor->shape.rank++] = te_axis_size(&before, axis);
        else if (!goes)
            tensor->reduce_extents[tensor->reduce_count++] = te_axis_size(&before, axis);
    }
    if (tensor->kind == TE_STAGE)
        tensor->body = copy_expr(&(Renaming){.arena = arena, .dropped = dropped, .axes = axes}, tensor->body);
}

/* Returns whether there were any. */
static bool remove_unit_axes(TeProgram *program) {
    g_autofree uint32_t *dropped = g_new0(uint32_t, program->count);
    for (int t = 0; t < program->count; t++) {
        const TeTensor *tensor = &program->tensors[t];
        for (int axis = 0; axis < te_axis_count(tensor); axis++)
            dropped[t] |= (uint32_t)size_is(te_axis_size(tensor, axis), 1) << axis;
        /* A pitch would come to mean the rows of another dimension. */
        if (tensor->pitch && tensor->shape.rank > 0)
            dropped[t] &= ~(1U << (tensor->shape.rank - 1));
        if (tensor->kind == TE_STAGE)
            keep_checked_dimensions(tensor->body, dropped);
    }
    bool found = false;
    for (int t = 0; t < program->count; t++)
        found |= dropped[t] != 0;
    for (int t = 0; found && t < program->count; t++)
        drop_axes(program->arena, &program->tensors[t], dropped[t], dropped);
    return found;
}

/* Names the symbols n0, n1... in the order of their first use, and forgets their ranges. */
static TeProgram *rename_symbols(Arena *arena, const TeProgram *program, TeSymbols *before) {
    TeSymbols after = *before = te_symbols_in_order_of_use(program);
    for (int s = 0; s < before->count; s++)
        after.items[s] = size_named(arena_printf(arena, "n%d", s), size_typical(before->items[s]));
    return te_program_substitute(arena, program, before, after.items);
}

TeProgram *te_canonical(Arena *arena, const TeProgram *program, TeOrigins *sources) {
    g_autoptr(Arena) drafts = arena_new();
    int *origins = ARENA_NEW(drafts, int, program->count);
    for (int t = 0; t < program->count; t++)
        origins[t] = t;
    TeProgram *draft = ordered_copy(drafts, program, origins);
    while (remove_unit_axes(draft))
        draft = ordered_copy(drafts, draft, origins);

    TeSymbols symbols;
    TeProgram *result = ordered_copy(arena, rename_symbols(drafts, draft, &symbols), origins);
    for (int t = 0; sources && t < MIN(result->count, TE_MAX_TENSORS); t++)
        sources->tensors[t] = origins[t];
    if (sources)
        sources->symbols = symbols;
    return result;
}

const char *te_key(Arena *arena, const TeProgram *program) {
    g_autoptr(Arena) scratch = arena_new();
    const char *text = te_print(scratch, te_canonical(scratch, program, NULL));
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    return arena_printf(arena, "%.*s", KEY_DIGITS, digest);
}
