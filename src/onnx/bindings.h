/* --shape, --dim and --const, parsed. Malformed ones are wrong usage. */
#pragma once

#include "onnx/load.h"

typedef struct {
    const char *name;
    const char *text; /* what follows the = */
    /* Of --shape, the least and the greatest length of each dimension. --dim has one. */
    Shape shape, max;
} Binding;

typedef struct {
    Binding *items;
    int count;
} BindingList;

typedef struct {
    BindingList shapes, dims, constants, definitions, calls, states;
    char **starts, **outputs, **typical, **last; /* each null, or not empty */
    DType state_type;
    bool is_variant; /* so it may leave no size open */
} ParsedBindings;

MUST_USE tn_status bindings_parse(Arena *arena, const Bindings *bindings, ParsedBindings *parsed, Error *err);

/* A list such as "batch=1,x=1x3x48x160", without ranges. All go into `list`, as shapes. */
bool bindings_parse_set(Arena *arena, const char *text, BindingList *list);

/* Dimension `d` of a --shape or a --dim: a number, or else a symbol of this name with the range. */
Size binding_size(const Binding *binding, int d, const char *name);

const Binding *bindings_find(const BindingList *list, const char *name);

/* Fails if the list names anything but the `known` strings, which are a model's `things`. */
MUST_USE tn_status bindings_check_names(const BindingList *list, const char *option, const char *things,
                                        GPtrArray *known, Error *err);

/* Both a name and a path may hold "=", so a --const is split again, at the longest `known` name that fits. */
MUST_USE tn_status bindings_match_constants(Arena *arena, const BindingList *given, GPtrArray *known,
                                            BindingList *matched, Error *err);

/* Reads the file of a --const, which must hold this type; or its number, which gets `rank` dimensions of 1.
 */
MUST_USE tn_status bindings_read_constant(const Binding *binding, DType type, int rank, Shape *shape,
                                          GBytes **values, Error *err);
