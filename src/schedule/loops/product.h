/* Recognises a matrix product by its expression: rows of data times the columns of constant weights. A dense
 * layer is one, and so is a convolution without groups, whose rows are its windows. */
#pragma once

#include "te/weights.h"

/* The last dimension counts the columns, and all others the rows. Only the rows may be of open size. */
typedef struct {
    int index;
    const TeTensor *stage;
    const TeExpr *data, *weights; /* loads */
} ProductStage;

/* Whether this stage is such a product in f32, with MIN_BALANCED_SIDE terms and columns or more. */
bool product_read(const TeProgram *program, int stage, ProductStage *product);

/* Its weights, which have these values. */
Weights product_weights(const TeProgram *program, const ProductStage *product, const void *values);
