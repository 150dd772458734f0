#include "apply/notes.h"

#include "apply/source.h"
#include "runtime/inspector.h"

#include <inttypes.h>

G_STATIC_ASSERT((int)TUNED_INSPECTOR_MAX_RANK == (int)SHAPE_MAX_RANK);

static void define_result(Arena *arena, GString *out, int argument, const Buffer *buffer) {
    const ModelTensor *tensor = &buffer->tensor;
    g_string_append_printf(out, "    {%d, \"%s\", %d, %d, {", argument, source_escape(arena, tensor->name),
                           dtype_info(buffer->type)->onnx_code, tensor->shape.rank);
    for (int d = 0; d < MAX(tensor->shape.rank, 1); d++)
        g_string_append_printf(out, "%" PRId64 ", ",
                               d < tensor->shape.rank ? size_value(tensor->shape.dims[d]) : 0);
    g_string_append(out, "}, {");
    for (int d = 0; d < MAX(tensor->shape.rank, 1); d++)
        g_string_append_printf(out, "%d, ", tensor->order[d]);
    g_string_append_printf(out, "}, %" PRId64 ", %" PRId64 "},\n", size_value(te_row_length(&buffer->shape)),
                           buffer->pitch);
}

void notes_define(Arena *arena, GString *out, const Model *model) {
    g_autoptr(GString) results = g_string_new("static const tuned_result_note RESULT_NOTES[] = {\n");
    int count = 0;
    g_string_append(out, "static const tuned_call_note CALL_NOTES[] = {\n");
    for (const Call *call = model->graph.calls; call < model->graph.calls + model->graph.call_count; call++) {
        const Task *task = &model->tasks[call->task];
        int tensors[TE_MAX_TENSORS], first = count;
        for (int a = 0, arguments = te_arguments(task->program, tensors); a < arguments; a++) {
            const Buffer *buffer = &model->graph.buffers[call->buffers[a]];
            if (!task->program->tensors[tensors[a]].is_output || !buffer->tensor.name)
                continue;
            define_result(arena, results, a, buffer);
            count++;
        }
        g_string_append_printf(out, "    {\"%s\", \"%s\", \"%s\", \"%s\", %.0f.0, %d, %d},\n",
                               source_escape(arena, task->name), task->key, source_escape(arena, call->nodes),
                               source_escape(arena, call->operator_type), task->flops, first, count - first);
    }
    g_string_append_printf(out, "    {0}};\n%s    {0}};\n", results->str);
}
