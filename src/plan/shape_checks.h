/* How an open plan gets its symbols from the inputs' shapes, and which shapes it refuses with what words. */
#pragma once

#include "graph/call_graph.h"
#include "plan/draft.h"

/* A size that is factor * symbol + offset, with a factor above 0. */
typedef struct {
    int symbol; /* of the model; -1 if the size is of another form */
    int64_t factor, offset;
} LinearSize;

LinearSize linear_size_of(const OpenSizes *open, Size size);

/* Fails if some symbol has no input dimension from which a run could tell its value. */
MUST_USE tn_status shape_checks_require_sources(const CallGraph *graph, Error *err);

/* Binds the symbols in the draft's steps; dynamic size N is variable N. Adds the dimensions of the inputs and
 * outputs, and the checks of the inputs, of the dynamic sizes, of the model's conditions and of the size of
 * every tensor. */
void shape_checks_begin(PlanDraft *draft, const CallGraph *graph);

/* Once all other steps are made: checks that none overflows, and the size of the working memory. */
void shape_checks_end(PlanDraft *draft, const CallGraph *graph, int memory_bytes);
