/* Every generated header holds this definition. */
#ifndef TUNED_TENSOR_INFO_DEFINED
#define TUNED_TENSOR_INFO_DEFINED

#include <stddef.h>
#include <stdint.h>

typedef struct tuned_tensor_info {
    const char *name;
    int type; /* ONNX's TensorProto.DataType: 1 is f32, 7 is i64 */
    int rank;
    const int64_t *shape;
    size_t bytes;
} tuned_tensor_info;

#endif
