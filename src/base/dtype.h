/* Element types. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_BOOL, /* one byte, 0 or 1 */
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_COUNT
} DType;

typedef struct {
    const char *name; /* as in .te text */
    int bytes;
    bool is_float, is_signed;
    int onnx_code; /* TensorProto.DataType */
} DTypeInfo;

const DTypeInfo *dtype_info(DType type);
/* f16 and bf16, which are stored but not computed with. */
bool dtype_is_half(DType type);
bool dtype_from_name(const char *name, DType *type);
bool dtype_from_onnx(int code, DType *type);

/* One value: `real` for the float types, `integer` for the others (u64 by its bits). */
typedef union {
    double real;
    int64_t integer;
} Scalar;

/* Element `index` of a dense array, at any alignment. Storing rounds to nearest even, or wraps an integer. */
Scalar dtype_load(DType type, const void *data, int64_t index);
void dtype_store(DType type, void *data, int64_t index, Scalar value);

/* What `value` becomes when it is stored as `type`. */
Scalar dtype_round(DType type, Scalar value);
double dtype_to_double(DType type, Scalar value);
