#include "graph/builder.h"

#include "graph/open_sizes.h"
#include "graph/siblings.h"
#include "te/canonical.h"
#include "te/verify.h"

struct ModelBuilder {
    Model *model;
    GArray *tasks, *buffers, *calls, *inputs, *outputs, *first_calls, *conditions;
    GHashTable *task_of_key;
    GHashTable *buffer_of_values; /* of the constants that variants share */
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
        .conditions = g_array_new(false, false, sizeof(SizeCondition)),
        .task_of_key = g_hash_table_new(g_str_hash, g_str_equal),
        .buffer_of_values = g_hash_table_new(g_bytes_hash, g_bytes_equal),
    };
    builder->model->arena = arena;
    return builder;
}

static void *move_to_arena(Arena *arena, GArray *array, int *count) {
    *count = (int)array->len;
    void *items = arena_copy(arena, array->data, (size_t)array->len * g_array_get_element_size(array));
    g_array_unref(array);
    return items;
}

Model *model_builder_finish(ModelBuilder *builder) {
    Model *model = builder->model;
    model->tasks = move_to_arena(model->arena, builder->tasks, &model->task_count);
    model->graph.buffers = move_to_arena(model->arena, builder->buffers, &model->graph.buffer_count);
    model->graph.calls = move_to_arena(model->arena, builder->calls, &model->graph.call_count);
    model->graph.inputs = move_to_arena(model->arena, builder->inputs, &model->graph.input_count);
    model->graph.outputs = move_to_arena(model->arena, builder->outputs, &model->graph.output_count);
    model->graph.open.conditions =
        move_to_arena(model->arena, builder->conditions, &model->graph.open.condition_count);
    g_array_set_size(builder->first_calls, MAX(builder->first_calls->len, 1));
    model->graph.variant_count = (int)builder->first_calls->len;
    g_array_append_val(builder->first_calls, model->graph.call_count);
    model->graph.first_calls = move_to_arena(model->arena, builder->first_calls, &(int){0});
    model->graph.input_count /= model->graph.variant_count;
    model->graph.output_count /= model->graph.variant_count;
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

static void add_condition(ModelBuilder *builder, SizeCondition condition) {
    Size difference = size_sub(condition.right, condition.left);
    if (condition.is_equality ? size_is(difference, 0) : size_at_most(condition.left, condition.right))
        return;
    for (guint c = 0; c < builder->conditions->len; c++) {
        const SizeCondition *known = &g_array_index(builder->conditions, SizeCondition, c);
        Size own = size_sub(known->right, known->left), opposite = size_times(own, -1);
        if (condition.is_equality
                ? known->is_equality && (size_equal(own, difference) || size_equal(opposite, difference))
                : size_at_most(own, difference) || (known->is_equality && size_at_most(opposite, difference)))
            return;
    }

    condition.reason = arena_printf(builder->model->arena, "%s", condition.reason);
    g_array_append_val(builder->conditions, condition);
}

void model_set_open_sizes(ModelBuilder *builder, const OpenSizes *open) {
    builder->model->graph.open = open_sizes_copy(builder->model->arena, open);
    for (int c = 0; c < open->condition_count; c++)
        add_condition(builder, open->conditions[c]);
}

/* Whether a margin is 0 under an equality that is known already. */
static bool follows_from_equality(const ModelBuilder *builder, Size margin) {
    for (guint c = 0; c < builder->conditions->len; c++) {
        const SizeCondition *known = &g_array_index(builder->conditions, SizeCondition, c);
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
        add_condition(builder, (SizeCondition){terms, size_of(limit - size.offset), false, reason});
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
            add_condition(builder, (SizeCondition){size_of(0), condition.slack, false, reason});
    }
}

void model_add_call(ModelBuilder *builder, const TeProgram *program, const int buffers[], const char *name,
                    const char *nodes, const char *operator_type) {
    Arena *arena = builder->model->arena;
    g_autoptr(Arena) scratch = arena_new();
    TeOrigins sources;
    int arguments[TE_MAX_TENSORS];
    const TeProgram *canonical = te_canonical(scratch, program, &sources);
    const char *key = te_key(scratch, canonical);

    if (!g_hash_table_contains(builder->task_of_key, key)) {
        Task task = {
            .key = arena_printf(arena, "%s", key),
            .name = arena_printf(arena, "%s", name),
            .program = te_canonical(arena, program, NULL),
            .flops = te_flops(canonical),
        };
        g_hash_table_insert(builder->task_of_key, (void *)task.key, GUINT_TO_POINTER(builder->tasks->len));
        g_array_append_val(builder->tasks, task);
    }

    int count = te_arguments(canonical, arguments);
    int *bound = ARENA_NEW(arena, int, count);
    for (int i = 0; i < count; i++)
        bound[i] = buffers[sources.tensors[arguments[i]]];

    int task = GPOINTER_TO_INT(g_hash_table_lookup(builder->task_of_key, key));
    g_array_index(builder->tasks, Task, task).weight++;
    Call call = {task,
                 bound,
                 count,
                 arena_copy(arena, sources.symbols.items, (size_t)sources.symbols.count * sizeof(Size)),
                 sources.symbols.count,
                 arena_printf(arena, "%s", nodes),
                 arena_printf(arena, "%s", operator_type)};
    g_array_append_val(builder->calls, call);
    add_task_conditions(builder, program, nodes);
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

/* Only the bytes count: a task sees a buffer under its own shape. */
static int share_constant(ModelBuilder *builder, const Buffer *buffer, GBytes *values) {
    void *known = NULL;
    if (values && g_hash_table_lookup_extended(builder->buffer_of_values, values, NULL, &known) &&
        g_array_index(builder->buffers, Buffer, GPOINTER_TO_INT(known)).type == buffer->type)
        return GPOINTER_TO_INT(known);
    int index = model_add_buffer(builder, *buffer, values);
    if (values)
        g_hash_table_insert(builder->buffer_of_values, values, GINT_TO_POINTER(index));
    return index;
}

tn_status model_add_variant(ModelBuilder *builder, const Model *model, Error *err) {
    if (!has_interface(builder, builder->inputs, model, model->graph.inputs, model->graph.input_count) ||
        !has_interface(builder, builder->outputs, model, model->graph.outputs, model->graph.output_count))
        return error_set(err,
                         "its inputs and outputs differ from the first variant's in more than their shapes");

    g_array_append_val(builder->first_calls, builder->calls->len);
    g_autoptr(GHashTable) values = g_hash_table_new(NULL, NULL);
    for (const GSList *link = model->values; link; link = link->next)
        g_hash_table_insert(values, (void *)g_bytes_get_data(link->data, NULL), link->data);

    g_autofree int *moved = g_new(int, model->graph.buffer_count + 1);
    for (int b = 0; b < model->graph.buffer_count; b++) {
        Buffer buffer = model->graph.buffers[b];
        buffer.whole = buffer.is_part ? moved[buffer.whole] : 0;
        moved[b] = buffer.kind == BUFFER_CONSTANT
                       ? share_constant(builder, &buffer, g_hash_table_lookup(values, buffer.data))
                       : model_add_buffer(builder, buffer, NULL);
    }

    for (const Call *call = model->graph.calls; call < model->graph.calls + model->graph.call_count; call++) {
        const Task *task = &model->tasks[call->task];
        int tensors[TE_MAX_TENSORS], buffers[TE_MAX_TENSORS] = {0};
        for (int a = 0, count = te_arguments(task->program, tensors); a < count; a++)
            buffers[tensors[a]] = moved[call->buffers[a]];
        model_add_call(builder, task->program, buffers, task->name, call->nodes, call->operator_type);
    }
    return TN_OK;
}

void model_free(Model *model) {
    if (!model)
        return;
    g_slist_free_full(model->values, (GDestroyNotify)g_bytes_unref);
    arena_free(model->arena);
}
