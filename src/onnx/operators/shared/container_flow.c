#include "onnx/operators/shared/container_flow.h"

#include "onnx/operators/shared/compose.h"

/* A size of `graph` in the symbols of `outer`, which is around it; invalid if it has others. */
static Size size_outside(const Graph *graph, const Graph *outer, Size size) {
    for (; graph != outer && size_is_valid(size); graph = graph->outer) {
        size = body_export_size(graph, size);
        g_autoptr(GArray) symbols = g_array_copy(graph->outer->sizes.symbols);
        guint known = symbols->len;
        if (size_is_valid(size))
            size_collect_symbols(size, symbols);
        if (symbols->len > known) /* it changes from trip to trip */
            return size_invalid();
    }
    return size_is_valid(size) ? size_facts_simplify(&outer->sizes, size) : size;
}

static bool is_tensor(const ContainerForm *form) {
    return !form->is_sequence && !form->is_optional;
}

/* Widens the forms, which are in the symbols of `outer`, to cover the values. Sets `has_changed` if one
 * changes how it is packed. The type and the shape of a tensor are left to the branch or the loop. */
static tn_status widen_forms(Op *op, const Graph *outer, Node *const values[], int count,
                             ContainerForm forms[], bool *has_changed) {
    for (int k = 0; k < count; k++) {
        Container container = container_open(op, values[k]);
        ContainerForm own, *form = &forms[k], old = *form;
        TRY(container_form(op, &container, &own));
        for (int d = 0; d < own.shape.rank; d++)
            own.shape.dims[d] = size_outside(op->graph, outer, own.shape.dims[d]);
        if (is_tensor(&own) && is_tensor(form)) {
            *form = form->has_type ? *form : own;
            continue;
        }

        TRY(container_merge_forms(op, own, form));
        *has_changed |= form->is_sequence != old.is_sequence || form->is_optional != old.is_optional ||
                        form->has_type != old.has_type || !sym_shape_equal(&form->shape, &old.shape);
    }
    return TN_OK;
}

static tn_status pack(Op *op, Node *const values[], const ContainerForm forms[], int count,
                      GPtrArray *tensors) {
    for (int k = 0; k < count; k++) {
        if (is_tensor(&forms[k])) {
            g_ptr_array_add(tensors, values[k]);
            continue;
        }

        Container container = container_open(op, values[k]);
        if (forms[k].is_optional)
            g_ptr_array_add(tensors, container.is_present
                                         ? container.is_present
                                         : op_map(op, &(SymShape){0}, te_number(op->arena, DTYPE_BOOL, 1)));
        if (!forms[k].has_type)
            continue;
        TRY(container_pack(op, &container, &forms[k]));
        g_ptr_array_add(tensors, container.rows);
        if (container_form_is_ragged(&forms[k]))
            g_ptr_array_add(tensors, container.elements);
    }
    return TN_OK;
}

static void unpack(Op *op, Node *const tensors[], const ContainerForm forms[], int count, Node *values[]) {
    for (int k = 0; k < count; k++) {
        if (is_tensor(&forms[k])) {
            values[k] = *tensors++;
            continue;
        }

        Container container =
            forms[k].has_type ? (Container){.shape = forms[k].shape} : container_list(op, NULL, 0);
        container.is_sequence = forms[k].is_sequence;
        container.is_present = forms[k].is_optional ? *tensors++ : NULL;
        container.rows = forms[k].has_type ? *tensors++ : NULL;
        container.elements = container_form_is_ragged(&forms[k]) ? *tensors++ : NULL;
        values[k] = container_close(op, container);
    }
}

static ContainerForm *copy_forms(Op *op, const ContainerForm forms[], int count) {
    return arena_copy(op->arena, forms, (size_t)count * sizeof *forms);
}

/* Ends an attempt whose forms were too narrow. */
static tn_status start_again(Op *op) {
    op->graph->has_contradiction = false;
    return error_set(op->err, "what its sequences hold is not known yet");
}

/* Branches. */

typedef struct {
    Op *op;
    BranchBuilder *build;
    void *context;
    const ContainerForm *known;         /* from earlier attempts */
    ContainerForm *forms[BRANCH_COUNT]; /* those that each branch needs; the second cover the first */
    bool is_stale;                      /* they differ */
    bool is_inline;
} PackedBranch;

static tn_status build_packed_branch(void *context, Graph *graph, int branch, GPtrArray *results,
                                     Error *err) {
    PackedBranch *packed = context;
    packed->is_stale = false;
    packed->is_inline = graph == packed->op->graph;
    if (packed->is_inline)
        return packed->build(packed->context, graph, branch, results, err);

    Op op = op_inside(packed->op, graph, err);
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    TRY(packed->build(packed->context, graph, branch, values, err));
    ContainerForm *forms =
        copy_forms(&op, branch == BRANCH_THEN ? packed->known : packed->forms[BRANCH_THEN], op.output_count);
    bool has_changed = false;
    TRY(widen_forms(&op, packed->op->graph, (Node **)values->pdata, op.output_count, forms, &has_changed));
    packed->forms[branch] = forms;
    packed->is_stale = has_changed && branch == BRANCH_ELSE;
    return packed->is_stale ? start_again(&op)
                            : pack(&op, (Node **)values->pdata, forms, op.output_count, results);
}

