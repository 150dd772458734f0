/* Hands nodes to a function of the user's (runtime/user_call.h), through a routine that is written for the
 * call. */
#pragma once

#include "graph/graph.h"
#include "onnx/format/file.h"

/* A node of the model, and what it was built as. */
typedef struct {
    const char *name;
    const Onnx__Node *proto;
    Node **inputs, **outputs; /* null where omitted */
} BuiltNode;

/* Replaces the outputs of the last node by results of the function. */
MUST_USE tn_status user_call_add(Graph *graph, const char *function, const BuiltNode nodes[], int count,
                                 Error *err);

/* Sets the outputs of a node that nothing defines. They have the types that the file notes for them, where a
 * named dimension is the input's of that name. With no such note, they are like the first input. */
MUST_USE tn_status user_call_declare_outputs(Graph *graph, const Onnx__Graph *proto, BuiltNode *node,
                                             Error *err);

/* Finds the matches of these patterns in an imported graph and its bodies, which can then only be restarted.
 * A match counts if it is made of whole nodes, of which only the last is read outside it. Each is visited
 * with its pattern, and with the origins of its nodes in order. */
typedef void MatchVisitor(void *context, const FusionPattern *pattern, const GPtrArray *origins);
void user_call_find_matches(Graph *graph, FusionPatterns patterns, MatchVisitor *visit, void *context);
