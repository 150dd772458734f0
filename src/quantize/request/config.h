/* The quantiser's JSON file. docs/quantize.md gives the meaning of each key. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

enum { MAX_IMAGE_CHANNELS = 4, COLOUR_CHANNELS = 3 };
enum { DATA_STEPS = 255 /* from the least u8 to the greatest */, LARGEST_WEIGHT = 127 };

typedef enum { FORMAT_RGB, FORMAT_BGR, FORMAT_GRAY, FORMAT_RGBA, FORMAT_BGRA } PixelFormat;
typedef enum { RESIZE_STRETCH, RESIZE_LETTERBOX, RESIZE_LETTERBOX_TOP_LEFT, RESIZE_PAD_RIGHT } ResizeMode;
typedef enum { CLIP_KL, CLIP_MIN_MAX, CLIP_PERCENTILE, CLIP_EMA, CLIP_ADMM } ClipMethod;
typedef enum { WEIGHTS_MAX_ABS, WEIGHTS_ADMM } WeightMethod;
typedef enum { SAMPLES_IMAGES, SAMPLES_TENSORS, SAMPLES_EITHER } SampleKind;

typedef struct {
    PixelFormat format;
    bool is_format_given;
    int channels;
    double mean[MAX_IMAGE_CHANNELS], normal[MAX_IMAGE_CHANNELS];
    int width, height;              /* 0 if not given */
    double crop_width, crop_height; /* shares of an image's sides */
    ResizeMode resize;
    double padding[MAX_IMAGE_CHANNELS]; /* a pixel, before `mean` and `normal` */
} ImageRecipe;

enum { MIN_BLOCK_SIZE = 16, DEFAULT_BLOCK_SIZE = 32, MAX_BLOCK_SIZE = 256 }; /* ONNX Runtime's range */
typedef enum { ACTIVATIONS_UNSET, ACTIVATIONS_EXACT, ACTIVATIONS_INT8 } ActivationRounding;

/* For quantising the weights alone. Zero stands for what was not given. */
typedef struct {
    int bits, block_size;
    ActivationRounding activations;
    bool has_external_data; /* even if the model would fit in one file */
} BlockFormat;

bool block_bits_are_supported(int bits);
bool block_size_is_supported(int size);

typedef struct {
    BlockFormat blocks; /* with no bits, data and weights become int8; with bits, it has a block size */
    const char **kept_at_8_bits; /* ends with a null */
    const char *path;            /* may be null if there are bits */
    SampleKind kind;
    ImageRecipe image;
    const char *image_key; /* one that was given and applies only to images, or null */
    int used_count;        /* 0 for all */
    int batch_size;        /* for CLIP_EMA */
    ClipMethod method;
    double percentile;
    int data_steps; /* data becomes the integers from 0 to this */
    WeightMethod weight_method;
    int largest_weight;   /* weights become the integers from minus this to this */
    double error_budget;  /* 0 for none */
    const char **skipped; /* ends with a null */
    const char **notes;   /* for the report, on keys that have no effect; ends with a null */
    bool debug;
} QuantizeConfig;

/* `path` may be null if `given` has bits. What `given` has overrules the file. The config lives in `arena`.
 * Errors start with the path. */
MUST_USE tn_status quantize_config_read(Arena *arena, const char *path, const BlockFormat *given,
                                        QuantizeConfig *config, Error *err);
