/* TopK, from three methods.
 *
 * - Counting: an entry's rank is the number of entries that come before it. That is quadratic, but
 *   vectorises.
 * - Merging: a longer row is cut into runs that are sorted by counting, and then merged in pairs.
 * - Narrowing: the row is cut into blocks. The best k entries lie in the k blocks whose own best entries are
 *   best, so only those blocks need sorting. Finding them is the same problem on a shorter row.
 *
 * A row of open length is narrowed a fixed number of times, and what is left is sorted by counting. For an
 * open k, the result is cut from that for its largest value. */
#include "base/integer.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_COUNTED = 2048,       /* entries; beyond it, merging does less work despite its gathers */
    RUN_LENGTH = 256,         /* that merging starts from */
    SEARCH_RADIX = 8,         /* a merge searches with this many probes in a stage, not two, to save stages */
    MIN_BLOCK = 4,            /* narrowing sorts k blocks at each level, so they are short */
    MIN_CANDIDATES = 32,      /* but for a small k, longer blocks save levels */
    MAX_LENGTH = 1 << 29,     /* leaves room in an i32 for the tags of padding */
    PLANNED_LENGTH = 1 << 18, /* an open row is narrowed as if it were this long */
    MAX_OPEN_K = 1 << 16,     /* each run works for the largest k, whatever its own */
};

/* Rows of values, each with an i32 tag that breaks ties and is distinct in its row. */
typedef struct {
    Node *values, *tags;
} SortEntries;

typedef struct {
    const TeExpr *value, *tag;
} SortEntry;

typedef struct {
    Op *op;
    bool wants_largest;
    int64_t k;
} TopK;

/* Of rows that are merged, which are never of open length. */
static int64_t row_length(const Node *rows) {
    return size_value(rows->shape.dims[1]);
}

static const TeExpr *as_i32(Op *op, const TeExpr *value) {
    return te_cast(op->arena, DTYPE_I32, value);
}

static SortEntry entry_at(Op *op, SortEntries entries, const TeExpr *row, const TeExpr *column) {
    return (SortEntry){EXPR_AT(op, entries.values, row, column), EXPR_AT(op, entries.tags, row, column)};
}

static SortEntries reshape_entries(Op *op, SortEntries entries, int64_t length) {
    SymShape shape = {
        2, {size_div(sym_shape_elements(&entries.values->shape), size_of(length)), size_of(length)}};
    return (SortEntries){graph_reshape(op->graph, entries.values, &shape),
                         graph_reshape(op->graph, entries.tags, &shape)};
}

static SortEntries map_entries(Op *op, const SymShape *shape, SortEntry entry) {
    return (SortEntries){op_map(op, shape, entry.value), op_map(op, shape, entry.tag)};
}

static SortEntry choose(Op *op, const TeExpr *condition, SortEntry yes, SortEntry no) {
    return (SortEntry){te_select(op->arena, condition, yes.value, no.value),
                       te_select(op->arena, condition, yes.tag, no.tag)};
}

/* NaN is above every number. */
static const TeExpr *is_above(Op *op, const TeExpr *a, const TeExpr *b) {
    if (!dtype_info(a->type)->is_float)
        return expr_binary(op, a, TE_GT, b);
    return expr_binary(op, te_unary(op->arena, TE_NOT, expr_binary(op, a, TE_LE, b)), TE_AND,
                       expr_binary(op, b, TE_EQ, b));
}

static const TeExpr *comes_before(const TopK *sorter, SortEntry a, SortEntry b) {
    Op *op = sorter->op;
    const TeExpr *above = is_above(op, a.value, b.value), *below = is_above(op, b.value, a.value);
    const TeExpr *is_no_worse = te_unary(op->arena, TE_NOT, sorter->wants_largest ? below : above);
    return expr_binary(op, sorter->wants_largest ? above : below, TE_OR,
                       expr_binary(op, is_no_worse, TE_AND, expr_binary(op, a.tag, TE_LT, b.tag)));
}

/* The value of padding, whose high tag then puts it after every real entry. */
static const TeExpr *worst_value(const TopK *sorter, DType type) {
    if (!sorter->wants_largest && dtype_info(type)->is_float)
        return te_number(sorter->op->arena, type, NAN);
    return expr_identity(sorter->op, sorter->wants_largest ? TE_MAX : TE_MIN, type);
}

