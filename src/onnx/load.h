/* The one path from a file to tasks, shared by tuning and apply-best. */
#pragma once

#include "graph/model.h"

/* Each is a null-terminated list of the option's values as typed, or null. */
typedef struct {
    char **shapes;       /* --shape NAME=1x3x48x16..2048 */
    char **dims;         /* --dim NAME=N, or NAME=1..512 */
    char **outputs;      /* --output TENSOR */
    char **constants;    /* --const NAME=FILE, or NAME=NUMBER */
    char **variants;     /* --variant NAME=1x3x48x160,NAME=N */
    char **typical;      /* --typical NAME=N,NAME=1x3x48x320@SHARE */
    char **starts;       /* --input TENSOR */
    char **definitions;  /* --define OPERATOR=FILE.te */
    char **calls;        /* --call OPERATOR=FUNCTION, or PATTERN=FUNCTION */
    char **states;       /* --state INPUT=OUTPUT */
    char **last;         /* --last OUTPUT */
    char *state_type;    /* --state-type f16: a single value */
    char *patterns;      /* --patterns FILE: a single value */
    bool is_bf16;        /* --precision bf16 */
    bool rounds_to_int8; /* --precision int8 */
} Bindings;

/* Reads a .te file, or else an ONNX file. Errors start with the path. */
MUST_USE tn_status model_load(const char *path, const Bindings *bindings, Model **model, Error *err);

/* The same with no optimisation, to be evaluated. */
MUST_USE tn_status model_load_plain(const char *path, const Bindings *bindings, Model **model, Error *err);

/* An ONNX file's graph after the pass with this name, for its first variant. The caller frees `*text`. */
MUST_USE tn_status model_print_graph(const char *path, const Bindings *bindings, const char *pass,
                                     char **text, Error *err);
