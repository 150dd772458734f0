/* The quantiser's JSON file. docs/quantize.md gives the meaning of each key. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

enum { MOST_IMAGE_CHANNELS = 3 };

typedef enum { FORMAT_RGB, FORMAT_BGR, FORMAT_GRAY } PixelFormat;
typedef enum { CLIP_KL, CLIP_MIN_MAX, CLIP_PERCENTILE } ClipMethod;
typedef enum { SAMPLES_IMAGES, SAMPLES_TENSORS, SAMPLES_EITHER } SampleKind;

typedef struct {
    PixelFormat format;
    int channels;
    double mean[MOST_IMAGE_CHANNELS], normal[MOST_IMAGE_CHANNELS];
    int width, height;              /* 0 if not given */
    double crop_width, crop_height; /* shares of an image's sides */
} ImageRecipe;

typedef struct {
    const char *path;
    SampleKind kind;
    ImageRecipe image;
    const char *image_key; /* one that was given and applies only to images, or null */
    int used_count;        /* 0 for all */
    int batch_size;        /* 0 if not given */
    ClipMethod method;
    double percentile;
    double error_budget;  /* 0 for none */
    const char **skipped; /* ends with a null */
    bool debug;
} QuantizeConfig;

/* The config lives in `arena`. Errors start with the path. */
MUST_USE tn_status quantize_config_read(Arena *arena, const char *path, QuantizeConfig *config, Error *err);
