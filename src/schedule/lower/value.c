/* Expressions as IR, at one point of a tile. A value that is the same in every lane stays a scalar. */
#include "schedule/lower/lowering.h"

#include <stdlib.h>

typedef struct {
    Lowering *lowering;
    const Cursor *cursor;
    const IrValue *members;
    Affine coordinates[TE_MAX_AXES];
} TilePoint;

/* `guard` holds where the value will be used. */
static IrValue lower_guarded(const TilePoint *point, const TeExpr *expr, IrValue guard);

static IrValue is_below(IrBuilder *ir, IrValue index, Size extent) {
    return ir_binary(ir, TE_LT, ir_cast(ir, DTYPE_U64, index), ir_cast(ir, DTYPE_U64, ir_size(ir, extent)));
}

/* An index with no affine form. One that was loaded is checked, and made harmless if it is out of range. */
static IrValue lower_general_index(const TilePoint *point, const TeExpr *index, Size extent, IrValue guard) {
    IrBuilder *ir = point->lowering->ir;
    IrValue value = lower_guarded(point, index, guard);
    if (!index->has_load)
        return value;
    IrValue is_inside = is_below(ir, value, extent);
    IrValue matters = ir_binary(ir, TE_AND, guard, lower_active_lanes(point->lowering, point->cursor));
    IrValue fails = ir_binary(ir, TE_AND, matters, ir_unary(ir, TE_NOT, is_inside));
    if (!ir_is_constant(ir, fails, false))
        ir_fail(ir, fails);
    return ir_select(ir, is_inside, value, ir_index(ir, 0));
}

typedef struct {
    Affine element;
    IrValue extra;       /* added to it, or IR_NONE */
    bool is_irregular;   /* an index has no affine form */
    bool is_always_held; /* each index is proved to be inside what the storage holds, guards aside */
    IrValue is_stored;   /* if it was asked for */
    int terms;           /* as in an IrAddress */
} Location;

/* Whether the index, which counts from the stored region's origin, is inside that region. */
static IrValue test_bounds(const TilePoint *point, Affine index, IrValue general, Size extent) {
    Lowering *lowering = point->lowering;
    if (general != IR_NONE)
        return is_below(
            lowering->ir,
            ir_binary(lowering->ir, TE_ADD, general, lower_affine(lowering, point->cursor, index)), extent);
    Affine room =
        affine_add(lowering->symbols, affine_offset(affine_extent(lowering->symbols, extent), -1), index, -1);
    IrValue from_start = lower_test(lowering, point->cursor, index);
    return ir_binary(lowering->ir, TE_AND, from_start, lower_test(lowering, point->cursor, room));
}

static bool is_proved_inside(const TilePoint *point, Affine index, Size extent) {
    Lowering *lowering = point->lowering;
    Affine room =
        affine_add(lowering->symbols, affine_offset(affine_extent(lowering->symbols, extent), -1), index, -1);
    return cursor_proves(lowering, point->cursor, index) && cursor_proves(lowering, point->cursor, room);
}

static Location locate(const TilePoint *point, const TeExpr *load, IrValue guard, bool tests_bounds) {
    Lowering *lowering = point->lowering;
    IrBuilder *ir = lowering->ir;
    const StoredRegion *stored = lowering->tree->tensors[load->index].stored;
    bool wants_proof = !size_is_fixed(stored->elements) && !ir_is_constant(ir, guard, true);
    Location location = {affine_constant(0), IR_NONE, false, wants_proof, ir_truth(ir, true), 1};
    for (int d = 0; d < load->count; d++) {
        Affine index = affine_constant(0);
        IrValue general = IR_NONE;
        if (!affine_from_expr(lowering->symbols, load->args[d], point->coordinates, &index) ||
            (!affine_is_open(index, -1) && !affine_can_scale(index, size_typical(stored->strides[d])))) {
            index = affine_constant(0);
            general = lower_general_index(point, load->args[d],
                                          lowering->tree->program->tensors[load->index].shape.dims[d], guard);
            IrValue part = ir_binary(ir, TE_MUL, general, ir_size(ir, stored->strides[d]));
            location.extra = location.extra == IR_NONE ? part : ir_binary(ir, TE_ADD, location.extra, part);
            location.is_irregular = true;
        }
        index = affine_add(lowering->symbols, index, stored->origin[d], -1);
        lower_add_stride(lowering, point->cursor, index, stored->strides[d], &location.element,
                         &location.extra);

        location.is_always_held = location.is_always_held && general == IR_NONE &&
                                  is_proved_inside(point, index, stored->extents[d]);
        if (tests_bounds)
            location.is_stored = ir_binary(ir, TE_AND, location.is_stored,
                                           test_bounds(point, index, general, stored->extents[d]));
    }
    return location;
}

