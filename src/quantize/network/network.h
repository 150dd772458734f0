/* A float model's contractions, and the tensors that they read. */
#pragma once

#include "onnx/format/node_order.h"
#include "quantize/request/request.h"
#include "tensor/tensor.h"

typedef struct {
    double min, max, sum, squares;
} Moments;

/* The exponential moving average of the ranges of batches. */
typedef struct {
    double min, max;                 /* of the batch in hand; they include zero */
    double min_sum, max_sum, weight; /* of those before, each decayed by its age */
} MovingRange;

/* A tensor that layers read as their data. */
typedef struct {
    const char *name;
    int axis; /* of its channels; -1 for the last */
    int rank;
    int64_t channel_count;
    Moments *channels;
    double count;    /* of the values seen in each channel */
    float *factors;  /* by channel, applied before it is quantised; or null */
    double min, max; /* with the factors; they include zero */
    double *histogram;
    MovingRange moving;
    const char *not_finite_in; /* the path of the first sample on which it was not finite, or null */
    double low, high;          /* the range that is kept */
} Activation;

typedef struct {
    const Onnx__Node *node;
    const char *name;
    const char *reason; /* why it stays in float, or null */
    double error;       /* as in a LayerReport */
    /* The rest is set if nothing rules it out from the start. */
    Activation *input;
    const Onnx__Node *norm; /* a batch norm that the weights and the bias include, or null */
    Tensor weights;
    int output_axis; /* of the weights: 0 or 1 */
    int64_t groups;
    int8_t *integers;
    float *scales;     /* by output channel */
    const float *bias; /* of a convolution: its own, or null; once it has integers, the corrected one */
} QuantLayer;

typedef struct {
    Arena *arena;
    const QuantizeConfig *config;
    OnnxFile file;
    Branches *branches;
    NodeOrder order;
    char **outputs;        /* ends with a null */
    GHashTable *constants; /* a name to its Onnx__Tensor */
    GHashTable *names;     /* all that the graph uses */
    GHashTable
        *results; /* a name to a Tensor with only its type and rank, for those that opset_prepare looked up */
    GPtrArray *layers, *activations;
} Network;

/* `network` starts as zero, and needs network_clear even after a failure. */
MUST_USE tn_status network_open(Arena *arena, const char *path, const QuantizeConfig *config,
                                Network *network, Error *err);
void network_clear(Network *network);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Network, network_clear)

/* A copy of the values in the network's arena, wherever the file keeps them. */
MUST_USE tn_status network_values(const Network *network, const Onnx__Tensor *proto, Tensor *tensor,
                                  Error *err);

/* Null if the node has none of that name. */
const Onnx__Attribute *node_attribute(const Onnx__Node *node, const char *name);
int64_t node_integer(const Onnx__Node *node, const char *name, int64_t otherwise);
bool node_is(const Onnx__Node *node, const char *type);
/* Whether it sums products, and whether it shows that its model is quantised. */
bool node_is_contraction(const Onnx__Node *node);
bool node_is_quantised(const Onnx__Node *node);
