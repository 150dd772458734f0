#include "te/oracle.h"

#include "base/integer.h"
#include "te/accuracy.h"
#include "te/interval_sum.h"
#include "te/scalar.h"
#include "te/weights.h"

#include <math.h>

enum { MAX_DEPTH = 1500 /* of expressions and stages within each other, so that the stack holds them */ };
static const double MAX_ELEMENT_WORK = 0x1p27;
static const double BF16_UNIT = 0x1p-8;
static const double ERF_PLUS_ONE_ERROR = 3e-7; /* absolute */
static const double NEAR_TIE = 0x1p-10;        /* in steps of a quantiser */
/* A product whose factors' binary exponents add up to more may overflow or underflow on its way. */
static const double MAX_PRODUCT_EXPONENT = 120;

typedef struct {
    Interval interval;
    bool is_known;
} Memo;

struct OracleTensor {
    const void *values; /* given or assumed; or null */
    bool are_rounded;

    /* Of a stage. */
    const TeProgram *program;
    const TeTensor *stage;
    OracleTensor **sources; /* by tensor of the program */
    Memo *memos;            /* by element; null until it is read */
    SumRules rules;         /* its longest run is 0 until they are needed */
    int weight_side;
};

struct Oracle {
    OracleRules rules;
    Arena *arena;
    GPtrArray *stages;
    double work, work_limit;
    int depth;
};

/* A point of a stage. */
typedef struct {
    Oracle *oracle;
    OracleTensor *tensor;
    int64_t axes[TE_MAX_AXES];
} StagePoint;

Oracle *oracle_new(OracleRules rules) {
    Arena *arena = arena_new();
    Oracle *oracle = ARENA_NEW(arena, Oracle, 1);
    *oracle = (Oracle){.rules = rules, .arena = arena, .stages = g_ptr_array_new()};
    return oracle;
}

void oracle_forget(Oracle *oracle) {
    for (guint i = 0; i < oracle->stages->len; i++)
        g_clear_pointer(&((OracleTensor *)oracle->stages->pdata[i])->memos, g_free);
}

void oracle_free(Oracle *oracle) {
    oracle_forget(oracle);
    g_ptr_array_unref(oracle->stages);
    arena_free(oracle->arena);
}

OracleTensor *oracle_add_values(Oracle *oracle, const void *values) {
    OracleTensor *tensor = ARENA_NEW(oracle->arena, OracleTensor, 1);
    tensor->values = values;
    return tensor;
}

void oracle_add_program(Oracle *oracle, const TeProgram *program, OracleTensor *arguments[]) {
    OracleTensor **sources = ARENA_NEW(oracle->arena, OracleTensor *, program->count);
    for (int t = 0, argument = 0; t < program->count; argument += te_is_argument(&program->tensors[t++])) {
        const TeTensor *tensor = &program->tensors[t];
        if (tensor->kind != TE_STAGE) {
            sources[t] =
                tensor->kind == TE_TABLE ? oracle_add_values(oracle, tensor->table) : arguments[argument];
            continue;
        }
        sources[t] = ARENA_NEW(oracle->arena, OracleTensor, 1);
        *sources[t] = (OracleTensor){.program = program, .stage = tensor, .sources = sources};
        g_ptr_array_add(oracle->stages, sources[t]);
        if (tensor->is_output)
            arguments[argument] = sources[t];
    }
}

void oracle_assume(OracleTensor *tensor, const void *values, bool are_rounded_to_bf16) {
    tensor->values = values;
    tensor->are_rounded = are_rounded_to_bf16;
}

double oracle_work(const Oracle *oracle) {
    return oracle->work;
}

int64_t oracle_sample_position(int64_t count, int64_t number) {
    int64_t step = (int64_t)((double)count * 0.6180339887498949);
    while (common_divisor(step, count) != 1)
        step++;
    int64_t position = (int64_t)(__extension__((__int128)number * step % count));
    return position == step % count ? count - 1 : position == count - 1 ? step % count : position;
}

static Interval element_of(Oracle *oracle, OracleTensor *tensor, int64_t position);
static Interval evaluate(const StagePoint *point, const TeExpr *expr);

