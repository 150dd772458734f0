/* What an operation needs from its operands is passed back, from the outputs through the stages, to the
 * arguments: a logarithm needs positive values, an index must be in range, a long sum needs small terms. */
#include "measure/compile/inputs.h"

#include "measure/compile/tolerance.h"

#include <math.h>

enum {
    FINE_STEPS = 1 << 22,
    /* Sums of products of so few bits are exact in any order. Without that, a rounding or a comparison after
     * a sum could rightly differ from the reference. */
    COARSE_STEPS = 64,
    POSITION_STEPS = 4, /* from one pixel to the next */
    LARGEST_INTEGER = 127,
    USUAL_INTEGER = 100, /* about the root mean square of one that is drawn */
    USUAL_STEPS = 48,    /* of a value that is to be quantised, so that few saturate */
};

/* Zeros ask for nothing. */
typedef struct {
    bool is_positive;
    double terms;        /* of a sum of products in which it is the weight */
    double factors;      /* of a product that it is reduced into */
    int64_t index_limit; /* the extent that it indexes */
    bool is_scaled;      /* on its way to being an index */
    bool has_fields;     /* it is shifted right, so all its bits count */
} InputNeed;

typedef struct {
    const TeProgram *task;
    InputNeed needs[TE_MAX_TENSORS];
    bool has_jumps; /* some function of floats is not continuous */
} Analysis;

static void add_need(InputNeed *need, InputNeed more) {
    need->is_positive |= more.is_positive;
    need->is_scaled |= more.is_scaled;
    need->has_fields |= more.has_fields;
    need->terms = fmax(need->terms, more.terms);
    need->factors = fmax(need->factors, more.factors);
    if (more.index_limit && (!need->index_limit || more.index_limit < need->index_limit))
        need->index_limit = more.index_limit;
}

static bool is_jump(const TeExpr *expr) {
    if (expr->op == TE_LOAD || expr->count == 0 || !dtype_info(expr->args[0]->type)->is_float)
        return false;
    return !dtype_info(expr->type)->is_float || expr->op == TE_FLOOR || expr->op == TE_CEIL ||
           expr->op == TE_ROUND || expr->op == TE_FMOD;
}

/* No range keeps a difference of two tensors away from zero, where a quotient or a logarithm has its pole. */
static bool may_cancel(const TeExpr *expr, InputNeed need) {
    return need.is_positive && expr->op == TE_SUB && expr->args[0]->has_load && expr->args[1]->has_load;
}

/* Of a product's two operands, the one that plays the weight: a constant if there is one. */
static int weight_operand(const TeProgram *task, const TeExpr *product) {
    const TeExpr *left = product->args[0];
    bool left_is_constant = left->op == TE_LOAD && task->tensors[left->index].kind == TE_CONST;
    return left_is_constant || !product->args[1]->has_load ? 0 : 1;
}

/* A condition that indexes an extent of 1 is a run-time check, and must be false. */
static InputNeed condition_need(const TeExpr *condition, InputNeed need) {
    if (need.index_limit != 1)
        return (InputNeed){0};
    if (condition->op == TE_OR)
        return need;
    const TeExpr *bound = condition->op == TE_GE ? condition->args[1] : NULL;
    bool is_end = bound && bound->op == TE_LITERAL && bound->type == DTYPE_I64 && bound->value.integer > 0;
    return (InputNeed){.index_limit = is_end ? bound->value.integer : 0};
}

/* The table of such a check holds a zero, which is added to the value that passed. */
static bool is_check(const TeProgram *task, const TeExpr *load) {
    return load->count == 1 && load->args[0]->op == TE_CAST && load->args[0]->args[0]->type == DTYPE_BOOL &&
           size_is(task->tensors[load->index].shape.dims[0], 1);
}

