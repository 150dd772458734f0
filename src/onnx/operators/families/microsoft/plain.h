/* The operators in this folder are ONNX Runtime's own, which its optimisers and quantisers write. Each stands
 * for a few standard nodes, and is built by building those. The passes then see the stages of the file from
 * before the optimiser, and find the same tasks. */
#pragma once

#include "onnx/operators/operator.h"

#define MICROSOFT "com.microsoft"

enum { MAX_PLAIN_ATTRIBUTES = 3, PLAIN_OPSET = 24 };

/* A node of a standard operator. */
typedef struct {
    const char *type;
    Node *const *inputs; /* null where one is omitted */
    int input_count;
    Onnx__Attribute attributes[MAX_PLAIN_ATTRIBUTES]; /* those without a name are ignored */
    bool inherits;    /* it also reads the attributes of the node that it is a part of, after its own */
    int opset;        /* 0 for PLAIN_OPSET, whatever the file has */
    int output_count; /* 0 for one */
} PlainNode;

/* For the initialiser of a PlainNode. */
#define PLAIN_INPUTS(...)                                                                                    \
    .inputs = (Node *[]){__VA_ARGS__}, .input_count = sizeof((Node *[]){__VA_ARGS__}) / sizeof(Node *)
#define PLAIN_INT(key, value) {.name = (char *)(key), .type = ATTRIBUTE_INT, .i = (value)}
#define PLAIN_FLOAT(key, value) {.name = (char *)(key), .type = ATTRIBUTE_FLOAT, .f = (value)}
#define PLAIN_STRING(key, value) {.name = (char *)(key), .type = ATTRIBUTE_STRING, .s = (char *)(value)}

/* Checks and builds the node as a part of `op`. `results` may overlap its inputs. */
MUST_USE tn_status plain_build(Op *op, const PlainNode *node, Node *results[]);
/* The same for a node with two inputs and no attributes. */
MUST_USE tn_status plain_binary(Op *op, const char *type, Node *a, Node *b, Node **result);
/* Adds `term`, if it is not null, to `*sum`, whose shape must not grow. */
MUST_USE tn_status plain_add(Op *op, Node *term, Node **sum);
/* Exchanges the last two dimensions, if there are two. */
Node *plain_transpose(Op *op, Node *x);
/* Moves one dimension to another place. The others keep their order. */
Node *plain_move_axis(Op *op, Node *x, int from, int to);

/* Fails if the node gives one of its inputs from `first` on. */
MUST_USE tn_status plain_refuse_inputs(const Op *op, int first);
/* Fails if an integer attribute is given and is not 0. */
MUST_USE tn_status plain_refuse_flag(Op *op, const char *name);
/* Fails if the input is omitted. */
MUST_USE tn_status plain_require_input(const Op *op, int input);
/* Sets as many outputs as the node has. */
void plain_set_outputs(Op *op, Node *const results[], int count);