/* Most of the work is in indices, which get a shortcut. False if it has more than one value. */
static bool evaluate_index(const StagePoint *point, const TeExpr *expr, int64_t *index) {
    int64_t a, b;
    point->oracle->work++;
    if (expr->op == TE_AXIS || expr->op == TE_LITERAL) {
        *index = expr->op == TE_AXIS ? point->axes[expr->index] : expr->value.integer;
        return true;
    }
    if (!expr->has_load && (expr->op == TE_ADD || expr->op == TE_SUB || expr->op == TE_MUL)) {
        if (!evaluate_index(point, expr->args[0], &a) || !evaluate_index(point, expr->args[1], &b))
            return false;
        uint64_t x = (uint64_t)a, y = (uint64_t)b;
        *index = (int64_t)(expr->op == TE_ADD ? x + y : expr->op == TE_SUB ? x - y : x * y);
        return true;
    }
    Interval interval = evaluate(point, expr);
    *index = interval.low.integer;
    return interval.low.integer == interval.high.integer;
}

static Interval evaluate_load(const StagePoint *point, const TeExpr *load) {
    const TeTensor *seen = &point->tensor->program->tensors[load->index];
    OracleTensor *source = point->tensor->sources[load->index];
    int64_t position = 0;
    for (int d = 0; d < load->count; d++) {
        int64_t index;
        if (!evaluate_index(point, load->args[d], &index) ||
            (uint64_t)index >= (uint64_t)size_value(seen->shape.dims[d]))
            return interval_anything(load->type);
        position = position * size_value(seen->shape.dims[d]) + index;
    }
    if (!source->values)
        return element_of(point->oracle, source, position);
    position = seen->pitch ? te_place(seen, position) : position;
    Interval value = interval_of(load->type, dtype_load(load->type, source->values, position));
    return source->are_rounded ? interval_widen_for_bf16(value) : value;
}

static Interval evaluate_select(const StagePoint *point, const TeExpr *select) {
    Interval condition = evaluate(point, select->args[0]);
    if (condition.low.integer == condition.high.integer)
        return evaluate(point, select->args[condition.low.integer ? 1 : 2]);
    return interval_hull(select->type, evaluate(point, select->args[1]), evaluate(point, select->args[2]));
}

/* Whether the operands are erf(x) and 1, in that order. */
static bool completes_erf(const StagePoint *point, const TeExpr *first, Interval second) {
    const TeTensor *source = first->op == TE_LOAD ? point->tensor->sources[first->index]->stage : NULL;
    bool is_erf = (source ? source->body : first)->op == TE_ERF;
    return is_erf && first->type == DTYPE_F32 && second.low.real == 1 && second.high.real == 1;
}

static Interval evaluate_operation(const StagePoint *point, const TeExpr *expr) {
    const OracleRules *rules = &point->oracle->rules;
    DType type = expr->args[0]->type;
    Interval a = evaluate(point, expr->args[0]), b = expr->count > 1 ? evaluate(point, expr->args[1]) : a;
    point->oracle->work += dtype_info(type)->is_float ? 8 : 1;
    if (expr->op == TE_CAST)
        return interval_cast(type, expr->type, a);
    if (expr->op == TE_BITCAST)
        return interval_bitcast(type, expr->type, a);

    if (expr->op == TE_ROUND && rules->is_quantised)
        a = interval_widen(a, 0, NEAR_TIE);
    if (expr->op == TE_ADD && type == DTYPE_F32 && rules->has_bf16_contractions) {
        a = interval_widen_for_bf16(a);
        b = interval_widen_for_bf16(b);
    }
    Interval result = interval_apply(expr->op, type, a, b);
    if (expr->op == TE_ADD &&
        (completes_erf(point, expr->args[0], b) || completes_erf(point, expr->args[1], a))) {
        result = interval_widen(result, 0, ERF_PLUS_ONE_ERROR);
        result.low.real = fmax(result.low.real, 0);
    }
    return result;
}

