#include "onnx/operators/shared/container.h"

#include "graph/body.h"
#include "graph/operation.h"
#include "graph/shape_values.h"
#include "onnx/operators/shared/compose.h"

/* A size of this graph or of one around it, in the symbols that are open here. */
static Size size_inside(const Graph *graph, Size size) {
    if (!size_is_valid(size))
        return size;
    return size_facts_simplify(&graph->sizes, graph->outer ? size_inside(graph->outer, size) : size);
}

Container container_list(Op *op, Node *const items[], int64_t count) {
    Node **own = ARENA_NEW(op->arena, Node *, count + 1);
    for (int64_t i = 0; i < count; i++)
        own[i] = items[i];
    return (Container){.graph = op->graph, .is_sequence = true, .items = own, .count = count};
}

/* A list's items are captured only when they are used. */
Container container_open(Op *op, Node *value) {
    Container container = node_is_container(value) ? *(Container *)value : container_list(op, &value, 1);
    container.is_sequence &= node_is_container(value);
    Node **parts[] = {&container.is_present, &container.rows, &container.elements};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (*parts[i]) {
            *parts[i] = graph_capture(op->graph, *parts[i]);
            container.graph = op->graph;
        }
    }
    for (int d = 0; d < container.shape.rank; d++)
        container.shape.dims[d] = size_inside(op->graph, container.shape.dims[d]);
    return container;
}

tn_status container_input(Op *op, int input, Container *sequence) {
    *sequence = container_open(op, op->inputs[input]);
    if (!sequence->is_sequence || sequence->is_present)
        return error_set(op->err, "its input %d must be a sequence", input);
    return TN_OK;
}

Node *container_close(Op *op, Container container) {
    container.graph = op->graph;
    container.node = (Node){.id = CONTAINER_ID, .label = container.is_present ? "an optional" : "a sequence"};
    return arena_copy(op->arena, &container, sizeof container);
}

tn_status container_unwrap(Op *op, Node *value, Node **content) {
    Container optional = container_open(op, value);
    Size is_present = size_of(1);
    if (optional.is_present)
        TRY(op_read_size(op, op_element(op, optional.is_present, 0), size_of(1), size_of(1), &is_present));
    if (!op_assume_equal(op, is_present, size_of(1)))
        return error_set(op->err, "its optional is empty");
    if (!optional.is_sequence)
        return container_at(op, &optional, size_of(0), content);

    optional.is_present = NULL;
    *content = container_close(op, optional);
    return TN_OK;
}

/* Forms. */

bool container_form_is_ragged(const ContainerForm *form) {
    for (int d = 0; d < form->shape.rank; d++)
        if (!size_is_valid(form->shape.dims[d]))
            return true;
    return false;
}

static tn_status check_types(Op *op, DType a, DType b) {
    if (a != b)
        return error_set(op->err, "a sequence or an optional would hold both %s and %s", dtype_info(a)->name,
                         dtype_info(b)->name);
    return TN_OK;
}

static tn_status merge_items(Op *op, DType type, const SymShape *shape, ContainerForm *form) {
    if (!form->has_type)
        *form = (ContainerForm){form->is_sequence, form->is_optional, true, type, *shape};
    TRY(check_types(op, form->type, type));
    if (form->shape.rank != shape->rank)
        return error_set(
            op->err,
            "items of the ranks %d and %d can be in one sequence only while its length and the positions in it are fixed",
            form->shape.rank, shape->rank);
    for (int d = 0; d < shape->rank; d++)
        if (!size_equal(form->shape.dims[d], shape->dims[d]))
            form->shape.dims[d] = size_invalid();
    return TN_OK;
}

/* An empty optional may stand for either. */
static bool is_one_tensor(const ContainerForm *form) {
    return !form->is_sequence && form->has_type;
}

tn_status container_merge_forms(Op *op, ContainerForm other, ContainerForm *form) {
    if ((form->is_sequence && is_one_tensor(&other)) || (other.is_sequence && is_one_tensor(form)))
        return error_set(op->err, "one of its values would be both a tensor and a sequence");
    form->is_sequence |= other.is_sequence;
    form->is_optional |= other.is_optional;
    return other.has_type ? merge_items(op, other.type, &other.shape, form) : TN_OK;
}

static SymShape row_shape(const Node *rows) {
    SymShape shape = {.rank = rows->shape.rank - 1};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = rows->shape.dims[d + 1];
    return shape;
}

