#include "quantize/samples/images.h"

#include "base/file.h"
#include "quantize/samples/orientation.h"
#include "te/scalar.h"

#include <math.h>
#include <string.h>

enum { MAX_DEPTH_BITS = 16, ALPHA_CHANNEL = 3 };
/* The library gives 16 bits, and a config speaks of pixels from 0 to 255. */
#define LEVELS_PER_UNIT 257.0

typedef struct {
    const Magick *magick;
    const char *path;
    Image *image;
    ExceptionInfo exception;
} ImageReader;

static void reader_clear(ImageReader *reader) {
    if (reader->image)
        reader->magick->DestroyImageList(reader->image);
    if (reader->path)
        reader->magick->DestroyExceptionInfo(&reader->exception);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ImageReader, reader_clear)

bool image_has_suffix(const char *name) {
    return g_regex_match_simple("\\.(png|jpe?g|jfif|bmp|gif|p[gpn]m|tga|tiff?|webp|heic|avif)\\z", name,
                                G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static tn_status refuse(const ImageReader *reader, const char *reason, Error *err) {
    error_format(err, "%s: cannot read the image: %s", reader->path,
                 reason ? reason : "it is in no known format");
    return error_hint(err, "remove it, or save it as PNG, JPEG, WebP, TIFF, BMP or PNM");
}

/* libjpeg only warns of a file that was cut short, and fills the rest with grey. Its other warnings, such as
 * of stray bytes, are common and leave the pixels whole. */
static bool is_failure(const ExceptionInfo *exception) {
    return exception->severity >= ErrorException ||
           (exception->reason &&
            g_regex_match_simple("premature end", exception->reason, G_REGEX_CASELESS | G_REGEX_RAW, 0));
}

/* Goes on with the result of one of the library's functions. */
static tn_status take(ImageReader *reader, Image *result, Error *err) {
    if (reader->image)
        reader->magick->DestroyImageList(reader->image);
    reader->image = result;
    return result && !is_failure(&reader->exception) ? TN_OK : refuse(reader, reader->exception.reason, err);
}

/* Reads the first frame. The library is not told the path, in which it would take "[1]" or "png:" for
 * instructions. It goes by the contents, and by the suffix only for TGA, which has no signature. */
static tn_status reader_open(ImageReader *reader, const char *path, bool wants_pixels, Error *err) {
    TRY(magick_load(&reader->magick, err));
    const Magick *magick = reader->magick;
    reader->path = path;
    magick->GetExceptionInfo(&reader->exception);

    g_autoptr(GBytes) file = NULL;
    TRY(file_map(path, &file, err));
    if (g_bytes_get_size(file) == 0)
        return refuse(reader, "the file is empty", err);

    ImageInfo *info = magick->CloneImageInfo(NULL);
    g_snprintf(info->filename, sizeof info->filename, "image%s", strrchr(path, '.'));
    info->subrange = 1;
    Image *image = (wants_pixels ? magick->BlobToImage : magick->PingBlob)(
        info, g_bytes_get_data(file, NULL), g_bytes_get_size(file), &reader->exception);
    magick->DestroyImageInfo(info);
    TRY(take(reader, image, err));

    if (image->depth > MAX_DEPTH_BITS) {
        error_format(err, "%s: its pixels have %u bits, and so no agreed range", path, image->depth);
        return error_hint(err, "save it with 8 or 16 bits, or as a .npy file of the input's values");
    }
    image->orientation = orientation_of(magick, image, file);
    return TN_OK;
}

static tn_status read_upright(ImageReader *reader, const char *path, Error *err) {
    TRY(reader_open(reader, path, true, err));
    const Magick *magick = reader->magick;
    Image *image = reader->image;
    if (!IsRGBColorspace(image->colorspace) && !magick->TransformColorspace(image, RGBColorspace))
        return refuse(reader, "its colours cannot be converted to RGB", err);

    return take(reader, magick->AutoOrientImage(image, image->orientation, &reader->exception), err);
}

tn_status image_check(const char *path, Error *err) {
    g_auto(ImageReader) reader = {0};
    return reader_open(&reader, path, false, err);
}

tn_status image_size(const char *path, int *width, int *height, Error *err) {
    g_auto(ImageReader) reader = {0};
    TRY(read_upright(&reader, path, err));
    *width = (int)reader.image->columns;
    *height = (int)reader.image->rows;
    return TN_OK;
}

static tn_status crop(ImageReader *reader, const ImageRecipe *recipe, Error *err) {
    const Image *image = reader->image;
    RectangleInfo kept = {.width = (unsigned long)fmax((double)image->columns * recipe->crop_width, 1),
                          .height = (unsigned long)fmax((double)image->rows * recipe->crop_height, 1)};
    kept.x = (long)(image->columns - kept.width) / 2;
    kept.y = (long)(image->rows - kept.height) / 2;
    return take(reader, reader->magick->CropImage(image, &kept, &reader->exception), err);
}

/* The part of the input that the image covers. The roundings are those of PaddleOCR and of YOLO. */
static RectangleInfo place_of(const Image *image, const ImageRecipe *recipe) {
    double width = (double)image->columns, height = (double)image->rows;
    RectangleInfo place = {.width = recipe->width, .height = recipe->height};
    if (recipe->resize == RESIZE_PAD_RIGHT) {
        place.width = (unsigned long)fmin(ceil(recipe->height * width / height), recipe->width);
    } else if (recipe->resize != RESIZE_STRETCH) {
        double scale = fmin(recipe->width / width, recipe->height / height);
        place.width = (unsigned long)fmax(rint(width * scale), 1);
        place.height = (unsigned long)fmax(rint(height * scale), 1);
    }

    if (recipe->resize == RESIZE_LETTERBOX) {
        place.x = (long)(recipe->width - place.width) / 2;
        place.y = (long)(recipe->height - place.height) / 2;
    }
    return place;
}

/* Bilinear, over as many pixels as a result covers. `map` has a letter for each channel. */
static tn_status resize(ImageReader *reader, const RectangleInfo *place, const char *map, uint16_t levels[],
                        Error *err) {
    const Magick *magick = reader->magick;
    Image *resized = magick->ResizeImage(reader->image, place->width, place->height, TriangleFilter, 1,
                                         &reader->exception);
    if (!resized)
        return refuse(reader, reader->exception.reason, err);

    bool is_read = magick->DispatchImage(resized, 0, 0, place->width, place->height, map, ShortPixel, levels,
                                         &reader->exception);
    magick->DestroyImageList(resized);
    return is_read ? TN_OK : refuse(reader, reader->exception.reason, err);
}

/* Alpha is a channel like the others. So the colours are resized without it, or it would weight them. */
static tn_status resize_channels(ImageReader *reader, const ImageRecipe *recipe, const RectangleInfo *place,
                                 uint16_t levels[], Error *err) {
    static const char *const MAPS[] = {[FORMAT_RGB] = "RGB",
                                       [FORMAT_BGR] = "BGR",
                                       [FORMAT_GRAY] = "I",
                                       [FORMAT_RGBA] = "RGBA",
                                       [FORMAT_BGRA] = "BGRA"};
    size_t area = place->width * place->height;
    g_autofree uint16_t *alpha = recipe->channels > ALPHA_CHANNEL ? g_new(uint16_t, area) : NULL;
    if (alpha)
        TRY(resize(reader, place, "A", alpha, err));

    reader->image->matte = MagickFalse;
    TRY(resize(reader, place, MAPS[recipe->format], levels, err));
    for (size_t pixel = 0; alpha && pixel < area; pixel++)
        levels[pixel * recipe->channels + ALPHA_CHANNEL] = alpha[pixel];
    return TN_OK;
}

tn_status image_read(const char *path, const ImageRecipe *recipe, bool is_channels_last, const Tensor *batch,
                     int64_t position, Error *err) {
    g_auto(ImageReader) reader = {0};
    TRY(read_upright(&reader, path, err));
    TRY(crop(&reader, recipe, err));

    int channels = recipe->channels;
    RectangleInfo place = place_of(reader.image, recipe);
    int64_t width = (int64_t)place.width, height = (int64_t)place.height;
    int64_t count = width * height * channels;
    g_autofree uint16_t *levels = g_new(uint16_t, count);
    TRY(resize_channels(&reader, recipe, &place, levels, err));

    int64_t area = (int64_t)recipe->width * recipe->height;
    for (int64_t pixel = 0; pixel < area; pixel++) {
        int64_t x = pixel % recipe->width - place.x, y = pixel / recipe->width - place.y;
        bool is_padding = x < 0 || x >= width || y < 0 || y >= height;
        for (int c = 0; c < channels; c++) {
            double level =
                is_padding ? recipe->padding[c] : levels[(y * width + x) * channels + c] / LEVELS_PER_UNIT;
            Scalar value = {.real = (level - recipe->mean[c]) * recipe->normal[c]};
            int64_t at = is_channels_last ? pixel * channels + c : c * area + pixel;
            dtype_store(batch->type, batch->data, position * area * channels + at,
                        te_scalar_cast(DTYPE_F64, batch->type, value));
        }
    }
    return TN_OK;
}
