/* Some nodes of a graph, as an ONNX model of their own. */
#pragma once

#include "base/temporary.h"
#include "provider/host_graph.h"

#define PART_MODEL_NAME "model.onnx"
#define PART_WEIGHTS_NAME "weights.bin"

typedef struct {
    const HostGraph *graph;
    const int *nodes; /* positions */
    int node_count;
    HostValues inputs, outputs; /* all else that the nodes read from outside is constant */
} Part;

/* It borrows from the graph. */
typedef struct {
    GBytes *model;
    GPtrArray *weights; /* of Onnx__Tensor: the large constants, which the model has as external data */
} PartFile;

typedef enum {
    PART_AS_IT_IS,
    PART_WITH_NUMBERED_NODES, /* each node's name is its position in the graph */
    PART_WITHOUT_SHAPES,      /* of its inputs and outputs, which the host may have inferred wrongly */
} PartForm;

/* The weights are the same in every form. */
PartFile part_file_make(const Part *part, PartForm form);
void part_file_clear(PartFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PartFile, part_file_clear)

/* Under the two names above. */
MUST_USE tn_status part_file_write(const PartFile *file, const TemporaryFolder *folder, Error *err);
