/* What the parts of the importer share. Private to this folder. */
#pragma once

#include "onnx/scope.h"

/* One node on its way through the walk. */
typedef struct {
    Scope *scope;
    const Onnx__Node *proto;
    const char *name;
    Value *inputs, *outputs;
    uint64_t sources;        /* of all its outputs, as in a Value */
    bool is_known;           /* all inputs are */
    bool is_unsupported;     /* its operator */
    GHashTable *attempts;    /* of subgraphs.c; or null */
    bool has_inner_obstacle; /* which says more than its own failure would */
} NodeVisit;

/* import.c. Fails only beyond a limit, when there is no sense in going on. */
MUST_USE tn_status walk_nodes(Scope *scope, Error *err);

/* subgraphs.c. */

/* For a graph of the node's, before scope_open. */
Scope subgraphs_scope(const NodeVisit *visit, const Onnx__Graph *proto);
/* Counts the operators in the graphs of a node that is not built. */
MUST_USE tn_status subgraphs_look_at(NodeVisit *visit, Error *err);
/* Its context is a NodeVisit. */
GraphImporter subgraphs_import;
/* After the operator is built: passes on what was found in its graphs. */
void subgraphs_report(NodeVisit *visit, bool has_failed);

/* hand_over.c. */

/* Once the node is built, and its outputs are set: gives it, or the match that it ends, to the user's
 * function for that. `outputs` is the operator's array. */
MUST_USE tn_status hand_over_node(NodeVisit *visit, Node *inputs[], Node *outputs[], Error *err);
/* From a graph that was walked with `matches` empty. */
void hand_over_find_matches(HandedMatches *matches, const UserOperators *operators, Graph *graph);
