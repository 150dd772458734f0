/* From a tensor to a sequence, and back (shared/container.h). */
#include "graph/operation.h"
#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/container_flow.h"

/* Replaces `removed` dimensions, from `axis` on, by others. */
static tn_status reshape_at(Op *op, int axis, int removed, Sizes added, Node **node) {
    const SymShape *old = &(*node)->shape;
    Size dims[SHAPE_MAX_RANK + 1];
    int64_t rank = old->rank - removed + added.count;
    for (int d = 0; d < rank; d++)
        dims[d] = d < axis                 ? old->dims[d]
                  : d < axis + added.count ? added.items[d - axis]
                                           : old->dims[d - added.count + removed];

    SymShape shape;
    TRY(op_shape_from(op, (Sizes){dims, rank}, &shape));
    *node = graph_reshape(op->graph, *node, &shape);
    return TN_OK;
}

typedef struct {
    int axis;
    bool drops_axis;
    Size step;               /* if one number gives the parts' lengths */
    Node *lengths, *offsets; /* otherwise; the offsets only if the parts are not listed */
    Size end;                /* of the parts that are listed so far */
} Splitter;

static tn_status read_at(Op *op, Node *list, Size position, Size total, Size *size) {
    list = graph_capture(op->graph, list);
    const TeExpr *value = size_is_fixed(position) && sym_shape_is_fixed(&list->shape)
                              ? op_element(op, list, size_value(position))
                              : EXPR_AT(op, list, te_size(op->arena, position));
    return op_read_size(op, value, size_invalid(), total, size);
}

static tn_status cut_part(void *context, Op *op, Size position, Node *items[]) {
    Splitter *splitter = context;
    Node *x = graph_capture(op->graph, op->inputs[0]);
    Size total = x->shape.dims[splitter->axis], step = size_facts_simplify(&op->graph->sizes, splitter->step);
    Size begin = splitter->lengths ? splitter->end : size_mul(position, step),
         length = size_min(step, size_sub(total, begin));
    if (splitter->offsets)
        TRY(read_at(op, splitter->offsets, position, total, &begin));
    if (splitter->lengths)
        TRY(read_at(op, splitter->lengths, position, total, &length));
    if (!op_assume_at_most(op, size_of(0), length) || !op_assume_at_most(op, size_add(begin, length), total))
        return error_set(op->err, "its parts do not add up to %s", size_text(op->arena, total));

    if (splitter->lengths && !splitter->offsets)
        splitter->end = graph_short_size(op->graph, size_add(begin, length));
    items[0] = compose_slice(op, x, splitter->axis, begin, length);
    return splitter->drops_axis ? reshape_at(op, splitter->axis, 1, (Sizes){0}, items) : TN_OK;
}

static bool can_list(Size count) {
    return size_is_fixed(count) && size_value(count) <= MAX_LISTED_ITEMS;
}

static tn_status split_by_lengths(Op *op, Splitter *splitter) {
    Size count = splitter->lengths->shape.dims[0], total = op->inputs[0]->shape.dims[splitter->axis];
    if (!can_list(count)) {
        Node *axis = compose_zeros(op, DTYPE_I64, &(SymShape){0});
        TRY(read_at(op, op_reduce(op, splitter->lengths, TE_ADD, 1), size_of(0), total, &splitter->end));
        TRY(plain_build(op,
                        &(PlainNode){"CumSum", PLAIN_INPUTS(splitter->lengths, axis),
                                     .attributes = {PLAIN_INT("exclusive", 1)}},
                        &splitter->offsets));
    }
    TRY(container_generate(op, count, true, 1, cut_part, splitter, op->outputs));
    if (!op_assume_equal(op, splitter->end, total))
        return error_set(op->err, "its parts do not add up to %s", size_text(op->arena, total));
    return TN_OK;
}

/* Equal parts are also the rows of a transposed tensor. Only the form that is used stays in the graph. */
static tn_status split_by_step(Op *op, Splitter *splitter) {
    Node *rows = op->inputs[0];
    Size step = splitter->step, total = rows->shape.dims[splitter->axis];
    Size count = size_div(size_add(total, size_plus(step, -1)), step);
    bool is_even = size_equal(size_mul(count, step), total);
    Container sequence = {.is_sequence = true};
    if (!is_even || can_list(count)) {
        TRY(container_generate(op, count, true, 1, cut_part, splitter, op->outputs));
        sequence = container_open(op, op->outputs[0]);
    }
    if (is_even && (rows->shape.rank < SHAPE_MAX_RANK || !can_list(count))) {
        TRY(reshape_at(op, splitter->axis, 1, (Sizes){(Size[]){count, step}, splitter->drops_axis ? 1 : 2},
                       &rows));
        sequence.rows = plain_move_axis(op, rows, splitter->axis, 0);
    }
    op->outputs[0] = container_close(op, sequence);
    return TN_OK;
}

