/* A pattern is matched on stages, which exist only once its nodes are built. So a first import finds the
 * matches, and a second hands each over when it has built its last node. */
#include "onnx/operators/operator.h"
#include "onnx/user_calls.h"
#include "onnx/visit.h"

typedef struct {
    const char *function;
    const char **keys; /* of its nodes, in order */
    int count;
} HandedMatch;

/* Nodes' names may repeat, and those of their outputs may not, except from one branch to another. */
static const char *key_of(const NodeVisit *visit) {
    return arena_printf(visit->scope->import->arena, "%p %s%s", (const void *)visit->scope->proto->node,
                        visit->scope->path, visit->proto->output[0]);
}

static tn_status hand_over_match(NodeVisit *visit, BuiltNode *own, Error *err) {
    HandedMatches *matches = visit->scope->import->matches;
    Graph *graph = visit->scope->graph;
    const char *key = key_of(visit);
    g_hash_table_insert(matches->key_of_origin, (void *)graph->origin, (void *)key);
    g_hash_table_insert(matches->node_of_key, (void *)key, arena_copy(graph->arena, own, sizeof *own));

    const HandedMatch *match = g_hash_table_lookup(matches->match_of_last_key, key);
    if (!match)
        return TN_OK;
    BuiltNode *nodes = ARENA_NEW(graph->arena, BuiltNode, match->count);
    for (int n = 0; n < match->count; n++)
        nodes[n] = *(const BuiltNode *)g_hash_table_lookup(matches->node_of_key, match->keys[n]);
    return user_call_add(graph, match->function, nodes, match->count, err);
}

static bool has_container(Node *const values[], size_t count) {
    for (size_t i = 0; i < count; i++)
        if (node_is_container(values[i]))
            return true;
    return false;
}

tn_status hand_over_node(NodeVisit *visit, Node *inputs[], Node *outputs[], Error *err) {
    const UserOperators *operators = visit->scope->import->user_operators;
    const char *function = user_function_of_node(operators, visit->proto);
    BuiltNode own = {visit->name, visit->proto, inputs, outputs};
    if (has_container(inputs, visit->proto->n_input) || has_container(outputs, visit->proto->n_output))
        return function
                   ? error_set(err, "%s can get and give only tensors, not sequences or optionals", function)
                   : TN_OK;
    if (function)
        return user_call_add(visit->scope->graph, function, &own, 1, err);
    return operators->called_patterns.count > 0 ? hand_over_match(visit, &own, err) : TN_OK;
}

typedef struct {
    HandedMatches *matches;
    const UserOperators *operators;
} MatchKeeper;

static void keep_match(void *context, const FusionPattern *pattern, const GPtrArray *origins) {
    const MatchKeeper *keeper = context;
    Arena *arena = keeper->operators->arena;
    HandedMatch match = {user_function_of_pattern(keeper->operators, pattern->name),
                         ARENA_NEW(arena, const char *, origins->len), (int)origins->len};
    for (int n = 0; n < match.count; n++)
        if (!(match.keys[n] = g_hash_table_lookup(keeper->matches->key_of_origin, origins->pdata[n])))
            return;
    g_hash_table_insert(keeper->matches->match_of_last_key, (void *)match.keys[match.count - 1],
                        arena_copy(arena, &match, sizeof match));
    g_hash_table_add(keeper->matches->matched_patterns, (void *)pattern->name);
}

void hand_over_find_matches(HandedMatches *matches, const UserOperators *operators, Graph *graph) {
    user_call_find_matches(graph, operators->called_patterns, keep_match, &(MatchKeeper){matches, operators});
}
