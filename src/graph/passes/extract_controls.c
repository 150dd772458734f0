/* Writes an operation as controls. A branch and a loop become:
 *
 *         jump to `else` unless the condition              copy the initial values; set the loop's sizes
 *         enter; calls; copy the results; set sizes  head: update
 *         jump to `end`                                    jump to `end` unless it goes on
 *   else: enter; calls; copy the results; set sizes        enter; copy the slices; calls
 *    end: update                                           copy the results; set the loop's sizes
 *                                                          jump to `head`
 *                                                     end: set the sizes of the results; update
 *
 * Entering a body sets the symbols that it has narrowed, and has an update, which checks its conditions. */
#include "graph/control_flow.h"
#include "graph/passes/extraction.h"

static int next_control(const Extraction *extraction) {
    return model_control_count(extraction->builder);
}

static void add_set(Extraction *extraction, Size symbol, Size value) {
    model_add_control(extraction->builder, (Control){CONTROL_SET, .set = {symbol, value}});
}

/* Returns the control, for land_jump. */
static int add_jump(Extraction *extraction, Size unless, int target) {
    return model_add_control(extraction->builder, (Control){CONTROL_JUMP, .jump = {unless, target}});
}

/* Points a jump at the control that comes next. */
static void land_jump(Extraction *extraction, int jump) {
    model_control(extraction->builder, jump)->jump.target = next_control(extraction);
}

static void add_copy(Extraction *extraction, int from, int to, CopyRange range) {
    if (!size_is(range.bytes, 0))
        model_add_control(extraction->builder, (Control){CONTROL_COPY, .buffers = (int[]){from, to},
                                                         .buffer_count = 2, .copy = range});
}

static void set_defined(Extraction *extraction, const Operation *operation, const Size values[]) {
    for (guint s = 0; s < operation->defined->len; s++)
        add_set(extraction, g_array_index(operation->defined, DynamicSize, s).symbol, values[s]);
}

static void update_defined(Extraction *extraction, const Operation *operation) {
    model_add_update(extraction->builder, (const DynamicSize *)operation->defined->data,
                     (int)operation->defined->len);
}

static const GraphOutput *output_of(const Extraction *extraction, int output) {
    return &g_array_index(extraction->graph->outputs, GraphOutput, output);
}

static Size output_bytes(const Extraction *extraction, int output) {
    return sym_shape_bytes(&output_of(extraction, output)->shape, output_of(extraction, output)->node->type);
}

/* Bodies. */

static bool is_narrowed(Size inherited, Size now) {
    return size_as_symbol(now) && size_as_symbol(now)->name == size_as_symbol(inherited)->name;
}

static void enter_sizes(Extraction *inner, const char *origin) {
    const Graph *body = inner->graph;
    g_autoptr(GArray) narrowed = g_array_new(false, false, sizeof(DynamicSize));
    g_autoptr(GArray) conditions = g_array_new(false, false, sizeof(SizeCondition));
    for (guint s = 0; s < body->inherited->len; s++) {
        Size symbol = g_array_index(body->inherited, Size, s),
             now = size_facts_substitute(&body->sizes, symbol);
        const char *reason = size_facts_reason(&body->sizes, symbol);
        if (size_equal(symbol, now))
            continue;
        if (is_narrowed(symbol, now)) {
            add_set(inner, now, symbol);
            g_array_append_vals(narrowed, &(DynamicSize){now, now, symbol, symbol, origin, reason, 0}, 1);
        } else {
            g_array_append_vals(conditions, &(SizeCondition){symbol, now, true, reason}, 1);
        }
    }

    inner->region.entry =
        1 + model_add_update(inner->builder, (const DynamicSize *)narrowed->data, (int)narrowed->len);
    model_set_region(inner->builder, inner->region);
    for (guint c = 0; c < conditions->len; c++)
        model_add_condition(inner->builder, g_array_index(conditions, SizeCondition, c));
}

static Extraction enter_body(Extraction *outer, const Operation *operation, Graph *body,
                             ControlRegion region) {
    Extraction inner = extraction_start(body, outer->builder, region);
    for (guint i = 0; i < body->inputs->len; i++) {
        const Node *input = body->inputs->pdata[i];
        if (input->captured)
            inner.buffers[input->id] = 1 + extraction_output(outer, input->operand);
    }

    outer->graph->origin = operation->origin;
    enter_sizes(&inner, graph_describe_origin(outer->graph));
    return inner;
}

/* They belong to the region around the operation, so they are made before it starts. */
static int *result_buffers(Extraction *extraction, const Operation *operation) {
    for (int i = 0; i < operation->operand_count; i++)
        extraction_output(extraction, operation->first_operand + i);
    int *buffers = ARENA_NEW(extraction->graph->arena, int, operation->result_count);
    for (int r = 0; r < operation->result_count; r++)
        buffers[r] = extraction_buffer(extraction, operation->results[r]);
    return buffers;
}

static tn_status add_branching(Extraction *outer, const Operation *operation, Error *err) {
    const Branching *branching = operation->branching;
    const int *results = result_buffers(outer, operation);
    ControlRegion region = {0, outer->region.trips, outer->region.share / BRANCH_COUNT};
    int jump = add_jump(outer, branching->condition, 0);
    for (int b = 0; b < BRANCH_COUNT; b++) {
        Extraction inner = enter_body(outer, operation, operation->bodies[b], region);
        TRY(extraction_run(&inner, err));
        for (int r = 0, output = branching->first_results[b]; r < operation->result_count; r++, output++)
            add_copy(&inner, extraction_output(&inner, output), results[r],
                     (CopyRange){.bytes = output_bytes(&inner, output)});
        set_defined(outer, operation, branching->values[b]);

        int skip = b == BRANCH_THEN ? add_jump(outer, size_of(0), 0) : -1;
        land_jump(outer, jump);
        jump = skip;
    }
    model_set_region(outer->builder, outer->region);
    update_defined(outer, operation);
    return TN_OK;
}