static SortEntries sort_by_counting(const TopK *sorter, SortEntries entries) {
    Op *op = sorter->op;
    const SymShape *shape = &entries.values->shape;
    Size length = shape->dims[1];
    const TeExpr *row = expr_axis(op, 0), *own = expr_axis(op, 1), *other = expr_axis(op, 2);
    const TeExpr *is_before =
        comes_before(sorter, entry_at(op, entries, row, other), entry_at(op, entries, row, own));
    const Node *places = compose_reduce(op, shape, TE_ADD, length, as_i32(op, is_before));
    SymShape kept = {2, {shape->dims[0], size_min(length, size_of(sorter->k))}};
    const TeExpr *is_here = expr_binary(op, EXPR_AT(op, places, row, other), TE_EQ, as_i32(op, own));
    const Node *sources =
        compose_reduce(op, &kept, TE_MAX, length,
                       te_select(op->arena, is_here, as_i32(op, other), te_number(op->arena, DTYPE_I32, 0)));
    return map_entries(op, &kept, entry_at(op, entries, row, expr_clamp(op, op_load(op, sources), length)));
}

/* Entry `position` of the first or second of the two runs that the stage's row merges. */
static SortEntry run_entry(Op *op, SortEntries runs, int which, const TeExpr *position) {
    return entry_at(op, runs, op_affine(op, expr_axis(op, 0), 2, which),
                    expr_clamp(op, position, runs.values->shape.dims[1]));
}

/* Whether the first run has an entry `i`, and it comes before the second's entry `j`. */
static const TeExpr *first_leads(const TopK *sorter, SortEntries runs, const TeExpr *i, const TeExpr *j) {
    Op *op = sorter->op;
    int64_t length = row_length(runs.values);
    const TeExpr *exist =
        expr_binary(op, expr_with(op, i, TE_LT, length), TE_AND, expr_with(op, j, TE_GE, 0));
    const TeExpr *is_before = comes_before(sorter, run_entry(op, runs, 0, i), run_entry(op, runs, 1, j));
    return expr_binary(op, exist, TE_AND, expr_binary(op, expr_with(op, j, TE_GE, length), TE_OR, is_before));
}

/* Each place in the merged run searches for how many of the entries before it come from the first run. */
static SortEntries merge_pairs(const TopK *sorter, SortEntries runs) {
    Op *op = sorter->op;
    int64_t length = row_length(runs.values), step = 1;
    SymShape shape = {
        2, {size_div(runs.values->shape.dims[0], size_of(2)), size_of(MIN(2 * length, sorter->k))}};
    const TeExpr *place = expr_axis(op, 1), *taken = te_index(op->arena, 0);
    while (step * SEARCH_RADIX <= length)
        step *= SEARCH_RADIX;
    for (; step > 0; step /= SEARCH_RADIX) {
        const TeExpr *i = expr_binary(op, taken, TE_ADD, op_affine(op, expr_axis(op, 2), step, step - 1));
        const TeExpr *j = expr_binary(op, op_affine(op, place, 1, -1), TE_SUB, i);
        const Node *passed = compose_reduce(op, &shape, TE_ADD, size_of(MIN(SEARCH_RADIX - 1, length / step)),
                                            as_i32(op, first_leads(sorter, runs, i, j)));
        const TeExpr *gain = op_affine(op, te_cast(op->arena, DTYPE_I64, op_load(op, passed)), step, 0);
        taken = op_load(op, op_map(op, &shape, expr_binary(op, taken, TE_ADD, gain)));
    }
    const TeExpr *rest = expr_binary(op, place, TE_SUB, taken);
    const TeExpr *is_first = op_load(op, op_map(op, &shape, first_leads(sorter, runs, taken, rest)));
    return map_entries(op, &shape,
                       choose(op, is_first, run_entry(op, runs, 0, taken), run_entry(op, runs, 1, rest)));
}

