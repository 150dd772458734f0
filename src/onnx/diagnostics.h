/* What the importer notes about a model: its operators, and every obstacle that keeps it from compiling. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

typedef enum {
    OBSTACLE_OPERATOR, /* one that we lack */
    OBSTACLE_INPUT,    /* an input of a type or rank that we lack */
    OBSTACLE_SIZES,    /* dimensions that need a binding, or that cannot be what one says */
    OBSTACLE_NODE,     /* an attribute, a type, a shape, or a value that must be constant */

    OBSTACLE_MODEL, /* its structure, or a limit */
} ObstacleKind;

typedef struct {
    ObstacleKind kind;
    const char *message, *hint; /* of the first node that met it */
    int count;                  /* of nodes */
    const char *key;            /* or null */
} Obstacle;

typedef struct {
    const char *name; /* with its domain, unless that is the standard one */
    int count;
    bool is_supported;
    const char *reason; /* why it is not, or null */
} OperatorUse;

typedef struct {
    Arena *arena; /* borrowed */
    /* Whether to go on building after an obstacle. Operators are
     * counted either way. */
    bool keeps_going;
    GPtrArray *operators;     /* of OperatorUse, in the order met */
    GPtrArray *obstacles;     /* of Obstacle; unsupported operators are not among them */
    GPtrArray *blocked_nodes; /* the names of those in the main graph that are, or hold, an obstacle */
    int unsupported_count;    /* of distinct operators */
    int unchecked_count;      /* of nodes that were not built, since an input is unknown */
    GHashTable *use_of_name, *obstacle_of_key;
} ImportDiagnostics;

ImportDiagnostics diagnostics_start(Arena *arena, bool keeps_going);
void diagnostics_clear(ImportDiagnostics *diagnostics);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ImportDiagnostics, diagnostics_clear)

void diagnostics_count_operator(ImportDiagnostics *diagnostics, const char *domain, const char *name,
                                bool is_supported);
/* Obstacles are one if their keys differ only in numbers, shapes and quoted names. A key may be null. */
void diagnostics_add(ImportDiagnostics *diagnostics, ObstacleKind kind, const char *key, const Error *cause);
/* Adds all of `from`, which has the same arena. */
void diagnostics_merge(ImportDiagnostics *diagnostics, const ImportDiagnostics *from);
/* Whether nothing is in the way so far. */
bool diagnostics_is_clean(const ImportDiagnostics *diagnostics);
/* Whether nodes are still worth building. */
bool diagnostics_should_continue(const ImportDiagnostics *diagnostics);

/* What to do about the unsupported operators. */
const char *diagnostics_operator_hint(const ImportDiagnostics *diagnostics);
/* Fails with all unsupported operators, or else with the first obstacle. */
MUST_USE tn_status diagnostics_check(const ImportDiagnostics *diagnostics, Error *err);
