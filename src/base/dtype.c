#include "base/dtype.h"

#include <string.h>

static const DTypeInfo TYPES[DTYPE_COUNT] = {
    [DTYPE_F32] = {"f32", 4, true, true, 1},     [DTYPE_F64] = {"f64", 8, true, true, 11},
    [DTYPE_F16] = {"f16", 2, true, true, 10},    [DTYPE_BF16] = {"bf16", 2, true, true, 16},
    [DTYPE_BOOL] = {"bool", 1, false, false, 9}, [DTYPE_I8] = {"i8", 1, false, true, 3},
    [DTYPE_I16] = {"i16", 2, false, true, 5},    [DTYPE_I32] = {"i32", 4, false, true, 6},
    [DTYPE_I64] = {"i64", 8, false, true, 7},    [DTYPE_U8] = {"u8", 1, false, false, 2},
    [DTYPE_U16] = {"u16", 2, false, false, 4},   [DTYPE_U32] = {"u32", 4, false, false, 12},
    [DTYPE_U64] = {"u64", 8, false, false, 13},
};

/* Every supported processor is little-endian, so a narrow value is the first bytes of this. */
typedef union {
    float f32;
    double f64;
    _Float16 f16;
    uint32_t u32;
    uint64_t u64;
} ScalarBits;

const DTypeInfo *dtype_info(DType type) {
    return &TYPES[type];
}

bool dtype_is_half(DType type) {
    return type == DTYPE_F16 || type == DTYPE_BF16;
}

bool dtype_from_name(const char *name, DType *type) {
    for (*type = 0; *type < DTYPE_COUNT; (*type)++)
        if (strcmp(TYPES[*type].name, name) == 0)
            return true;
    return false;
}

bool dtype_from_onnx(int code, DType *type) {
    for (*type = 0; *type < DTYPE_COUNT; (*type)++)
        if (TYPES[*type].onnx_code == code)
            return true;
    return false;
}

Scalar dtype_load(DType type, const void *data, int64_t index) {
    ScalarBits bits = {.u64 = 0};
    if (type == DTYPE_F32) { /* a copy of constant size is one instruction */
        memcpy(&bits.f32, (const char *)data + index * 4, 4);
        return (Scalar){.real = bits.f32};
    }
    int bytes = TYPES[type].bytes, unused_bits = 64 - 8 * bytes;
    memcpy(&bits, (const char *)data + index * bytes, (size_t)bytes);
    switch (type) {
    case DTYPE_F64: return (Scalar){.real = bits.f64};
    case DTYPE_F16: return (Scalar){.real = (double)bits.f16};
    case DTYPE_BF16: bits.u32 <<= 16; return (Scalar){.real = bits.f32};
    case DTYPE_BOOL: return (Scalar){.integer = bits.u64 != 0};
    default:
        if (TYPES[type].is_signed)
            return (Scalar){.integer = (int64_t)(bits.u64 << unused_bits) >> unused_bits};
        return (Scalar){.integer = (int64_t)bits.u64};
    }
}

static uint32_t bf16_bits(float value) {
    uint32_t bits = (ScalarBits){.f32 = value}.u32;
    return value != value ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

void dtype_store(DType type, void *data, int64_t index, Scalar value) {
    ScalarBits bits = {.u64 = 0};
    switch (type) {
    case DTYPE_F32:
        bits.f32 = (float)value.real;
        memcpy((char *)data + index * 4, &bits.f32, 4);
        return;
    case DTYPE_F64: bits.f64 = value.real; break;
    case DTYPE_F16: bits.f16 = (_Float16)(float)value.real; break;
    case DTYPE_BF16: bits.u32 = bf16_bits((float)value.real); break;
    case DTYPE_BOOL: bits.u64 = value.integer != 0; break;
    default: bits.u64 = (uint64_t)value.integer;
    }
    memcpy((char *)data + index * TYPES[type].bytes, &bits, (size_t)TYPES[type].bytes);
}

Scalar dtype_round(DType type, Scalar value) {
    ScalarBits stored;
    dtype_store(type, &stored, 0, value);
    return dtype_load(type, &stored, 0);
}

double dtype_to_double(DType type, Scalar value) {
    if (TYPES[type].is_float)
        return value.real;
    return TYPES[type].is_signed ? (double)value.integer : (double)(uint64_t)value.integer;
}
