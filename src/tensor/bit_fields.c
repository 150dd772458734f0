#include "tensor/bit_fields.h"

#include <limits.h>

bool field_type_from_onnx(int64_t code, FieldType *type) {
    enum { UINT4 = 21, INT4 = 22, UINT2 = 25, INT2 = 26 };
    if (code != UINT4 && code != INT4 && code != UINT2 && code != INT2)
        return false;
    *type = (FieldType){code <= INT4 ? 4 : 2, code == INT4 || code == INT2};
    return true;
}

/* Inlined with a constant `bits`, so that it divides nothing. */
static inline void unpack(const uint8_t *packed, int bits, int sign, uint64_t count, uint8_t *bytes) {
    unsigned per_byte = CHAR_BIT / bits;
    for (uint64_t i = 0; i < count; i++) {
        int field = packed[i / per_byte] >> (i % per_byte * bits) & ((1 << bits) - 1);
        bytes[i] = (uint8_t)((field ^ sign) - sign);
    }
}

void fields_unpack(const uint8_t *packed, FieldType type, int64_t count, uint8_t *bytes) {
    int sign = type.is_signed << (type.bits - 1);
    if (type.bits == 2)
        unpack(packed, 2, sign, (uint64_t)count, bytes);
    else if (type.bits == 4)
        unpack(packed, 4, sign, (uint64_t)count, bytes);
    else
        unpack(packed, CHAR_BIT, sign, (uint64_t)count, bytes);
}
