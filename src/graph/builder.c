#include "graph/builder.h"

#include "graph/moments.h"
#include "graph/open_sizes.h"
#include "graph/siblings.h"
#include "te/canonical.h"
#include "te/verify.h"

struct ModelBuilder {
    Model *model;
    GArray *tasks, *buffers, *calls, *inputs, *outputs, *first_calls;
    GArray *controls, *first_controls, *dynamic_sizes, *states;
    GPtrArray *conditions; /* those that the inputs' shapes decide, and then those of each control */
    GHashTable *levels;    /* by the terms of a dynamic size: 1 + its update */
    ControlRegion region;
    GHashTable *task_of_key;
    GHashTable *buffer_of_values; /* of the constants that are shared */
};

ModelBuilder *model_builder_new(void) {
    Arena *arena = arena_new();
    ModelBuilder *builder = g_new(ModelBuilder, 1);
    *builder = (ModelBuilder){
        .model = ARENA_NEW(arena, Model, 1),
        .tasks = g_array_new(false, false, sizeof(Task)),
        .buffers = g_array_new(false, false, sizeof(Buffer)),
        .calls = g_array_new(false, false, sizeof(Call)),
        .inputs = g_array_new(false, false, sizeof(int)),
        .outputs = g_array_new(false, false, sizeof(int)),
        .first_calls = g_array_new(false, true, sizeof(int)),
        .controls = g_array_new(false, false, sizeof(Control)),
        .first_controls = g_array_new(false, true, sizeof(int)),
        .dynamic_sizes = g_array_new(false, false, sizeof(DynamicSize)),
        .states = g_array_new(false, false, sizeof(ModelState)),
        .conditions = g_ptr_array_new(),
        .levels = g_hash_table_new(NULL, NULL),
        .task_of_key = g_hash_table_new(g_str_hash, g_str_equal),
        .buffer_of_values = g_hash_table_new(g_bytes_hash, g_bytes_equal),
    };
    builder->model->arena = arena;
    g_ptr_array_add(builder->conditions, g_array_new(false, false, sizeof(SizeCondition)));
    return builder;
}

static void *move_to_arena(Arena *arena, GArray *array, int *count) {
    *count = (int)array->len;
    void *items = arena_copy(arena, array->data, (size_t)array->len * g_array_get_element_size(array));
    g_array_unref(array);
    return items;
}

static void finish_controls(ModelBuilder *builder, CallGraph *graph) {
    Arena *arena = builder->model->arena;
    graph->controls = move_to_arena(arena, builder->controls, &graph->control_count);
    g_array_set_size(builder->first_controls, (guint)graph->variant_count);
    g_array_append_val(builder->first_controls, graph->control_count);
    graph->first_controls = move_to_arena(arena, builder->first_controls, &(int){0});
    graph->open.dynamic = move_to_arena(arena, builder->dynamic_sizes, &graph->open.dynamic_count);

    graph->open.conditions =
        move_to_arena(arena, builder->conditions->pdata[0], &graph->open.condition_count);
    for (int k = 0; k < graph->control_count; k++) {
        Control *control = &graph->controls[k];
        if (control->kind == CONTROL_UPDATE)
            control->update.conditions =
                move_to_arena(arena, builder->conditions->pdata[k + 1], &control->update.condition_count);
    }
    g_ptr_array_unref(builder->conditions);
    g_hash_table_unref(builder->levels);
}

