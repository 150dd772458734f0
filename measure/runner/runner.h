/* Checks and times bundles on this machine, in a confined worker process. Nothing here needs a compiler. One
 * thread uses a Runner at a time, and its calls block. They return TN_INTERRUPTED when they are cancelled. */
#pragma once

#include "measure/bundle/bundle.h"
#include "measure/measurement.h"
#include "measure/process/worker.h"

#define RUNNER_ROLE "--run-worker"

typedef struct Runner Runner;

Runner *runner_new(const WorkerOptions *options);
void runner_free(Runner *runner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Runner, runner_free)

/* See worker_use_forker. Its main function is runner_serve. */
void runner_use_forker(Runner *runner, Forker *forker);

/* Starts the worker, which the other calls would also do. Like them it fails if the worker cannot be
 * confined, except under an emulator. */
MUST_USE tn_status runner_start(Runner *runner, bool *is_confined, Error *err);

/* Reports each candidate but the incumbent, as it ends; nothing is timed while `sink` runs. A candidate that
 * is wrong, crashes or hangs is reported as such. Fails only if the bundle as a whole cannot be run. */
MUST_USE tn_status runner_measure(Runner *runner, const Bundle *bundle, MeasurementSink *sink, void *context,
                                  Error *err);

/* Runs candidate 0 once, and sets `expected` of each output to what it wrote, in `arena`. */
MUST_USE tn_status runner_compute(Runner *runner, Arena *arena, Bundle *bundle, Error *err);

/* The main function of a process that was started with RUNNER_ROLE. */
MUST_USE tn_status runner_serve(Error *err);
