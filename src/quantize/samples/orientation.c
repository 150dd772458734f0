/* GraphicsMagick finds the orientation of a JPEG or a TIFF. WebP and PNG keep their EXIF data without JPEG's
 * header, so it is handed to the library again with one. */
#include "quantize/samples/orientation.h"

#include <string.h>

static const char EXIF_HEADER[] = {'E', 'x', 'i', 'f', 0, 0};

/* A PNG chunk is its length, its name, its data and a checksum. */
enum { PNG_SIGNATURE_BYTES = 8, PNG_FIELD_BYTES = 4, PNG_FRAME_BYTES = 3 * PNG_FIELD_BYTES };

static const guint8 *exif_of_png(GBytes *file, size_t *length) {
    size_t size;
    const guint8 *bytes = g_bytes_get_data(file, &size);
    for (size_t at = PNG_SIGNATURE_BYTES; at + PNG_FRAME_BYTES <= size; at += PNG_FRAME_BYTES + *length) {
        guint32 stored;
        memcpy(&stored, bytes + at, sizeof stored);
        *length = GUINT32_FROM_BE(stored);

        const guint8 *name = bytes + at + PNG_FIELD_BYTES;
        if (memcmp(name, "eXIf", PNG_FIELD_BYTES) == 0 && *length <= size - at - PNG_FRAME_BYTES)
            return name + PNG_FIELD_BYTES;
    }
    return NULL;
}

OrientationType orientation_of(const Magick *magick, Image *image, GBytes *file) {
    size_t length = 0;
    const guint8 *exif = NULL;
    if (g_str_equal(image->magick, "PNG"))
        exif = exif_of_png(file, &length);
    else if (g_str_equal(image->magick, "WEBP"))
        exif = magick->GetImageProfile(image, "EXIF", &length);
    if (!exif || length < sizeof EXIF_HEADER)
        return image->orientation;

    g_autoptr(GByteArray) profile = g_byte_array_new();
    if (memcmp(exif, EXIF_HEADER, sizeof EXIF_HEADER) != 0)
        g_byte_array_append(profile, (const guint8 *)EXIF_HEADER, sizeof EXIF_HEADER);
    g_byte_array_append(profile, exif, (guint)length);
    magick->SetImageProfile(image, "EXIF", profile->data, profile->len);

    const ImageAttribute *tag = magick->GetImageAttribute(image, "EXIF:Orientation");
    guint64 value = UndefinedOrientation;
    if (tag && tag->value)
        g_ascii_string_to_unsigned(tag->value, 10, TopLeftOrientation, LeftBottomOrientation, &value, NULL);
    return (OrientationType)value;
}