Model *model_builder_finish(ModelBuilder *builder) {
    Model *model = builder->model;
    model->tasks = move_to_arena(model->arena, builder->tasks, &model->task_count);
    model->graph.buffers = move_to_arena(model->arena, builder->buffers, &model->graph.buffer_count);
    model->graph.calls = move_to_arena(model->arena, builder->calls, &model->graph.call_count);
    model->graph.inputs = move_to_arena(model->arena, builder->inputs, &model->graph.input_count);
    model->graph.outputs = move_to_arena(model->arena, builder->outputs, &model->graph.output_count);
    g_array_set_size(builder->first_calls, MAX(builder->first_calls->len, 1));
    model->graph.variant_count = (int)builder->first_calls->len;
    g_array_append_val(builder->first_calls, model->graph.call_count);
    model->graph.first_calls = move_to_arena(model->arena, builder->first_calls, &(int){0});
    model->graph.input_count /= model->graph.variant_count;
    model->graph.output_count /= model->graph.variant_count;
    model->graph.states = move_to_arena(model->arena, builder->states, &model->graph.state_count);
    finish_controls(builder, &model->graph);
    if (model->graph.variant_count > 1)
        model_find_siblings(model);
    g_hash_table_unref(builder->task_of_key);
    g_hash_table_unref(builder->buffer_of_values);
    g_free(builder);
    return model;
}

int model_add_buffer(ModelBuilder *builder, Buffer buffer, GBytes *values) {
    Model *model = builder->model;
    int index = (int)builder->buffers->len;
    buffer.name = arena_printf(model->arena, "%s", buffer.name);
    buffer.entry = MAX(buffer.entry, builder->region.entry);
    if (buffer.tensor.name)
        buffer.tensor.name = arena_printf(model->arena, "%s", buffer.tensor.name);
    if (values) {
        buffer.data = g_bytes_get_data(values, NULL);
        model->values = g_slist_prepend(model->values, g_bytes_ref(values));
    }
    g_array_append_val(builder->buffers, buffer);
    if (buffer.kind == BUFFER_INPUT || buffer.kind == BUFFER_OUTPUT)
        g_array_append_val(buffer.kind == BUFFER_INPUT ? builder->inputs : builder->outputs, index);
    return index;
}

void model_add_state(ModelBuilder *builder, ModelState state) {
    g_array_append_val(builder->states, state);
}

void model_set_region(ModelBuilder *builder, ControlRegion region) {
    builder->region = region;
}

/* The conditions that are checked when the size is first known in this region. Null if it never is. */
static GArray *conditions_for(const ModelBuilder *builder, Size left, Size right) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    size_collect_symbols(left, symbols);
    size_collect_symbols(right, symbols);
    int level = builder->region.entry;
    for (guint s = 0; s < symbols->len; s++) {
        Size symbol = g_array_index(symbols, Size, s);
        int own = GPOINTER_TO_INT(g_hash_table_lookup(builder->levels, symbol.terms));
        if (own == 0 && size_is_dynamic(symbol))
            return NULL;
        level = MAX(level, own);
    }
    return builder->conditions->pdata[level];
}

/* A condition may outlast the building of the graph that defined its size. */
void model_add_condition(ModelBuilder *builder, SizeCondition condition) {
    Size difference = size_sub(condition.right, condition.left);
    GArray *conditions = conditions_for(builder, condition.left, condition.right);
    if (!conditions ||
        (condition.is_equality ? size_is(difference, 0) : size_at_most(condition.left, condition.right)))
        return;
    for (guint c = 0; c < conditions->len; c++) {
        const SizeCondition *known = &g_array_index(conditions, SizeCondition, c);
        Size own = size_sub(known->right, known->left), opposite = size_times(own, -1);
        if (condition.is_equality
                ? known->is_equality && (size_equal(own, difference) || size_equal(opposite, difference))
                : size_at_most(own, difference) || (known->is_equality && size_at_most(opposite, difference)))
            return;
    }

    condition.reason = arena_printf(builder->model->arena, "%s", condition.reason);
    g_array_append_val(conditions, condition);
}

void model_set_open_sizes(ModelBuilder *builder, const OpenSizes *open) {
    builder->model->graph.open = open_sizes_copy(builder->model->arena, open);
    for (int c = 0; c < open->condition_count; c++)
        model_add_condition(builder, open->conditions[c]);
}

