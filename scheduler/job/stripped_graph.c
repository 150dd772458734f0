#include "scheduler/job/stripped_graph.h"

#include "graph/open_sizes.h"
#include "graph/traffic.h"

#include <math.h>

enum { MAX_BUFFERS = 200000 };
#define MAX_BUFFER_BYTES ((double)SHAPE_MAX_ELEMENTS * sizeof(double))

static const char *const KINDS[] = {[BUFFER_INPUT] = "input",
                                    [BUFFER_OUTPUT] = "output",
                                    [BUFFER_CONSTANT] = "constant",
                                    [BUFFER_TEMPORARY] = "temporary"};

/* Makes one variant of a graph that has only its buffers and calls. */
static void add_variant(Arena *arena, CallGraph *graph) {
    graph->variant_count = 1;
    graph->first_calls = arena_copy(arena, (int[]){0, graph->call_count}, 2 * sizeof(int));
    graph->inputs = ARENA_NEW(arena, int, graph->buffer_count);
    graph->outputs = ARENA_NEW(arena, int, graph->buffer_count);
    for (int b = 0; b < graph->buffer_count; b++) {
        if (graph->buffers[b].kind == BUFFER_INPUT)
            graph->inputs[graph->input_count++] = b;
        else if (graph->buffers[b].kind == BUFFER_OUTPUT)
            graph->outputs[graph->output_count++] = b;
    }
}

const int64_t *stripped_graph_values(const CallGraph *graph) {
    const TypicalSizes *common = graph->open.typical;
    for (int t = 0; t < graph->open.typical_count; t++)
        common = graph->open.typical[t].share > common->share ? &graph->open.typical[t] : common;
    return graph->open.typical_count > 0 ? common->values : NULL;
}

/* False if it is not a number of bytes that a buffer can have. */
static bool fix_bytes(const CallGraph *graph, Size bytes, Size *fixed) {
    *fixed = open_sizes_typically(&graph->open, bytes, stripped_graph_values(graph));
    return size_is_fixed(*fixed) && size_value(*fixed) >= 0 && (double)size_value(*fixed) <= MAX_BUFFER_BYTES;
}

static void set_call_sizes(Arena *arena, const SizeValues *values, Call *call) {
    Size *sizes = ARENA_NEW(arena, Size, values->count);
    for (int s = 0; s < values->count; s++)
        sizes[s] = size_of(values->items[s]);
    call->sizes = sizes;
    call->size_count = values->count;
}

/* Controls are not timed, so what they would write is made up as the inputs are. */
static void turn_results_into_inputs(const CallGraph *graph, Buffer buffers[]) {
    for (const Control *control = graph->controls;
         control && control < graph->controls + graph->control_count; control++) {
        const Call *call = control->kind == CONTROL_ROUTINE ? &control->routine.call : NULL;
        for (int r = 1; call && r <= control->routine.result_count; r++)
            buffers[call->buffers[call->buffer_count - r]].kind = BUFFER_INPUT;
        if (control->kind == CONTROL_COPY || control->kind == CONTROL_DRAW)
            buffers[control->buffers[control->buffer_count - 1]].kind = BUFFER_INPUT;
    }
}

/* No call writes all of a state that is written in place, or uses its input. */
static void detach_states(const CallGraph *graph, Buffer buffers[]) {
    for (int s = 0; s < graph->state_count; s++) {
        if (graph->states[s].axis < 0)
            continue;
        buffers[graph->states[s].rows].kind = BUFFER_TEMPORARY;
        buffers[graph->inputs[graph->input_count - graph->state_count + s]].kind = BUFFER_TEMPORARY;
        buffers[graph->outputs[graph->output_count - graph->state_count + s]].kind = BUFFER_INPUT;
    }
}

