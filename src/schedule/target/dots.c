#include "schedule/target/dots.h"

static const DotInfo INSTRUCTIONS[DOT_KIND_COUNT] = {
    [DOT_VPDPBUSD] = {"vpdpbusd",
                      {DTYPE_U8, DTYPE_I8},
                      1,
                      .forms = {{"avx512vnni,avx512vl", 64}, {"avxvnni", 32}}},
    [DOT_VPDPWSSD] = {"vpdpwssd",
                      {DTYPE_I16, DTYPE_I16},
                      1,
                      .forms = {{"avx512vnni,avx512vl", 64}, {"avxvnni", 32}}},
    [DOT_VPMADDWD] = {"vpmaddwd", {DTYPE_I16, DTYPE_I16}, 2, .forms = {{"avx512bw", 64}, {"avx2", 32}}},
    [DOT_VDPBF16PS] = {"vdpbf16ps",
                       {DTYPE_BF16, DTYPE_BF16},
                       1,
                       .forms = {{"avx512bf16,avx512vl", 64}},
                       .slow_with = "amx-bf16"},
    [DOT_SDOT] = {"sdot", {DTYPE_I8, DTYPE_I8}, 1, .forms = {{"dotprod", 16}}},
    [DOT_UDOT] = {"udot", {DTYPE_U8, DTYPE_U8}, 1, .forms = {{"dotprod", 16}}},
    [DOT_USDOT] = {"usdot", {DTYPE_U8, DTYPE_I8}, 1, .forms = {{"i8mm", 16}}},
    [DOT_SMMLA] = {"smmla", {DTYPE_I8, DTYPE_I8}, 1, .forms = {{"i8mm", 16}}},
    [DOT_BFDOT] = {"bfdot", {DTYPE_BF16, DTYPE_BF16}, 1, .forms = {{"bf16", 16}}},
    [DOT_TDPBUSD] = {"tdpbusd", {DTYPE_U8, DTYPE_I8}, 2, .forms = {{"amx-int8", 64}}},
    [DOT_TDPBSSD] = {"tdpbssd", {DTYPE_I8, DTYPE_I8}, 2, .forms = {{"amx-int8", 64}}},
    [DOT_TDPBSUD] = {"tdpbsud", {DTYPE_I8, DTYPE_U8}, 2, .forms = {{"amx-int8", 64}}},
    [DOT_TDPBUUD] = {"tdpbuud", {DTYPE_U8, DTYPE_U8}, 2, .forms = {{"amx-int8", 64}}},
    [DOT_TDPBF16PS] = {"tdpbf16ps", {DTYPE_BF16, DTYPE_BF16}, 2, .forms = {{"amx-bf16", 64}}},
};

const DotInfo *dot_info(DotKind kind) {
    return &INSTRUCTIONS[kind];
}

/* Whether each value of `narrow` is one of `wide`. */
static bool holds(DType wide, DType narrow) {
    const DTypeInfo *to = dtype_info(wide), *from = dtype_info(narrow);
    if (to->is_float || from->is_float || narrow == DTYPE_BOOL)
        return wide == narrow;
    return wide == narrow || (to->bytes > from->bytes && (to->is_signed || !from->is_signed));
}

static bool takes_factor(DType taken, DotFactors factors, int side) {
    DType type = factors.types[side];
    return holds(taken, type) || (dtype_info(taken)->bytes == dtype_info(type)->bytes && type != DTYPE_BOOL &&
                                  te_range_fits(factors.ranges[side], taken));
}

/* One integer term is a word whose other terms are zero. For one float, a multiply-add does as well. */
static bool takes(const DotInfo *info, DotFactors factors, int first, int size) {
    bool is_whole = size * dtype_info(info->factors[0])->bytes == DOT_WORD_BYTES;
    return takes_factor(info->factors[0], factors, first) &&
           takes_factor(info->factors[1], factors, !first) &&
           (is_whole || (size == 1 && !dtype_info(factors.types[first])->is_float));
}

DotFactors dot_of_types(DType first, DType second) {
    return (DotFactors){{first, second}, {te_type_range(first), te_type_range(second)}};
}

/* vpmaddubsw adds two products of a u8 and an i8 in 16 bits. */
bool dot_can_pair(DotFactors factors, DotChoice *choice) {
    for (int first = 0; first < 2; first++) {
        if (!takes_factor(DTYPE_U8, factors, first) || !takes_factor(DTYPE_I8, factors, !first))
            continue;
        IntegerRange other = factors.ranges[!first];
        int pair = 2 * MAX(factors.ranges[first].high, 1);
        int steps = MIN(INT16_MAX / (pair * MAX(other.high, 1)), INT16_MIN / (pair * MIN(other.low, -1)));
        if (steps > 0) {
            *choice = (DotChoice){DOT_VPMADDWD, .swaps = first == 1, .paired_steps = steps};
            return true;
        }
    }
    return false;
}