/* Whether a margin is 0 under an equality that is known already. */
static bool follows_from_equality(const ModelBuilder *builder, Size margin) {
    const GArray *conditions = conditions_for(builder, margin, size_of(0));
    for (guint c = 0; c < conditions->len; c++) {
        const SizeCondition *known = &g_array_index(conditions, SizeCondition, c);
        Size terms = size_sub(margin, size_of(MAX(margin.offset, 0))),
             difference = size_sub(known->left, known->right);
        if (known->is_equality && size_divide_exactly(terms, difference, &(Size){0}))
            return true;
    }
    return false;
}

/* Whether it is made of sums, extremes and positive multiples alone. */
static bool only_grows(Size size) {
    SizeStep step = size_last_step(size);
    if (step.op == SIZE_CONSTANT || step.op == SIZE_SYMBOL)
        return true;
    bool scales = step.op == SIZE_PRODUCT || step.op == SIZE_QUOTIENT;
    if (scales && !(size_is_fixed(step.operands[1]) && size_value(step.operands[1]) > 0))
        return false;
    return only_grows(step.operands[0]) && only_grows(step.operands[1]);
}

/* max(a, b) <= limit is two conditions, of which one is usually proved. */
static void add_limit(ModelBuilder *builder, Size size, int64_t limit, const char *reason) {
    Size terms = {.terms = size.terms};
    SizeStep step = size_last_step(terms);
    if (step.op != SIZE_MAXIMUM)
        model_add_condition(builder, (SizeCondition){terms, size_of(limit - size.offset), false, reason});
    for (int i = 0; step.op == SIZE_MAXIMUM && i < 2; i++)
        add_limit(builder, step.operands[i], limit - size.offset, reason);
}

/* The length of a table is stated as a plain limit, which users can read, though an empty run needs none. */
static void add_task_conditions(ModelBuilder *builder, const TeProgram *program, const char *nodes) {
    g_autoptr(GArray) conditions = te_conditions(program);
    g_autofree char *for_loads = g_strdup_printf("%s must stay inside what it reads", nodes),
                    *for_extents = g_strdup_printf("%s must have no negative extent", nodes);
    for (guint c = 0; c < conditions->len; c++) {
        TeCondition condition = g_array_index(conditions, TeCondition, c);
        const char *reason = condition.is_extent ? for_extents : for_loads;
        Size used = size_sub(size_of(condition.margin.offset), condition.margin);
        if (follows_from_equality(builder, condition.margin))
            continue;
        if (condition.margin.offset > 0 && size_at_most(size_of(0), used) && only_grows(used))
            add_limit(builder, used, condition.margin.offset, reason);
        else
            model_add_condition(builder, (SizeCondition){size_of(0), condition.slack, false, reason});
    }
}

/* A copy in the model's arena. */
static Call copy_call(Arena *arena, Call call) {
    call.buffers = arena_copy(arena, call.buffers, (size_t)call.buffer_count * sizeof(int));
    call.sizes = arena_copy(arena, call.sizes, (size_t)call.size_count * sizeof(Size));
    call.nodes = arena_printf(arena, "%s", call.nodes);
    call.operator_type = arena_printf(arena, "%s", call.operator_type);
    return call;
}

/* Of the task with this key, which is new unless an earlier call had it. */
static void append_call(ModelBuilder *builder, Task task, Call call) {
    Arena *arena = builder->model->arena;
    if (!g_hash_table_contains(builder->task_of_key, task.key)) {
        Task own = {.key = arena_printf(arena, "%s", task.key),
                    .name = arena_printf(arena, "%s", task.name),
                    .program = te_canonical(arena, task.program, NULL)};
        own.flops = te_flops(own.program);
        g_hash_table_insert(builder->task_of_key, (void *)own.key, GUINT_TO_POINTER(builder->tasks->len));
        g_array_append_val(builder->tasks, own);
    }

    call = copy_call(arena, call);
    call.task = GPOINTER_TO_INT(g_hash_table_lookup(builder->task_of_key, task.key));
    g_array_index(builder->tasks, Task, call.task).weight++;
    g_array_append_val(builder->calls, call);
}

