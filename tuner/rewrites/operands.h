/* The steps of rewrite_fast_products, and what they pass to each other. Private to this folder. */
#pragma once

#include "schedule/loops/product.h"
#include "tuner/rewrites/splice.h"

/* The factors of one product, or of a batch of them:
 *
 *     result[batch..., rows..., column] = sum(terms...) data[batch..., rows..., terms...] *
 *                                                       weights[batch..., terms..., column]
 */
typedef struct {
    int data;               /* a tensor of the splice */
    TeTensor weights;       /* a stage that is not in it yet */
    int batch, rows, terms; /* counts of dimensions */
} Operands;

/* Powers of two, by which the product of balanced operands becomes that of the task's. */
typedef struct {
    int of_rows, of_columns; /* tensors */
} Scales;

/* balance.c. Scales each row of the data and each column of the weights to about 1. The program fails where a
 * row cannot be scaled. */
Operands balance_operands(Splice *splice, const ProductStage *product, Scales *scales);
/* The product's own stage, from the tensor that holds the balanced product. */
TeTensor balance_undo(const Splice *splice, const ProductStage *product, Scales scales, int result);

/* How Strassen's method halves the rows and the columns. */
typedef struct {
    int row_axis; /* its even values are one half, and its odd ones the other */
    int run;      /* the columns go to the halves in turn, so many at a time */
} Halves;

/* strassen.c. Seven products of half the size. The last axis of terms must be of even length. */
Operands strassen_split(Splice *splice, const Operands *whole, Halves halves);
/* Adds the whole product, of this shape, from the tensor that holds the seven. */
int strassen_join(Splice *splice, SymShape shape, Halves halves, int parts);

/* inner_product.c. Both add the product, and return its tensor. In the second, the last axis of terms must be
 * of even length, and every other `run` of columns takes two terms in one multiplication. */
int multiply_plainly(Splice *splice, const Operands *operands);
int multiply_in_pairs(Splice *splice, const Operands *operands, int run);
