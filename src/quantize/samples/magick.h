/* The functions of GraphicsMagick that read images.
 *
 * The library is loaded when the first image is read. Linking it would load its codecs, some 40 libraries, at
 * the start of every command and worker. */
#pragma once

#include "base/error.h"

#include <magick/api.h>

#define MAGICK_FUNCTIONS(X)                                                                                  \
    X(AutoOrientImage)                                                                                       \
    X(BlobToImage)                                                                                           \
    X(CloneImageInfo)                                                                                        \
    X(CropImage)                                                                                             \
    X(DestroyExceptionInfo)                                                                                  \
    X(DestroyImageInfo)                                                                                      \
    X(DestroyImageList)                                                                                      \
    X(DispatchImage)                                                                                         \
    X(GetExceptionInfo)                                                                                      \
    X(GetImageAttribute)                                                                                     \
    X(GetImageProfile)                                                                                       \
    X(InitializeMagickEx)                                                                                    \
    X(MagickSetConfirmAccessHandler)                                                                         \
    X(PingBlob)                                                                                              \
    X(ResizeImage)                                                                                           \
    X(SetImageProfile)                                                                                       \
    X(SetMagickResourceLimit)                                                                                \
    X(TransformColorspace)

typedef struct {
#define MAGICK_MEMBER(name) __typeof__(name) *(name);
    MAGICK_FUNCTIONS(MAGICK_MEMBER)
#undef MAGICK_MEMBER
} Magick;

/* The library then stays loaded. It starts no OpenMP threads and no programs, and catches no signals. */
MUST_USE tn_status magick_load(const Magick **magick, Error *err);
