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

/* The root of the squared errors over the squared weights. */
typedef struct {
    double searched, plain; /* with the scales that were written, and with those of plain rounding */
} WeightError;

typedef struct {
    const char *name, *type;
    const char *reason;  /* why it stays in float, or null */
    const char *tied_to; /* an earlier layer whose weights it shares, or null */
    int bits;            /* 0 in float */
    WeightError error;   /* NaN in float */
} WeightsLayerReport;

/* Of quantising the weights alone. */
typedef struct {
    WeightsLayerReport *layers;
    int layer_count;
    const char **notes;    /* ends with a null */
    const char *data_path; /* of the external data that was written, or null */
    size_t bytes_before, bytes_after;
    WeightError error; /* of all quantised weights */
    int sample_count;
    Agreement agreement; /* NaN without samples */
} WeightsReport;