/* The tags of the best k in each row, in order. */
static Node *sort(const TopK *sorter, SortEntries entries) {
    Op *op = sorter->op;
    Size rows = entries.values->shape.dims[0];
    if (!size_is_fixed(entries.values->shape.dims[1]) || row_length(entries.values) <= MAX_COUNTED)
        return sort_by_counting(sorter, entries).tags;

    int64_t length = row_length(entries.values), runs = 1;
    while (runs * RUN_LENGTH < length)
        runs *= 2;
    int64_t run_length = ceil_div(length, runs);
    const TeExpr *column = expr_axis(op, 1);
    SortEntry padding = {worst_value(sorter, entries.values->type),
                         as_i32(op, op_affine(op, column, 1, 2 * (int64_t)MAX_LENGTH))};
    SortEntry padded = choose(op, expr_with(op, column, TE_LT, length),
                              entry_at(op, entries, expr_axis(op, 0), column), padding);
    entries = map_entries(op, &(SymShape){2, {rows, size_of(runs * run_length)}}, padded);
    entries = sort_by_counting(sorter, reshape_entries(op, entries, run_length));
    for (; runs > 1; runs /= 2)
        entries = merge_pairs(sorter, entries);
    return entries.tags;
}

/* The value at a position in the stage's row, or the worst one beyond its end. An open row may be empty. */
static const TeExpr *padded_value(const TopK *sorter, const Node *values, const TeExpr *position) {
    Op *op = sorter->op;
    Size length = values->shape.dims[1];
    const TeExpr *is_inside = expr_with_size(op, position, TE_LT, length);
    if (!size_is_fixed(length))
        is_inside = expr_binary(op, is_inside, TE_AND, expr_with(op, te_size(op->arena, length), TE_GT, 0));
    return te_select(op->arena, is_inside,
                     EXPR_AT(op, values, expr_axis(op, 0), expr_clamp(op, position, length)),
                     worst_value(sorter, values->type));
}

/* The best value in each block. A fixed row's short last block repeats its last value, and an open row is
 * padded to at least k blocks. */
static Node *best_of_blocks(const TopK *sorter, const Node *values, int64_t block) {
    Op *op = sorter->op;
    Size length = values->shape.dims[1];
    Size count = size_max(size_ceil_div(length, block), size_of(sorter->k));
    SymShape shape = {2, {values->shape.dims[0], count}};
    const TeExpr *position =
        expr_binary(op, op_affine(op, expr_axis(op, 1), block, 0), TE_ADD, expr_axis(op, 2));
    if (size_is_fixed(length) && size_value(length) % block)
        position = expr_with_size(op, position, TE_MIN, size_plus(length, -1));
    const TeExpr *value =
        size_is_fixed(length) ? expr_along(op, values, 1, position) : padded_value(sorter, values, position);
    if (sorter->wants_largest || !dtype_info(values->type)->is_float)
        return compose_reduce(op, &shape, sorter->wants_largest ? TE_MAX : TE_MIN, size_of(block), value);
    /* `min` would prefer a NaN, which here leads only a block that has nothing else. */
    const TeExpr *is_number = expr_binary(op, value, TE_EQ, value);
    const Node *min =
        compose_reduce(op, &shape, TE_MIN, size_of(block),
                       te_select(op->arena, is_number, value, expr_identity(op, TE_MIN, value->type)));
    const Node *numbers = compose_reduce(op, &shape, TE_ADD, size_of(block), as_i32(op, is_number));
    return op_map(op, &shape,
                  te_select(op->arena, expr_with(op, op_load(op, numbers), TE_GT, 0), op_load(op, min),
                            worst_value(sorter, value->type)));
}

/* Narrowing must remove much of a row, unless it is needed to fill an open row up to k entries. */
static bool should_narrow(const TopK *sorter, Size length, int64_t planned, int64_t block) {
    bool removes_much = 2 * planned > 3 * sorter->k * block;
    if (size_is_fixed(length))
        return removes_much;
    return (removes_much && planned > MAX_COUNTED) || !size_at_most(size_of(sorter->k), length);
}

/* The positions of the best k in each row, in order. `planned` is the row's length, or stands for an open
 * one. */
