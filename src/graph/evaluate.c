#include "graph/evaluate.h"

#include "graph/moments.h"
#include "graph/open_sizes.h"
#include "runtime/random_key.h"
#include "te/eval.h"
#include "te/symbols.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    char *start;
    size_t bytes;
    bool was_visited;
} BufferMemory;

typedef struct {
    Arena *arena;
    const Model *model;
    BufferVisitor *visit;
    void *context;
    BufferMemory *memory; /* by buffer */

    /* The inputs' symbols and then the dynamic ones: the values in effect, and those that were last set. */
    Size *symbols, *values;
    int64_t *variables;
    int symbol_count;
    uint64_t draws;
} Evaluation;

static bool is_written(const Buffer *buffer) {
    return buffer->kind == BUFFER_OUTPUT || buffer->kind == BUFFER_TEMPORARY;
}

static void release(Evaluation *evaluation, int b) {
    if (!is_written(&evaluation->model->graph.buffers[b]))
        return;
    g_free(evaluation->memory[b].start);
    evaluation->memory[b] = (BufferMemory){0};
}

static void evaluation_clear(Evaluation *evaluation) {
    for (int b = 0; b < evaluation->model->graph.buffer_count; b++)
        release(evaluation, b);
    arena_free(evaluation->arena);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Evaluation, evaluation_clear)

/* One that overflows is beyond every limit. */
static int64_t value_of(const Evaluation *evaluation, Size size) {
    size = size_substitute(size, evaluation->symbol_count, evaluation->symbols, evaluation->values);
    return size_is_fixed(size) ? size_value(size) : INT64_MAX;
}

static tn_status shape_of(const Evaluation *evaluation, const Buffer *buffer, Shape *shape, Error *err) {
    *shape = (Shape){.rank = buffer->shape.rank};
    for (int d = 0; d < shape->rank; d++)
        shape->dims[d] = value_of(evaluation, buffer->shape.dims[d]);
    return shape_check(shape, err) == TN_OK ? TN_OK : error_context(err, "%s", buffer->name);
}

/* Makes a written buffer hold so many bytes. */
static tn_status provide(Evaluation *evaluation, int b, size_t bytes, Error *err) {
    const Buffer *buffer = &evaluation->model->graph.buffers[b];
    BufferMemory *memory = &evaluation->memory[b];
    if (!is_written(buffer) || (memory->start && bytes <= memory->bytes))
        return TN_OK;

    bytes = MAX(MAX(bytes, 2 * memory->bytes), 1);
    char *larger = g_try_realloc(memory->start, bytes);
    if (!larger)
        return error_set(err, "%s: there is not enough memory to evaluate it", buffer->name);
    memset(larger + memory->bytes, 0, bytes - memory->bytes);
    *memory = (BufferMemory){larger, bytes, memory->was_visited};
    return TN_OK;
}

/* A loop's result holds its carried value before its own shape is known. */
static tn_status find_argument(Evaluation *evaluation, int b, void **address, Error *err) {
    const CallGraph *graph = &evaluation->model->graph;
    const Buffer *buffer = &graph->buffers[b], *whole = &graph->buffers[call_graph_whole(graph, b)];
    Shape shape = {0};
    if (!whole->may_grow)
        TRY(shape_of(evaluation, whole, &shape, err));
    TRY(provide(evaluation, call_graph_whole(graph, b), shape_bytes(&shape, whole->type), err));

    char *start = evaluation->memory[call_graph_whole(graph, b)].start;
    if (!start && buffer->kind == BUFFER_CONSTANT && buffer_bytes(buffer) > 0) {
        error_format(err, "const `%s` has no values", buffer->name);
        return error_hint(err, "--const %s=FILE.npy", buffer->name);
    }
    *address = buffer->is_part
                   ? start + value_of(evaluation, buffer->offset) * dtype_info(buffer->type)->bytes
                   : start;
    return TN_OK;
}

static tn_status visit_buffer(Evaluation *evaluation, int b, Error *err) {
    const Buffer *buffer = &evaluation->model->graph.buffers[b];
    Shape shape;
    void *values = NULL;
    TRY(shape_of(evaluation, buffer, &shape, err));
    TRY(find_argument(evaluation, b, &values, err));
    evaluation->memory[b].was_visited = true;
    evaluation->visit(evaluation->context, buffer, &shape, values);
    return TN_OK;
}

