/* A .te file as a model of one task. */
#pragma once

#include "onnx/bindings.h"

/* Errors start with the path. */
MUST_USE tn_status load_te(const char *path, const ParsedBindings *bindings, Model **model, Error *err);

bool is_te_path(const char *path);