CallGraph stripped_graph_of(Arena *arena, const CallGraph *graph) {
    if (graph->call_count < 2 || graph->call_count > MAX_TIMED_CALLS || graph->buffer_count > MAX_BUFFERS)
        return (CallGraph){0};

    CallGraph copy = {.buffers = ARENA_NEW(arena, Buffer, graph->buffer_count),
                      .calls = ARENA_NEW(arena, Call, graph->call_count),
                      .buffer_count = graph->buffer_count,
                      .call_count = graph->call_count};
    for (int b = 0; b < graph->buffer_count; b++) {
        const Buffer *buffer = &graph->buffers[b];
        copy.buffers[b] = (Buffer){.kind = buffer->kind,
                                   .type = DTYPE_U8,
                                   .shape.rank = 1,
                                   .is_part = buffer->is_part,
                                   .whole = buffer->whole};
        if (!fix_bytes(graph, sym_shape_bytes(&buffer->shape, buffer->type),
                       &copy.buffers[b].shape.dims[0]) ||
            !fix_bytes(graph, size_times(buffer->offset, dtype_info(buffer->type)->bytes),
                       &copy.buffers[b].offset))
            return (CallGraph){0};
    }
    for (int c = 0; c < graph->call_count; c++) {
        const Call *call = &graph->calls[c];
        size_t bytes = (size_t)call->buffer_count * sizeof *call->buffers;
        copy.calls[c] = (Call){.task = call->task,
                               .buffers = arena_copy(arena, call->buffers, bytes),
                               .buffer_count = call->buffer_count};
        SizeValues sizes = call_sizes_at(graph, call, stripped_graph_values(graph));
        set_call_sizes(arena, &sizes, &copy.calls[c]);
    }
    turn_results_into_inputs(graph, copy.buffers);
    detach_states(graph, copy.buffers);
    add_variant(arena, &copy);
    return copy;
}

cJSON *stripped_graph_to_json(const CallGraph *graph, const Task tasks[]) {
    g_autoptr(Arena) arena = arena_new();
    cJSON *object = cJSON_CreateObject();
    cJSON *buffers = cJSON_AddArrayToObject(object, "buffers"),
          *calls = cJSON_AddArrayToObject(object, "calls");
    for (int b = 0; b < graph->buffer_count; b++) {
        const Buffer *buffer = &graph->buffers[b];
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "kind", KINDS[buffer->kind]);
        cJSON_AddNumberToObject(item, "bytes", (double)buffer_bytes(buffer));
        if (buffer->is_part) {
            cJSON_AddNumberToObject(item, "whole", buffer->whole);
            cJSON_AddNumberToObject(item, "offset", (double)size_value(buffer->offset));
        }
        cJSON_AddItemToArray(buffers, item);
    }
    for (int c = 0; c < graph->call_count; c++) {
        const Call *call = &graph->calls[c];
        cJSON *item = cJSON_CreateObject();
        cJSON_AddNumberToObject(item, "task", call->task);
        cJSON_AddItemToObject(item, "buffers", cJSON_CreateIntArray(call->buffers, call->buffer_count));
        SizeValues sizes = call_sizes_at(graph, call, NULL);
        if (sizes.count > 0)
            cJSON_AddStringToObject(item, "sizes",
                                    size_values_text(arena, tasks[call->task].program, &sizes));
        cJSON_AddItemToArray(calls, item);
    }
    return object;
}

static bool is_below(const cJSON *item, double end) {
    double value = cJSON_GetNumberValue(item);
    return value >= 0 && value < end && value == floor(value);
}

static tn_status read_bytes(const cJSON *object, const char *key, double end, Size *bytes, Error *err) {
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    if (!is_below(item, end))
        return error_set(err, "\"%s\" must be a whole number from 0 to %.0f", key, end - 1);
    *bytes = size_of((int64_t)item->valuedouble);
    return TN_OK;
}

static tn_status read_buffer(const cJSON *object, Buffer buffers[], int index, Error *err) {
    Buffer *buffer = &buffers[index];
    const char *kind = NULL;
    *buffer = (Buffer){.type = DTYPE_U8, .shape.rank = 1, .is_part = cJSON_HasObjectItem(object, "whole")};
    TRY(json_string(object, "kind", &kind, err));
    while (!g_str_equal(kind, KINDS[buffer->kind]))
        if (++buffer->kind == G_N_ELEMENTS(KINDS))
            return error_set(err, "\"kind\" must be input, output, constant or temporary");
    TRY(read_bytes(object, "bytes", MAX_BUFFER_BYTES + 1, &buffer->shape.dims[0], err));
    if (!buffer->is_part)
        return TN_OK;
    if (json_integer(object, "whole", 0, index - 1, &buffer->whole, err) != TN_OK ||
        buffers[buffer->whole].is_part || buffers[buffer->whole].kind != BUFFER_TEMPORARY ||
        buffer->kind != BUFFER_TEMPORARY)
        return error_set(err, "\"whole\" must be the index of an earlier temporary that is no part itself");
    return read_bytes(object, "offset", (double)buffer_bytes(&buffers[buffer->whole]) + 1, &buffer->offset,
                      err);
}

