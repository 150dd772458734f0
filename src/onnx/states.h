/* --state: which outputs of a model become inputs of its next run. */
#pragma once

#include "graph/graph.h"
#include "onnx/inputs.h"

typedef struct {
    const char *input, *output;
    bool is_writable; /* as in a GraphState */
} StatePair;

typedef struct {
    StatePair *pairs;
    int count;
    DType type; /* of --state-type */
    char *
        *outputs; /* all that the import computes: those that it would have, and any state's that they lack */
} StateRequest;

/* `inputs` is an array of Input. Fails if a --state pairs nothing. */
MUST_USE tn_status states_pair(Arena *arena, const OnnxFile *file, const ParsedBindings *bindings,
                               const GArray *inputs, StateRequest *request, Error *err);

/* Before a walk of the model, once the graph has its inputs. */
void states_declare(const StateRequest *request, Graph *graph);
/* After a walk that has given the graph all its outputs. Fails if an output cannot be its input. */
MUST_USE tn_status states_connect(const StateRequest *request, Graph *graph, Error *err);
