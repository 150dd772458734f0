/* Gives the factors of a sum of narrow products the types that a target multiplies fastest. A factor is
 * converted in a stage of its own, so the search decides whether that happens once or at each use. Constants
 * stay narrow, since reading them costs more than widening them. */
#include "te/small_weights.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"

enum { SIGN_BIT = 0x80 };

typedef struct {
    Arena *arena;
    const TeProgram *program;
    int stage;
    const TeExpr *factors[2]; /* loads */
    bool is_constant[2];
} Product;

static bool find_product(Arena *arena, const TeProgram *program, int stage, Product *product) {
    const TeTensor *tensor = &program->tensors[stage];
    bool constants[TE_MAX_TENSORS];
    *product = (Product){.arena = arena, .program = program, .stage = stage};
    if (!dot_find_factors(tensor, tensor->body, product->factors) || product->factors[0]->op != TE_LOAD ||
        product->factors[1]->op != TE_LOAD)
        return false;
    te_find_constants(program, constants);
    for (int side = 0; side < 2; side++)
        product->is_constant[side] = constants[product->factors[side]->index];
    return !constants[stage];
}

/* Whether the factor is known only at run time, and several results use each of its elements. */
static bool is_worth_converting(const Product *product, int side) {
    uint32_t dimensions = (1U << product->program->tensors[product->stage].shape.rank) - 1;
    return !product->is_constant[side] && (dimensions & ~product->factors[side]->axes);
}

static const TeExpr *load_whole(Arena *arena, int tensor, DType type, const SymShape *shape) {
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape->rank; d++)
        indices[d] = size_is(shape->dims[d], 1) ? te_index(arena, 0) : te_axis(arena, d);
    return te_load(arena, tensor, type, shape->rank, indices);
}

/* Between the two types of 8 bits, values move by 128. */
static const TeExpr *add_conversion(Splice *splice, const TeExpr *load, DType type) {
    Arena *arena = splice->arena;
    const SymShape *shape = &splice->original->tensors[load->index].shape;
    const TeExpr *value = load_whole(arena, load->index, load->type, shape);
    if (dtype_info(type)->bytes == 1)
        value =
            te_binary(arena, TE_BIT_XOR, value, te_literal(arena, load->type, (Scalar){.integer = SIGN_BIT}));
    TeTensor stage = {.kind = TE_STAGE, .type = type, .shape = *shape, .body = te_cast(arena, type, value)};
    return te_load(arena, splice_add(splice, stage, dtype_info(type)->name), type, load->count, load->args);
}

static TeTensor with_factors(const Product *product, const TeExpr *const factors[2]) {
    TeTensor stage = product->program->tensors[product->stage];
    stage.body = te_binary(product->arena, TE_MUL, te_cast(product->arena, stage.type, factors[0]),
                           te_cast(product->arena, stage.type, factors[1]));
    return stage;
}

static const TeProgram *widen(const Product *product, DType type, bool constants_too) {
    Splice splice = splice_begin(product->arena, product->program, product->stage);
    const TeExpr *factors[] = {product->factors[0], product->factors[1]};
    for (int side = 0; side < 2; side++)
        if (factors[side]->type != type && (constants_too || is_worth_converting(product, side)))
            factors[side] = add_conversion(&splice, factors[side], type);
    TeTensor stage = with_factors(product, factors);
    return splice.result->count > product->stage ? splice_finish(&splice, &stage) : NULL;
}

static DType other_sign(DType type) {
    return type == DTYPE_U8 ? DTYPE_I8 : DTYPE_U8;
}

static DotFactors with_other_sign(DotFactors factors, int side) {
    factors.types[side] = other_sign(factors.types[side]);
    factors.ranges[side] = te_type_range(factors.types[side]);
    return factors;
}

/* The sum of (a + 128) * b is that of a * b, and 128 times the sum of b. */
static const TeProgram *change_sign(const Product *product, int side) {
    Arena *arena = product->arena;
    Splice splice = splice_begin(arena, product->program, product->stage);
    const TeExpr *factors[] = {product->factors[0], product->factors[1]}, *other = factors[!side];
    int shift = factors[side]->type == DTYPE_U8 ? SIGN_BIT : -SIGN_BIT;
    factors[side] = add_conversion(&splice, factors[side], other_sign(factors[side]->type));
    TeTensor products = with_factors(product, factors), terms = products, result = products;
    terms.body = te_cast(arena, DTYPE_I32, other);
    for (int d = 0; d < terms.shape.rank; d++)
        terms.shape.dims[d] = other->axes >> d & 1 ? terms.shape.dims[d] : size_of(1);
    const TeExpr *rest = load_whole(arena, splice_add(&splice, terms, "terms"), DTYPE_I32, &terms.shape);
    const TeExpr *most = load_whole(arena, splice_add(&splice, products, "dot"), DTYPE_I32, &products.shape);
    result.reduce_count = 0;
    result.body =
        te_binary(arena, TE_ADD, most, te_binary(arena, TE_MUL, rest, te_number(arena, DTYPE_I32, shift)));
    return splice_finish(&splice, &result);
}

