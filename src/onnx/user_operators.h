/* Users' own operators. --define gives one a .te file, whose stages then take the node's place. --call hands
 * a node, or each match of a fusion pattern, to a C function. */
#pragma once

#include "graph/patterns.h"
#include "onnx/bindings.h"
#include "onnx/operators/operator.h"

typedef struct {
    Arena *arena;
    GPtrArray *definitions; /* of UserDefinition (operators/defined.h) */
    BindingList calls;      /* an operator's or a pattern's name, and the function */
    FusionPatterns called_patterns;
} UserOperators;

/* It lives in `arena`, and needs user_operators_clear even after a failure. */
MUST_USE tn_status user_operators_load(Arena *arena, const ParsedBindings *bindings, FusionPatterns patterns,
                                       UserOperators *operators, Error *err);
void user_operators_clear(UserOperators *operators);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(UserOperators, user_operators_clear)

/* Null unless --define names the node's operator. */
const Operator *user_operators_find(const UserOperators *operators, const Onnx__Node *node);
/* The function for the node's operator, or for a pattern; or null. */
const char *user_function_of_node(const UserOperators *operators, const Onnx__Node *node);
const char *user_function_of_pattern(const UserOperators *operators, const char *name);

/* Fails if an option names neither a pattern nor one of these operators, which are as in an OperatorUse. */
MUST_USE tn_status user_operators_check_used(const UserOperators *operators, GHashTable *used, Error *err);