bool dot_choose(const DotRow rows[DOT_KIND_COUNT], DotFactors factors, int size, DotChoice *choice) {
    bool is_found = rows[DOT_VPMADDWD].bytes > 0 && size == DOT_WORD_BYTES && dot_can_pair(factors, choice);
    if (is_found)
        choice->cost = rows[DOT_VPMADDWD].cost + 1;
    for (DotKind kind = 0; kind < DOT_SMMLA; kind++) {
        for (int first = 0; first < 2 && rows[kind].bytes > 0; first++) {
            if (!takes(&INSTRUCTIONS[kind], factors, first, size) ||
                (is_found && rows[kind].cost >= choice->cost))
                continue;
            *choice = (DotChoice){kind, rows[kind].cost, .swaps = first == 1};
            is_found = true;
        }
    }
    return is_found;
}

BlockMethod dot_block_method(const DotRow rows[DOT_KIND_COUNT], DotFactors factors) {
    enum { LARGEST_NIBBLE = 15 };
    DotChoice choice;
    if (dot_choose(rows, factors, DOT_WORD_BYTES, &choice))
        return (BlockMethod){factors, factors, choice.paired_steps, .digits = 1,
                             .takes_squares = rows[DOT_SMMLA].bytes > 0 &&
                                              takes(&INSTRUCTIONS[DOT_SMMLA], factors, 0, DOT_WORD_BYTES)};
    for (int side = 0; side < 2; side++) {
        DotFactors nibbles = factors;
        nibbles.ranges[side] = (IntegerRange){0, LARGEST_NIBBLE};
        if (factors.types[side] == DTYPE_U8 && dot_choose(rows, nibbles, DOT_WORD_BYTES, &choice) &&
            choice.paired_steps > 0)
            return (BlockMethod){factors, nibbles, choice.paired_steps, .digits = 2, .split_side = side};
    }
    return (BlockMethod){factors, factors, .digits = 1};
}

DotKind dot_find_matrix(const DotRow rows[DOT_KIND_COUNT], const DType types[2]) {
    DotKind kind = DOT_FIRST_MATRIX;
    while (kind < DOT_KIND_COUNT && (rows[kind].bytes == 0 || INSTRUCTIONS[kind].factors[0] != types[0] ||
                                     INSTRUCTIONS[kind].factors[1] != types[1]))
        kind++;
    return kind;
}

int dot_widest_size(const DotRow rows[DOT_KIND_COUNT], DotFactors factors) {
    DotChoice choice;
    int size = DOT_WORD_BYTES;
    while (size > 0 && !dot_choose(rows, factors, size, &choice))
        size /= 2;
    return size;
}

static const TeExpr *before_widening(const TeExpr *expr) {
    if (expr->op == TE_CAST && expr->type == DTYPE_F32 && expr->args[0]->type == DTYPE_BF16)
        return expr->args[0];
    while (expr->op == TE_CAST && holds(expr->type, expr->args[0]->type))
        expr = expr->args[0];
    return expr;
}

bool dot_find_factors(const TeTensor *stage, const TeExpr *body, const TeExpr *factors[2]) {
    if (stage->kind != TE_STAGE || stage->reduce_count == 0 || stage->reducer != TE_ADD ||
        body->op != TE_MUL || (stage->type != DTYPE_I32 && stage->type != DTYPE_F32))
        return false;
    const TeExpr *first = before_widening(body->args[0]), *second = before_widening(body->args[1]);
    if (dtype_info(first->type)->bytes >= DOT_WORD_BYTES || dtype_info(second->type)->bytes >= DOT_WORD_BYTES)
        return false;
    factors[0] = first;
    factors[1] = second;
    return true;
}

bool dot_find_bytes(const TeExpr *product, const TeExpr *factors[2]) {
    const TeExpr *first = before_widening(product->args[0]), *second = before_widening(product->args[1]);
    if (dtype_info(first->type)->bytes != 1 || dtype_info(second->type)->bytes != 1)
        return false;
    factors[0] = first;
    factors[1] = second;
    return true;
}

DotFactors dot_describe(const TeProgram *program, const TeExpr *const factors[2]) {
    return (DotFactors){{factors[0]->type, factors[1]->type},
                        {te_integer_range(program, factors[0]), te_integer_range(program, factors[1])}};
}

DType dot_word_type(DType element, int size) {
    if (size == 1)
        return element;
    return size * dtype_info(element)->bytes == DOT_WORD_BYTES ? DTYPE_U32 : DTYPE_U16;
}