void model_add_call(ModelBuilder *builder, const TeProgram *program, const int buffers[], const char *name,
                    const char *nodes, const char *operator_type) {
    g_autoptr(Arena) scratch = arena_new();
    TeOrigins sources;
    const TeProgram *canonical = te_canonical(scratch, program, &sources);
    int arguments[TE_MAX_TENSORS], count = te_arguments(canonical, arguments);
    for (int i = 0; i < count; i++)
        arguments[i] = buffers[sources.tensors[arguments[i]]];

    append_call(builder, (Task){te_key(scratch, canonical), name, .program = program},
                (Call){0, arguments, count, sources.symbols.items, sources.symbols.count, nodes,
                       operator_type, builder->region});
    add_task_conditions(builder, program, nodes);
}

int model_add_control(ModelBuilder *builder, Control control) {
    Arena *arena = builder->model->arena;
    control.call = (int)builder->calls->len;
    control.buffers = arena_copy(arena, control.buffers, (size_t)control.buffer_count * sizeof(int));
    if (control.kind == CONTROL_ROUTINE)
        control.routine.call = copy_call(arena, control.routine.call);
    if (control.kind == CONTROL_ROUTINE && control.routine.routine->nodes) {
        Routine own = {arena_printf(arena, "%s", control.routine.routine->name), NULL,
                       arena_printf(arena, "%s", control.routine.routine->nodes)};
        control.routine.routine = arena_copy(arena, &own, sizeof own);
    }
    g_array_append_val(builder->controls, control);
    g_ptr_array_add(builder->conditions,
                    control.kind == CONTROL_UPDATE ? g_array_new(false, false, sizeof(SizeCondition)) : NULL);
    return (int)builder->controls->len - 1;
}

int model_add_update(ModelBuilder *builder, const DynamicSize sizes[], int count) {
    Arena *arena = builder->model->arena;
    int update = model_add_control(builder, (Control){.kind = CONTROL_UPDATE});
    for (int s = 0; s < count; s++) {
        DynamicSize size = sizes[s];
        size.origin = arena_printf(arena, "%s", size.origin);
        size.reason = size.reason ? arena_printf(arena, "%s", size.reason) : NULL;
        size.update = update;
        g_array_append_val(builder->dynamic_sizes, size);
        g_hash_table_insert(builder->levels, (void *)size.symbol.terms, GINT_TO_POINTER(update + 1));
        model_add_condition(builder, (SizeCondition){size.symbol, size.form, true, size.reason});
    }
    return update;
}

int model_control_count(const ModelBuilder *builder) {
    return (int)builder->controls->len;
}

Control *model_control(ModelBuilder *builder, int index) {
    return &g_array_index(builder->controls, Control, index);
}

static bool has_interface(const ModelBuilder *builder, const GArray *known, const Model *model,
                          const int buffers[], int count) {
    if (known->len != (guint)count * builder->first_calls->len)
        return false;
    for (int i = 0; known->len && i < count; i++) {
        const Buffer *first = &g_array_index(builder->buffers, Buffer, g_array_index(known, int, i));
        if (first->type != model->graph.buffers[buffers[i]].type ||
            !g_str_equal(first->name, model->graph.buffers[buffers[i]].name))
            return false;
    }
    return true;
}

int model_share_constant(ModelBuilder *builder, const Buffer *buffer, GBytes *values) {
    void *known = NULL;
    if (values && g_hash_table_lookup_extended(builder->buffer_of_values, values, NULL, &known) &&
        g_array_index(builder->buffers, Buffer, GPOINTER_TO_INT(known)).type == buffer->type)
        return GPOINTER_TO_INT(known);
    int index = model_add_buffer(builder, *buffer, values);
    if (values)
        g_hash_table_insert(builder->buffer_of_values, values, GINT_TO_POINTER(index));
    return index;
}