/* The usual size of an integer, or of a float that is made of one; 0 for any other value. */
static double integer_size(const TeProgram *task, const TeExpr *expr, int depth) {
    enum { MAX_DEPTH = 12 };
    if (depth == MAX_DEPTH || !expr->has_load)
        return 0;
    if (expr->op == TE_LOAD) {
        const TeTensor *source = &task->tensors[expr->index];
        if (source->kind == TE_STAGE && dtype_info(source->type)->bytes > 1)
            return integer_size(task, source->body, depth + 1) * sqrt(te_reduction_length(source));
        return dtype_info(source->type)->is_float || source->type == DTYPE_BOOL ? 0 : USUAL_INTEGER;
    }
    if (expr->op != TE_CAST && expr->op != TE_ADD && expr->op != TE_SUB && expr->op != TE_MUL)
        return 0;
    double first = integer_size(task, expr->args[0], depth + 1);
    double last = expr->count == 2 ? integer_size(task, expr->args[1], depth + 1) : first;
    return expr->op == TE_MUL ? first * last : fmax(first, last);
}

static InputNeed operand_need(const TeProgram *task, const TeExpr *expr, int operand, InputNeed need) {
    if (expr->op == TE_LOAD)
        return (InputNeed){.index_limit =
                               size_typical_extent(task->tensors[expr->index].shape.dims[operand])};
    if (expr->type == DTYPE_BOOL)
        return condition_need(expr, need);
    if (expr->args[operand]->type == DTYPE_BOOL)
        return (InputNeed){.index_limit = expr->op == TE_CAST ? need.index_limit : 0};
    switch (expr->op) {
    case TE_LOG:
    case TE_LOG1P:
    case TE_SQRT:
    case TE_POW: return (InputNeed){.is_positive = operand == 0};
    case TE_DIV:
    case TE_FMOD:
    case TE_MOD: return operand == 1 ? (InputNeed){.is_positive = true} : need;
    case TE_SHIFT_RIGHT: need.has_fields = operand == 0; return need;
    case TE_EXP:
    case TE_ABS: return (InputNeed){0};
    case TE_MUL:
        if (te_equal(expr->args[0], expr->args[1]))
            return (InputNeed){0};
        need.is_scaled = need.index_limit;
        need.terms = operand == weight_operand(task, expr) ? need.terms : 0;
        /* The scale of a sum of integers takes it back to the range of 8 bits. */
        if (expr->type == DTYPE_F32)
            need.terms = fmax(need.terms, pow(integer_size(task, expr->args[!operand], 0) / USUAL_STEPS, 2));
        return need;
    default: return need;
    }
}

static void pass_back(Analysis *analysis, const TeExpr *expr, InputNeed need) {
    if (!expr->has_load)
        return;
    analysis->has_jumps |= is_jump(expr) || may_cancel(expr, need);
    if (expr->op == TE_LOAD)
        add_need(&analysis->needs[expr->index],
                 is_check(analysis->task, expr) ? (InputNeed){.index_limit = 1} : need);
    for (int a = 0; a < expr->count; a++)
        pass_back(analysis, expr->args[a], operand_need(analysis->task, expr, a, need));
}

static Analysis analyse(const TeProgram *task) {
    Analysis analysis = {.task = task};
    for (int t = task->count - 1; t >= 0; t--) {
        const TeTensor *stage = &task->tensors[t];
        if (stage->kind != TE_STAGE)
            continue;
        InputNeed need = analysis.needs[t];
        if (stage->reduce_count && stage->reducer == TE_ADD)
            need.terms = stage->body->op == TE_MUL ? te_reduction_length(stage) : 0;
        if (stage->reduce_count && stage->reducer == TE_MUL)
            need.factors = te_reduction_length(stage);
        pass_back(&analysis, stage->body, need);
    }
    return analysis;
}

/* Scales are powers of two, which keeps coarse values exact. */
static double inverse_root(double count) {
    return exp2(-round(log2(fmax(count, 1)) / 2));
}

