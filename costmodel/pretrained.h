/* The trees that come with the product: what the estimate overlooks on any machine. They are a table of our
 * own, pretrained.txt, so they mean the same under every version of XGBoost. Any thread may use them. */
#pragma once

#include "costmodel/feature_vector.h"

/* Every tree is complete, so a walk down it has no branch to mispredict. */
enum { PRETRAINED_DEPTH = 5, PRETRAINED_LEAVES = 1 << PRETRAINED_DEPTH };

/* Node N's children are 2N + 1 and, for a value at or above its threshold, 2N + 2. A missing value counts as
 * below all others in feature F, and as above them in feature FEATURE_COUNT + F. */
typedef struct {
    int features[PRETRAINED_LEAVES - 1];
    float thresholds[PRETRAINED_LEAVES - 1], leaves[PRETRAINED_LEAVES];
} Tree;

/* The sum of the trees' leaves. */
double trees_score(const Tree trees[], int count, const Features *features);

/* A line of the table: each node's feature and threshold, and then the leaves. */
void tree_print(GString *text, const Tree *tree);
GArray *trees_parse(const char *text);

/* Sets the features' `correction`. */
void pretrained_correct(Features *features);
