/* A graph of the host's, read into ONNX messages. Names and constants stay the host's, so it is valid only
 * during the call that gave the graph. */
#pragma once

#include "provider/host.h"

#include "model.pb-c.h"

#include <stdbool.h>

typedef struct {
    Onnx__Value *proto;     /* its name, and as much of its type and shape as is known */
    Onnx__Tensor *constant; /* or null */
    int producer;           /* a node's position, or -1 */
    bool is_graph_output;
} HostValue;

typedef struct {
    int count;
    HostValue **items;
} HostValues;

typedef struct {
    const OrtNode *handle;
    Onnx__Node *proto; /* null if it must stay with the host: it has a seed, or strings in a tensor */
    HostValues reads;  /* those of the graphs inside it too */
    HostValues writes;
} HostNode;

typedef struct {
    Arena *arena;
    HostNode *nodes;
    int node_count;
    Onnx__Opset **opsets;
    size_t opset_count;
    GHashTable *values; /* by name */
} HostGraph;

/* `graph` starts as zero, and needs host_graph_clear even after a failure. */
MUST_USE tn_status host_graph_read(const OrtGraph *handle, HostGraph *graph, Error *err);
void host_graph_clear(HostGraph *graph);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HostGraph, host_graph_clear)

/* What a node reads and writes. It may be the one that stands for this whole graph in the host's. */
MUST_USE tn_status host_graph_read_values(HostGraph *graph, const OrtNode *node, HostValues *reads,
                                          HostValues *writes, Error *err);
