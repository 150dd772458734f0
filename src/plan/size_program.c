#include "plan/size_program.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct SizeProgram {
    GArray *steps, *levels;
    GArray *symbol_steps;
    GHashTable *step_of_operation; /* by tuned_step */
    GHashTable *step_of_size;      /* by Size */
};

/* Both kinds of key are two words without padding. */
typedef struct {
    uint64_t words[2];
} StepKey;
G_STATIC_ASSERT(sizeof(tuned_step) == sizeof(StepKey) && sizeof(Size) == sizeof(StepKey));

static guint key_hash(const void *key) {
    const uint64_t GOLDEN_RATIO = UINT64_C(0x9e3779b97f4a7c15);
    StepKey copy;
    memcpy(&copy, key, sizeof copy);
    return (guint)((copy.words[0] * GOLDEN_RATIO + copy.words[1]) * GOLDEN_RATIO >> 32);
}

static gboolean key_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(StepKey)) == 0;
}

/* -1 if there is none. */
static int find_step(GHashTable *table, const void *key) {
    return GPOINTER_TO_INT(g_hash_table_lookup(table, key)) - 1;
}

static int remember_step(GHashTable *table, const void *key, int step) {
    g_hash_table_insert(table, g_memdup2(key, sizeof(StepKey)), GINT_TO_POINTER(step + 1));
    return step;
}

SizeProgram *size_program_new(void) {
    SizeProgram *program = g_new(SizeProgram, 1);
    *program = (SizeProgram){g_array_new(false, false, sizeof(tuned_step)),
                             g_array_new(false, false, sizeof(int)), g_array_new(false, false, sizeof(int)),
                             g_hash_table_new_full(key_hash, key_equal, g_free, NULL),
                             g_hash_table_new_full(key_hash, key_equal, g_free, NULL)};
    return program;
}

void size_program_free(SizeProgram *program) {
    g_array_unref(program->steps);
    g_array_unref(program->levels);
    g_array_unref(program->symbol_steps);
    g_hash_table_unref(program->step_of_operation);
    g_hash_table_unref(program->step_of_size);
    g_free(program);
}

int size_program_level(const SizeProgram *program, int step) {
    return g_array_index(program->levels, int, step);
}

static int add_step(SizeProgram *program, tuned_step step) {
    int known = find_step(program->step_of_operation, &step);
    if (known >= 0)
        return known;
    int level = step.op > TUNED_STEP_VARIABLE ? MAX(size_program_level(program, step.left),
                                                    size_program_level(program, (int)step.right))
                                              : 0;
    g_array_append_val(program->levels, level);
    g_array_append_val(program->steps, step);
    return remember_step(program->step_of_operation, &step, (int)program->steps->len - 1);
}

int size_program_number(SizeProgram *program, int64_t number) {
    return add_step(program, (tuned_step){TUNED_STEP_NUMBER, 0, number});
}

int size_program_given(SizeProgram *program, int array, int index) {
    return add_step(program, (tuned_step){TUNED_STEP_GIVEN, array, index});
}

int size_program_variable(SizeProgram *program, int variable, int level, int bound) {
    int step = add_step(program, (tuned_step){TUNED_STEP_VARIABLE, bound, variable});
    g_array_index(program->levels, int, step) = level;
    return step;
}

int size_program_overflowed(SizeProgram *program) {
    return add_step(program, (tuned_step){TUNED_STEP_OVERFLOWED, 0, program->steps->len});
}

bool size_program_is_number(const SizeProgram *program, int step, int64_t *number) {
    const tuned_step *own = &g_array_index(program->steps, tuned_step, step);
    *number = own->right;
    return own->op == TUNED_STEP_NUMBER;
}

static bool leaves_unchanged(tuned_step_op op, int64_t right) {
    return op == TUNED_STEP_SUM ? right == 0
                                : right == 1 && (op == TUNED_STEP_PRODUCT || op == TUNED_STEP_QUOTIENT);
}

