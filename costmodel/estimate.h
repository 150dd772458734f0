/* An analytic estimate of a loop tree's time on a typical core. It picks the schedules of untuned tasks, and
 * the learned model predicts only how far a measurement will lie from it. */
#pragma once

#include "costmodel/pattern.h"
#include "costmodel/rates.h"
#include "schedule/loops/registers.h"

#define VECTOR_UNITS 2.0 /* of a typical core */
/* What one typical core streams in a cycle. */
#define L2_BYTES_PER_CYCLE 28.0
#define L3_BYTES_PER_CYCLE 7.0
#define MEMORY_BYTES_PER_CYCLE 4.0
#define CROSSING_BYTES_PER_CYCLE 16.0 /* beyond that, for what another core has written */

/* One pass through the unrolled loops of a full tile, in instructions. */
typedef struct {
    double arithmetic, loads, shuffles, guards, spills;
    double cycles;
} StepCost;

typedef double AxisCounts[TE_MAX_AXES];

/* One thread's share of a nest, over all the times that it runs. */
typedef struct {
    const Nest *nest;
    AccessPattern *patterns; /* of the accesses, then of the members' stores */
    int pattern_count;
    int threads;
    double runs, share; /* how often it runs; the busiest thread's part of one run */
    double needed;      /* the part of that which lies before its horizon, if it has one */
    /* By level: the iterations of the loops outside it in one run, and the bytes that those inside touch. */
    double iterations[SCHEDULE_MAX_LOOPS + 1], footprints[SCHEDULE_MAX_LOOPS + 1];
    AxisCounts *counts; /* the values that each axis takes inside it */
    RegisterUse registers;
    StepCost step;
    double instructions; /* in its code, roughly */
    double step_cycles, finish_cycles, loop_cycles, pack_cycles;
    double l1_miss_bytes, l2_miss_bytes, cold_bytes; /* the last are constants, read from main memory */
    double cold_passes, shortest_run_bytes;          /* how often those are read; the worst locality */
    Demand demand;
    double cycles;
} NestCost;

typedef struct {
    NestCost *nests; /* as in the loop tree; zero for those in `prepare` */
    int count;
    Demands demands;
    double cycles, ms;
} Estimate;

/* The result lives in the loop tree's arena. */
Estimate estimate_loop_tree(LoopTree *tree, const Target *target, int threads);

/* How many iterations of the loops outside a level the busiest thread enters, in one run. */
double estimate_iterations_entered(const NestCost *cost, int level);

/* One dot product of vectors. */
typedef struct {
    int operations;
    int terms[2];       /* by factor: that are fetched one by one and joined; 1 if its word is one load */
    bool is_widened[2]; /* on its way into the instruction */
    int registers;      /* that the instruction needs for itself */
} DotCost;

/* Its parts: estimate_compute.c, estimate_dot.c, estimate_block.c and estimate_memory.c. */
DotCost estimate_dot(const LoopTree *tree, const Target *target, const NestCost *cost);
/* One pass through the unrolled loops, which make `counts[axis]` matrices along each axis. */
StepCost estimate_matrices(const Target *target, const NestCost *cost, const double counts[]);
/* The same for a scaled sum, without the cycles. `chain` receives the least that its dependences allow. */
StepCost estimate_block(const LoopTree *tree, const Target *target, const NestCost *cost,
                        const double counts[], double *chain);
/* The cycles that a tile of so many matrices of sums takes to start and to store them, `visits` times. */
double estimate_matrix_sums(const Nest *nest, double count, double visits);
void estimate_compute(const LoopTree *tree, const Target *target, NestCost *cost);
void estimate_memory(const LoopTree *tree, const Target *target, NestCost *cost);
