#include "apply/notes.h"

#include "apply/source.h"
#include "base/text.h"
#include "graph/moments.h"
#include "plan/planner.h"
#include "plan/shape_checks.h"
#include "runtime/inspector.h"

#include <inttypes.h>
#include <math.h>

/* A size as a tuned_result_note has it. */
static int64_t noted_size(SizeProgram *sizes, Size size) {
    return size_is_fixed(size) ? size_value(size) : -1 - size_program_add(sizes, size);
}

static void define_result(Arena *arena, GString *out, SizeProgram *sizes, int argument,
                          const Buffer *buffer) {
    const ModelTensor *tensor = &buffer->tensor;
    g_string_append_printf(out, "    {%d, \"%s\", %d, %d, {", argument, text_c_escape(arena, tensor->name),
                           dtype_info(buffer->type)->onnx_code, tensor->shape.rank);
    for (int d = 0; d < MAX(tensor->shape.rank, 1); d++)
        g_string_append_printf(out, "%" PRId64 ", ",
                               d < tensor->shape.rank ? noted_size(sizes, tensor->shape.dims[d]) : 0);
    g_string_append(out, "}, {");
    for (int d = 0; d < MAX(tensor->shape.rank, 1); d++)
        g_string_append_printf(out, "%d, ", tensor->order[d]);
    g_string_append_printf(out, "}, %" PRId64 ", %" PRId64 "},\n",
                           noted_size(sizes, te_row_length(&buffer->shape)), buffer->pitch);
}

/* A routine stands in the notes as a task without a key. */
static Task task_of(const Model *model, const Moment *moment) {
    return moment->control ? (Task){.key = "", .name = moment->control->routine.routine->name}
                           : model->tasks[moment->call->task];
}

/* By argument. */
static void find_results(const Model *model, const Moment *moment, bool is_result[]) {
    int tensors[TE_MAX_TENSORS];
    const TeProgram *program = task_of(model, moment).program;
    if (program)
        te_arguments(program, tensors);
    for (int a = 0; a < moment->buffer_count; a++)
        is_result[a] = program ? program->tensors[tensors[a]].is_output
                               : a >= moment->buffer_count - moment->control->routine.result_count;
}

static void define_calls(Arena *arena, GString *out, SizeProgram *sizes, const Model *model) {
    g_autoptr(GString) results = g_string_new("static const tuned_result_note RESULT_NOTES[] = {\n");
    const Moment *moments = moments_of(arena, &model->graph);
    int count = 0;
    g_string_append(out, "static const tuned_call_note CALL_NOTES[] = {\n");
    for (const Moment *moment = moments; moment < moments + moment_count(&model->graph); moment++) {
        const Call *call = moment->call;
        if (!call)
            continue;

        bool is_result[TE_MAX_TENSORS];
        int first = count;
        find_results(model, moment, is_result);
        for (int a = 0; a < moment->buffer_count; a++) {
            const Buffer *buffer = &model->graph.buffers[call->buffers[a]];
            if (!is_result[a] || !buffer->tensor.name || buffer->tensor.shape.rank > TUNED_INSPECTOR_MAX_RANK)
                continue;
            define_result(arena, results, sizes, a, buffer);
            count++;
        }

        Task task = task_of(model, moment);
        g_string_append_printf(out, "    {\"%s\", \"%s\", \"%s\", \"%s\", %.0f.0, %d, %d},\n",
                               text_c_escape(arena, task.name), task.key, text_c_escape(arena, call->nodes),
                               text_c_escape(arena, call->operator_type), task.flops, first, count - first);
    }
    g_string_append_printf(out, "    {0}};\n%s    {0}};\n", results->str);
}

/* te_flops, as a step. */
static int add_flops(SizeProgram *sizes, const TeProgram *task, const Call *call) {
    int flops = size_program_number(sizes, 0);
    for (const TeTensor *stage = task->tensors; stage < task->tensors + task->count; stage++) {
        if (stage->kind != TE_STAGE || te_stage_points(stage) == 0)
            continue;
        int own = size_program_number(sizes, llround(te_stage_flops(stage) / te_stage_points(stage)));
        for (int axis = 0; axis < te_axis_count(stage); axis++)
            own = size_program_apply(sizes, TUNED_STEP_PRODUCT, own,
                                     size_program_add_in_task(sizes, te_axis_size(stage, axis), call->sizes));
        flops = size_program_apply(sizes, TUNED_STEP_SUM, flops, own);
    }
    return flops;
}

