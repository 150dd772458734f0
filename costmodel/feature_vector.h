/* What the learned model knows of a candidate. Features come from the loop tree and its estimate, with no
 * lowering. Sizes are relative to the target and times to the estimate, so tasks learn from each other. */
#pragma once

#include "costmodel/estimate.h"

enum { FEATURE_COUNT = 74 };

typedef struct Features {
    float values[FEATURE_COUNT];
    Demands demands;
    double estimated_ms; /* on a typical core */
    double correction;   /* the logarithm of the pretrained trees' factor; 0 until they are asked */
    bool is_unfamiliar;  /* it reads constants in place or cold inputs, which nothing in their corpus does */
} Features;

void features_extract(LoopTree *tree, const Target *target, int threads, Features *features);

/* The estimate at these rates, with its correction. */
double features_ms(const Features *features, const Rates *rates);
