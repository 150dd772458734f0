/* What extract_tasks.c and extract_controls.c share. Private to this folder. */
#pragma once

#include "graph/builder.h"
#include "graph/graph.h"

/* One graph on its way into a model: the model's own, or a body. */
typedef struct {
    Graph *graph;
    ModelBuilder *builder;
    ControlRegion region;
    int *buffers;     /* by node id: 1 + the buffer, or 0 */
    bool *is_exposed; /* by node id: whether anything outside its group reads it */

    /* Of the group being written. */
    TeProgram *program;
    GPtrArray *nodes; /* by tensor */
} Extraction;

Extraction extraction_start(Graph *graph, ModelBuilder *builder, ControlRegion region);
/* A node gets a buffer when it is first asked for one, unless it was given one in `buffers`. */
int extraction_buffer(Extraction *extraction, Node *node);
/* That of one of the graph's outputs. */
int extraction_output(Extraction *extraction, int output);
/* Adds the graph's conditions, calls and controls. */
MUST_USE tn_status extraction_run(Extraction *extraction, Error *err);

/* extract_controls.c. */
MUST_USE tn_status extraction_add_operation(Extraction *extraction, const Operation *operation, Error *err);
