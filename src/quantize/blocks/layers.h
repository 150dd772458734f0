/* The nodes that read stored weights, and the matrices that they share. */
#pragma once

#include "quantize/blocks/matrix.h"
#include "quantize/blocks/source.h"
#include "quantize/request/config.h"

/* A matrix that is quantised once, for all the layers that read it or an equal one. */
typedef struct {
    WeightMatrix values;
    int bits;           /* the most that a layer asks for */
    DType scale_type;   /* f16 if a layer computes in that, and otherwise f32 */
    bool is_multiplied; /* and not only gathered from */
    float *importance;  /* as in a StripFormat; null if all columns count alike */
} SharedWeights;

typedef struct {
    const Onnx__Node *node;
    const char *name;
    const char *reason; /* why it stays in float, or null */
    DType type;         /* of its operands and its result */
    int weights;        /* an index, unless it has a reason */
} BlockLayer;

typedef struct {
    GArray *layers, *weights;       /* of BlockLayer and SharedWeights */
    const char *quantised_operator; /* one that the model has already, or null */
} BlockLayers;

/* `found` starts as zero, and needs block_layers_clear even after a failure. */
MUST_USE tn_status block_layers_find(const SourceModel *source, const QuantizeConfig *config,
                                     BlockLayers *found, Error *err);
void block_layers_clear(BlockLayers *found);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BlockLayers, block_layers_clear)