static Interval evaluate(const StagePoint *point, const TeExpr *expr) {
    Oracle *oracle = point->oracle;
    if (expr->op == TE_LITERAL)
        return interval_of(expr->type, expr->value);
    if (expr->op == TE_AXIS)
        return interval_of(DTYPE_I64, (Scalar){.integer = point->axes[expr->index]});
    if (++oracle->work > oracle->work_limit || oracle->depth == MAX_DEPTH)
        return interval_anything(expr->type);

    oracle->depth++;
    Interval result = expr->op == TE_LOAD     ? evaluate_load(point, expr)
                      : expr->op == TE_SELECT ? evaluate_select(point, expr)
                                              : evaluate_operation(point, expr);
    oracle->depth--;
    return result;
}

static const TeExpr *before_casts(const TeExpr *expr) {
    return expr->op == TE_CAST ? before_casts(expr->args[0]) : expr;
}

/* Whether some index moves with both the result and the sum. */
static bool slides(const TeExpr *data, int rank) {
    for (int d = 0; data->op == TE_LOAD && d < data->count; d++)
        if (data->args[d]->axes >> rank && (data->args[d]->axes & ((1U << rank) - 1)))
            return true;
    return false;
}

static bool may_be_balanced(const TeTensor *stage) {
    return stage->shape.rank >= 2 && stage->body->args[0]->op == TE_LOAD &&
           stage->body->args[1]->op == TE_LOAD && te_reduction_length(stage) >= MIN_BALANCED_SIDE &&
           te_typical_extent(stage, stage->shape.rank - 1) >= MIN_BALANCED_SIDE;
}

/* Whether the load is of a copy that repeats its source's values, perhaps through padding. */
static bool reads_enlargement(const OracleTensor *tensor, const TeExpr *load) {
    const OracleTensor *source = load->op == TE_LOAD ? tensor->sources[load->index] : NULL;
    const TeExpr *body = source && source->stage ? source->stage->body : NULL;
    if (body && body->op == TE_SELECT)
        return reads_enlargement(source, body->args[1]);
    for (int d = 0; body && body->op == TE_LOAD && d < body->count; d++)
        if (body->args[d]->op == TE_DIV)
            return true;
    return false;
}

static bool are_trained(const Oracle *oracle, const OracleTensor *tensor, const TeExpr *load) {
    const TeTensor *seen = &tensor->program->tensors[load->index];
    Weights weights = {seen->type, sym_shape_value(&seen->shape), tensor->sources[load->index]->values,
                       .summed_dimensions = weights_summed_dimensions(load, tensor->stage->shape.rank)};
    return oracle->rules.has_any_weights ||
           (dtype_info(seen->type)->is_float && !weights_classify(&weights).are_exact);
}

static void find_sum_rules(const Oracle *oracle, OracleTensor *tensor) {
    const TeTensor *stage = tensor->stage;
    SumRules *rules = &tensor->rules;
    *rules = (SumRules){
        .type = stage->type, .longest_run = te_longest_run(stage), .is_exact = oracle->rules.has_exact_sums};
    if (stage->body->op != TE_MUL)
        return;

    rules->term_error = oracle->rules.has_bf16_contractions ? 3 * BF16_UNIT : 0;
    rules->has_trained_weights = oracle->rules.is_quantised;
    for (int side = 0; side < 2; side++) {
        const TeExpr *weights = before_casts(stage->body->args[side]);
        if (weights->op != TE_LOAD || tensor->program->tensors[weights->index].kind != TE_CONST ||
            !are_trained(oracle, tensor, weights))
            continue;
        tensor->weight_side = side;
        rules->has_trained_weights = true;
        rules->may_skip_zero_weights = !oracle->rules.has_any_weights;
        rules->may_add_weights =
            !oracle->rules.has_any_weights && reads_enlargement(tensor, stage->body->args[!side]);
        rules->may_mix_terms =
            slides(before_casts(stage->body->args[!side]), stage->shape.rank) || may_be_balanced(stage);
    }
}

