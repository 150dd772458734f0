/* Sequences and optionals. They exist only while a model is imported, and are made of ordinary tensors.
 *
 * A sequence of known length is a list of nodes, and costs nothing at run time. Any other is packed. If its
 * items have one shape, they are the rows of one tensor. Otherwise it is ragged: one flat tensor has all
 * elements, and each row of a table has an item's offset in that and then its dimensions.
 *
 * An optional tensor is a sequence of at most one item. */
#pragma once

#include "onnx/operators/operator.h"

/* A longer list is packed, since each change to a list copies it. */
enum { MAX_LISTED_ITEMS = 1024 };

/* What is known of a value. It decides which tensors the value is packed into. */
typedef struct {
    bool is_sequence, is_optional;
    bool has_type; /* false while it is known to be empty */
    DType type;
    SymShape shape; /* of the items; a dimension in which they may differ is invalid */
} ContainerForm;

typedef struct {
    Node node;    /* first; it stands for the container among an operator's inputs and outputs */
    Graph *graph; /* its nodes belong to this one, or to one around it */
    bool is_sequence;
    Node *is_present; /* of an optional, a bool; otherwise null */

    Node *const *items; /* null unless it is a list */
    int64_t count;      /* of those */

    Node *rows;     /* null unless it is packed, which a list may be too */
    Node *elements; /* null unless it is ragged */
    SymShape shape; /* of a ragged one, as in its form */
} Container;

/* A sequence of these tensors, which are copied. */
Container container_list(Op *op, Node *const items[], int64_t count);
/* A value of this graph or of one around it, for use here. A tensor counts as a list of itself. */
Container container_open(Op *op, Node *value);
/* The same for an input, which must be a sequence. */
MUST_USE tn_status container_input(Op *op, int input, Container *sequence);
/* A sequence or an optional as a value. */
Node *container_close(Op *op, Container container);
/* What an optional holds, which is required to be there. Any other value is its own content. */
MUST_USE tn_status container_unwrap(Op *op, Node *value, Node **content);

/* Items. A position is not negative, and is required to be in range. */

Size container_length(const Container *container);
MUST_USE tn_status container_at(Op *op, const Container *container, Size position, Node **item);
MUST_USE tn_status container_insert(Op *op, Container *container, Size position, Node *item);
MUST_USE tn_status container_erase(Op *op, Container *container, Size position);

/* Packing. */

MUST_USE tn_status container_form(Op *op, const Container *container, ContainerForm *form);
/* Widens `form` to cover `other` too. */
MUST_USE tn_status container_merge_forms(Op *op, ContainerForm other, ContainerForm *form);
bool container_form_is_ragged(const ContainerForm *form);
/* Gives it the rows and the elements of a form that covers its own and has a type. */
MUST_USE tn_status container_pack(Op *op, Container *container, const ContainerForm *form);
