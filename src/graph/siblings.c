/* Tasks that read the same large constant are one group. A task may read other weights in each call, so
 * groups join through it. */
#include "graph/siblings.h"

/* For smaller weights, a second copy costs less than a layout that suits one variant worse. */
enum { SHARED_WEIGHT_BYTES = 4096 };

static bool is_indexed_by_data(const TeExpr *expr, int tensor) {
    for (int i = 0; expr->has_load && i < expr->count; i++)
        if ((expr->op == TE_LOAD && expr->index == tensor && expr->args[i]->has_load) ||
            is_indexed_by_data(expr->args[i], tensor))
            return true;
    return false;
}

/* A table that is looked up has no layout to choose, even where a tied product reads it too. */
static bool is_looked_up(const TeProgram *program, int tensor) {
    for (const TeTensor *stage = program->tensors; stage < program->tensors + program->count; stage++)
        if (stage->kind == TE_STAGE && is_indexed_by_data(stage->body, tensor))
            return true;
    return false;
}

/* The buffer of the call's largest weights, or -1. */
static int largest_weights(const Model *model, const Call *call) {
    const TeProgram *program = model->tasks[call->task].program;
    int tensors[TE_MAX_TENSORS], largest = -1;
    size_t max_bytes = SHARED_WEIGHT_BYTES - 1;
    for (int a = 0, count = te_arguments(program, tensors); a < count; a++) {
        const Buffer *buffer = &model->graph.buffers[call->buffers[a]];
        if (buffer->kind == BUFFER_CONSTANT && buffer_bytes(buffer) > max_bytes &&
            !is_looked_up(program, tensors[a])) {
            max_bytes = buffer_bytes(buffer);
            largest = call->buffers[a];
        }
    }
    return largest;
}

static Task *first_of_group(Model *model, const Task *task) {
    while (task->sibling)
        task = task->sibling;
    return &model->tasks[task - model->tasks];
}

void model_find_siblings(Model *model) {
    g_autofree const Task **first_readers = g_new0(const Task *, model->graph.buffer_count + 1);
    g_autofree int *first_variants = g_new0(int, model->graph.buffer_count + 1);
    for (int v = 0; v < model->graph.variant_count; v++) {
        for (int c = model->graph.first_calls[v]; c < model->graph.first_calls[v + 1]; c++) {
            const Task *task = &model->tasks[model->graph.calls[c].task];
            int weights = largest_weights(model, &model->graph.calls[c]);
            if (weights >= 0 && !first_readers[weights]) {
                first_readers[weights] = task;
                first_variants[weights] = v;
            }
            if (weights < 0 || first_variants[weights] == v)
                continue;

            Task *own = first_of_group(model, task), *other = first_of_group(model, first_readers[weights]);
            if (own != other)
                MAX(own, other)->sibling = MIN(own, other);
        }
    }

    for (Task *task = model->tasks; task < model->tasks + model->task_count; task++)
        task->sibling = task->sibling ? first_of_group(model, task) : NULL;
}
