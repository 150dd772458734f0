/* A model compiled with default schedules, and run on samples. */
#pragma once

#include "quantize/request/request.h"
#include "quantize/samples/samples.h"

typedef struct {
    const QuantizeRequest *request;
    const CalibrationSet *samples;
    LoadedLibrary *library;
    int variant;                                    /* that has memory, or -1 */
    double flops, contraction_flops, integer_flops; /* of a run, averaged over the variants */
} Engine;

void engine_clear(Engine *engine);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Engine, engine_clear)

/* `engine` has its request and its samples. Compiles `file`, or if that is null the request's model.
 * `outputs` may be null. */
MUST_USE tn_status engine_compile(Engine *engine, const char *step, GBytes *file, char **outputs, Error *err);

/* Fills the inputs. */
MUST_USE tn_status engine_feed(Engine *engine, const CalibrationSample *sample, Error *err);
/* Runs on the sample that was fed. */
MUST_USE tn_status engine_run(Engine *engine, const CalibrationSample *sample, Error *err);