static tn_status evaluate_task(Evaluation *evaluation, const Call *call, void *arguments[],
                               const int64_t sizes[], Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = evaluation->model->tasks[call->task].program;
    program = call->size_count ? te_program_at(arena, program, sizes) : program;
    if (te_evaluate(program, arguments, err) != TN_OK)
        return error_context(err, "%s", call->nodes);

    int tensors[TE_MAX_TENSORS];
    for (int a = 0, count = te_arguments(program, tensors); a < count; a++)
        if (program->tensors[tensors[a]].is_output)
            TRY(visit_buffer(evaluation, call->buffers[a], err));
    return TN_OK;
}

static tn_status evaluate_routine(Evaluation *evaluation, const Control *control, void *arguments[],
                                  const int64_t sizes[], Error *err) {
    const Call *call = &control->routine.call;
    if (!control->routine.routine->function)
        return error_set(err, "%s: only the function %s knows what it computes", call->nodes,
                         control->routine.routine->name);

    Size bytes = size_add(control->routine.shared_bytes, control->routine.thread_bytes);
    g_autofree void *scratch = g_try_malloc((size_t)MAX(value_of(evaluation, bytes), 1));
    if (!scratch)
        return error_set(err, "%s: there is not enough memory to evaluate it", call->nodes);
    if (control->routine.routine->function(arguments, scratch, 0, 1, NULL, sizes) != TUNED_KERNEL_OK)
        return error_set(err, "%s: an index is out of range", call->nodes);

    for (int a = call->buffer_count - control->routine.result_count; a < call->buffer_count; a++)
        TRY(visit_buffer(evaluation, call->buffers[a], err));
    return TN_OK;
}

static tn_status evaluate_call(Evaluation *evaluation, const Moment *moment, Error *err) {
    void *arguments[TE_MAX_TENSORS];
    int64_t sizes[TE_MAX_SYMBOLS];
    for (int a = 0; a < moment->buffer_count; a++)
        TRY(find_argument(evaluation, moment->buffers[a], &arguments[a], err));
    for (int s = 0; s < moment->call->size_count; s++)
        sizes[s] = value_of(evaluation, moment->call->sizes[s]);
    return moment->control ? evaluate_routine(evaluation, moment->control, arguments, sizes, err)
                           : evaluate_task(evaluation, moment->call, arguments, sizes, err);
}

/* Controls. */

static int64_t *variable_of(const Evaluation *evaluation, Size symbol) {
    int s = 0;
    while (!size_equal(evaluation->symbols[s], symbol))
        s++;
    return &evaluation->variables[s];
}

static tn_status update(Evaluation *evaluation, const Control *control, Error *err) {
    const CallGraph *graph = &evaluation->model->graph;
    for (int d = 0, s = graph->open.symbol_count; d < graph->open.dynamic_count; d++, s++) {
        const DynamicSize *size = &graph->open.dynamic[d];
        const SizeSymbol *range = size_as_symbol(size->symbol);
        int64_t value = evaluation->variables[s];
        if (size->update != control - graph->controls)
            continue;
        if (value < range->min || value > range->max)
            return error_set(err, "%s: %s is %" PRId64 ", and must be from %" PRId64 " to %" PRId64,
                             size->origin, range->name, value, range->min, range->max);
        evaluation->values[s] = size_of(value);
    }

    for (int c = 0; c < control->update.condition_count; c++) {
        const SizeCondition *condition = &control->update.conditions[c];
        int64_t left = value_of(evaluation, condition->left), right = value_of(evaluation, condition->right);
        if (condition->is_equality ? left != right : left > right)
            return error_set(err, "%s does not hold, and %s",
                             size_condition_text(evaluation->arena, condition), condition->reason);
    }
    return TN_OK;
}

