/* What `tuned info` tells of a model. Unlike model_load, this goes on past obstacles, so as to list them
 * all. */
#pragma once

#include "onnx/diagnostics.h"
#include "onnx/load.h"

typedef struct {
    int64_t length;    /* -1 if it is open */
    const char *label; /* of an open one: its expression, or null */
} DimensionInfo;

typedef struct {
    const char *name;
    const char *type; /* null if it is unknown or unsupported */
    int rank;         /* -1 if it is unknown */
    DimensionInfo *dims;
    const Shape *assumed; /* of an open one: its shape at the sizes for which `flops` is given */
} ModelTensorInfo;

typedef struct {
    bool is_onnx;
    const char *producer;
    int opset;
    ModelTensorInfo *inputs, *outputs;
    OperatorUse *operators; /* of the nodes that the outputs need, functions inlined; the most used first */
    Obstacle *obstacles;
    int input_count, output_count, operator_count, obstacle_count;
    OpenSizes open;             /* without typical sizes, unless `has_tasks` */
    const char **blocked_nodes; /* as in the diagnostics */
    int blocked_count;
    int unchecked_count; /* nodes behind an obstacle */
    size_t weight_bytes;
    bool has_tasks; /* whether the next two are known */
    double flops;   /* with each symbol at its own typical value */
    int task_count;
} ModelInfo;

/* Describes the first variant. Fails if the file cannot be read, or the bindings do not fit it. The result
 * lives in `arena`. */
MUST_USE tn_status model_info_read(Arena *arena, const char *path, const Bindings *bindings, ModelInfo *info,
                                   Error *err);

/* The names of all supported operators, as a Markdown table by first letter. scripts/operator-table copies it
 * into docs/operators.md. */
const char *model_info_operator_table(Arena *arena);
