#include "tests/graph/interpret.h"

#include "graph/evaluate.h"
#include "te/eval.h"

/* By whole buffer. */
typedef struct {
    char *data;
    bool *is_written; /* by element; null for what is given */
} Memory;

/* Whether each element is written once, and before it is read. */
static bool note_use(const TeTensor *tensor, bool is_written[]) {
    for (int64_t e = 0, count = te_fixed_elements(tensor); e < count; e++) {
        bool *flag = &is_written[te_place(tensor, e)];
        if (*flag == tensor->is_output)
            return false;
        *flag = true;
    }
    return true;
}

static bool fits(const TeTensor *tensor, const Buffer *buffer, const Buffer *whole) {
    return tensor->type == buffer->type &&
           te_fixed_elements(tensor) == size_value(sym_shape_elements(&buffer->shape)) &&
           tensor->pitch == buffer->pitch &&
           (te_fixed_elements(tensor) == 0 || size_value(buffer->offset) + size_value(te_span(tensor)) <=
                                                  size_value(sym_shape_elements(&whole->shape))) &&
           (tensor->kind == TE_CONST) == (buffer->kind == BUFFER_CONSTANT);
}

static tn_status interpret_call(Arena *arena, const Model *model, const Call *call, Memory memories[],
                                Error *err) {
    const TeProgram *program = model->tasks[call->task].program;
    int tensors[TE_MAX_TENSORS], count = te_arguments(program, tensors);
    void *arguments[TE_MAX_TENSORS];
    for (int step = 0; step < 2 * count; step++) { /* what it reads, then what it writes */
        int i = step % count, index = call_graph_whole(&model->graph, call->buffers[i]);
        const TeTensor *tensor = &program->tensors[tensors[i]];
        const Buffer *buffer = &model->graph.buffers[call->buffers[i]], *whole = &model->graph.buffers[index];
        Memory *memory = &memories[index];
        if (tensor->is_output != (step >= count))
            continue;
        if (!fits(tensor, buffer, whole))
            return error_set(err, "%s: argument %d does not fit its buffer", call->nodes, i);
        if (tensor->is_output && !memory->data)
            *memory = (Memory){arena_alloc(arena, buffer_bytes(whole), 1),
                               ARENA_NEW(arena, bool, size_value(sym_shape_elements(&whole->shape)))};
        if (memory->is_written ? !note_use(tensor, memory->is_written + size_value(buffer->offset))
                               : tensor->is_output || !memory->data)
            return error_set(err, "%s: argument %d is read too early or written twice", call->nodes, i);
        arguments[i] = memory->data + size_value(buffer->offset) * dtype_info(buffer->type)->bytes;
    }
    return te_evaluate(program, arguments, err);
}

typedef struct {
    Arena *arena;
    const CallGraph *graph;
    void **outputs;
} KeptOutputs;

static void keep_output(void *context, const Buffer *buffer, const Shape *shape, void *values) {
    const KeptOutputs *kept = context;
    size_t bytes = (size_t)(shape_elements(shape) * dtype_info(buffer->type)->bytes);
    for (int i = 0; i < kept->graph->output_count; i++)
        if (buffer == &kept->graph->buffers[kept->graph->outputs[i]])
            kept->outputs[i] = arena_copy(kept->arena, values, bytes);
}

tn_status interpret_model(Arena *arena, const Model *model, void *const inputs[], void *outputs[],
                          Error *err) {
    if (model->graph.control_count > 0)
        return model_evaluate(model, NULL, inputs, keep_output, &(KeptOutputs){arena, &model->graph, outputs},
                              err);

    Memory *memories = ARENA_NEW(arena, Memory, model->graph.buffer_count);
    for (int b = 0; b < model->graph.buffer_count; b++)
        memories[b].data = (char *)model->graph.buffers[b].data;
    for (int i = 0; i < model->graph.input_count; i++)
        memories[model->graph.inputs[i]].data = inputs[i];
    for (int c = 0; c < model->graph.call_count; c++)
        TRY(interpret_call(arena, model, &model->graph.calls[c], memories, err));
    for (int i = 0; i < model->graph.output_count; i++) {
        outputs[i] = memories[model->graph.outputs[i]].data;
        if (!outputs[i] &&
            size_value(sym_shape_elements(&model->graph.buffers[model->graph.outputs[i]].shape)) > 0)
            return error_set(err, "nothing writes output %d", i);
    }
    return TN_OK;
}