/* PyTorch writes an unbind with a split of 1 and without keepdims, and ONNX Runtime drops the axis then too.
 */
static tn_status build_split(Op *op) {
    Node *split = op_input(op, 1);
    Splitter splitter = {.drops_axis = !op_int(op, "keepdims", 1), .step = size_of(1)};
    op->graph->label = "split";
    TRY(op_axis(op, op_int(op, "axis", 0), op->inputs[0]->shape.rank, &splitter.axis));
    if (!split)
        return split_by_step(op, &splitter);

    TRY(compose_require_indices(op, split));
    if (split->shape.rank > 1)
        return error_set(op->err, "its split must be a number or a list");
    if (split->shape.rank == 1)
        return split_by_lengths(op, &(Splitter){splitter.axis, .lengths = split});

    TRY(op_read_size(op, op_element(op, split, 0), size_invalid(), size_of(1), &splitter.step));
    if (!op_assume_at_most(op, size_of(1), splitter.step))
        return error_set(op->err, "its split must be positive");
    splitter.drops_axis &= size_is(splitter.step, 1);
    return split_by_step(op, &splitter);
}

typedef struct {
    Op *op;
    int axis;
    bool stacks;
} Joiner;

static tn_status take_part(Op *op, const Joiner *joiner, Size position, Node **part) {
    Container sequence = container_open(op, op->inputs[0]);
    TRY(container_at(op, &sequence, position, part));
    return joiner->stacks ? reshape_at(op, joiner->axis, 0, (Sizes){&(Size){.offset = 1}, 1}, part) : TN_OK;
}

static tn_status join_list(Op *op, const Joiner *joiner, int64_t count) {
    Node **parts = ARENA_NEW(op->arena, Node *, count);
    for (int64_t i = 0; i < count; i++)
        TRY(take_part(op, joiner, size_of(i), &parts[i]));
    return plain_build(
        op, &(PlainNode){"Concat", parts, (int)count, .attributes = {PLAIN_INT("axis", joiner->axis)}},
        op->outputs);
}

static tn_status join_rows(Op *op, const Joiner *joiner, Node *rows) {
    op->outputs[0] = plain_move_axis(op, rows, 0, joiner->axis);
    if (joiner->stacks)
        return TN_OK;
    Size length = size_mul(rows->shape.dims[0], rows->shape.dims[joiner->axis + 1]);
    return reshape_at(op, joiner->axis, 2, (Sizes){&length, 1}, op->outputs);
}

static tn_status append_part(void *context, LoopTrip *trip, Error *err) {
    const Joiner *joiner = context;
    Op op = op_inside(joiner->op, trip->graph, err);
    Node *part = NULL;
    TRY(take_part(&op, joiner, trip->number, &part));
    part = plain_move_axis(&op, part, joiner->axis, 0);
    return plain_build(
        &op,
        &(PlainNode){"Concat", PLAIN_INPUTS(trip->carried[0], part), .attributes = {PLAIN_INT("axis", 0)}},
        trip->next);
}

/* The parts are appended with the axis first, so that the result grows in place. */
static tn_status join_ragged(Op *op, Joiner *joiner, Size count) {
    Node *first = NULL, *whole = NULL;
    TRY(take_part(op, joiner, size_of(0), &first));
    Node *empty = compose_slice(op, plain_move_axis(op, first, joiner->axis, 0), 0, size_of(0), size_of(0));
    TRY(graph_loop(op->graph, &(LoopRequest){count, size_of(1), &empty, .carried_count = 1}, append_part,
                   joiner, &whole, op->err));
    op->outputs[0] = plain_move_axis(op, whole, 0, joiner->axis);
    return TN_OK;
}

static tn_status build_concat(Op *op) {
    Container sequence;
    ContainerForm form;
    Joiner joiner = {op, .stacks = op_int(op, "new_axis", 0)};
    TRY(container_input(op, 0, &sequence));
    TRY(container_form(op, &sequence, &form));
    Size count = container_length(&sequence);
    if (!form.has_type && !op_assume_at_most(op, size_of(1), count))
        return error_set(op->err, "its sequence is empty");
    TRY(op_axis(op, op_int(op, "axis", 0), form.shape.rank + joiner.stacks, &joiner.axis));

    if (!sequence.rows)
        return join_list(op, &joiner, sequence.count);
    return sequence.elements ? join_ragged(op, &joiner, count) : join_rows(op, &joiner, sequence.rows);
}

const Operator SEQUENCE_SPLIT_OPERATORS[] = {
    {"ConcatFromSequence", 1, 1, TE_TAKES_ANY, 0, build_concat, .takes_containers = true},
    {"SplitToSequence", 1, 2, TE_TAKES_ANY, 1, .build = build_split},
    {0},
};
