/* What typical cores of a target can do at best. */
#pragma once

#include "schedule/target/target.h"

typedef struct {
    double flops_per_ms;
    double activation_bytes_per_ms, weight_bytes_per_ms; /* from a core's own caches, and from beyond them */
} Roofline;

/* The arithmetic is that of the task's largest sum of narrow products, if it has one, or else f32. */
Roofline roofline_of(const TeProgram *task, const Target *target, int threads);
