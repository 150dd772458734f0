/* Which way up an image is stored. */
#pragma once

#include "quantize/samples/magick.h"

#include <glib.h>

/* The EXIF orientation of an image that was decoded from `file`. */
OrientationType orientation_of(const Magick *magick, Image *image, GBytes *file);
