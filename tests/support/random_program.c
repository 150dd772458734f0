/* Half of the programs compute in f32. The others compute in integers, which gives one result in any order,
 * so these can hold what would magnify a rounding error: comparisons, casts and computed indices. */
#include "tests/support/random_program.h"

#include "base/sym_shape.h"

#include <string.h>

enum { MAX_STAGES = 5, MAX_RANK = 3, MAX_AXES = 5, MAX_POINTS = 30000, USUAL_SIZE = 16 };

typedef struct {
    const char *name;
    int rank;
    Size dims[MAX_RANK];
    bool is_fraction; /* a cast to an integer would leave nothing of it */
} Known;

typedef struct {
    Arena *arena;
    GRand *random;
    GString *text;
    Known stages[MAX_STAGES];
    int stage_count, input_count;
    bool is_exact, is_open;
    const char *type; /* in which the stage at hand computes */
    int axis_count;
    Size extents[MAX_AXES]; /* of the stage at hand */
} ProgramGenerator;

static int pick(const ProgramGenerator *g, int count) {
    return g_rand_int_range(g->random, 0, count);
}

static int pick_extent(const ProgramGenerator *g) {
    static const int EXTENTS[] = {1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33};
    return EXTENTS[pick(g, G_N_ELEMENTS(EXTENTS))];
}

static Size pick_open_extent(const ProgramGenerator *g) {
    Size m = size_named("m", USUAL_SIZE), n = size_named("n", USUAL_SIZE);
    const Size sizes[] = {
        m, m, n, n, size_plus(n, 2), size_ceil_div(m, 2), size_add(m, n), size_min(n, size_of(9))};
    return sizes[pick(g, G_N_ELEMENTS(sizes))];
}

static const char *text_of(const ProgramGenerator *g, Size size) {
    return arena_printf(g->arena, size_is_fixed(size) ? "%s" : "(%s)", size_text(g->arena, size));
}

typedef struct {
    const char *text;
    int low;
    Size high;
} Index;

static const char *pick_type(const ProgramGenerator *g, bool is_integer) {
    static const char *const TYPES[] = {"i8",  "u8",   "i16", "u16",  "i32", "u32", "i64",
                                        "u64", "bool", "f16", "bf16", "f32", "f64"};
    enum { INTEGER_TYPES = 8 };
    return TYPES[pick(g, is_integer ? INTEGER_TYPES : G_N_ELEMENTS(TYPES))];
}

static Index loaded_index(ProgramGenerator *g, int axis) {
    int number = g->input_count++;
    g_string_append_printf(g->text, "%s x%d: u8[%s]\n",
                           pick(g, 2) && size_is_fixed(g->extents[axis]) ? "const" : "input", number,
                           text_of(g, g->extents[axis]));
    return (Index){arena_printf(g->arena, "i64(x%d[a%d])", number, axis), 0, size_of(9)};
}

static Index random_index(ProgramGenerator *g) {
    if (g->axis_count == 0)
        return (Index){"0", 0, size_of(0)};
    int a = pick(g, g->axis_count), b = pick(g, g->axis_count), k = 2 + pick(g, 3), shift = pick(g, 3);
    Size last = size_plus(g->extents[a], -1), other = size_plus(g->extents[b], -1);
    switch (pick(g, 15)) {
    case 0:
    case 1:
        return (Index){arena_printf(g->arena, "a%d + a%d - %d", a, b, shift), -shift,
                       size_plus(size_add(last, other), -shift)};
    case 2:
        return (Index){arena_printf(g->arena, "%d * a%d + a%d", k, a, b), 0,
                       size_add(size_times(last, k), other)};
    case 3: return (Index){arena_printf(g->arena, "a%d - %d", a, shift), -shift, size_plus(last, -shift)};
    case 4:
        return (Index){arena_printf(g->arena, "(a%d + %d) / %d", a, shift, k), 0,
                       size_div(size_plus(last, shift), size_of(k))};
    case 5: return (Index){arena_printf(g->arena, "a%d %% %d", a, k), 0, size_of(k - 1)};
    case 6: return (Index){arena_printf(g->arena, "%s - a%d", text_of(g, last), a), 0, last};
    case 7: return (Index){arena_printf(g->arena, "a%d * a%d %% 7", a, b), 0, size_of(6)};
    case 8: return loaded_index(g, a);
    default: return (Index){arena_printf(g->arena, "a%d", a), 0, last};
    }
}