static IrValue load_at(const TilePoint *point, int tensor, Location location, IrValue guard) {
    Lowering *lowering = point->lowering;
    IrBuilder *ir = lowering->ir;
    int index = lowering->tree->tensors[tensor].storage;
    const Storage *storage = &lowering->tree->storages[index];
    IrValue zero = ir_constant(ir, dot_word_type(storage->type, location.terms), (Scalar){0});
    if (ir_is_constant(ir, guard, false))
        return zero;

    AffineRange range = affine_range(location.element);
    bool is_fixed = size_is_fixed(storage->elements);
    bool is_safe = is_fixed ? location.extra == IR_NONE && range.low >= 0 &&
                                  range.high + location.terms <= size_value(storage->elements)
                            : location.is_always_held && location.terms == 1;
    if (is_safe && storage->kind == MEMORY_TABLE && range.low == range.high && location.terms == 1)
        return ir_constant(ir, storage->type, dtype_load(storage->type, storage->table, range.low));
    /* An index that failed its check was made 0, and an empty tensor has no such element. */
    if (location.is_irregular && !is_fixed)
        guard = ir_binary(ir, TE_AND, guard,
                          ir_binary(ir, TE_GT, ir_size(ir, storage->elements), ir_index(ir, 0)));

    IrAddress address = lower_address(lowering, point->cursor, index, location.element, location.extra);
    address.terms = location.terms;
    if (is_safe || ir_is_constant(ir, guard, true))
        return ir_load(ir, address, IR_NONE);
    if (address.lanes > 1)
        return ir_load(ir, address, guard);

    /* One element, wanted if any lane wants it. Otherwise the first is read in its place, if there is one. */
    if (ir_get(ir, guard)->lanes > 1)
        guard =
            ir_reduce(ir, TE_OR, ir_binary(ir, TE_AND, guard, lower_active_lanes(lowering, point->cursor)));
    if (!is_fixed)
        return ir_load(ir, address, guard);
    address.index = ir_select(ir, guard, address.index, ir_index(ir, -address.offset));
    return ir_load(ir, address, IR_NONE);
}

/* A point past the tensor's end was never verified, so what it loads is guarded too. */
static IrValue where_it_exists(const TilePoint *point, const TeExpr *expr, IrValue guard) {
    return ir_binary(point->lowering->ir, TE_AND, guard,
                     lower_exists(point->lowering, point->cursor, expr->axes));
}

static IrValue lower_load(const TilePoint *point, const TeExpr *load, IrValue guard) {
    const Nest *nest = point->cursor->nest;
    for (int m = 0; point->members && m < nest->body.member_count; m++)
        if (nest->body.members[m] == load->index)
            return point->members[m];
    const PackLayout *layout = nest_pack_of(nest, load);
    if (layout)
        return lower_packed_load(point->lowering, point->cursor, layout, 1);
    lower_next_tile_prefetch(point->lowering, point->cursor, load);
    guard = where_it_exists(point, load, guard);
    return load_at(point, load->index, locate(point, load, guard, false), guard);
}

static IrValue lower_select(const TilePoint *point, const TeExpr *expr, IrValue guard) {
    IrBuilder *ir = point->lowering->ir;
    IrValue condition = lower_guarded(point, expr->args[0], guard);
    if (expr->has_load)
        guard = where_it_exists(point, expr->args[0], guard);
    if (ir_get(ir, condition)->op == IR_CONSTANT)
        return lower_guarded(point, expr->args[ir_is_constant(ir, condition, true) ? 1 : 2], guard);
    IrValue branches[2];
    for (int i = 0; i < 2; i++) {
        const TeExpr *branch = expr->args[1 + i];
        IrValue inner = guard;
        if (branch->has_load)
            inner = ir_binary(ir, TE_AND, guard, i == 0 ? condition : ir_unary(ir, TE_NOT, condition));
        branches[i] = lower_guarded(point, branch, inner);
    }
    return ir_select(ir, condition, branches[0], branches[1]);
}