int size_program_apply(SizeProgram *program, tuned_step_op op, int left, int right) {
    int64_t a, b;
    bool has_a = size_program_is_number(program, left, &a),
         has_b = size_program_is_number(program, right, &b);
    if (has_a && has_b)
        return size_program_number(program, tuned_step_apply(op, a, b, &(bool){false}));

    /* Where the order is free, a number comes last, and otherwise the later step. */
    if (op != TUNED_STEP_QUOTIENT && (has_a || (!has_b && left > right)))
        return size_program_apply(program, op, right, left);
    if ((has_b && leaves_unchanged(op, b)) ||
        (left == right && (op == TUNED_STEP_MINIMUM || op == TUNED_STEP_MAXIMUM)))
        return left;
    if (has_b && b == 0 && op == TUNED_STEP_PRODUCT)
        return right;
    return add_step(program, (tuned_step){op, left, right});
}

int size_program_apply_number(SizeProgram *program, tuned_step_op op, int left, int64_t right) {
    return size_program_apply(program, op, left, size_program_number(program, right));
}

int size_program_subtract(SizeProgram *program, int left, int right) {
    return size_program_apply(program, TUNED_STEP_SUM, left,
                              size_program_apply_number(program, TUNED_STEP_PRODUCT, right, -1));
}

static const tuned_step_op STEP_OPS[] = {
    [SIZE_SUM] = TUNED_STEP_SUM,           [SIZE_PRODUCT] = TUNED_STEP_PRODUCT,
    [SIZE_QUOTIENT] = TUNED_STEP_QUOTIENT, [SIZE_MINIMUM] = TUNED_STEP_MINIMUM,
    [SIZE_MAXIMUM] = TUNED_STEP_MAXIMUM,
};

int size_program_add(SizeProgram *program, Size size) {
    if (size_is_fixed(size))
        return size_program_number(program, size_value(size));
    int known = find_step(program->step_of_size, &size);
    if (known >= 0)
        return known;

    SizeStep last = size_last_step(size);
    assert(last.op != SIZE_SYMBOL);
    int left = size_program_add(program, last.operands[0]),
        right = size_program_add(program, last.operands[1]);
    return remember_step(program->step_of_size, &size,
                         size_program_apply(program, STEP_OPS[last.op], left, right));
}

int size_program_add_in_task(SizeProgram *program, Size size, const Size values[]) {
    if (size_is_fixed(size))
        return size_program_add(program, size);
    const SizeSymbol *symbol = size_as_symbol(size);
    if (symbol) /* they are named n0, n1... */
        return size_program_add(program, values[strtol(symbol->name + 1, NULL, 10)]);

    SizeStep last = size_last_step(size);
    int left = size_program_add_in_task(program, last.operands[0], values),
        right = size_program_add_in_task(program, last.operands[1], values);
    return size_program_apply(program, STEP_OPS[last.op], left, right);
}

int size_program_add_bytes(SizeProgram *program, const SymShape *shape, DType type) {
    int elements = size_program_number(program, 1);
    for (int d = 0; d < shape->rank; d++)
        elements = size_program_apply(program, TUNED_STEP_PRODUCT, elements,
                                      size_program_add(program, shape->dims[d]));
    return size_program_apply_number(program, TUNED_STEP_PRODUCT, elements, dtype_info(type)->bytes);
}

void size_program_bind(SizeProgram *program, Size symbol, int step) {
    g_array_append_val(program->symbol_steps, step);
    remember_step(program->step_of_size, &symbol, step);
}

const tuned_step *size_program_steps(const SizeProgram *program, int *count) {
    *count = (int)program->steps->len;
    return (const tuned_step *)program->steps->data;
}

int64_t *size_program_values_at(const SizeProgram *program, const int64_t symbols[]) {
    g_autoptr(GArray) copy = g_array_copy(program->steps);
    tuned_step *steps = (tuned_step *)copy->data;
    for (guint s = 0; s < copy->len; s++)
        if (steps[s].op == TUNED_STEP_GIVEN)
            steps[s] = (tuned_step){TUNED_STEP_NUMBER, 0, 0};
    for (guint s = 0; symbols && s < program->symbol_steps->len; s++)
        steps[g_array_index(program->symbol_steps, int, s)] = (tuned_step){TUNED_STEP_GIVEN, 0, s};

    int64_t *values = g_new(int64_t, copy->len + 1);
    tuned_steps_evaluate(steps, (int)copy->len, &symbols, values);
    return values;
}
