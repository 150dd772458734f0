/* The inputs to calibrate on, and those that are held back to judge the result. */
#pragma once

#include "loader/loaded_library.h"
#include "onnx/model_info.h"
#include "quantize/request/config.h"

typedef struct {
    const char **paths; /* an image for each item of the batch, or a file for each input */
    Shape *shapes;      /* by input; null for images */
    int variant;        /* the same for samples with the same shapes */
} CalibrationSample;

typedef struct {
    CalibrationSample *items;
    int count;
} SampleList;

typedef struct {
    SampleList used, held_back; /* one sample alone is in both */
    bool is_only_compared;      /* nothing is calibrated, so all that are chosen are held back */
    SampleKind kind;
    ImageRecipe image; /* with its size */
    bool is_channels_last;
    int input_count;
    int items_per_sample; /* a fixed batch of images, or else 1 */
    Bindings bindings;    /* open sizes, or a variant for each set of shapes */
} CalibrationSet;

/* Reads the shapes of all that it chooses, so that most faults show before anything is compiled. Adds texts
 * in `arena` to `notes`. */
MUST_USE tn_status samples_choose(Arena *arena, const QuantizeConfig *config, const ModelInfo *model,
                                  GPtrArray *notes, CalibrationSet *samples, Error *err);

/* Settles the bindings, and checks that the model loads with them. If the samples differ in shape, the sizes
 * that `given` leaves open stay so, unless the model needs them fixed. */
MUST_USE tn_status samples_bind(const char *path, const Bindings *given, CalibrationSet *samples, Error *err);

/* Fills the first `input_count` of a library's inputs. */
MUST_USE tn_status samples_read(const CalibrationSet *samples, const CalibrationSample *sample,
                                const NamedTensors *inputs, Error *err);
