/* What the quantiser is asked to do, and what it reports. */
#pragma once

#include "base/destination.h"
#include "onnx/load.h"
#include "quantize/request/config.h"

#include <stdatomic.h>

typedef struct {
    const char *model, *output; /* paths */
    const QuantizeConfig *config;
    const Bindings *bindings; /* of which the shapes and the dimensions count */
    int threads;
    void (*progress)(const char *step, int done, int total);
    const atomic_bool *interrupt;
    Overwriting overwriting;
} QuantizeRequest;

typedef struct {
    const char *name, *type;
    const char *reason; /* why it stays in float; null if it is int8 */
    double error;       /* of the outputs, with this layer alone in int8; NaN if that was not tried */
    /* Of its input, if it was tried. */
    double min, max, low, high; /* the range that was seen, and the one that is kept */
    bool is_balanced;           /* its channels have factors, and the ranges are those after them */
} LayerReport;

typedef struct {
    double error; /* the root of the squared differences over the squared float values, of the worst output */
    double same_top; /* the share of the first output's rows whose largest value is in the same place */
} Agreement;

typedef struct {
    LayerReport *layers;
    const char **notes;
    int layer_count, note_count;
    int used_samples, held_samples;
    size_t bytes_before, bytes_after;
    double int8_share; /* of the contractions' FLOPs, in the tasks of the file that was written */
    Agreement agreement;
} QuantizeReport;
