/* Turns a task's schedules into a bundle: compiled, linked once, and with the task's reference, which is made
 * the first time at each set of sizes, and kept. One thread uses a Bundler at a time, and its calls block. */
#pragma once

#include "measure/compile/builder.h"
#include "measure/runner/runner.h"

typedef struct Bundler Bundler;

typedef struct {
    int64_t id;
    const char *schedule;
} OrderedTrial;

typedef struct {
    const TeProgram *task;
    const char *incumbent; /* the best schedule so far, or null */
    double incumbent_ms;   /* its comparable latency */
    size_t model_weight_bytes;
    const OrderedTrial *candidates;
    int count;
    SizeValues sizes; /* at which a task with open sizes is checked and timed */
} Order;

/* References are computed on this machine, whatever the target, by workers with these options. */
typedef struct {
    Builder *builder;
    const WorkerOptions *workers;
} BundlerTools;

Bundler *bundler_new(const Target *target, int threads);
void bundler_free(Bundler *bundler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bundler, bundler_free)

/* Candidates that do not compile go to `sink` and not into the bundle, which may end up with none. The bundle
 * lives in `arena` and the bundler. Fails if nothing of this task can be measured. */
MUST_USE tn_status bundler_make(Bundler *bundler, const BundlerTools *tools, Arena *arena, const Order *order,
                                MeasurementSink *sink, void *context, Bundle *bundle, Error *err);
