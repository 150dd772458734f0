/* A .npy file is a magic string, a version, the length of a header, the header (a Python dictionary with
 * descr, fortran_order and shape), and the elements. */
#include "tensor/npy.h"

#include "base/file.h"
#include "base/integer.h"
#include "tensor/permute.h"

#include <inttypes.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof MAGIC - 1, LENGTH_OFFSET = MAGIC_BYTES + 2, DATA_ALIGNMENT = 64 };
/* Version 2 widened the length, and 3 allows UTF-8 in the names of fields. */
enum { NEWEST_VERSION = 3 };

/* NumPy has no bf16. */
static const char *const CODES[DTYPE_COUNT] = {
    [DTYPE_F32] = "f4", [DTYPE_F64] = "f8", [DTYPE_F16] = "f2", [DTYPE_BOOL] = "b1",
    [DTYPE_I8] = "i1",  [DTYPE_I16] = "i2", [DTYPE_I32] = "i4", [DTYPE_I64] = "i8",
    [DTYPE_U8] = "u1",  [DTYPE_U16] = "u2", [DTYPE_U32] = "u4", [DTYPE_U64] = "u8",
};

typedef struct {
    DType type;
    Shape shape;
    bool is_big_endian, is_column_major;
} NpyHeader;

bool npy_has_magic(const char *bytes, size_t size) {
    return size >= MAGIC_BYTES && memcmp(bytes, MAGIC, MAGIC_BYTES) == 0;
}

/* The first group of `pattern` in the value of `key`, or null. The caller frees it. */
static char *header_value(const char *text, const char *key, const char *pattern) {
    g_autofree char *entry = g_strdup_printf("['\"]%s['\"]\\s*:\\s*%s", key, pattern);
    g_autoptr(GRegex) regex = g_regex_new(entry, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static tn_status parse_shape(const char *text, Shape *shape, Error *err) {
    g_auto(GStrv) words = g_strsplit_set(text, ", ", -1);
    for (char **word = words; *word; word++) {
        if (!**word)
            continue;
        if (shape->rank < SHAPE_MAX_RANK)
            shape->dims[shape->rank] = g_ascii_strtoll(*word, NULL, 10);
        shape->rank++;
    }
    return shape_check(shape, err);
}

static tn_status parse_header(const char *text, NpyHeader *header, Error *err) {
    g_autofree char *descr = header_value(text, "descr", "['\"]([<>|=]\\w+)['\"]");
    g_autofree char *order = header_value(text, "fortran_order", "(True|False)");
    g_autofree char *shape = header_value(text, "shape", "\\(([0-9L, ]*)\\)"); /* Python 2 wrote 3L */
    if (!descr || !order || !shape)
        return error_set(err, "the .npy header does not describe an array of plain numbers");
    header->is_big_endian = descr[0] == '>';
    header->is_column_major = order[0] == 'T';
    for (header->type = 0; header->type < DTYPE_COUNT; header->type++)
        if (g_strcmp0(CODES[header->type], descr + 1) == 0)
            return parse_shape(shape, &header->shape, err);
    return error_set(err, "the element type \"%s\" is not supported", descr);
}

static void swap_bytes(Tensor *tensor) {
    int bytes = dtype_info(tensor->type)->bytes;
    char *end = (char *)tensor->data + shape_bytes(&tensor->shape, tensor->type);
    for (char *element = tensor->data; element < end; element += bytes)
        for (int low = 0, high = bytes - 1; low < high; low++, high--) {
            char kept = element[low];
            element[low] = element[high];
            element[high] = kept;
        }
}

static void copy_elements(Arena *arena, const NpyHeader *header, const char *elements, Tensor *tensor) {
    size_t bytes = shape_bytes(&header->shape, header->type);
    *tensor = (Tensor){header->type, header->shape, arena_copy(arena, elements, bytes)};
    if (header->is_column_major) {
        Tensor stored = {header->type, header->shape, (void *)elements};
        int reversed[SHAPE_MAX_RANK] = {0};
        for (int d = 0; d < header->shape.rank; d++) {
            reversed[d] = header->shape.rank - 1 - d;
            stored.shape.dims[d] = header->shape.dims[reversed[d]];
        }
        tensor_permute(&stored, reversed, tensor->data);
    }
    if (header->is_big_endian)
        swap_bytes(tensor);
}

tn_status npy_decode(Arena *arena, const char *bytes, size_t size, Tensor *tensor, Error *err) {
    if (size < LENGTH_OFFSET + sizeof(uint32_t))
        return error_set(err, "the .npy file is truncated in its header");
    int version = (unsigned char)bytes[MAGIC_BYTES];
    if (version < 1 || version > NEWEST_VERSION)
        return error_set(err, "the .npy file has format version %d, and 1 to %d are known", version,
                         NEWEST_VERSION);

    DType length_type = version == 1 ? DTYPE_U16 : DTYPE_U32;
    size_t start = LENGTH_OFFSET + (size_t)dtype_info(length_type)->bytes;
    size_t length = (size_t)dtype_load(length_type, bytes + LENGTH_OFFSET, 0).integer;
    if (length > size - start)
        return error_set(err, "the .npy file is truncated in its header");

    g_autofree char *text = g_strndup(bytes + start, length);
    NpyHeader header = {0};
    TRY(parse_header(text, &header, err));

    size_t held = size - start - length, wanted = shape_bytes(&header.shape, header.type);
    if (held != wanted)
        return error_set(err, "the .npy file %s: it holds %zu bytes of data, and its shape needs %zu",
                         held < wanted ? "is truncated" : "is too long", held, wanted);
    copy_elements(arena, &header, bytes + start + length, tensor);
    return TN_OK;
}

static void append_header(GString *file, DType type, const Shape *shape) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                    dtype_info(type)->bytes == 1 ? '|' : '<', CODES[type]);
    for (int d = 0; d < shape->rank; d++)
        g_string_append_printf(text, "%" PRId64 ", ", shape->dims[d]);
    g_string_append(text, "), }");
    int start = LENGTH_OFFSET + sizeof(uint16_t);
    int length = (int)round_up(start + (int64_t)text->len + 1, DATA_ALIGNMENT) - start;
    const char version_and_length[] = {1, 0, (char)(length & 0xff), (char)(length >> 8)};
    g_string_append(file, MAGIC);
    g_string_append_len(file, version_and_length, sizeof version_and_length);
    g_string_append_printf(file, "%-*s\n", length - 1, text->str);
}

tn_status tensor_write_npy(const char *path, const Tensor *tensor, Error *err) {
    g_autoptr(GString) file = g_string_new(NULL);
    if (tensor->type == DTYPE_BF16) {
        append_header(file, DTYPE_F32, &tensor->shape);
        for (int64_t i = 0; i < shape_elements(&tensor->shape); i++) {
            float value = (float)dtype_load(DTYPE_BF16, tensor->data, i).real;
            g_string_append_len(file, (const char *)&value, sizeof value);
        }
    } else {
        append_header(file, tensor->type, &tensor->shape);
        g_string_append_len(file, tensor->data, (gssize)shape_bytes(&tensor->shape, tensor->type));
    }
    return file_write(path, file->str, file->len, err);
}
