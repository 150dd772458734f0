/* The names that a node can see while a model is imported. */
#pragma once

#include "onnx/format/functions.h"
#include "onnx/format/node_order.h"
#include "onnx/inputs.h"
#include "onnx/user_operators.h"

/* The matches of patterns that go to users' functions (hand_over.c). A key names a node in every walk. */
typedef struct {
    GHashTable *key_of_origin, *node_of_key, *match_of_last_key, *matched_patterns;
} HandedMatches;

/* One walk over a model. */
typedef struct {
    Arena *arena;
    GArray *inputs; /* of Input */
    GHashTable *functions;
    const UserOperators *user_operators;
    HandedMatches *matches;
    size_t node_count, link_count; /* with each call's counted again */
    size_t repeated_count;         /* of nodes in bodies that were built again */
    bool is_over_limit;
} Import;

typedef struct {
    Node *node;       /* null if it is omitted, or unknown after an obstacle */
    uint64_t sources; /* the inputs that its values or shape come from; see scope_source */
    bool is_omitted;  /* a function's input that the call leaves out */
} Value;

/* The model's graph, a branch inside a graph, or one call's copy of a function. */
typedef struct Scope Scope;
struct Scope {
    Import *import;
    Graph *graph; /* the model's, or a body */
    ImportDiagnostics *diagnostics;
    bool is_in_loop;
    OnnxFile file; /* a borrowed copy, with this scope's opset */
    const Onnx__Graph *proto;
    Scope *outer; /* of a branch */
    const FunctionCall *call;
    const char *path; /* what goes before its nodes' names */
    NodeOrder order;
    GHashTable *values;       /* name to Value */
    GHashTable *initializers; /* name to Onnx__Tensor; each becomes a value when it is first read */
};

/* Completes a scope whose members up to `path` are set, for the tensors that are `wanted`. It needs
 * scope_close even after a failure. */
MUST_USE tn_status scope_open(Scope *scope, char *const wanted[], Error *err);
void scope_close(Scope *scope);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scope, scope_close)

/* The name is borrowed. Returns false if the scope has it already. */
bool scope_define(Scope *scope, const char *name, Value value);
/* The value's node belongs to the scope's graph, unless it is a container. */
MUST_USE tn_status scope_look_up(Scope *scope, const char *name, Value *value, Error *err);

/* The bit of input N in `sources`. Late inputs share the last. */
uint64_t scope_source(guint input);