/* So that no kernel leaves its memory, or writes where another expects constants. */
static bool can_hold(const Buffer buffers[], int index, const TeTensor *tensor) {
    const Buffer *buffer = &buffers[index];
    int64_t room =
        (int64_t)buffer_bytes(&buffers[buffer->is_part ? buffer->whole : index]) - size_value(buffer->offset);
    bool is_writable = buffer->kind == BUFFER_OUTPUT || buffer->kind == BUFFER_TEMPORARY;
    return size_value(te_span(tensor)) * dtype_info(tensor->type)->bytes <= room &&
           (is_writable || !tensor->is_output) &&
           (buffer->kind == BUFFER_CONSTANT || tensor->kind != TE_CONST);
}

/* `*fixed` is the task at the call's sizes. */
static tn_status read_call_sizes(Arena *arena, Arena *scratch, const cJSON *object, const TeProgram *task,
                                 Call *call, const TeProgram **fixed, Error *err) {
    TeSymbols symbols = te_symbols(task);
    const char *text = "";
    SizeValues sizes;
    if (symbols.count > 0 || cJSON_HasObjectItem(object, "sizes"))
        TRY(json_string(object, "sizes", &text, err));
    if (size_values_parse(text, &symbols, &sizes, err) != TN_OK ||
        size_values_check(task, &sizes, err) != TN_OK)
        return error_context(err, "\"sizes\"");

    set_call_sizes(arena, &sizes, call);
    *fixed = sizes.count > 0 ? te_program_at(scratch, task, sizes.items) : task;
    return TN_OK;
}

static tn_status read_call(Arena *arena, const cJSON *object, const Task tasks[], int task_count,
                           const CallGraph *graph, Call *call, Error *err) {
    TRY(json_integer(object, "task", 0, task_count - 1, &call->task, err));
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(object, "buffers");
    g_autoptr(Arena) scratch = arena_new();
    const TeProgram *program = NULL;
    TRY(read_call_sizes(arena, scratch, object, tasks[call->task].program, call, &program, err));

    int tensors[TE_MAX_TENSORS];
    int count = te_arguments(program, tensors), *buffers = ARENA_NEW(arena, int, count);
    call->buffers = buffers;
    call->buffer_count = count;
    for (int a = 0; a < count; a++) {
        const cJSON *item = cJSON_GetArrayItem(list, a);
        if (cJSON_GetArraySize(list) != count || !is_below(item, graph->buffer_count))
            return error_set(err, "\"buffers\" must have the index of a buffer for each of its %d arguments",
                             count);
        buffers[a] = item->valueint;
        if (!can_hold(graph->buffers, buffers[a], &program->tensors[tensors[a]]))
            return error_set(err, "buffer %d is too small for argument %d, or of the wrong kind", buffers[a],
                             a);
    }
    return TN_OK;
}

static tn_status check_weights(Arena *arena, const CallGraph *graph, const Task tasks[], int task_count,
                               Error *err) {
    int *calls = ARENA_NEW(arena, int, task_count);
    for (int c = 0; c < graph->call_count; c++)
        calls[graph->calls[c].task]++;
    for (int t = 0; t < task_count; t++)
        if (calls[t] != tasks[t].weight)
            return error_set(err, "task %d has weight %d, and %d calls", t, tasks[t].weight, calls[t]);
    return TN_OK;
}

tn_status stripped_graph_from_json(Arena *arena, const cJSON *object, const Task tasks[], int task_count,
                                   CallGraph *graph, Error *err) {
    const cJSON *buffers = cJSON_GetObjectItemCaseSensitive(object, "buffers"),
                *calls = cJSON_GetObjectItemCaseSensitive(object, "calls");
    if (!cJSON_IsArray(buffers) || !cJSON_IsArray(calls) || cJSON_GetArraySize(buffers) > MAX_BUFFERS ||
        cJSON_GetArraySize(calls) > MAX_TIMED_CALLS)
        return error_set(err, "it must have arrays of at most %d \"buffers\" and %d \"calls\"", MAX_BUFFERS,
                         MAX_TIMED_CALLS);
    *graph = (CallGraph){.buffers = ARENA_NEW(arena, Buffer, cJSON_GetArraySize(buffers)),
                         .calls = ARENA_NEW(arena, Call, cJSON_GetArraySize(calls))};
    for (const cJSON *item = buffers->child; item; item = item->next, graph->buffer_count++)
        if (read_buffer(item, graph->buffers, graph->buffer_count, err) != TN_OK)
            return error_context(err, "buffer %d", graph->buffer_count);
    for (const cJSON *item = calls->child; item; item = item->next, graph->call_count++)
        if (read_call(arena, item, tasks, task_count, graph, &graph->calls[graph->call_count], err) != TN_OK)
            return error_context(err, "call %d", graph->call_count);
    add_variant(arena, graph);
    return check_weights(arena, graph, tasks, task_count, err);
}
