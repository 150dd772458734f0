/* A model's inputs, and the binding of their dimensions. */
#pragma once

#include "onnx/bindings.h"
#include "onnx/diagnostics.h"
#include "onnx/format/file.h"

typedef struct {
    const char *name;
    const Onnx__Value *proto;
    DType type;
    const Onnx__Shape *declared; /* null if even the rank is open */
    Shape shape;                 /* -1 where open */
    bool is_bound, is_assumed, is_refused;
    GSList *options; /* texts: the bindings that gave it its shape or values */
    GBytes *values;  /* from --const */
    Node *node;      /* null if it is refused or open */
} Input;

/* An empty array of Input. */
GArray *inputs_new(void);

/* Fills `inputs`, and makes an input node of each, or a constant under --const. An input that has an
 * initializer is a weight, and is left out unless --const replaces it. Faults of the model go into
 * `diagnostics`; this fails only on bindings that do not fit it. */
MUST_USE tn_status inputs_bind(const Onnx__Graph *proto, const ParsedBindings *given, Graph *graph,
                               GArray *inputs, ImportDiagnostics *diagnostics, Error *err);
