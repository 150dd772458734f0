#include "tensor/proto.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LOCATION_EXTERNAL = 1 };

static const char *reason(const char *type) {
    if (g_str_equal(type, "string"))
        return ": strings are out of scope";
    if (g_str_has_prefix(type, "float"))
        return ": floats of 4 to 8 bits are out of scope";
    return strstr(type, "int")
               ? ": integers of under 8 bits can only be weights, or pass from QuantizeLinear to DequantizeLinear"
               : "";
}

tn_status tensor_proto_type(int64_t code, DType *type, Error *err) {
    static const char *const LACKING[] = {
        [0] = "undefined",     [8] = "string",          [14] = "complex64",  [15] = "complex128",
        [17] = "float8e4m3fn", [18] = "float8e4m3fnuz", [19] = "float8e5m2", [20] = "float8e5m2fnuz",
        [21] = "uint4",        [22] = "int4",           [23] = "float4e2m1", [24] = "float8e8m0",
        [25] = "uint2",        [26] = "int2",           [27] = "float6e2m3", [28] = "float6e3m2",
    };
    bool is_known = code >= 0 && code < (int64_t)G_N_ELEMENTS(LACKING);
    if (is_known && dtype_from_onnx((int)code, type))
        return TN_OK;
    if (is_known)
        return error_set(err, "the element type %s is not supported%s", LACKING[code], reason(LACKING[code]));
    return error_set(err, "the element type numbered %" PRId64 " is not supported", code);
}

tn_status tensor_proto_describe(const Onnx__Tensor *proto, DType *type, Shape *shape, Error *err) {
    TRY(tensor_proto_type(proto->data_type, type, err));
    *shape = (Shape){.rank = (int)proto->n_dims};
    for (int d = 0; d < MIN(shape->rank, SHAPE_MAX_RANK); d++)
        shape->dims[d] = proto->dims[d];
    return shape_check(shape, err);
}

bool tensor_proto_is_external(const Onnx__Tensor *proto) {
    return proto->data_location == LOCATION_EXTERNAL;
}

/* The repeated field that holds a type's values. A narrower type is the low bytes of each item. */
typedef struct {
    const void *items;
    size_t count, item_bytes;
} RepeatedField;

static RepeatedField typed_field(const Onnx__Tensor *proto, DType type) {
    switch (type) {
    case DTYPE_F32: return (RepeatedField){proto->float_data, proto->n_float_data, sizeof(float)};
    case DTYPE_F64: return (RepeatedField){proto->double_data, proto->n_double_data, sizeof(double)};
    case DTYPE_I64: return (RepeatedField){proto->int64_data, proto->n_int64_data, sizeof(int64_t)};
    case DTYPE_U32:
    case DTYPE_U64: return (RepeatedField){proto->uint64_data, proto->n_uint64_data, sizeof(uint64_t)};
    default: return (RepeatedField){proto->int32_data, proto->n_int32_data, sizeof(int32_t)};
    }
}

tn_status tensor_proto_take_data(Onnx__Tensor *proto, DType type, const Shape *shape, GBytes **data,
                                 Error *err) {
    size_t wanted = shape_bytes(shape, type), element_bytes = (size_t)dtype_info(type)->bytes;
    RepeatedField field = typed_field(proto, type);
    size_t held = proto->raw_data.len ? proto->raw_data.len : field.count * element_bytes;
    if (held != wanted)
        return error_set(err, "the tensor holds %zu bytes, and its shape needs %zu", held, wanted);
    if (proto->raw_data.len) {
        *data = g_bytes_new_with_free_func(proto->raw_data.data, held, free, proto->raw_data.data);
        proto->raw_data = (ProtobufCBinaryData){0};
        return TN_OK;
    }
    char *values = g_malloc_n(field.count + 1, element_bytes);
    for (size_t i = 0; i < field.count; i++)
        memcpy(values + i * element_bytes, (const char *)field.items + i * field.item_bytes, element_bytes);
    *data = g_bytes_new_take(values, held);
    return TN_OK;
}
