/* Convolutions and dense layers, as the passes that move or cut them see them. */
#pragma once

#include "graph/access.h"

/* A contraction in f32 in which every output channel reads the same data, and the bias that may follow it. */
typedef struct {
    Node *sum;
    Contraction factors;
    int channel;        /* the dimension of the output channels */
    const TeExpr *bias; /* of finite constants, by channel; or null */
    Node *result;       /* the sum with its bias */
} Layer;

/* Whether the node is the result of a layer. A sum that has a bias and no other reader is not. */
bool layer_at_result(const Graph *graph, Node *result, Layer *layer);
/* Whether the node is the sum of a layer, whose bias this leaves out. */
bool layer_at_sum(const Graph *graph, Node *sum, Layer *layer);

/* Whether each position of the result is the weights times the channels at the same position of the data. */
bool layer_is_pointwise(const Graph *graph, const Layer *layer);
/* Whether its arithmetic may be regrouped (docs/accuracy.md). */
bool layer_is_trained(const Graph *graph, const Layer *layer);

Node *layer_data(const Graph *graph, const Layer *layer);
Node *layer_weights(const Graph *graph, const Layer *layer);
/* The dimension of the weights that this axis of the sum goes through. */
int layer_weights_dimension(const Layer *layer, int axis);

/* The sum of a pointwise layer, on other data and with weights for as many channels as that has. */
Node *layer_apply_pointwise(Graph *graph, const Layer *layer, const Node *data, const Node *weights);
/* `node` plus `term`, as a bias. */
Node *layer_add_bias(Graph *graph, const Node *node, const TeExpr *term);
/* `by` has been made to compute what `node` did. */
void layer_replace(Node *node, Node *by);

/* Offers each node to `rewrite`, which returns whether it replaced some. It may count on `reader` and
 * `reader_count`, and on no node near it having been replaced. */
void layers_rewrite(Graph *graph, bool (*rewrite)(Graph *graph, Node *node));
