/* Writes a model of any size, whole or not at all.
 *
 * Quantised weights go into a file of data as they are made, so they do not pile up in memory. If the model
 * turns out to fit in one file, they are copied into that. Otherwise the other large tensors join them. */
#pragma once

#include "base/temporary.h"
#include "onnx/format/file.h"
#include "quantize/request/request.h"

#include <stdio.h>

typedef struct {
    Onnx__Tensor *message; /* whose values are not external */
    bool is_mapped;        /* they lie in a file of the source */
} LooseTensor;

typedef struct {
    Onnx__Attribute *holder; /* which is still empty */
    Onnx__Graph *graph;
} LooseGraph;

/* A model whose tensors have no place yet, so that its inner graphs cannot be serialised yet either. */
typedef struct {
    Onnx__Model proto;
    GArray *tensors; /* of LooseTensor */
    GArray *graphs;  /* of LooseGraph, each after those inside it */
} LooseModel;

void loose_model_clear(LooseModel *model);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LooseModel, loose_model_clear)

typedef struct {
    Arena *arena;
    const QuantizeRequest *request;
    const OnnxFile *source;
    const char *data_path; /* beside the request's output */
    TemporaryFolder *folder;
    FILE *data;
    size_t data_bytes;
    GBytes *mapped;
    /* After output_write. */
    const char *draft_path; /* of a model that can be loaded */
    bool has_external_data;
    size_t bytes; /* of both files */
} ModelOutput;

/* Checks what can be known of the paths. `output` starts as zero, and needs output_clear even after a
 * failure. */
MUST_USE tn_status output_open(Arena *arena, const QuantizeRequest *request, const OnnxFile *source,
                               ModelOutput *output, Error *err);
void output_clear(ModelOutput *output);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ModelOutput, output_clear)

MUST_USE tn_status output_append(ModelOutput *output, const void *values, size_t bytes, size_t *offset,
                                 Error *err);
/* What was appended so far, at those offsets. It is read-only, and lives as long as `output`. */
MUST_USE tn_status output_map(ModelOutput *output, uint8_t **start, Error *err);

/* Follows output_map, and changes the model's messages. */
MUST_USE tn_status output_write(ModelOutput *output, LooseModel *model, Error *err);
/* Gives the files their names. */
MUST_USE tn_status output_deliver(ModelOutput *output, Error *err);
