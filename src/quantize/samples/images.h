/* From an image file to the values of an input. */
#pragma once

#include "quantize/request/config.h"
#include "tensor/tensor.h"

/* Whether the name ends like an image's, readable or not. */
bool image_has_suffix(const char *name);

/* Reads only the header. */
MUST_USE tn_status image_check(const char *path, Error *err);

/* Of the image as it is shown, that is, after its EXIF orientation. */
MUST_USE tn_status image_size(const char *path, int *width, int *height, Error *err);

/* Turns, crops, resizes, pads and normalises the image into item `position` of a batch of rank 4. */
MUST_USE tn_status image_read(const char *path, const ImageRecipe *recipe, bool is_channels_last,
                              const Tensor *batch, int64_t position, Error *err);