static const TeProgram *fit_product(const Product *product, const DotRow dots[]) {
    DotFactors factors = dot_describe(product->program, product->factors);
    const DType *types = factors.types;
    int size = dot_widest_size(dots, factors);
    if (types[0] == DTYPE_BF16)
        return size == 0 ? widen(product, DTYPE_F32, false) : NULL;
    bool are_bytes = dtype_info(types[0])->bytes == 1 && dtype_info(types[1])->bytes == 1;
    for (int side = 0; side < 2 && are_bytes && size < DOT_WORD_BYTES; side++)
        if (is_worth_converting(product, side) &&
            dot_widest_size(dots, with_other_sign(factors, side)) == DOT_WORD_BYTES)
            return change_sign(product, side);
    return size == 2 ? widen(product, DTYPE_I16, false) : NULL;
}

/* From the last stage back, since a rewrite moves only what follows it. Null `dots` asks for f32. */
static const TeProgram *rewrite_products(Arena *arena, const TeProgram *program, const DotRow dots[]) {
    for (int t = program->count - 1; t >= 0; t--) {
        Product product;
        if (!find_product(arena, program, t, &product) || (!dots && product.factors[0]->type != DTYPE_BF16))
            continue;
        const TeProgram *rewritten = dots ? fit_product(&product, dots) : widen(&product, DTYPE_F32, true);
        program = rewritten ? rewritten : program;
    }
    return program;
}

/* Null if the factor is no clamped load. */
static const TeProgram *hoist_clamp(const Product *product, int side) {
    Arena *arena = product->arena;
    const TeExpr *factors[] = {product->factors[0], product->factors[1]},
                 *load = te_clamped_weight(factors[side]);
    if (!load || load->op != TE_LOAD)
        return NULL;

    Splice splice = splice_begin(arena, product->program, product->stage);
    const SymShape *shape = &product->program->tensors[load->index].shape;
    TeTensor clamped = {.kind = TE_STAGE,
                        .type = load->type,
                        .shape = *shape,
                        .body = te_clamp_weight(arena, load_whole(arena, load->index, load->type, shape))};
    factors[side] =
        te_load(arena, splice_add(&splice, clamped, "small"), load->type, load->count, load->args);
    TeTensor stage = with_factors(product, factors);
    return splice_finish(&splice, &stage);
}

const TeProgram *rewrite_hoist_clamps(Arena *arena, const TeProgram *program) {
    for (int t = program->count - 1; t >= 0; t--) {
        Product product = {.arena = arena, .program = program, .stage = t};
        if (!dot_find_factors(&program->tensors[t], program->tensors[t].body, product.factors))
            continue;
        for (int side = 0; side < 2 && program == product.program; side++) {
            const TeProgram *rewritten = hoist_clamp(&product, side);
            program = rewritten ? rewritten : program;
        }
    }
    return program;
}

/* Null unless the stage multiplies by a cold input of 16 bits. The product may be under a select. */
static const TeProgram *hoist_widening(Arena *arena, const TeProgram *program, int t) {
    TeTensor stage = program->tensors[t];
    const TeExpr *choice = stage.body->op == TE_SELECT ? stage.body : NULL;
    const TeExpr *product = choice ? choice->args[1] : stage.body;
    if (product->op != TE_MUL || product->args[1]->op != TE_CAST || stage.type != DTYPE_F32)
        return NULL;
    const TeExpr *load = product->args[1]->args[0];
    if (load->op != TE_LOAD || !dtype_is_half(load->type) || !program->tensors[load->index].is_cold)
        return NULL;

    Splice splice = splice_begin(arena, program, t);
    stage.body = te_binary(arena, TE_MUL, product->args[0], add_conversion(&splice, load, DTYPE_F32));
    if (choice)
        stage.body = te_select(arena, choice->args[0], stage.body, choice->args[2]);
    return splice_finish(&splice, &stage);
}

const TeProgram *rewrite_hoist_widening(Arena *arena, const TeProgram *program) {
    for (int t = program->count - 1; t >= 0; t--) {
        const TeProgram *rewritten =
            program->tensors[t].reduce_count > 0 ? hoist_widening(arena, program, t) : NULL;
        program = rewritten ? rewritten : program;
    }
    return program;
}

const TeProgram *rewrite_fit_factors(Arena *arena, const TeProgram *program, const Target *target) {
    return rewrite_products(arena, program, target->dots);
}

const TeProgram *rewrite_widen_factors(Arena *arena, const TeProgram *program) {
    return rewrite_products(arena, program, NULL);
}
