#include "onnx/file.h"

#include "base/file.h"
#include "tensor/proto.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Writers put the IR version first, and this is its tag. */
static const char FIRST_BYTE = 0x08;

static bool starts_with(const char *data, size_t size, const char *prefix) {
    return size >= strlen(prefix) && memcmp(data, prefix, strlen(prefix)) == 0;
}

static tn_status refuse_contents(const char *path, const char *data, size_t size, Error *err) {
    if (size == 0) {
        error_format(err, "%s: the file is empty", path);
        return error_hint(err, "export or download the model again");
    }
    if (data[0] == FIRST_BYTE) {
        error_format(err, "%s: not a whole ONNX model: the file is truncated or damaged", path);
        return error_hint(
            err, "copy or download it again, and compare its size (%zu bytes) with the original's", size);
    }
    error_format(err, "%s: not an ONNX model", path);
    if (starts_with(data, size, "version https://git-lfs"))
        return error_hint(err, "this is a Git LFS pointer; fetch the model with `git lfs pull`");
    if (starts_with(data, size, "PK\3\4"))
        return error_hint(err, "this is a zip archive; export a PyTorch checkpoint with torch.onnx.export");
    return error_hint(err,
                      "export the model as ONNX; a file of tensor expressions needs a name ending in .te");
}

bool onnx_domain_is_standard(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

tn_status onnx_file_open(const char *path, OnnxFile *file, Error *err) {
    g_autoptr(GBytes) bytes = NULL;
    TRY(file_read(path, &bytes, err));
    size_t size = 0;
    const void *data = g_bytes_get_data(bytes, &size);
    Onnx__Model *proto = file->proto = size ? onnx__model__unpack(NULL, size, data) : NULL;
    if (!proto || !proto->graph || proto->n_opset_import == 0)
        return refuse_contents(path, data, size, err);
    for (size_t i = 0; i < proto->n_opset_import; i++)
        if (onnx_domain_is_standard(proto->opset_import[i]->domain))
            file->opset = (int)CLAMP(proto->opset_import[i]->version, 0, G_MAXINT);
    file->folder = g_path_get_dirname(path);
    return TN_OK;
}

void onnx_file_close(OnnxFile *file) {
    if (file->proto)
        onnx__model__free_unpacked(file->proto, NULL);
    g_free(file->folder);
    *file = (OnnxFile){0};
}

static const char *external_entry(const Onnx__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (g_strcmp0(tensor->external_data[i]->key, key) == 0)
            return tensor->external_data[i]->value;
    return NULL;
}

static tn_status external_number(const Onnx__Tensor *tensor, const char *key, guint64 *value, Error *err) {
    const char *text = external_entry(tensor, key);
    if (text && !g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT64, value, NULL))
        return error_set(err, "its external data has the %s \"%s\", which is not a number of bytes", key,
                         text);
    return TN_OK;
}

/* A model may come from anyone, so it may name no file outside its folder, even by a symbolic link. */
static tn_status resolve_location(const char *folder, const char *location, char **path, Error *err) {
    g_autofree char *real_folder = realpath(folder, NULL);
    if (!real_folder)
        return error_set(err, "cannot open the folder %s: %s", folder, g_strerror(errno));
    g_autofree char *prefix = g_build_filename(real_folder, "/", NULL);
    g_autofree char *named = g_canonicalize_filename(location, real_folder);
    bool is_inside = !g_path_is_absolute(location) && g_str_has_prefix(named, prefix);
    if (is_inside && !(*path = realpath(named, NULL))) {
        error_format(err, "cannot read its external data %s: %s", named, g_strerror(errno));
        return error_hint(err, "keep the file of weights beside the model");
    }
    if (is_inside && g_str_has_prefix(*path, prefix))
        return TN_OK;
    error_format(err, "its external data \"%s\" is outside the model's folder", location);
    return error_hint(err, "copy the model and its weights into one folder, as files and not as links");
}

static tn_status read_range(const char *path, guint64 offset, size_t bytes, GBytes **data, Error *err) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(err, "its external data %s is not a file", path);
    if (offset + bytes > (guint64)status.st_size) {
        error_format(err, "its external data %s is truncated", path);
        return error_hint(err, "copy or download that file again");
    }
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return error_set(err, "cannot read its external data %s: %s", path, g_strerror(errno));
    g_autofree void *values = g_malloc(MAX(bytes, 1));
    bool is_whole = fseeko(stream, (off_t)offset, SEEK_SET) == 0 && fread(values, 1, bytes, stream) == bytes;
    fclose(stream);
    if (!is_whole)
        return error_set(err, "cannot read all of its external data %s", path);
    *data = g_bytes_new_take(g_steal_pointer(&values), bytes);
    return TN_OK;
}

static tn_status read_external(const OnnxFile *file, const Onnx__Tensor *tensor, size_t bytes, GBytes **data,
                               Error *err) {
    const char *location = external_entry(tensor, "location");
    if (!location)
        return error_set(err, "its external data has no location");
    guint64 offset = 0, length = bytes;
    TRY(external_number(tensor, "offset", &offset, err));
    TRY(external_number(tensor, "length", &length, err));
    if (length != bytes)
        return error_set(err, "its external data has %zu bytes, and its shape needs %zu", (size_t)length,
                         bytes);
    g_autofree char *path = NULL;
    TRY(resolve_location(file->folder, location, &path, err));
    return read_range(path, offset, bytes, data, err);
}

tn_status onnx_file_constant(const OnnxFile *file, Onnx__Tensor *tensor, Graph *graph, Node **node,
                             Error *err) {
    DType type;
    Shape shape;
    GBytes *data = NULL;
    TRY(tensor_proto_describe(tensor, &type, &shape, err));
    if (tensor_proto_is_external(tensor))
        TRY(read_external(file, tensor, shape_bytes(&shape, type), &data, err));
    else
        TRY(tensor_proto_take_data(tensor, type, &shape, &data, err));
    *node = graph_constant(graph, type, &shape, data);
    return TN_OK;
}
