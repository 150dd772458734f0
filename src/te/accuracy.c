#include "te/accuracy.h"

/* Most layers have shorter sums of products, and keep them in registers throughout. A plain sum is usually a
 * mean, whose terms have one sign and which is then subtracted from them, so it needs more care. */
enum { LONGEST_RUN_OF_PRODUCTS = 2048, LONGEST_RUN_OF_TERMS = 64 };

bool te_sums_products(const TeTensor *stage) {
    const TeExpr *term = stage->body;
    while (term->op == TE_SELECT)
        term = term->args[1];
    return stage->reduce_count > 0 && stage->reducer == TE_ADD && term->op == TE_MUL;
}

double te_longest_run(const TeTensor *stage) {
    return te_sums_products(stage) ? LONGEST_RUN_OF_PRODUCTS : LONGEST_RUN_OF_TERMS;
}
