#include "quantize/images.h"

#include "base/file.h"
#include "te/scalar.h"

#include <math.h>
#include <stb_image.h>
#include <stb_image_resize.h>

bool image_has_suffix(const char *name) {
    return g_regex_match_simple("\\.(png|jpe?g|bmp|gif|p[gpn]m|tga|tiff?|webp|heic|avif)\\z", name,
                                G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static tn_status refuse(const char *path, Error *err) {
    error_format(err, "%s: cannot read the image: %s", path, stbi_failure_reason());
    return error_hint(err, "remove it, or save it as PNG, JPEG, BMP, GIF or PNM");
}

static tn_status map_image(const char *path, GBytes **file, Error *err) {
    TRY(file_map(path, file, err));
    size_t bytes = g_bytes_get_size(*file);
    if (bytes == 0 || bytes > G_MAXINT)
        return error_set(err, "%s: cannot read the image: the file is %s", path,
                         bytes ? "too large" : "empty");
    return TN_OK;
}

tn_status image_size(const char *path, int *width, int *height, Error *err) {
    g_autoptr(GBytes) file = NULL;
    TRY(map_image(path, &file, err));
    bool is_read = stbi_info_from_memory(g_bytes_get_data(file, NULL), (int)g_bytes_get_size(file), width,
                                         height, &(int){0});
    return is_read ? TN_OK : refuse(path, err);
}

/* Bilinear, over as many pixels as a result covers. The caller frees it. */
static uint8_t *crop_and_resize(const uint8_t *pixels, int width, int height, const ImageRecipe *recipe) {
    int kept_width = MAX((int)(width * recipe->crop_width), 1);
    int kept_height = MAX((int)(height * recipe->crop_height), 1), channels = recipe->channels;
    size_t first = (size_t)((height - kept_height) / 2) * (size_t)width + (size_t)((width - kept_width) / 2);
    uint8_t *resized = g_malloc0_n((size_t)recipe->width * (size_t)recipe->height, (size_t)channels);
    stbir_resize_uint8_generic(pixels + first * (size_t)channels, kept_width, kept_height, width * channels,
                               resized, recipe->width, recipe->height, 0, channels, STBIR_ALPHA_CHANNEL_NONE,
                               0, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, NULL);
    return resized;
}

tn_status image_read(const char *path, const ImageRecipe *recipe, bool is_channels_last, const Tensor *batch,
                     int64_t position, Error *err) {
    g_autoptr(GBytes) file = NULL;
    int width, height, channels = recipe->channels;
    TRY(map_image(path, &file, err));
    uint8_t *pixels = stbi_load_from_memory(g_bytes_get_data(file, NULL), (int)g_bytes_get_size(file), &width,
                                            &height, &(int){0}, channels);
    if (!pixels)
        return refuse(path, err);
    g_autofree uint8_t *resized = crop_and_resize(pixels, width, height, recipe);
    stbi_image_free(pixels);
    int64_t area = (int64_t)recipe->width * recipe->height;
    for (int64_t pixel = 0; pixel < area; pixel++) {
        for (int c = 0; c < channels; c++) {
            int source = recipe->format == FORMAT_BGR ? channels - 1 - c : c;
            Scalar value = {.real =
                                (resized[pixel * channels + source] - recipe->mean[c]) * recipe->normal[c]};
            int64_t place = is_channels_last ? pixel * channels + c : c * area + pixel;
            dtype_store(batch->type, batch->data, position * area * channels + place,
                        te_scalar_cast(DTYPE_F64, batch->type, value));
        }
    }
    return TN_OK;
}