static const char *dimension_note(Arena *arena, SizeProgram *sizes, const OpenSizes *open, Size size) {
    LinearSize linear = linear_size_of(open, size);
    return arena_printf(arena, "{%d, %d, %" PRId64 ", %" PRId64 "}", size_program_add(sizes, size),
                        linear.symbol, linear.factor, linear.offset);
}

static void define_dimensions(Arena *arena, GString *out, SizeProgram *sizes, const CallGraph *graph) {
    const OpenSizes *open = &graph->open;
    g_string_append(out, "static const tuned_alias_note ALIAS_NOTES[] = {\n");
    for (int a = 0; a < open->alias_count; a++)
        g_string_append_printf(out, "    {\"%s\", %s},\n", text_c_escape(arena, open->aliases[a].name),
                               dimension_note(arena, sizes, open, open->aliases[a].size));

    g_string_append(out, "    {0}};\nstatic const tuned_dimension_note DIMENSION_NOTES[] = {\n");
    for (int i = 0; i < graph->input_count; i++) {
        const SymShape *shape = &graph->buffers[graph->inputs[i]].shape;
        for (int d = 0; d < shape->rank; d++)
            g_string_append_printf(out, "    %s,\n", dimension_note(arena, sizes, open, shape->dims[d]));
    }
    g_string_append(out, "    {0}};\n");
}

/* Returns their number. */
static int define_steps(GString *out, const SizeProgram *sizes) {
    int count;
    const tuned_step *steps = size_program_steps(sizes, &count);
    g_string_append(out, "static const tuned_step NOTE_STEPS[] = {\n");
    for (int s = 0; s < count; s++)
        g_string_append_printf(out, "    {%d, %d, (int64_t)%" PRIu64 "u},\n", steps[s].op, steps[s].left,
                               (uint64_t)steps[s].right);
    g_string_append_printf(out,
                           "};\nstatic void evaluate_notes(const int64_t symbols[], int64_t sizes[]) {\n"
                           "    tuned_steps_evaluate(NOTE_STEPS, %d, &symbols, sizes);\n}\n",
                           count);
    return count;
}

static void define_open_note(Arena *arena, GString *out, SizeProgram *sizes, const Model *model) {
    const CallGraph *graph = &model->graph;
    g_string_append(out, "static const tuned_symbol_note SYMBOL_NOTES[] = {\n");
    for (int s = 0; s < graph->open.symbol_count; s++)
        g_string_append_printf(out, "    {\"%s\", %" PRId64 "},\n",
                               text_c_escape(arena, size_as_symbol(graph->open.symbols[s])->name),
                               open_sizes_usual(&graph->open)[s]);
    g_string_append(out, "    {0}};\nstatic const int FLOPS_NOTES[] = {");
    const Moment *moments = moments_of(arena, graph);
    for (const Moment *moment = moments; moment < moments + moment_count(graph); moment++)
        if (moment->call)
            g_string_append_printf(out, "%d, ",
                                   moment->control
                                       ? size_program_number(sizes, 0)
                                       : add_flops(sizes, task_of(model, moment).program, moment->call));
    g_string_append(out, "0};\n");

    define_dimensions(arena, out, sizes, graph);
    int size_count = define_steps(out, sizes);
    g_string_append_printf(
        out,
        "static const tuned_open_note open_note = {\n"
        "    %d, %d, SYMBOL_NOTES, ALIAS_NOTES, DIMENSION_NOTES, FLOPS_NOTES, evaluate_notes};\n",
        graph->open.symbol_count, size_count);
}

void notes_define(Arena *arena, GString *out, const Model *model) {
    const OpenSizes *open = &model->graph.open;
    g_autoptr(SizeProgram) sizes = size_program_new();
    for (int s = 0; s < open->symbol_count; s++)
        size_program_bind(sizes, open->symbols[s], size_program_given(sizes, 0, s));
    for (int d = 0; d < open->dynamic_count; d++)
        size_program_bind(sizes, open->dynamic[d].symbol,
                          size_program_given(sizes, 0, open->symbol_count + d));

    bool is_open = open->symbol_count + open->dynamic_count > 0;
    define_calls(arena, out, sizes, model);
    if (is_open)
        define_open_note(arena, out, sizes, model);
    g_string_append_printf(out, "#define OPEN_NOTE %s\n#define VARIABLE_COUNT %d\n",
                           is_open ? "&open_note" : "NULL", open->dynamic_count);
}
