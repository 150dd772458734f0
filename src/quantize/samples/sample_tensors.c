#include "quantize/samples/sample_tensors.h"

#include "base/file.h"
#include "base/json.h"
#include "quantize/samples/sample_files.h"
#include "te/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define BLANKS " \t\r\n"
enum { QUOTED_BYTES = 40 };

/* The result has one dimension. */
static tn_status read_text(Arena *arena, const char *path, Tensor *tensor, Error *err) {
    const char *text;
    TRY(file_read_text(arena, path, &text, err));
    g_autoptr(GArray) values = g_array_new(false, false, sizeof(double));
    while (*(text += strspn(text, BLANKS))) {
        char *end;
        double value = g_ascii_strtod(text, &end);
        size_t length = strcspn(text, BLANKS);
        if (end != text + length) {
            error_format(err, "%s: value %u is \"%.*s\", which is no number", path, values->len + 1,
                         (int)MIN(length, QUOTED_BYTES), text);
            return error_hint(err, "numbers with a decimal point, and only blanks or line ends between them");
        }
        g_array_append_val(values, value);
        text = end;
    }

    if (values->len == 0)
        return error_set(err, "%s: the file is empty", path);
    *tensor = (Tensor){
        DTYPE_F64, {1, {values->len}}, arena_copy(arena, values->data, values->len * sizeof(double))};
    return TN_OK;
}

static tn_status read_values(Arena *arena, const char *path, Tensor *tensor, Error *err) {
    TRY(sample_file_is_text(path) ? read_text(arena, path, tensor, err)
                                  : tensor_read(arena, path, tensor, err));
    int64_t count = dtype_info(tensor->type)->is_float ? shape_elements(&tensor->shape) : 0;
    for (int64_t e = 0; e < count; e++) {
        if (!isnan(dtype_load(tensor->type, tensor->data, e).real))
            continue;
        error_format(err, "%s: value %" PRId64 " of %" PRId64 " is NaN", path, e + 1, count);
        return error_hint(err, "remove that sample, or mend what made it");
    }
    return TN_OK;
}

/* Leaves `shape` alone if the input is not listed. */
static tn_status parse_listed_shape(const char *text, const char *name, Shape *shape, Error *err) {
    g_autoptr(cJSON) object = NULL;
    TRY(json_parse_object(text, &object, err));
    const cJSON *entry, *length;
    cJSON_ArrayForEach(entry, cJSON_GetObjectItem(object, "inputs")) {
        const cJSON *lengths = cJSON_GetObjectItem(entry, "shape");
        if (!lengths || g_strcmp0(cJSON_GetStringValue(cJSON_GetObjectItem(entry, "name")), name) != 0)
            continue;
        shape->rank = 0;
        cJSON_ArrayForEach(length, lengths) {
            double value = cJSON_GetNumberValue(length);
            if (shape->rank == SHAPE_MAX_RANK || !(value >= 1 && value <= G_MAXINT && value == floor(value)))
                return error_set(err, "the shape of \"%s\" must be at most %d whole numbers above 0", name,
                                 SHAPE_MAX_RANK);
            shape->dims[shape->rank++] = (int64_t)value;
        }
    }
    return TN_OK;
}

static tn_status shape_of_text(Arena *arena, const char *path, const ModelTensorInfo *input, Shape *shape,
                               Error *err) {
    *shape = (Shape){.rank = input->rank};
    for (int d = 0; d < input->rank; d++)
        shape->dims[d] = input->dims[d].length;

    g_autofree char *folder = g_path_get_dirname(path);
    const char *list = arena_printf(arena, "%s/input.json", folder), *text;
    if (g_file_test(list, G_FILE_TEST_EXISTS)) {
        TRY(file_read_text(arena, list, &text, err));
        if (parse_listed_shape(text, input->name, shape, err) != TN_OK)
            return error_context(err, "%s", list);
    }

    bool is_open = shape->rank < 0;
    for (int d = 0; d < shape->rank; d++)
        is_open |= shape->dims[d] < 0;
    if (is_open) {
        error_format(err, "%s: a text file has no shape, and that of input \"%s\" is open", path,
                     input->name);
        return error_hint(err, "give it with --shape, or in %s", list);
    }
    return shape_check(shape, err) == TN_OK ? TN_OK : error_context(err, "%s", path);
}

/* The numbers of a text file take the shape, if there are as many as it needs. */
static tn_status reshape(Arena *arena, const char *path, Tensor *numbers, const Shape *shape, Error *err) {
    if (shape_elements(&numbers->shape) != shape_elements(shape))
        return error_set(err, "%s holds %" PRId64 " numbers, and the shape %s needs %" PRId64, path,
                         shape_elements(&numbers->shape), shape_text(arena, shape), shape_elements(shape));
    numbers->shape = *shape;
    return TN_OK;
}

tn_status sample_tensor_shape(const char *path, const ModelTensorInfo *input, Shape *shape, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Tensor given;
    TRY(read_values(arena, path, &given, err));
    *shape = given.shape;
    if (!sample_file_is_text(path))
        return TN_OK;

    TRY(shape_of_text(arena, path, input, shape, err));
    return reshape(arena, path, &given, shape, err);
}

/* NumPy's default types, f64 and i64, may stand for narrower ones, and text for any. */
tn_status sample_tensor_read(const char *path, const Tensor *input, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Tensor given;
    TRY(read_values(arena, path, &given, err));
    bool is_text = sample_file_is_text(path), wants_floats = dtype_info(input->type)->is_float;
    if (is_text)
        TRY(reshape(arena, path, &given, &input->shape, err));
    else if (dtype_info(given.type)->is_float != wants_floats || !shape_equal(&given.shape, &input->shape))
        return error_set(err, "%s holds %s%s, and the input is %s%s", path, dtype_info(given.type)->name,
                         shape_text(arena, &given.shape), dtype_info(input->type)->name,
                         shape_text(arena, &input->shape));

    for (int64_t e = 0, count = shape_elements(&input->shape); e < count; e++) {
        Scalar value = dtype_load(given.type, given.data, e);
        Scalar cast = te_scalar_cast(given.type, input->type, value);
        if (!wants_floats && dtype_to_double(input->type, cast) != dtype_to_double(given.type, value))
            return error_set(err, "%s holds %g, which an input of %s cannot", path,
                             dtype_to_double(given.type, value), dtype_info(input->type)->name);
        dtype_store(input->type, input->data, e, cast);
    }
    return TN_OK;
}
