/* Integers of 2, 4 or 8 bits, packed into bytes with the first in the lowest bits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int bits;
    bool is_signed;
} FieldType;

/* Whether this is the code of one of ONNX's integer types of under 8 bits. */
bool field_type_from_onnx(int64_t code, FieldType *type);

/* Gives each of the first `count` integers a byte of its own. */
void fields_unpack(const uint8_t *packed, FieldType type, int64_t count, uint8_t *bytes);
