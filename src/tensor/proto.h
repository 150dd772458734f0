/* ONNX's TensorProto, which is both a .pb file and a model's initializer. */
#pragma once

#include "tensor/tensor.h"

#include "tensor.pb-c.h"

/* Fails, with the type's name, on an ONNX element type that we lack. */
MUST_USE tn_status tensor_proto_type(int64_t code, DType *type, Error *err);

/* Reads the type and a checked shape. */
MUST_USE tn_status tensor_proto_describe(const Onnx__Tensor *proto, DType *type, Shape *shape, Error *err);

/* Whether the values are in another file. */
bool tensor_proto_is_external(const Onnx__Tensor *proto);

/* The dense values, which the caller unrefs. Raw data is moved out of `proto`, not copied. */
MUST_USE tn_status tensor_proto_take_data(Onnx__Tensor *proto, DType type, const Shape *shape, GBytes **data,
                                          Error *err);
