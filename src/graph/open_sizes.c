#include "graph/open_sizes.h"

#include "base/integer.h"
#include "te/symbols.h"

#include <assert.h>
#include <inttypes.h>

bool size_has_symbol(Size size, Size symbol) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    size_collect_symbols(size, symbols);
    for (guint s = 0; s < symbols->len; s++)
        if (size_equal(g_array_index(symbols, Size, s), symbol))
            return true;
    return false;
}

static SizeStep as_product(Size size) {
    Size terms = {.terms = size.terms};
    return size_as_symbol(terms) ? (SizeStep){SIZE_PRODUCT, {terms, size_of(1)}} : size_last_step(terms);
}

bool size_is_linear(Size size, Size *symbol) {
    if (!size_is_valid(size))
        return false;
    SizeStep step = as_product(size);
    *symbol = step.operands[0];
    return step.op == SIZE_PRODUCT && size_as_symbol(*symbol) && size_is_fixed(step.operands[1]) &&
           size_value(step.operands[1]) > 0;
}

int64_t size_solve(Size size, int64_t length) {
    return floor_div(length - size.offset, size_value(as_product(size).operands[1]));
}

OpenSizes open_sizes_copy(Arena *arena, const OpenSizes *open) {
    SizeCondition *conditions =
        arena_copy(arena, open->conditions, (size_t)open->condition_count * sizeof *conditions);
    for (int c = 0; c < open->condition_count; c++)
        conditions[c].reason = arena_printf(arena, "%s", conditions[c].reason);

    TypicalSizes *typical = arena_copy(arena, open->typical, (size_t)open->typical_count * sizeof *typical);
    for (int t = 0; t < open->typical_count; t++)
        typical[t] =
            (TypicalSizes){arena_copy(arena, typical[t].values, (size_t)open->symbol_count * sizeof(int64_t)),
                           typical[t].share, NULL};
    return (OpenSizes){arena_copy(arena, open->symbols, (size_t)open->symbol_count * sizeof(Size)),
                       conditions,
                       typical,
                       arena_copy(arena, open->aliases, (size_t)open->alias_count * sizeof(SizeAlias)),
                       open->symbol_count,
                       open->condition_count,
                       open->typical_count,
                       open->alias_count,
                       NULL,
                       0};
}

int open_sizes_find(const OpenSizes *open, Size symbol) {
    for (int s = 0; s < open->symbol_count; s++)
        if (size_equal(open->symbols[s], symbol))
            return s;
    return -1;
}

Size open_sizes_at(const OpenSizes *open, Size size, const int64_t values[]) {
    Size fixed[TE_MAX_SYMBOLS];
    for (int s = 0; s < open->symbol_count; s++)
        fixed[s] = size_of(values[s]);
    return size_substitute(size, open->symbol_count, open->symbols, fixed);
}

Size open_sizes_typically(const OpenSizes *open, Size size, const int64_t values[]) {
    size = open_sizes_at(open, size, values);
    if (!size_is_dynamic(size))
        return size;

    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    size_collect_symbols(size, symbols);
    g_autofree Size *fixed = g_new(Size, symbols->len);
    for (guint s = 0; s < symbols->len; s++) {
        int d = 0;
        while (d < open->dynamic_count &&
               !size_equal(open->dynamic[d].symbol, g_array_index(symbols, Size, s)))
            d++;
        fixed[s] = d < open->dynamic_count ? size_of(values[open->symbol_count + d]) : size_invalid();
    }
    return size_substitute(size, (int)symbols->len, (const Size *)symbols->data, fixed);
}

void open_sizes_guess_dynamic(const OpenSizes *open, int64_t values[]) {
    for (int d = 0; d < open->dynamic_count; d++) {
        const DynamicSize *size = &open->dynamic[d];
        const SizeSymbol *symbol = size_as_symbol(size->symbol);
        Size guess = open_sizes_typically(
            open, size_equal(size->form, size->symbol) ? size->guess : size->form, values);
        values[open->symbol_count + d] =
            size_is_fixed(guess) ? CLAMP(size_value(guess), symbol->min, symbol->max) : symbol->typical;
    }
}

bool open_sizes_meet(const OpenSizes *open, const SizeCondition *condition, const int64_t values[]) {
    Size left = open_sizes_at(open, condition->left, values),
         right = open_sizes_at(open, condition->right, values);
    return size_at_most(left, right) && (!condition->is_equality || size_equal(left, right));
}

const char *open_sizes_text(Arena *arena, const OpenSizes *open, const int64_t values[]) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (int s = 0; s < open->symbol_count; s++)
        g_string_append_printf(text, "%s%s=%" PRId64, s ? ", " : "", size_as_symbol(open->symbols[s])->name,
                               values[s]);
    return arena_printf(arena, "%s", text->str);
}

const char *size_condition_text(Arena *arena, const SizeCondition *condition) {
    return arena_printf(arena, "%s %s %s", size_text(arena, condition->left),
                        condition->is_equality ? "==" : "<=", size_text(arena, condition->right));
}

