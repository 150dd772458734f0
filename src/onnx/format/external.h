/* Weights in files beside a model. The files are mapped, so their size is no burden. */
#pragma once

#include "base/arena.h"

#include "model.pb-c.h"

typedef struct ExternalData ExternalData;

ExternalData *external_new(const char *model_path);
void external_free(ExternalData *external);

/* The `bytes` bytes of a tensor, aligned to `alignment`. The caller unrefs them. */
MUST_USE tn_status external_read(ExternalData *external, const Onnx__Tensor *tensor, size_t bytes,
                                 size_t alignment, GBytes **data, Error *err);

/* A list maps each file's location in the model to its real path. The second adds the files opened so far. */
GTree *external_new_list(void);
void external_list(const ExternalData *external, GTree *paths);

/* The size of the files opened so far. */
size_t external_bytes(const ExternalData *external);
