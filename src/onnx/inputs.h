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
    SymShape shape;              /* in the symbols that the file and the bindings give */
    bool has_shape;              /* it is declared, or bound */
    bool is_refused;
    GSList *options; /* texts: the bindings that gave it its shape or values */
    GBytes *values;  /* from --const */
    Node *node;      /* null if it is refused or has no shape */
} Input;

/* An empty array of Input. */
GArray *inputs_new(void);

static inline bool input_is_open(const Input *input) {
    return !input->is_refused && !(input->has_shape && sym_shape_is_fixed(&input->shape));
}

/* Fills `inputs`. An input that has an initializer is a weight, and is left out unless --const replaces it.
 * Faults of the model go into `diagnostics`; this fails only on bindings that do not fit it. */
MUST_USE tn_status inputs_bind(Arena *arena, const Onnx__Graph *proto, const ParsedBindings *given,
                               GArray *inputs, ImportDiagnostics *diagnostics, Error *err);

/* Makes an input node of each, or a constant under --const. */
void inputs_make_nodes(GArray *inputs, Graph *graph);