/* Keeps each index in range by a guard, a clamp or a remainder. */
static const char *load(const ProgramGenerator *g, const Known *source, const Index indices[]) {
    const char *list = "", *guard = NULL;
    for (int d = 0; d < source->rank; d++) {
        const char *index = indices[d].text;
        const char *extent = text_of(g, source->dims[d]);
        int way = pick(g, 5);
        bool strays = indices[d].low < 0 || !size_at_most(size_plus(indices[d].high, 1), source->dims[d]);
        if (strays && way == 0)
            index = arena_printf(g->arena, "min(max(%s, 0), %s - 1)", index, extent);
        else if (strays && way == 1)
            index = arena_printf(g->arena, "(%s) %% %s", index, extent);
        else if (strays)
            guard = arena_printf(g->arena, "%s%s%s >= 0 && %s < %s", guard ? guard : "", guard ? " && " : "",
                                 index, index, extent);
        list = arena_printf(g->arena, "%s%s%s", list, d ? ", " : "", index);
    }
    const char *text = arena_printf(g->arena, "%s(%s[%s])", g->type, source->name, list);
    if (source->is_fraction)
        text = arena_printf(g->arena, "%s(f64(%s[%s]) * 8)", g->type, source->name, list);
    const char *otherwise = pick(g, 4) ? "0" : g->is_exact ? "3" : "0.25";
    return guard ? arena_printf(g->arena, "select(%s, %s, %s)", guard, text, otherwise) : text;
}

static const char *load_stage(ProgramGenerator *g, const Known *source, bool at_same_element) {
    Index indices[MAX_RANK] = {{"0", 0, size_of(0)}};
    for (int d = 0; d < source->rank; d++)
        indices[d] =
            at_same_element ? (Index){arena_printf(g->arena, "a%d", d), 0, size_of(-1)} : random_index(g);
    return load(g, source, indices);
}

static int pick_rank(const ProgramGenerator *g) {
    return pick(g, 12) == 0 ? 0 : 1 + pick(g, MAX_RANK);
}

static const char *load_new_argument(ProgramGenerator *g, bool is_constant) {
    enum { MAX_TABLE_ELEMENTS = 100 };
    const char *type = g->is_exact ? pick_type(g, false) : g->type;
    Known source = {.name = arena_printf(g->arena, "x%d", g->input_count++),
                    .rank = pick_rank(g),
                    .is_fraction = g->is_exact && strchr(type, 'f')};
    Index indices[MAX_RANK];
    for (int d = 0; d < source.rank; d++)
        indices[d] = random_index(g);
    Size elements = size_of(1);
    for (int d = 0; d < source.rank; d++) {
        Size needed = size_plus(indices[d].high, indices[d].low >= 0);
        source.dims[d] = size_max(needed, size_of(size_is_fixed(needed)));
        elements = size_mul(elements, source.dims[d]);
    }

    is_constant &= size_is_fixed(elements);
    g_string_append_printf(g->text, "%s %s: %s[", is_constant ? "const" : "input", source.name, type);
    for (int d = 0; d < source.rank; d++)
        g_string_append_printf(g->text, "%s%s", d ? ", " : "", text_of(g, source.dims[d]));
    if (is_constant && size_value(elements) <= MAX_TABLE_ELEMENTS && strcmp(type, "bool") != 0 &&
        pick(g, 3) == 0)
        for (int i = 0; i < size_value(elements); i++)
            g_string_append_printf(g->text, "%s%d", i ? ", " : "] = [", pick(g, 3));
    g_string_append(g->text, "]\n");
    return load(g, &source, indices);
}

static const char *random_operand(ProgramGenerator *g) {
    if (g->stage_count > 0 && pick(g, 4) == 0)
        return load_stage(g, &g->stages[pick(g, g->stage_count)], false);
    return load_new_argument(g, pick(g, 3) > 0);
}

