#include "apply/notes.h"

#include "apply/runtime_object.h"
#include "graph/moments.h"
#include "plan/planner.h"
#include "plan/shape_checks.h"

#include <elf.h>
#include <math.h>

typedef struct {
    Arena *arena;
    DataObject *object;
    const ApplyRequest *request;
    SizeProgram *sizes;
    GPtrArray *moments; /* those that are calls */
} NoteWriter;

static void point_to_function(const NoteWriter *writer, const void *field, const char *name) {
    data_point_to_symbol(writer->object, field, runtime_symbol(writer->arena, writer->request->name, name),
                         0);
}

/* A size as a tuned_result_note has it. */
static int64_t noted_size(SizeProgram *sizes, Size size) {
    return size_is_fixed(size) ? size_value(size) : -1 - size_program_add(sizes, size);
}

static void note_result(const NoteWriter *writer, int argument, const Buffer *buffer,
                        tuned_result_note *note) {
    const ModelTensor *tensor = &buffer->tensor;
    note->argument = argument;
    data_point_to_text(writer->object, &note->name, tensor->name);
    note->type = dtype_info(buffer->type)->onnx_code;
    note->rank = tensor->shape.rank;
    for (int d = 0; d < note->rank; d++) {
        note->shape[d] = noted_size(writer->sizes, tensor->shape.dims[d]);
        note->order[d] = tensor->order[d];
    }
    note->row_length = noted_size(writer->sizes, te_row_length(&buffer->shape));
    note->pitch = buffer->pitch;
}

/* A routine stands in the notes as a task without a key. */
static Task task_of(const Model *model, const Moment *moment) {
    return moment->control ? (Task){.key = "", .name = moment->control->routine.routine->name}
                           : model->tasks[moment->call->task];
}

/* The call's arguments that get a tuned_result_note. Returns their number. */
static int list_results(const Model *model, const Moment *moment, int arguments[TE_MAX_TENSORS]) {
    int tensors[TE_MAX_TENSORS], count = 0;
    const TeProgram *program = task_of(model, moment).program;
    if (program)
        te_arguments(program, tensors);
    for (int a = 0; a < moment->buffer_count; a++) {
        const ModelTensor *tensor = &model->graph.buffers[moment->call->buffers[a]].tensor;
        bool is_result = program ? program->tensors[tensors[a]].is_output
                                 : a >= moment->buffer_count - moment->control->routine.result_count;
        if (is_result && tensor->name && tensor->shape.rank <= TUNED_INSPECTOR_MAX_RANK)
            arguments[count++] = a;
    }
    return count;
}

static void note_call(const NoteWriter *writer, const Moment *moment, tuned_call_note *note) {
    Task task = task_of(writer->request->model, moment);
    data_point_to_text(writer->object, &note->task, task.name);
    data_point_to_text(writer->object, &note->key, task.key);
    data_point_to_text(writer->object, &note->nodes, moment->call->nodes);
    data_point_to_text(writer->object, &note->operator_type, moment->call->operator_type);
    note->flops = nearbyint(task.flops);
}