tn_status container_branch(Op *op, Size condition, BranchBuilder *build, void *context) {
    g_autoptr(GPtrArray) results = g_ptr_array_new();
    PackedBranch packed = {op, build, context,
                           .forms[BRANCH_ELSE] = ARENA_NEW(op->arena, ContainerForm, op->output_count)};
    tn_status status = TN_OK;
    do {
        packed.known = packed.forms[BRANCH_THEN] = packed.forms[BRANCH_ELSE];
        status = graph_branch(op->graph, condition, build_packed_branch, &packed, results, op->err);
    } while (status != TN_OK && packed.is_stale);
    TRY(status);

    for (int i = 0; packed.is_inline && i < op->output_count; i++)
        op->outputs[i] = results->pdata[i];
    if (!packed.is_inline)
        unpack(op, (Node **)results->pdata, packed.forms[BRANCH_ELSE], op->output_count, op->outputs);
    return TN_OK;
}

/* Loops. */

typedef struct {
    Op *op;
    const LoopRequest *request;
    LoopBuilder *build;
    void *context;
    const ContainerForm *forms;
    ContainerForm *wider; /* what the last trip that was built needs instead, or null */
    bool *gives_optional; /* for each carried value */
} PackedLoop;

static tn_status build_packed_trip(void *context, LoopTrip *trip, Error *err) {
    PackedLoop *packed = context;
    Op op = op_inside(packed->op, trip->graph, err);
    int count = packed->request->carried_count;
    LoopTrip own = *trip;
    own.carried = ARENA_NEW(op.arena, Node *, count);
    own.next = ARENA_NEW(op.arena, Node *, count);
    packed->wider = NULL;
    unpack(&op, trip->carried, packed->forms, count, own.carried);
    TRY(packed->build(packed->context, &own, err));
    trip->goes_on = own.goes_on;

    ContainerForm *forms = copy_forms(&op, packed->forms, count);
    bool has_changed = false;
    TRY(widen_forms(&op, packed->op->graph, own.next, count, forms, &has_changed));
    packed->wider = has_changed ? forms : NULL;
    if (has_changed)
        return start_again(&op);

    g_autoptr(GPtrArray) tensors = g_ptr_array_new();
    TRY(pack(&op, own.next, forms, count, tensors));
    for (guint t = 0; t < tensors->len; t++)
        trip->next[t] = tensors->pdata[t];
    for (int k = 0; k < count; k++)
        packed->gives_optional[k] = container_open(&op, own.next[k]).is_present != NULL;
    return TN_OK;
}

static tn_status try_loop(PackedLoop *packed, Node *results[]) {
    Op *op = packed->op;
    LoopRequest request = *packed->request;
    int count = request.carried_count;
    g_autoptr(GPtrArray) initial = g_ptr_array_new();
    packed->wider = NULL;
    TRY(pack(op, request.initial, packed->forms, count, initial));
    request.initial = (Node **)initial->pdata;
    request.carried_count = (int)initial->len;

    Node **tensors = ARENA_NEW(op->arena, Node *, request.carried_count + request.stacked_count);
    TRY(graph_loop(op->graph, &request, build_packed_trip, packed, tensors, op->err));
    unpack(op, tensors, packed->forms, count, results);
    for (int k = 0; k < count; k++)
        if (packed->forms[k].is_optional && !packed->gives_optional[k])
            TRY(container_unwrap(op, results[k], &results[k]));
    for (int k = 0; k < request.stacked_count; k++)
        results[count + k] = tensors[request.carried_count + k];
    return TN_OK;
}

tn_status container_loop(Op *op, const LoopRequest *request, LoopBuilder *build, void *context,
                         Node *results[]) {
    if (graph_loop_is_one_trip(request))
        return graph_loop(op->graph, request, build, context, results, op->err);

    int count = request->carried_count;
    PackedLoop packed = {op,
                         request,
                         build,
                         context,
                         .wider = ARENA_NEW(op->arena, ContainerForm, count),
                         .gives_optional = ARENA_NEW(op->arena, bool, count)};
    TRY(widen_forms(op, op->graph, request->initial, count, packed.wider, &(bool){false}));
    tn_status status = TN_OK;
    do {
        packed.forms = packed.wider;
        status = try_loop(&packed, results);
    } while (status != TN_OK && packed.wider);
    return status;
}

/* Generating. */

typedef struct {
    Op *op;
    int count;
    ItemBuilder *build;
    void *context;
} Generator;

static tn_status append_items(void *context, LoopTrip *trip, Error *err) {
    const Generator *generator = context;
    Op op = op_inside(generator->op, trip->graph, err);
    Node **items = ARENA_NEW(op.arena, Node *, generator->count);
    TRY(generator->build(generator->context, &op, trip->number, items));
    for (int k = 0; k < generator->count; k++) {
        Container sequence = container_open(&op, trip->carried[k]);
        TRY(container_insert(&op, &sequence, container_length(&sequence), items[k]));
        trip->next[k] = container_close(&op, sequence);
    }
    return TN_OK;
}

tn_status container_generate(Op *op, Size length, bool lists, int count, ItemBuilder *build, void *context,
                             Node *sequences[]) {
    Generator generator = {op, count, build, context};
    Node **empty = ARENA_NEW(op->arena, Node *, count);
    for (int k = 0; k < count; k++)
        sequences[k] = empty[k] = container_close(op, container_list(op, NULL, 0));
    if (!lists || !size_is_fixed(length) || size_value(length) > MAX_LISTED_ITEMS)
        return container_loop(op, &(LoopRequest){length, size_of(1), empty, .carried_count = count},
                              append_items, &generator, sequences);

    for (int64_t i = 0; i < size_value(length); i++)
        TRY(append_items(&generator, &(LoopTrip){op->graph, size_of(i), sequences, .next = sequences},
                         op->err));
    return TN_OK;
}
