#include "tests/graph/interpret.h"

#include "te/eval.h"

static tn_status interpret_call(Arena *arena, const Model *model, const Call *call, void *memory[],
                                Error *err) {
    const TeProgram *program = model->tasks[call->task].program;
    int tensors[TE_MAX_TENSORS], count = te_arguments(program, tensors);
    void *arguments[TE_MAX_TENSORS];
    for (int i = 0; i < count; i++) {
        const TeTensor *tensor = &program->tensors[tensors[i]];
        const Buffer *buffer = &model->buffers[call->buffers[i]];
        size_t bytes = shape_bytes(&buffer->shape, buffer->type);
        if (tensor->type != buffer->type || shape_bytes(&tensor->shape, tensor->type) != bytes ||
            (tensor->kind == TE_CONST) != (buffer->kind == BUFFER_CONSTANT))
            return error_set(err, "%s: argument %d does not fit its buffer", call->nodes, i);
        if (tensor->is_output != (memory[call->buffers[i]] == NULL))
            return error_set(err, "%s: argument %d is read too early or written twice", call->nodes, i);
        arguments[i] = tensor->is_output ? arena_alloc(arena, bytes, 1) : memory[call->buffers[i]];
    }
    for (int i = 0; i < count; i++)
        memory[call->buffers[i]] = arguments[i];
    return te_evaluate(program, arguments, err);
}

tn_status interpret_model(Arena *arena, const Model *model, void *const inputs[], void *outputs[],
                          Error *err) {
    void **memory = ARENA_NEW(arena, void *, model->buffer_count);
    for (int b = 0; b < model->buffer_count; b++)
        memory[b] = (void *)model->buffers[b].data;
    for (int i = 0; i < model->input_count; i++)
        memory[model->inputs[i]] = inputs[i];
    for (int c = 0; c < model->call_count; c++)
        TRY(interpret_call(arena, model, &model->calls[c], memory, err));
    for (int i = 0; i < model->output_count; i++) {
        outputs[i] = memory[model->outputs[i]];
        if (!outputs[i] && shape_elements(&model->buffers[model->outputs[i]].shape) > 0)
            return error_set(err, "nothing writes output %d", i);
    }
    return TN_OK;
}