/* Steps through the reduction's points. False after the last, or when the work is spent. */
static bool advance(StagePoint *point) {
    const TeTensor *stage = point->tensor->stage;
    for (int r = stage->reduce_count - 1; r >= 0; r--) {
        if (++point->axes[stage->shape.rank + r] < size_value(stage->reduce_extents[r]))
            return point->oracle->work <= point->oracle->work_limit;
        point->axes[stage->shape.rank + r] = 0;
    }
    return false;
}

static void add_term(const StagePoint *point, const TeExpr *term, IntervalSum *sum) {
    Interval condition = term->op == TE_SELECT ? evaluate(point, term->args[0]) : (Interval){0};
    int side = point->tensor->weight_side;
    point->oracle->work += 2;
    if (term->op == TE_SELECT && condition.low.integer)
        add_term(point, term->args[1], sum);
    else if (term->op == TE_MUL && te_sums_products(point->tensor->stage))
        interval_sum_add_product(sum, &point->tensor->rules, evaluate(point, term->args[!side]),
                                 evaluate(point, term->args[side]));
    else
        interval_sum_add(sum, evaluate(point, term));
}

static Interval sum_floats(StagePoint *point) {
    OracleTensor *tensor = point->tensor;
    IntervalSum sum = {0};
    if (tensor->rules.longest_run == 0)
        find_sum_rules(point->oracle, tensor);
    do
        add_term(point, tensor->stage->body, &sum);
    while (advance(point));
    return interval_sum_total(&sum, &tensor->rules);
}

static Interval multiply_floats(StagePoint *point) {
    const TeTensor *stage = point->tensor->stage;
    Interval product = interval_of(DTYPE_F64, (Scalar){.real = 1});
    double growth = 0, decay = 0;
    do {
        Interval factor = evaluate(point, stage->body),
                 size = interval_apply(TE_ABS, DTYPE_F64, factor, factor);
        product = interval_apply(TE_MUL, DTYPE_F64, product, factor);
        growth += size.high.real > 1 ? log2(size.high.real) : 0;
        decay -= size.low.real > 0 && size.low.real < 1 ? log2(size.low.real) : 0;
    } while (advance(point));
    return fmax(growth, decay) > MAX_PRODUCT_EXPONENT
               ? interval_anything(stage->type)
               : interval_widen(product, 2 * te_reduction_length(stage) * interval_unit(stage->type), 0);
}

static Interval fold(StagePoint *point) {
    const TeTensor *stage = point->tensor->stage;
    Interval total = evaluate(point, stage->body);
    while (advance(point))
        total = interval_apply(stage->reducer, stage->type, total, evaluate(point, stage->body));
    return total;
}

static Interval compute(Oracle *oracle, OracleTensor *tensor, int64_t position) {
    const TeTensor *stage = tensor->stage;
    StagePoint point = {oracle, tensor, {0}};
    for (int d = stage->shape.rank - 1; d >= 0; position /= size_value(stage->shape.dims[d--]))
        point.axes[d] = position % size_value(stage->shape.dims[d]);

    if (te_reduction_length(stage) == 0)
        return interval_of(stage->type, te_scalar_identity(stage->reducer, stage->type));

    bool rounds = stage->reduce_count > 0 && dtype_info(stage->type)->is_float;
    Interval result = rounds && stage->reducer == TE_ADD   ? sum_floats(&point)
                      : rounds && stage->reducer == TE_MUL ? multiply_floats(&point)
                                                           : fold(&point);
    return oracle->work > oracle->work_limit ? interval_anything(stage->type) : result;
}

/* Pages that are never touched cost nothing, so a stage may be large. */
static Interval element_of(Oracle *oracle, OracleTensor *tensor, int64_t position) {
    if (!tensor->memos && !(tensor->memos = g_try_new0(Memo, te_fixed_elements(tensor->stage))))
        return compute(oracle, tensor, position);
    Memo *memo = &tensor->memos[position];
    if (!memo->is_known) {
        memo->interval = compute(oracle, tensor, position);
        memo->is_known = oracle->work <= oracle->work_limit;
    }
    return memo->interval;
}

Interval oracle_interval(Oracle *oracle, OracleTensor *stage, int64_t position) {
    oracle->work_limit = oracle->work + MAX_ELEMENT_WORK;
    return compute(oracle, stage, position);
}
