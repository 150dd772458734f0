#include "graph/evaluate.h"

#include "te/eval.h"

#include <assert.h>

typedef struct {
    const Model *model;
    void **memory;   /* by buffer */
    int *last_calls; /* by buffer */
} Evaluation;

static bool is_written(const Buffer *buffer) {
    return buffer->kind == BUFFER_OUTPUT || buffer->kind == BUFFER_TEMPORARY;
}

static void evaluation_clear(Evaluation *evaluation) {
    for (int b = 0; b < evaluation->model->graph.buffer_count; b++)
        if (is_written(&evaluation->model->graph.buffers[b]))
            g_free(evaluation->memory[b]);
    g_free((void *)evaluation->memory);
    g_free(evaluation->last_calls);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Evaluation, evaluation_clear)

static tn_status evaluate_call(Evaluation *evaluation, int c, BufferVisitor *visit, void *context,
                               Error *err) {
    const Model *model = evaluation->model;
    const Call *call = &model->graph.calls[c];
    const TeProgram *program = model->tasks[call->task].program;
    int tensors[TE_MAX_TENSORS], count = te_arguments(program, tensors);
    void *arguments[TE_MAX_TENSORS];
    for (int a = 0; a < count; a++) {
        const Buffer *buffer = &model->graph.buffers[call->buffers[a]];
        void **memory = &evaluation->memory[call->buffers[a]];
        assert(!buffer->is_part);
        if (program->tensors[tensors[a]].is_output &&
            !(*memory = g_try_malloc0(MAX(buffer_bytes(buffer), 1))))
            return error_set(err, "%s: there is not enough memory to evaluate it", call->nodes);
        if (!(arguments[a] = *memory) && buffer->kind == BUFFER_CONSTANT) {
            error_format(err, "const `%s` has no values", buffer->name);
            return error_hint(err, "--const %s=FILE.npy", buffer->name);
        }
    }

    if (te_evaluate(program, arguments, err) != TN_OK)
        return error_context(err, "%s", call->nodes);

    for (int a = 0; a < count; a++) {
        const Buffer *buffer = &model->graph.buffers[call->buffers[a]];
        if (program->tensors[tensors[a]].is_output)
            visit(context, call, buffer, arguments[a]);
        if (is_written(buffer) && evaluation->last_calls[call->buffers[a]] == c)
            g_clear_pointer(&evaluation->memory[call->buffers[a]], g_free);
    }
    return TN_OK;
}

tn_status model_evaluate(const Model *model, void *const inputs[], BufferVisitor *visit, void *context,
                         Error *err) {
    int room = model->graph.buffer_count + 1;
    g_auto(Evaluation) evaluation = {model, g_new0(void *, room), g_new0(int, room)};
    for (int b = 0; b < model->graph.buffer_count; b++)
        evaluation.memory[b] = (void *)model->graph.buffers[b].data;
    for (int i = 0; i < model->graph.input_count; i++)
        evaluation.memory[model->graph.inputs[i]] = inputs[i];
    for (int c = 0; c < model->graph.first_calls[1]; c++) {
        int tensors[TE_MAX_TENSORS];
        for (int a = 0, count = te_arguments(model->tasks[model->graph.calls[c].task].program, tensors);
             a < count; a++)
            evaluation.last_calls[model->graph.calls[c].buffers[a]] = c;
    }
    for (int c = 0; c < model->graph.first_calls[1]; c++)
        TRY(evaluate_call(&evaluation, c, visit, context, err));
    return TN_OK;
}