static IrValue lower_guarded(const TilePoint *point, const TeExpr *expr, IrValue guard) {
    Lowering *lowering = point->lowering;
    IrBuilder *ir = lowering->ir;
    Affine form;
    if (affine_from_expr(lowering->symbols, expr, point->coordinates, &form))
        return lower_affine(lowering, point->cursor, form);
    if (affine_from_comparison(lowering->symbols, expr, point->coordinates, &form))
        return lower_test(lowering, point->cursor, form);
    if (expr->op == TE_LITERAL)
        return ir_constant(ir, expr->type, expr->value);
    if (expr->op == TE_SIZE)
        return ir_size(ir, expr->open);
    if (expr->op == TE_LOAD)
        return lower_load(point, expr, guard);
    if (expr->op == TE_SELECT)
        return lower_select(point, expr, guard);
    IrValue first = lower_guarded(point, expr->args[0], guard);
    if (expr->op == TE_CAST)
        return ir_cast(ir, expr->type, first);
    if (expr->op == TE_BITCAST)
        return ir_bitcast(ir, expr->type, first);
    if (expr->count == 1)
        return ir_unary(ir, expr->op, first);
    return ir_binary(ir, expr->op, first, lower_guarded(point, expr->args[1], guard));
}

static TilePoint point_at(Lowering *lowering, const Cursor *cursor) {
    TilePoint point = {.lowering = lowering, .cursor = cursor};
    cursor_coordinates(lowering, cursor, point.coordinates);
    return point;
}

IrValue lower_value(Lowering *lowering, const Cursor *cursor, const IrValue members[], const TeExpr *expr) {
    TilePoint point = point_at(lowering, cursor);
    point.members = members;
    return lower_guarded(&point, expr, ir_truth(lowering->ir, true));
}

IrValue lower_value_where(Lowering *lowering, const Cursor *cursor, const TeExpr *expr, IrValue guard) {
    TilePoint point = point_at(lowering, cursor);
    return lower_guarded(&point, expr, guard);
}

/* Words that overlap in neighbouring lanes are no vector in memory, and each of their terms is. */
static bool lanes_overlap(Affine element, int size) {
    for (int i = 0; i < element.count; i++)
        if (element.terms[i].symbol->kind == SYMBOL_LANE && llabs(element.terms[i].factor) < size)
            return true;
    return false;
}

IrValue lower_adjacent_terms(Lowering *lowering, const Cursor *cursor, const TeExpr *load, int terms,
                             IrValue guard) {
    const Storage *storage = &lowering->tree->storages[lowering->tree->tensors[load->index].storage];
    int size = cursor->nest->stage->dot.size;
    TilePoint point = point_at(lowering, cursor);
    guard = where_it_exists(&point, load, guard);
    Location first = locate(&point, load, guard, false);
    if (first.is_irregular || (size_is_fixed(storage->elements) && size_value(storage->elements) < size) ||
        lanes_overlap(first.element, size) || (terms < size && !storage->has_spare_word))
        return IR_NONE;
    for (int term = 1; term < terms; term++) {
        Cursor moved = cursor_at_term(cursor, term);
        TilePoint next = point_at(lowering, &moved);
        Location location = locate(&next, load, guard, false);
        if (location.extra != first.extra || !affine_same_terms(location.element, first.element) ||
            location.element.constant != first.element.constant + term)
            return IR_NONE;
    }
    first.terms = size;
    return load_at(&point, load->index, first, guard);
}

IrAddress lower_load_address(Lowering *lowering, const Cursor *cursor, const TeExpr *load) {
    TilePoint point = point_at(lowering, cursor);
    Location location = locate(&point, load, ir_truth(lowering->ir, true), false);
    return lower_address(lowering, cursor, lowering->tree->tensors[load->index].storage, location.element,
                         location.extra);
}

IrValue lower_is_inside(Lowering *lowering, const Cursor *cursor, const TeExpr *load) {
    TilePoint point = point_at(lowering, cursor);
    return locate(&point, load, ir_truth(lowering->ir, true), true).is_stored;
}

IrValue lower_bounded_load(Lowering *lowering, const Cursor *cursor, const TeExpr *load) {
    TilePoint point = point_at(lowering, cursor);
    Location location = locate(&point, load, ir_truth(lowering->ir, true), true);
    IrValue value = load_at(&point, load->index, location, location.is_stored);
    return ir_select(lowering->ir, location.is_stored, value,
                     ir_constant(lowering->ir, load->type, (Scalar){0}));
}
