/* Recognises the sum of Winograd's inner product, as tuner/rewrites/inner_product.c writes it:
 *
 *     sum(k) select(j % (2 * run) >= run, (x0 + w1) * (x1 + w0), x0 * w0 + x1 * w1)
 *
 * Any loops compute it correctly. It is fast in a tile of whole runs, where each vector takes one branch. */
#include "schedule/loops/steps.h"

static bool is_sum_of(const TeExpr *sum, const TeExpr *first, const TeExpr *second) {
    return sum->op == TE_ADD && te_equal(sum->args[0], first) && te_equal(sum->args[1], second);
}

int pairs_find_run(const TeTensor *stage, const TeExpr *body) {
    if (stage->reduce_count == 0 || stage->reducer != TE_ADD || stage->type != DTYPE_F32 ||
        body->op != TE_SELECT)
        return 0;
    const TeExpr *test = body->args[0], *paired = body->args[1], *plain = body->args[2];
    if (test->op != TE_GE || test->args[0]->op != TE_MOD || test->args[1]->op != TE_LITERAL ||
        paired->op != TE_MUL || plain->op != TE_ADD || plain->args[0]->op != TE_MUL ||
        plain->args[1]->op != TE_MUL)
        return 0;

    const TeExpr *column = test->args[0]->args[0], *period = test->args[0]->args[1];
    const TeExpr *const *even = plain->args[0]->args, *const *odd = plain->args[1]->args;
    int64_t run = test->args[1]->value.integer;
    bool matches = column->op == TE_AXIS && column->index == stage->shape.rank - 1 && run > 0 &&
                   run <= SCHEDULE_MAX_LANES && period->op == TE_LITERAL &&
                   period->value.integer == 2 * run && is_sum_of(paired->args[0], even[0], odd[1]) &&
                   is_sum_of(paired->args[1], odd[0], even[1]);
    return matches ? (int)run : 0;
}

bool nest_knows_pairs(const Nest *nest) {
    int column = nest->tensor->shape.rank - 1;
    return nest->body.paired_run > 0 && nest->tile.vector_axis == column &&
           nest->stage->loops[nest->stage->loop_count - 1].extent == nest->body.paired_run &&
           nest->region.origin[column].constant % nest->body.paired_run == 0 &&
           nest_has_whole_periods(nest, column);
}