tn_status open_sizes_check(const OpenSizes *open, const int64_t values[], Error *err) {
    g_autoptr(Arena) arena = arena_new();
    for (int s = 0; s < open->symbol_count; s++) {
        const SizeSymbol *symbol = size_as_symbol(open->symbols[s]);
        if (values[s] < symbol->min || values[s] > symbol->max)
            return error_set(err, "dimension \"%s\" is %" PRId64 ", and must be at %s %" PRId64, symbol->name,
                             values[s], values[s] < symbol->min ? "least" : "most",
                             CLAMP(values[s], symbol->min, symbol->max));
    }
    for (int c = 0; c < open->condition_count; c++)
        if (!open_sizes_meet(open, &open->conditions[c], values))
            return error_set(err, "%s does not hold at %s, and %s",
                             size_condition_text(arena, &open->conditions[c]),
                             open_sizes_text(arena, open, values), open->conditions[c].reason);
    return TN_OK;
}

static SymShape shape_at(const OpenSizes *open, const SymShape *shape, const int64_t values[]) {
    SymShape result = {.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++)
        result.dims[d] = open_sizes_at(open, shape->dims[d], values);
    return result;
}

tn_status model_sizes_of_inputs(const Model *model, const Shape shapes[], int64_t values[], Error *err) {
    const CallGraph *graph = &model->graph;
    for (int s = 0; s < graph->open.symbol_count; s++)
        values[s] = 0;
    for (int i = graph->input_count - 1; i >= 0; i--) {
        const SymShape *shape = &graph->buffers[graph->inputs[i]].shape;
        Size symbol;
        for (int d = MIN(shape->rank, shapes[i].rank) - 1; d >= 0; d--)
            if (size_is_linear(shape->dims[d], &symbol))
                values[open_sizes_find(&graph->open, symbol)] = size_solve(shape->dims[d], shapes[i].dims[d]);
    }

    g_autoptr(Arena) arena = arena_new();
    for (int i = 0; i < graph->input_count; i++) {
        const Buffer *input = &graph->buffers[graph->inputs[i]];
        SymShape wanted = shape_at(&graph->open, &input->shape, values), given = sym_shape_of(&shapes[i]);
        if (!sym_shape_equal(&wanted, &given))
            return error_set(err, "input \"%s\" has the shape %s, and the model wants %s%s%s", input->name,
                             shape_text(arena, &shapes[i]), sym_shape_text(arena, &input->shape),
                             graph->open.symbol_count ? " with " : "",
                             open_sizes_text(arena, &graph->open, values));
    }
    return open_sizes_check(&graph->open, values, err);
}

tn_status model_check_sizes(const Model *model, const int64_t values[], Error *err) {
    const CallGraph *graph = &model->graph;
    g_autoptr(Model) fixed = NULL;
    if (graph->control_count == 0)
        return model_at(model, values, &fixed, err);

    TRY(open_sizes_check(&graph->open, values, err));
    for (const Buffer *buffer = graph->buffers; buffer < graph->buffers + graph->buffer_count; buffer++) {
        SymShape shape = shape_at(&graph->open, &buffer->shape, values);
        if (buffer->entry == 0 && sym_shape_check(&shape, err) != TN_OK)
            return error_context(err, "%s", buffer->name);
    }
    return TN_OK;
}

static tn_status fix_buffers(const OpenSizes *open, const int64_t values[], CallGraph *graph, Error *err) {
    for (Buffer *buffer = graph->buffers; buffer < graph->buffers + graph->buffer_count; buffer++) {
        buffer->shape = shape_at(open, &buffer->shape, values);
        buffer->tensor.shape = shape_at(open, &buffer->tensor.shape, values);
        buffer->offset = open_sizes_at(open, buffer->offset, values);
        if (sym_shape_check(&buffer->shape, err) != TN_OK)
            return error_context(err, "%s", buffer->name);
    }
    return TN_OK;
}

static tn_status fix_calls(const Model *model, const int64_t values[], Model *fixed, Error *err) {
    for (int c = 0; c < model->graph.call_count; c++) {
        Call *call = &fixed->graph.calls[c];
        const Task *task = &model->tasks[call->task];
        int64_t own[TE_MAX_SYMBOLS];
        for (int s = 0; s < call->size_count; s++)
            own[s] = size_value(open_sizes_at(&model->graph.open, call->sizes[s], values));
        const TeProgram *program = te_program_at(fixed->arena, task->program, own);
        for (int t = 0; t < program->count; t++)
            if (sym_shape_check(&program->tensors[t].shape, err) != TN_OK)
                return error_context(err, "%s", call->nodes);
        fixed->tasks[c] = (Task){task->key, task->name, program, .weight = 1, .flops = te_flops(program)};
        call->task = c;
        call->size_count = 0;
    }
    return TN_OK;
}

tn_status model_at(const Model *model, const int64_t values[], Model **fixed, Error *err) {
    const CallGraph *graph = &model->graph;
    assert(graph->control_count == 0);
    TRY(open_sizes_check(&graph->open, values, err));

    Arena *arena = arena_new();
    g_autoptr(Model) result = ARENA_NEW(arena, Model, 1);
    *result = (Model){
        arena,  ARENA_NEW(arena, Task, graph->call_count), graph->call_count,
        *graph, .weight_files = model->weight_files,       .weight_file_count = model->weight_file_count};
    result->graph.open = (OpenSizes){0};
    result->graph.buffers = arena_copy(arena, graph->buffers, (size_t)graph->buffer_count * sizeof(Buffer));
    result->graph.calls = arena_copy(arena, graph->calls, (size_t)graph->call_count * sizeof(Call));
    TRY(fix_buffers(&graph->open, values, &result->graph, err));
    TRY(fix_calls(model, values, result, err));
    *fixed = g_steal_pointer(&result);
    return TN_OK;
}
