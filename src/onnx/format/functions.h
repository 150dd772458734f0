/* A model's local functions, and the attributes that a call passes into one. */
#pragma once

#include "onnx/format/file.h"

typedef struct FunctionCall FunctionCall;
struct FunctionCall {
    const Onnx__Function *function;
    const Onnx__Node *node; /* its own references are resolved */
    const FunctionCall *caller;
};

/* A set of Onnx__Function, borrowed from the model. Fails if one is defined twice. */
MUST_USE tn_status functions_index(const Onnx__Model *model, GHashTable **functions, Error *err);
/* Null if the node calls none. */
const Onnx__Function *functions_find(GHashTable *functions, const Onnx__Node *node);

/* The function's nodes as a graph, which borrows them. */
Onnx__Graph function_body(const Onnx__Function *function);

/* Gives a node in the body of `call` the attributes that it refers to: the call's, or else the function's
 * defaults, or else none. `call` is null outside functions. */
MUST_USE tn_status function_resolve(Arena *arena, const FunctionCall *call, const Onnx__Node *node,
                                    const Onnx__Node **resolved, Error *err);