/* Loops. */

/* One carried tensor may become another, so what lies in any of them is moved aside before they change. */
static void copy_results(Extraction *inner, const Operation *operation, const int results[]) {
    const LoopTensor *tensors = operation->loop->tensors;
    int *sources = ARENA_NEW(inner->graph->arena, int, operation->result_count);
    for (int r = 0; r < operation->result_count; r++) {
        const GraphOutput *next = output_of(inner, tensors[r].next);
        const Node *storage = node_storage(next->node);
        sources[r] = extraction_output(inner, tensors[r].next);
        bool stays = sources[r] == results[r] && size_is(tensors[r].offset, 0);
        if (stays || storage->kind != NODE_INPUT || storage->captured || storage->operation)
            continue;

        Buffer aside = {BUFFER_TEMPORARY, next->name, storage->type, .shape = next->shape};
        int buffer = model_add_buffer(inner->builder, aside, NULL);
        add_copy(inner, sources[r], buffer, (CopyRange){.bytes = tensors[r].bytes});
        sources[r] = buffer;
    }

    for (int r = 0; r < operation->result_count; r++)
        if (sources[r] != results[r])
            add_copy(inner, sources[r], results[r],
                     (CopyRange){.to_offset = tensors[r].offset, .bytes = tensors[r].bytes});
}

static tn_status add_trip(Extraction *outer, const Operation *operation, const int results[], Error *err) {
    const Looping *loop = operation->loop;
    Size trips = size_mul(outer->region.trips, loop->trips);
    ControlRegion region = {0, size_is_valid(trips) ? trips : loop->trips, outer->region.share};
    Extraction inner = enter_body(outer, operation, operation->bodies[0], region);
    for (int t = 0; t < loop->tensor_count; t++) {
        const LoopTensor *tensor = &loop->tensors[t];
        if (t >= operation->result_count)
            add_copy(&inner, extraction_output(outer, tensor->initial),
                     extraction_buffer(&inner, tensor->inside),
                     (CopyRange){.from_offset = tensor->offset, .bytes = tensor->bytes});
        else if (tensor->inside)
            inner.buffers[tensor->inside->id] = 1 + results[t];
    }

    TRY(extraction_run(&inner, err));
    copy_results(&inner, operation, results);
    model_set_region(outer->builder, outer->region);
    return TN_OK;
}

static tn_status add_loop(Extraction *outer, const Operation *operation, Error *err) {
    const Looping *loop = operation->loop;
    const int *results = result_buffers(outer, operation);
    for (int r = 0; r < operation->result_count; r++)
        if (loop->tensors[r].inside)
            add_copy(outer, extraction_output(outer, loop->tensors[r].initial), results[r],
                     (CopyRange){.bytes = output_bytes(outer, loop->tensors[r].initial)});

    DynamicSize *sizes = ARENA_NEW(outer->graph->arena, DynamicSize, loop->size_count);
    for (int s = 0; s < loop->size_count; s++) {
        sizes[s] = loop->sizes[s].size;
        add_set(outer, sizes[s].symbol, loop->sizes[s].first);
    }
    int head = model_add_update(outer->builder, sizes, loop->size_count),
        leave = add_jump(outer, loop->goes_on, 0);

    TRY(add_trip(outer, operation, results, err));
    for (int s = 0; s < loop->size_count; s++)
        add_set(outer, sizes[s].symbol, loop->sizes[s].next);
    add_jump(outer, size_of(0), head);

    land_jump(outer, leave);
    set_defined(outer, operation, loop->values);
    update_defined(outer, operation);
    return TN_OK;
}

static void add_routine(Extraction *extraction, const Operation *operation) {
    int count = operation->operand_count + operation->result_count;
    int *buffers = ARENA_NEW(extraction->graph->arena, int, count);
    for (int a = 0; a < count; a++)
        buffers[a] = a < operation->operand_count
                         ? extraction_output(extraction, operation->first_operand + a)
                         : extraction_buffer(extraction, operation->results[a - operation->operand_count]);

    const RoutineCall *own = &operation->routine;
    const char *type = g_hash_table_lookup(extraction->graph->operators, operation->origin);
    Call call = {-1,   buffers,           count, own->sizes, own->size_count, operation->origin,
                 type, extraction->region};
    model_add_control(extraction->builder,
                      (Control){CONTROL_ROUTINE, .routine = {call, own->routine, operation->result_count,
                                                             own->shared_bytes, own->thread_bytes}});
}

tn_status extraction_add_operation(Extraction *extraction, const Operation *operation, Error *err) {
    ModelBuilder *builder = extraction->builder;
    switch (operation->kind) {
    case OPERATION_BRANCH: return add_branching(extraction, operation, err);
    case OPERATION_LOOP: return add_loop(extraction, operation, err);
    case OPERATION_ROUTINE: add_routine(extraction, operation); return TN_OK;
    case OPERATION_WRITE: return TN_OK;
    case OPERATION_DRAW:
        model_add_control(builder, (Control){CONTROL_DRAW, .buffers = result_buffers(extraction, operation),
                                             .buffer_count = 1});
        return TN_OK;
    case OPERATION_NAME: set_defined(extraction, operation, &operation->value); break;
    case OPERATION_READ:
        model_add_control(
            builder,
            (Control){
                CONTROL_READ, .buffers = (int[]){extraction_output(extraction, operation->first_operand)},
                .buffer_count = 1,
                .read = {g_array_index(operation->defined, DynamicSize, 0).symbol, operation->element}});
        break;
    }
    update_defined(extraction, operation);
    return TN_OK;
}