static Node *find_best(const TopK *sorter, Node *values, int64_t planned) {
    Op *op = sorter->op;
    Size length = values->shape.dims[1];
    int64_t block = MAX(MIN_BLOCK, MIN_CANDIDATES / sorter->k);
    if (!should_narrow(sorter, length, planned, block))
        return sort(sorter, (SortEntries){values, op_map(op, &values->shape, as_i32(op, expr_axis(op, 1)))});

    const Node *blocks = find_best(sorter, best_of_blocks(sorter, values, block), ceil_div(planned, block));
    const TeExpr *row = expr_axis(op, 0);
    const TeExpr *start = expr_with(op, EXPR_AT(op, blocks, row, expr_axis(op, 1)), TE_MUL, block);
    const TeExpr *tag = expr_binary(op, start, TE_ADD, as_i32(op, expr_axis(op, 2)));
    SortEntries candidates =
        map_entries(op, &(SymShape){3, {values->shape.dims[0], size_of(sorter->k), size_of(block)}},
                    (SortEntry){padded_value(sorter, values, tag), tag});
    return sort(sorter, reshape_entries(op, candidates, sorter->k * block));
}

static Node *best_positions(const TopK *sorter, Node *x, int axis, const SymShape *shape) {
    Graph *graph = sorter->op->graph;
    const int swap[] = {0, 2, 1};
    Node *rows = access_transpose(graph, compose_around(sorter->op, x, axis), swap);
    const Size *dims = rows->shape.dims;
    int64_t planned =
        size_is_fixed(dims[2]) ? size_value(dims[2]) : MIN(size_bounds(dims[2]).high, PLANNED_LENGTH);
    Node *best = find_best(
        sorter, graph_reshape(graph, rows, &(SymShape){2, {size_mul(dims[0], dims[1]), dims[2]}}), planned);
    best = graph_reshape(graph, op_cast(sorter->op, best, DTYPE_I64),
                         &(SymShape){3, {dims[0], dims[1], size_of(sorter->k)}});
    return graph_reshape(graph, access_transpose(graph, best, swap), shape);
}

/* Gives the node's k, and the largest that it can be. */
static tn_status read_k(Op *op, Size length, Size *k, int64_t *largest) {
    *k = size_of(op->file->opset < 10 ? op_int(op, "k", -1) : -1);
    if (op_input(op, 1))
        TRY(compose_size(op, 1, k));
    if (!op_assume_at_most(op, size_of(0), *k) || !op_assume_at_most(op, *k, length))
        return error_set(op->err, "it needs a k from 0 to %s", size_text(op->arena, length));

    *largest = MIN(size_bounds(*k).high, size_bounds(length).high);
    return *largest <= MAX_OPEN_K ? TN_OK : op_fixed(op, *k, largest);
}

static tn_status build_top_k(Op *op) {
    Node *x = op->inputs[0];
    TopK sorter = {.op = op, .wants_largest = op_int(op, "largest", 1)};
    int axis = 0;
    op_int(op, "sorted", 1); /* any order is allowed without it */
    TRY(op_axis(op, op_int(op, "axis", -1), x->shape.rank, &axis));

    SymShape shape = x->shape;
    Size length = shape.dims[axis], k;
    TRY(read_k(op, length, &k, &sorter.k));
    if (!op_assume_at_most(op, length, size_of(MAX_LENGTH)) ||
        size_bounds(sym_shape_elements(&shape)).low > SHAPE_MAX_ELEMENTS / 2)
        return error_set(op->err, "it sorts at most %d values along an axis, and %" PRId64 " in all",
                         MAX_LENGTH, SHAPE_MAX_ELEMENTS / 2);

    shape.dims[axis] = size_of(sorter.k);
    Node *positions = !sym_shape_is_empty(&shape) ? best_positions(&sorter, x, axis, &shape)
                                                  : compose_zeros(op, DTYPE_I64, &shape);
    if (!size_is_fixed(k))
        positions = compose_slice(op, positions, axis, size_of(0), k);
    op->outputs[0] = op_map(op, &positions->shape,
                            expr_along(op, x, axis, expr_clamp(op, op_load(op, positions), length)));
    if (op->output_count > 1)
        op->outputs[1] = positions;
    return TN_OK;
}

const Operator TOP_K_OPERATORS[] = {
    {"TopK", 1, 2, TE_TAKES_NUMBER, 1, .build = build_top_k,
     .needs_fixed = "k, unless it has a bound of at most 65536, as min(n, 300) has"},
    {0},
};