static const char *combine_exactly(ProgramGenerator *g, const char *first) {
    const char *second = random_operand(g);
    switch (pick(g, 10)) {
    case 0: return arena_printf(g->arena, "%s / %s", first, second);
    case 1: return arena_printf(g->arena, "%s %% %s", first, second);
    case 2: return arena_printf(g->arena, "select(%s > 2, %s, %s)", second, first, random_operand(g));
    case 3: return arena_printf(g->arena, "select(bool(%s), 1, %s)", first, second);
    case 4: return arena_printf(g->arena, "max(abs(%s), %s)", first, second);
    case 5: return arena_printf(g->arena, "%s - %s", first, second);
    default: return arena_printf(g->arena, "%s * %s", first, second);
    }
}

static const char *combine(ProgramGenerator *g, const char *first, bool reduces) {
    if (g->is_exact)
        return combine_exactly(g, first);
    switch (g->axis_count == 0 ? 1 : pick(g, reduces ? 9 : 6)) {
    case 0: return first;
    case 1: return arena_printf(g->arena, "max(%s, 0.0) + %s", first, random_operand(g));
    case 2: return arena_printf(g->arena, "tanh(%s) - %s", first, random_operand(g));
    case 3: return arena_printf(g->arena, "min(%s, %s)", first, random_operand(g));
    case 4: return arena_printf(g->arena, "select(a0 %% 3 == 1, %s, f32(a0) * 0.1)", first);
    default: return arena_printf(g->arena, "%s * %s", first, random_operand(g));
    }
}

static void append_axes(const ProgramGenerator *g, int first, int end) {
    for (int axis = first; axis < end; axis++)
        g_string_append_printf(g->text, "%sa%d:%s", axis > first ? ", " : "", axis,
                               text_of(g, g->extents[axis]));
}

static void add_stage(ProgramGenerator *g, bool is_last) {
    const Known *previous = g->stage_count > 0 ? &g->stages[g->stage_count - 1] : NULL;
    bool follows = previous && pick(g, 3) == 0;
    Known stage = {.name = arena_printf(g->arena, "s%d", g->stage_count),
                   .rank = follows ? previous->rank : pick_rank(g)};
    g->type = g->is_exact ? pick_type(g, true) : "f32";
    g->axis_count = stage.rank + (follows ? 0 : pick(g, 3));
    for (int axis = 0, points = 1; axis < g->axis_count; axis++) {
        Size extent = follows                    ? previous->dims[axis]
                      : g->is_open && pick(g, 2) ? pick_open_extent(g)
                                                 : size_of(pick_extent(g));
        g->extents[axis] =
            size_typical(extent) <= MAX_POINTS / points ? extent : size_of(MAX(MAX_POINTS / points, 1));
        points *= (int)size_typical(g->extents[axis]);
        if (axis < stage.rank)
            stage.dims[axis] = g->extents[axis];
    }
    bool reduces = g->axis_count > stage.rank;
    const char *body = combine(
        g, previous ? load_stage(g, previous, follows) : load_new_argument(g, pick(g, 5) == 0), reduces);
    g_string_append_printf(g->text, "%s%s[", is_last || pick(g, 8) == 0 ? "output " : "", stage.name);
    append_axes(g, 0, stage.rank);
    g_string_append(g->text, "] = ");
    if (reduces) {
        static const char *const REDUCERS[] = {"sum", "sum", "sum", "sum", "max", "min", "prod"};
        const char *reducer = REDUCERS[pick(g, G_N_ELEMENTS(REDUCERS))];
        if (reducer[0] == 'p' && !g->is_exact)
            body = arena_printf(g->arena, "1.0 + 0.002 * tanh(%s)", body);
        g_string_append_printf(g->text, "%s(", reducer);
        append_axes(g, stage.rank, g->axis_count);
        g_string_append(g->text, ") ");
    } else if (g->is_exact) {
        body = arena_printf(g->arena, "%s(%s)", pick_type(g, false), body);
    }
    g_string_append_printf(g->text, "%s\n", body);
    g->stages[g->stage_count++] = stage;
}

const char *random_program_text(Arena *arena, GRand *random, bool is_open) {
    g_autoptr(GString) text = g_string_new(is_open ? "size m, n\n" : "");
    ProgramGenerator g = {.arena = arena,
                          .random = random,
                          .text = text,
                          .is_open = is_open,
                          .is_exact = g_rand_boolean(random)};
    for (int left = 1 + pick(&g, MAX_STAGES); left > 0; left--)
        add_stage(&g, left == 1);
    return arena_copy(arena, text->str, text->len + 1);
}
