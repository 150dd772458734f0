#include "schedule/loops/registers.h"

#include "base/integer.h"

#include <string.h>

/* More than any register file holds, so a longer stretch need not be followed. */
enum { MAX_POINTS = 512 };
/* LLVM loads operands early, and spills badly when they fill the file to the last register. */
enum { REGISTERS_PER_SPARE = 8 };

/* Hashes which element a point of the unrolled loops loads: the key is the sum of each loop's counter times
 * its step. Two points have the same key when they load the same element. */
typedef struct {
    uint64_t steps[SCHEDULE_MAX_LOOPS];
} LoadKey;

static uint64_t scramble(int number) {
    uint64_t value = (uint64_t)(number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return (value ^ value >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
}

static LoadKey find_load_key(LoopTree *tree, const Nest *nest, const NestAccess *access) {
    uint64_t by_axis[TE_MAX_AXES] = {0};
    uint32_t apart =
        access->packed ? access->load->axes : 0; /* axes along which no two points share an element */
    for (int d = 0; d < access->load->count; d++) {
        Affine index;
        if (!affine_from_expr(&tree->symbols, access->load->args[d], nest->indexing.axes, &index) ||
            !affine_is_linear(index)) {
            apart |= access->load->args[d]->axes;
            continue;
        }
        for (int i = 0; i < index.count; i++)
            if (index.terms[i].symbol->kind == SYMBOL_AXIS)
                by_axis[index.terms[i].symbol->axis] += (uint64_t)index.terms[i].factor * scramble(d);
    }
    LoadKey load_key = {0};
    for (int position = nest->tile.first_unrolled; position < nest->stage->loop_count; position++) {
        int axis = nest->stage->loops[position].axis;
        load_key.steps[position] = (apart >> axis & 1 ? scramble(SHAPE_MAX_RANK + axis) : by_axis[axis]) *
                                   (uint64_t)nest->counters.strides[position];
    }
    return load_key;
}

/* Follows one access through the `points` of the innermost unrolled loops. Adds `weight` to changes[N] for
 * each value that is held from point N on, and takes it off after its last use. Returns its loads. */
static int follow(const Nest *nest, const LoadKey *load_key, int points, int weight, int changes[]) {
    struct {
        uint64_t key;
        int first, last;
    } values[MAX_POINTS];
    int count = 0, end = stage_first_loop(nest->stage, LOOP_VECTOR);
    int counters[SCHEDULE_MAX_LOOPS] = {0};
    uint64_t key = 0;
    for (int point = 0; point < points; point++) {
        for (int position = end - 1; point > 0; position--) {
            key += load_key->steps[position];
            if (++counters[position] < nest->stage->loops[position].extent)
                break;
            key -= (uint64_t)counters[position] * load_key->steps[position];
            counters[position] = 0;
        }
        int v = count - 1;
        while (v >= 0 && values[v].key != key)
            v--;
        if (v < 0) {
            v = count++;
            values[v].key = key;
            values[v].first = point;
        }
        values[v].last = point;
    }
    /* A value with one use is an operand in memory. */
    for (int v = 0; v < count; v++) {
        changes[values[v].first] += values[v].last > values[v].first ? weight : 0;
        changes[values[v].last + 1] -= values[v].last > values[v].first ? weight : 0;
    }
    return count;
}

static void try_period(const Nest *nest, const LoadKey load_keys[], int period, RegisterUse *use) {
    int changes[MAX_POINTS + 1], points = MIN(period, MAX_POINTS), most = 1;
    memset(changes, 0, (size_t)(points + 1) * sizeof *changes);
    for (int a = 0; a < nest->body.access_count; a++) {
        const NestAccess *access = &nest->body.accesses[a];
        bool is_vector = nest->tile.vector_axis >= 0 && (access->load->axes >> nest->tile.vector_axis & 1);
        if (access->in_host)
            use->loads[a] = follow(nest, &load_keys[a], points, is_vector ? use->width : 1, changes) *
                            (nest->tile.unrolled_points / points);
    }
    for (int point = 0, held = 0; point < points; point++) {
        held += changes[point];
        most = MAX(most, held);
    }
    use->fence_period = period;
    use->registers = most + (nest->tensor->reduce_count > 0 ? nest->tile.accumulators * use->width : 0);
}

/* A pinned multiply-add has no operand in memory, so it does not suit a tile that uses some value only once.
 */
static bool should_pin(const Nest *nest, const Target *target, const RegisterUse *use, int spare) {
    for (int a = 0; a < nest->body.access_count; a++)
        if (nest->body.accesses[a].in_host && use->loads[a] >= nest->tile.unrolled_points)
            return false;
    return nest->tensor->type == DTYPE_F32 && use->width == 1 && use->registers < target->vector_registers &&
           use->registers + spare >= target->vector_registers;
}

RegisterUse registers_count(LoopTree *tree, const Nest *nest, const Target *target) {
    int64_t bytes = (int64_t)nest->tile.lanes * nest->body.lane_bytes;
    RegisterUse use = {.width = (int)ceil_div(bytes, target->vector_bytes),
                       .loads = ARENA_NEW(tree->arena, int, nest->body.access_count)};
    if (nest_knows_coefficients(nest) && nest->tile.vector_axis < nest->tensor->shape.rank) {
        /* Its sums are made together, of values that are loaded once. */
        use.fence_period = nest->tile.unrolled_points;
        use.registers = 2 * nest->tile.accumulators * use.width;
        return use;
    }
    LoadKey *load_keys = ARENA_NEW(tree->arena, LoadKey, nest->body.access_count);
    for (int a = 0; a < nest->body.access_count; a++)
        if (nest->body.accesses[a].in_host)
            load_keys[a] = find_load_key(tree, nest, &nest->body.accesses[a]);
    /* The stretch shrinks by one loop at a time, but never below one step of the reduction. */
    int last = stage_first_loop(nest->stage, LOOP_VECTOR), period = nest->tile.unrolled_points;
    while (last > nest->tile.first_unrolled && nest->stage->loops[last - 1].axis < nest->tensor->shape.rank)
        last--;
    for (int position = nest->tile.first_unrolled;; position++) {
        if (period <= MAX_POINTS || position == last) {
            try_period(nest, load_keys, period, &use);
            int spare = target->vector_registers / REGISTERS_PER_SPARE;
            use.pins_sums = should_pin(nest, target, &use, spare);
            if (use.registers + spare <= target->vector_registers || position == last)
                return use;
        }
        period /= (int)nest->stage->loops[position].extent;
    }
}
