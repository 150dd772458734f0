/* --shape, --dim and --const, parsed. Malformed ones are wrong usage. */
#pragma once

#include "onnx/load.h"

typedef struct {
    const char *name;
    const char *text; /* what follows the = */
    Shape shape;      /* of --shape; --dim has its one number here */
} Binding;

typedef struct {
    Binding *items;
    int count;
} BindingList;

typedef struct {
    BindingList shapes, dims, constants;
    char **outputs; /* null, or not empty */
} ParsedBindings;

MUST_USE tn_status bindings_parse(Arena *arena, const Bindings *bindings, ParsedBindings *parsed, Error *err);

const Binding *bindings_find(const BindingList *list, const char *name);

/* Fails if the list names anything but the `known` strings, which are a model's `things`. */
MUST_USE tn_status bindings_check_names(const BindingList *list, const char *option, const char *things,
                                        GPtrArray *known, Error *err);

/* Both a name and a path may hold "=", so a --const is split again, at the longest `known` name that fits. */
MUST_USE tn_status bindings_match_constants(Arena *arena, const BindingList *given, GPtrArray *known,
                                            BindingList *matched, Error *err);

/* Reads the file of a --const, which must hold this type. */
MUST_USE tn_status bindings_read_constant(const Binding *binding, DType type, Shape *shape, GBytes **values,
                                          Error *err);