static tn_status copy(Evaluation *evaluation, const Control *control, Error *err) {
    size_t bytes = (size_t)value_of(evaluation, control->copy.bytes),
           offset = (size_t)value_of(evaluation, control->copy.to_offset);
    if (bytes == 0)
        return TN_OK;

    void *from = NULL;
    TRY(find_argument(evaluation, control->buffers[0], &from, err));
    TRY(provide(evaluation, control->buffers[1], offset + bytes, err));
    memcpy(evaluation->memory[control->buffers[1]].start + offset,
           (const char *)from + value_of(evaluation, control->copy.from_offset), bytes);
    return TN_OK;
}

/* `next` is the moment after it, which a jump changes. */
static tn_status perform(Evaluation *evaluation, const Control *control, int *next, Error *err) {
    const CallGraph *graph = &evaluation->model->graph;
    void *address = NULL;
    if (control->buffer_count == 1)
        TRY(find_argument(evaluation, control->buffers[0], &address, err));

    switch (control->kind) {
    case CONTROL_SET:
        *variable_of(evaluation, control->set.symbol) = value_of(evaluation, control->set.value);
        break;
    case CONTROL_READ:
        *variable_of(evaluation, control->read.symbol) =
            dtype_load(graph->buffers[control->buffers[0]].type, address, control->read.element).integer;
        break;
    case CONTROL_JUMP:
        *next = value_of(evaluation, control->jump.unless) > 0
                    ? *next
                    : moment_of_control(graph, control->jump.target);
        break;
    case CONTROL_DRAW:
        dtype_store(DTYPE_U64, address, 0,
                    (Scalar){.integer = (int64_t)tuned_random_key(0, evaluation->draws++)});
        break;
    case CONTROL_COPY: return copy(evaluation, control, err);
    default: return update(evaluation, control, err);
    }
    return TN_OK;
}

static void start_sizes(Evaluation *evaluation, const int64_t symbols[]) {
    const OpenSizes *open = &evaluation->model->graph.open;
    evaluation->symbol_count = open->symbol_count + open->dynamic_count;
    evaluation->symbols = ARENA_NEW(evaluation->arena, Size, evaluation->symbol_count);
    evaluation->values = ARENA_NEW(evaluation->arena, Size, evaluation->symbol_count);
    evaluation->variables = ARENA_NEW(evaluation->arena, int64_t, evaluation->symbol_count);
    for (int s = 0; s < open->symbol_count; s++) {
        evaluation->symbols[s] = open->symbols[s];
        evaluation->values[s] = size_of(symbols[s]);
    }
    for (int d = 0; d < open->dynamic_count; d++)
        evaluation->symbols[open->symbol_count + d] = open->dynamic[d].symbol;
}

tn_status model_evaluate(const Model *model, const int64_t symbols[], void *const inputs[],
                         BufferVisitor *visit, void *context, Error *err) {
    const CallGraph *graph = &model->graph;
    Arena *arena = arena_new();
    g_auto(Evaluation) evaluation = {arena, model, visit, context,
                                     .memory = ARENA_NEW(arena, BufferMemory, graph->buffer_count)};
    start_sizes(&evaluation, symbols);
    for (int b = 0; b < graph->buffer_count; b++)
        evaluation.memory[b].start = (char *)graph->buffers[b].data;
    for (int i = 0; i < graph->input_count; i++)
        evaluation.memory[graph->inputs[i]].start = inputs[i];

    const Moment *moments = moments_of(arena, graph);
    const Lifetime *lifetimes = moments_find_lifetimes(arena, graph, moments);
    for (int m = 0, next = 1; m < moment_of_variant(graph, 1); m = next++) {
        TRY(moments[m].call ? evaluate_call(&evaluation, &moments[m], err)
                            : perform(&evaluation, moments[m].control, &next, err));
        for (int a = 0; a < moments[m].buffer_count; a++) {
            int whole = call_graph_whole(graph, moments[m].buffers[a]);
            if (lifetimes[whole].last == m && graph->buffers[whole].kind == BUFFER_TEMPORARY)
                release(&evaluation, whole);
        }
    }

    for (int o = 0; o < graph->output_count; o++)
        if (!evaluation.memory[graph->outputs[o]].was_visited)
            TRY(visit_buffer(&evaluation, graph->outputs[o], err));
    return TN_OK;
}