tn_status container_form(Op *op, const Container *container, ContainerForm *form) {
    *form =
        (ContainerForm){.is_sequence = container->is_sequence, .is_optional = container->is_present != NULL};
    if (container->elements)
        return merge_items(op, container->elements->type, &container->shape, form);
    if (container->rows) {
        SymShape shape = row_shape(container->rows);
        return merge_items(op, container->rows->type, &shape, form);
    }

    for (int64_t i = 0; i < container->count; i++) {
        const Node *item = graph_capture(op->graph, container->items[i]);
        SymShape shape = size_facts_simplify_shape(&op->graph->sizes, &item->shape);
        TRY(merge_items(op, item->type, &shape, form));
    }
    return TN_OK;
}

/* Packing. */

static Node *flattened(Op *op, Node *node) {
    return graph_reshape(op->graph, node, &(SymShape){1, {sym_shape_elements(&node->shape)}});
}

static tn_status rows_shape(Op *op, Size count, const SymShape *item, SymShape *shape) {
    Size dims[SHAPE_MAX_RANK + 1] = {count};
    for (int d = 0; d < item->rank; d++)
        dims[d + 1] = size_inside(op->graph, item->dims[d]);
    return op_shape_from(op, (Sizes){dims, item->rank + 1}, shape);
}

/* The rows for `count` items of one shape, which lie one after the other from `offset` on. */
static Node *table_rows(Op *op, Size count, Size offset, const SymShape *shape) {
    const TeExpr *value =
        op_shift(op, expr_with_size(op, expr_axis(op, 0), TE_MUL, sym_shape_elements(shape)), offset);
    for (int d = 0; d < shape->rank; d++)
        value = te_select(op->arena, expr_with(op, expr_axis(op, 1), TE_EQ, d + 1),
                          te_size(op->arena, shape->dims[d]), value);
    return op_map(op, &(SymShape){2, {count, size_of(shape->rank + 1)}}, value);
}

static tn_status pack_even(Op *op, Container *list, const ContainerForm *form) {
    SymShape shape;
    TRY(rows_shape(op, size_of(MIN(list->count, 1)), &form->shape, &shape));
    Node **rows = ARENA_NEW(op->arena, Node *, list->count + 1);
    rows[0] = list->count ? NULL : compose_zeros(op, form->type, &shape);
    for (int64_t i = 0; i < list->count; i++)
        rows[i] = graph_reshape(op->graph, graph_capture(op->graph, list->items[i]), &shape);
    return compose_concat(op, rows, MAX(list->count, 1), 0, &list->rows);
}

static tn_status pack_ragged(Op *op, Container *list, const ContainerForm *form) {
    Node **rows = ARENA_NEW(op->arena, Node *, list->count + 1),
         **elements = ARENA_NEW(op->arena, Node *, list->count + 1);
    Size offset = size_of(0);
    rows[0] = compose_zeros(op, DTYPE_I64, &(SymShape){2, {offset, size_of(form->shape.rank + 1)}});
    elements[0] = compose_zeros(op, form->type, &(SymShape){1, {offset}});
    for (int64_t i = 0; i < list->count; i++) {
        Node *item = graph_capture(op->graph, list->items[i]);
        rows[i] = table_rows(op, size_of(1), offset, &item->shape);
        elements[i] = flattened(op, item);
        offset = graph_short_size(op->graph, size_add(offset, elements[i]->shape.dims[0]));
        TRY(op_check_shape(op, &(SymShape){1, {offset}}));
    }
    TRY(compose_concat(op, rows, MAX(list->count, 1), 0, &list->rows));
    return compose_concat(op, elements, MAX(list->count, 1), 0, &list->elements);
}

tn_status container_pack(Op *op, Container *container, const ContainerForm *form) {
    bool is_ragged = container_form_is_ragged(form);
    if (!container->rows) {
        TRY((is_ragged ? pack_ragged : pack_even)(op, container, form));
    } else if (is_ragged && !container->elements) {
        SymShape shape = row_shape(container->rows);
        container->elements = flattened(op, container->rows);
        container->rows = table_rows(op, container->rows->shape.dims[0], size_of(0), &shape);
    }
    container->items = NULL;
    container->shape = form->shape;
    return TN_OK;
}

/* Packs it in the form that it has. A list is packed in the graph that made it, and so not in each trip of a
 * loop, unless that might define a size there, which the body could not see. */
static tn_status pack_as_it_is(Op *op, Container *container) {
    if (container->rows) {
        container->items = NULL;
        return TN_OK;
    }

    bool is_dynamic = false;
    for (int64_t i = 0; i < container->count; i++)
        is_dynamic |= sym_shape_is_dynamic(&container->items[i]->shape);
    Op maker = op_inside(op, container->graph, op->err);
    ContainerForm form;
    TRY(container_form(&maker, container, &form));
    if (is_dynamic && container_form_is_ragged(&form))
        maker.graph = op->graph;
    TRY(container_pack(&maker, container, &form));
    *container = container_open(op, container_close(op, *container));
    return TN_OK;
}

