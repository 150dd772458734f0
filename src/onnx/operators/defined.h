/* An operator that a .te file defines (docs/own-operators.md). */
#pragma once

#include "onnx/operators/operator.h"

typedef struct {
    Operator row; /* first, so that `build` finds the rest */
    const char *full_name, *path;
    const TeProgram *program;
} UserDefinition;

MUST_USE tn_status user_definition_build(Op *op);
