/* The one path from a file to tasks, shared by tuning and apply-best. */
#pragma once

#include "graph/model.h"

/* Each is a null-terminated list of the option's values as typed, or null. */
typedef struct {
    char **shapes;    /* --shape NAME=1x3x48x320 */
    char **dims;      /* --dim NAME=N */
    char **outputs;   /* --output TENSOR */
    char **constants; /* --const NAME=FILE */
} Bindings;

/* Reads a .te file, or else an ONNX file. Errors start with the path. */
MUST_USE tn_status model_load(const char *path, const Bindings *bindings, Model **model, Error *err);