/* Here and below, a list ends with an empty note. */
static void note_calls(const NoteWriter *writer, tuned_inspector *inspector) {
    const Model *model = writer->request->model;
    int arguments[TE_MAX_TENSORS], result_count = 0;
    tuned_call_note *calls = DATA_NEW(writer->object, tuned_call_note, writer->moments->len + 1);
    for (guint c = 0; c < writer->moments->len; c++) {
        note_call(writer, writer->moments->pdata[c], &calls[c]);
        calls[c].first_result = result_count;
        result_count += calls[c].result_count = list_results(model, writer->moments->pdata[c], arguments);
    }

    tuned_result_note *results = DATA_NEW(writer->object, tuned_result_note, result_count + 1);
    for (guint c = 0; c < writer->moments->len; c++) {
        const Moment *moment = writer->moments->pdata[c];
        for (int r = 0, count = list_results(model, moment, arguments); r < count; r++)
            note_result(writer, arguments[r], &model->graph.buffers[moment->call->buffers[arguments[r]]],
                        &results[calls[c].first_result + r]);
    }
    data_point(writer->object, &inspector->calls, calls);
    data_point(writer->object, &inspector->results, results);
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

static const int *note_flops(const NoteWriter *writer) {
    int *flops = DATA_NEW(writer->object, int, writer->moments->len + 1);
    for (guint c = 0; c < writer->moments->len; c++) {
        const Moment *moment = writer->moments->pdata[c];
        const TeProgram *task = task_of(writer->request->model, moment).program;
        flops[c] =
            task ? add_flops(writer->sizes, task, moment->call) : size_program_number(writer->sizes, 0);
    }
    return flops;
}

static tuned_dimension_note dimension_note(const NoteWriter *writer, Size size) {
    LinearSize linear = linear_size_of(&writer->request->model->graph.open, size);
    return (tuned_dimension_note){size_program_add(writer->sizes, size), linear.symbol, linear.factor,
                                  linear.offset};
}

static const tuned_dimension_note *note_dimensions(const NoteWriter *writer, const CallGraph *graph) {
    g_autoptr(GArray) notes = g_array_new(true, false, sizeof(tuned_dimension_note));
    for (int i = 0; i < graph->input_count; i++) {
        const SymShape *shape = &graph->buffers[graph->inputs[i]].shape;
        for (int d = 0; d < shape->rank; d++) {
            tuned_dimension_note note = dimension_note(writer, shape->dims[d]);
            g_array_append_val(notes, note);
        }
    }
    return data_copy(writer->object, notes->data, (notes->len + 1) * sizeof(tuned_dimension_note));
}

static const tuned_alias_note *note_aliases(const NoteWriter *writer, const OpenSizes *open) {
    tuned_alias_note *notes = DATA_NEW(writer->object, tuned_alias_note, open->alias_count + 1);
    for (int a = 0; a < open->alias_count; a++) {
        data_point_to_text(writer->object, &notes[a].name, open->aliases[a].name);
        notes[a].dimension = dimension_note(writer, open->aliases[a].size);
    }
    return notes;
}

static const tuned_symbol_note *note_symbols(const NoteWriter *writer, const OpenSizes *open) {
    tuned_symbol_note *notes = DATA_NEW(writer->object, tuned_symbol_note, open->symbol_count + 1);
    for (int s = 0; s < open->symbol_count; s++) {
        data_point_to_text(writer->object, &notes[s].name, size_as_symbol(open->symbols[s])->name);
        notes[s].typical = open_sizes_usual(open)[s];
    }
    return notes;
}

/* It comes last, since it holds the sizes of all other notes. */
static const tuned_open_note *note_open_sizes(const NoteWriter *writer, tuned_contents *contents) {
    const CallGraph *graph = &writer->request->model->graph;
    DataObject *object = writer->object;
    tuned_open_note *note = DATA_NEW(object, tuned_open_note, 1);
    note->symbol_count = graph->open.symbol_count;
    data_point(object, &note->symbols, note_symbols(writer, &graph->open));
    data_point(object, &note->flops, note_flops(writer));
    data_point(object, &note->aliases, note_aliases(writer, &graph->open));
    data_point(object, &note->dimensions, note_dimensions(writer, graph));
    point_to_function(writer, &note->evaluate, "tuned_library_evaluate_notes");

    const tuned_step *steps = size_program_steps(writer->sizes, &note->size_count);
    contents->note_step_count = note->size_count;
    data_point(object, &contents->note_steps,
               data_copy(object, steps, (size_t)note->size_count * sizeof *steps));
    return note;
}

static const tuned_state_note *note_states(const NoteWriter *writer, int count) {
    tuned_state_note *note = DATA_NEW(writer->object, tuned_state_note, 1);
    note->count = count;
    point_to_function(writer, &note->tensors, "tuned_session_tensors");
    point_to_function(writer, &note->freeze, "tuned_session_freeze_state");
    point_to_function(writer, &note->data, "tuned_session_state_data");
    return note;
}

static void fill_inspector(const NoteWriter *writer, tuned_inspector *inspector, tuned_contents *contents) {
    const CallGraph *graph = &writer->request->model->graph;
    inspector->version = TUNED_INSPECTOR_VERSION;
    inspector->variable_count = graph->open.dynamic_count;
    data_point_to_text(writer->object, &inspector->precision, writer->request->setting.precision);
    point_to_function(writer, &inspector->code, "tuned_library_code");
    point_to_function(writer, &inspector->observe, "tuned_library_observe");
    point_to_function(writer, &inspector->variables, "tuned_session_variables");
    point_to_function(writer, &inspector->run_on, "tuned_library_run_on");

    note_calls(writer, inspector);
    if (graph->open.symbol_count + graph->open.dynamic_count > 0)
        data_point(writer->object, &inspector->open, note_open_sizes(writer, contents));
    if (graph->state_count > 0)
        data_point(writer->object, &inspector->states, note_states(writer, graph->state_count));
}

void notes_add(DataObject *object, const ApplyRequest *request, tuned_contents *contents) {
    const CallGraph *graph = &request->model->graph;
    const OpenSizes *open = &graph->open;
    g_autoptr(SizeProgram) sizes = size_program_new();
    for (int s = 0; s < open->symbol_count; s++)
        size_program_bind(sizes, open->symbols[s], size_program_given(sizes, 0, s));
    for (int d = 0; d < open->dynamic_count; d++)
        size_program_bind(sizes, open->dynamic[d].symbol,
                          size_program_given(sizes, 0, open->symbol_count + d));

    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GPtrArray) calls = g_ptr_array_new();
    const Moment *moments = moments_of(arena, graph);
    for (const Moment *moment = moments; moment < moments + moment_count(graph); moment++)
        if (moment->call)
            g_ptr_array_add(calls, (void *)moment);

    /* The contents point to it, so that a linker that drops unused sections keeps this one. */
    tuned_inspector *inspector =
        data_alloc_section(object, arena_printf(arena, TUNED_SECTION_PREFIX "%s", request->name),
                           SHF_ALLOC | SHF_WRITE, _Alignof(tuned_inspector), sizeof *inspector);
    data_point(object, &contents->inspector, inspector);
    fill_inspector(&(NoteWriter){arena, object, request, sizes, calls}, inspector, contents);
}