static Fill float_fill(InputNeed need, int recipe, uint32_t steps) {
    static const struct {
        double low, width;
    } POSITIVE[INPUT_RECIPES] = {{0.25, 1}, {0.25, 0.5}, {2, 1}, {0x1p-7, 0x1p-6}};
    if (need.index_limit && !need.is_scaled && !need.is_positive && recipe == 0)
        return (Fill){.step = 1.0 / POSITION_STEPS,
                      .steps = (uint32_t)MIN(need.index_limit * POSITION_STEPS, FINE_STEPS)};
    double scale = inverse_root(need.terms), low = -scale, width = 2 * scale;
    if (need.factors > 1 && recipe == 0) {
        width = inverse_root(need.factors);
        low = 1 - width / 2;
    } else if (need.is_positive || recipe > 0) {
        /* Terms of one sign add up in proportion to their number, not its root. */
        low = POSITIVE[recipe].low * scale * scale;
        width = POSITIVE[recipe].width * scale * scale;
    }
    return (Fill){.low = low, .step = width / steps, .steps = steps};
}

static Fill integer_fill(DType type, InputNeed need, int recipe) {
    const DTypeInfo *info = dtype_info(type);
    if (type == DTYPE_BOOL)
        return (Fill){.step = 1, .steps = need.index_limit && recipe > 0 ? 1 : 2};
    if (need.index_limit) {
        int64_t most = INT64_C(1) << MIN(8 * info->bytes - info->is_signed, 31);
        int64_t limit = recipe == INPUT_RECIPES - 1 ? 1 : MIN(need.index_limit, most) >> (2 * recipe);
        return (Fill){.step = 1, .steps = (uint32_t)MAX(limit, 1)};
    }
    if (need.has_fields && type == DTYPE_U32)
        return (Fill){.step = 1, .steps = UINT32_MAX};
    if (need.factors > 1) /* odd factors never wrap around to 0 */
        return (Fill){.low = 1, .step = 2, .steps = 4};
    if (need.is_positive || recipe > 0)
        return (Fill){.low = 1, .step = 1, .steps = LARGEST_INTEGER >> (2 * recipe)};
    return (Fill){
        .low = info->is_signed ? -LARGEST_INTEGER - 1 : 0, .step = 1, .steps = 2 * (LARGEST_INTEGER + 1)};
}

void inputs_choose(Arena *arena, const TeProgram *task, int recipe, Bundle *bundle) {
    Analysis analysis = analyse(task);
    int tensors[TE_MAX_TENSORS];
    bundle->buffer_count = te_arguments(task, tensors);
    bundle->buffers = ARENA_NEW(arena, BundleBuffer, bundle->buffer_count);
    for (int b = 0; b < bundle->buffer_count; b++) {
        const TeTensor *tensor = &task->tensors[tensors[b]];
        BundleBuffer *buffer = &bundle->buffers[b];
        buffer->type = tensor->type;
        buffer->elements = size_value(te_span(tensor));
        if (tensor->pitch) {
            buffer->row_length = size_value(te_row_length(&tensor->shape));
            buffer->gap = tensor->pitch - buffer->row_length;
        }
        if (tensor->is_output) {
            buffer->role = ROLE_OUTPUT;
            buffer->tolerance = tolerance_of(task, tensors[b]);
            continue;
        }
        InputNeed need = analysis.needs[tensors[b]];
        buffer->role = tensor->kind == TE_CONST || tensor->is_cold ? ROLE_CONSTANT : ROLE_INPUT;
        buffer->fill = dtype_info(tensor->type)->is_float
                           ? float_fill(need, recipe, analysis.has_jumps ? COARSE_STEPS : FINE_STEPS)
                           : integer_fill(tensor->type, need, recipe);
        buffer->fill.seed = (uint64_t)b + 1;
    }
}

bool inputs_have_constant_indices(const TeProgram *task) {
    Analysis analysis = analyse(task);
    for (int t = 0; t < task->count; t++)
        if (task->tensors[t].kind == TE_CONST && analysis.needs[t].index_limit)
            return true;
    return false;
}