/* A variant on its way into the model. */
typedef struct {
    Arena *arena;
    const int *buffers; /* by its own: the model's */
    int first_control;
} Move;

static const int *moved_buffers(const Move *move, const int buffers[], int count) {
    int *moved = ARENA_NEW(move->arena, int, count);
    for (int a = 0; a < count; a++)
        moved[a] = move->buffers[buffers[a]];
    return moved;
}

static Call moved_call(const Move *move, Call call) {
    call.buffers = moved_buffers(move, call.buffers, call.buffer_count);
    call.region.entry += call.region.entry ? move->first_control : 0;
    return call;
}

/* `*size` is the first of the variant's dynamic sizes that is still to be added. */
static void move_control(ModelBuilder *builder, const Move *move, const CallGraph *graph, int k, int *size) {
    Control control = graph->controls[k];
    if (control.kind == CONTROL_UPDATE) {
        int first = *size;
        while (*size < graph->open.dynamic_count && graph->open.dynamic[*size].update == k)
            (*size)++;
        builder->region.entry = 1 + model_add_update(builder, graph->open.dynamic + first, *size - first);
        for (int c = 0; c < control.update.condition_count; c++)
            model_add_condition(builder, control.update.conditions[c]);
        builder->region.entry = 0;
        return;
    }

    control.buffers = moved_buffers(move, control.buffers, control.buffer_count);
    if (control.kind == CONTROL_ROUTINE)
        control.routine.call = moved_call(move, control.routine.call);
    if (control.kind == CONTROL_JUMP)
        control.jump.target += move->first_control;
    model_add_control(builder, control);
}

tn_status model_add_variant(ModelBuilder *builder, const Model *model, Error *err) {
    if (!has_interface(builder, builder->inputs, model, model->graph.inputs, model->graph.input_count) ||
        !has_interface(builder, builder->outputs, model, model->graph.outputs, model->graph.output_count))
        return error_set(err,
                         "its inputs and outputs differ from the first variant's in more than their shapes");

    g_array_append_val(builder->first_calls, builder->calls->len);
    g_array_append_val(builder->first_controls, builder->controls->len);
    g_autoptr(GHashTable) values = g_hash_table_new(NULL, NULL);
    for (const GSList *link = model->values; link; link = link->next)
        g_hash_table_insert(values, (void *)g_bytes_get_data(link->data, NULL), link->data);

    g_autoptr(Arena) arena = arena_new();
    int *moved = ARENA_NEW(arena, int, model->graph.buffer_count);
    Move move = {arena, moved, (int)builder->controls->len};
    for (int b = 0; b < model->graph.buffer_count; b++) {
        Buffer buffer = model->graph.buffers[b];
        buffer.whole = buffer.is_part ? moved[buffer.whole] : 0;
        buffer.entry += buffer.entry ? move.first_control : 0;
        moved[b] = buffer.kind == BUFFER_CONSTANT
                       ? model_share_constant(builder, &buffer, g_hash_table_lookup(values, buffer.data))
                       : model_add_buffer(builder, buffer, NULL);
    }

    const Moment *moments = moments_of(arena, &model->graph);
    for (int m = 0, size = 0; m < moment_count(&model->graph); m++) {
        if (moments[m].control)
            move_control(builder, &move, &model->graph, (int)(moments[m].control - model->graph.controls),
                         &size);
        else
            append_call(builder, model->tasks[moments[m].call->task], moved_call(&move, *moments[m].call));
    }
    return TN_OK;
}

void model_free(Model *model) {
    if (!model)
        return;
    g_slist_free_full(model->values, (GDestroyNotify)g_bytes_unref);
    arena_free(model->arena);
}
