/* Tells the two kinds of tensor file apart by their contents, since a .pb file has no mark of its own. */
#include "tensor/tensor.h"

#include "base/file.h"
#include "tensor/npy.h"
#include "tensor/proto.h"

static tn_status copy_proto(Arena *arena, Onnx__Tensor *proto, Tensor *tensor, Error *err) {
    if (!proto || !proto->has_data_type)
        return error_set(err, "it is neither a .npy file nor a whole ONNX tensor");
    if (tensor_proto_is_external(proto))
        return error_set(err, "the tensor's values are in another file");
    TRY(tensor_proto_describe(proto, &tensor->type, &tensor->shape, err));
    g_autoptr(GBytes) data = NULL;
    TRY(tensor_proto_take_data(proto, tensor->type, &tensor->shape, &data, err));
    tensor->data = arena_copy(arena, g_bytes_get_data(data, NULL), g_bytes_get_size(data));
    return TN_OK;
}

static tn_status decode(Arena *arena, GBytes *file, Tensor *tensor, Error *err) {
    size_t size = 0;
    const void *bytes = g_bytes_get_data(file, &size);
    if (size == 0)
        return error_set(err, "the file is empty");
    if (npy_has_magic(bytes, size))
        return npy_decode(arena, bytes, size, tensor, err);
    Onnx__Tensor *proto = onnx__tensor__unpack(NULL, size, bytes);
    tn_status status = copy_proto(arena, proto, tensor, err);
    onnx__tensor__free_unpacked(proto, NULL);
    return status;
}

tn_status tensor_read(Arena *arena, const char *path, Tensor *tensor, Error *err) {
    g_autoptr(GBytes) file = NULL;
    TRY(file_map(path, &file, err));
    if (decode(arena, file, tensor, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "%s", path);
    return error_hint(err, "save one array of numbers with numpy.save");
}