/* Items. */

Size container_length(const Container *container) {
    return container->items ? size_of(container->count) : container->rows->shape.dims[0];
}

/* `excess` is 1 if the position may be that of the end. */
static tn_status check_position(Op *op, const Container *container, Size position, int excess) {
    Size length = container_length(container);
    if (op_assume_at_most(op, size_of(0), position) &&
        op_assume_at_most(op, position, size_plus(length, excess - 1)))
        return TN_OK;
    return error_set(op->err, "its position is out of range for a sequence of length %s",
                     size_text(op->arena, length));
}

static tn_status read_entry(Op *op, const Node *row, int column, Size *size) {
    const TeExpr *entry = EXPR_AT(op, row, te_index(op->arena, 0), te_index(op->arena, column));
    return op_read_size(op, shape_values_are_known(row) ? op_element(op, row, column) : entry, size_invalid(),
                        size_of(SIZE_USUAL_VALUE), size);
}

tn_status container_at(Op *op, const Container *container, Size position, Node **item) {
    TRY(check_position(op, container, position, 0));
    if (container->items && (size_is_fixed(position) || container->count == 1)) {
        *item = graph_capture(op->graph, container->items[container->count == 1 ? 0 : size_value(position)]);
        return TN_OK;
    }

    Container packed = *container;
    TRY(pack_as_it_is(op, &packed));
    Node *row = compose_slice(op, packed.rows, 0, position, size_of(1));
    SymShape shape = packed.elements ? packed.shape : row_shape(row);
    if (packed.elements) {
        Size offset;
        TRY(read_entry(op, row, 0, &offset));
        for (int d = 0; d < shape.rank; d++)
            if (!size_is_valid(shape.dims[d]))
                TRY(read_entry(op, row, d + 1, &shape.dims[d]));
        TRY(op_check_shape(op, &shape));
        if (!op_assume_at_most(op, size_add(offset, sym_shape_elements(&shape)),
                               packed.elements->shape.dims[0]))
            return error_set(op->err, "its sequence has no such item");
        row = compose_slice(op, packed.elements, 0, offset, sym_shape_elements(&shape));
    }
    *item = graph_reshape(op->graph, row, &shape);
    return TN_OK;
}

/* The two below put an item or a row in at the position, or without one remove what is there. */

static void splice_list(Op *op, Container *list, int64_t position, Node *item) {
    g_autoptr(GPtrArray) items = g_ptr_array_new();
    for (int64_t i = 0; i <= list->count; i++) {
        if (i == position && item)
            g_ptr_array_add(items, item);
        if (i < list->count && (i != position || item))
            g_ptr_array_add(items, list->items[i]);
    }
    *list = container_list(op, (Node **)items->pdata, items->len);
}

static tn_status splice_rows(Op *op, Container *packed, Size position, Node *row) {
    Size rest = size_plus(position, row ? 0 : 1), length = container_length(packed);
    Node *parts[3] = {compose_slice(op, packed->rows, 0, size_of(0), position), row};
    int count = row ? 2 : 1;
    if (!size_equal(rest, length))
        parts[count++] = compose_slice(op, packed->rows, 0, rest, size_sub(length, rest));
    return compose_concat(op, parts, count, 0, &packed->rows);
}

tn_status container_insert(Op *op, Container *container, Size position, Node *item) {
    TRY(check_position(op, container, position, 1));
    if (container->items && size_is_fixed(position) && container->count < MAX_LISTED_ITEMS) {
        TRY(check_types(op, container->count ? container->items[0]->type : item->type, item->type));
        splice_list(op, container, size_value(position), item);
        return TN_OK;
    }

    ContainerForm form;
    Container added = container_list(op, &item, 1);
    TRY(container_form(op, container, &form));
    TRY(merge_items(op, item->type, &item->shape, &form));
    TRY(container_pack(op, container, &form));
    if (!container->elements) {
        TRY(container_pack(op, &added, &form));
        return splice_rows(op, container, position, added.rows);
    }
    TRY(splice_rows(op, container, position,
                    table_rows(op, size_of(1), container->elements->shape.dims[0], &item->shape)));
    return compose_concat(op, (Node *[]){container->elements, flattened(op, item)}, 2, 0,
                          &container->elements);
}

/* A ragged sequence keeps the item's elements. */
tn_status container_erase(Op *op, Container *container, Size position) {
    TRY(check_position(op, container, position, 0));
    if (container->items && size_is_fixed(position)) {
        splice_list(op, container, size_value(position), NULL);
        return TN_OK;
    }
    TRY(pack_as_it_is(op, container));
    return splice_rows(op, container, position, NULL);
}
