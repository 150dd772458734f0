#include "graph/builder.h"

#include "te/canonical.h"

struct ModelBuilder {
    Model *model;
    GArray *tasks, *buffers, *calls, *inputs, *outputs;
    GHashTable *task_of_key;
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
        .task_of_key = g_hash_table_new(g_str_hash, g_str_equal),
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
    model->buffers = move_to_arena(model->arena, builder->buffers, &model->buffer_count);
    model->calls = move_to_arena(model->arena, builder->calls, &model->call_count);
    model->inputs = move_to_arena(model->arena, builder->inputs, &model->input_count);
    model->outputs = move_to_arena(model->arena, builder->outputs, &model->output_count);
    g_hash_table_unref(builder->task_of_key);
    g_free(builder);
    return model;
}

int model_add_buffer(ModelBuilder *builder, Buffer buffer, GBytes *values) {
    Model *model = builder->model;
    int index = (int)builder->buffers->len;
    buffer.name = arena_printf(model->arena, "%s", buffer.name);
    if (values) {
        buffer.data = g_bytes_get_data(values, NULL);
        model->values = g_slist_prepend(model->values, g_bytes_ref(values));
    }
    g_array_append_val(builder->buffers, buffer);
    if (buffer.kind == BUFFER_INPUT || buffer.kind == BUFFER_OUTPUT)
        g_array_append_val(buffer.kind == BUFFER_INPUT ? builder->inputs : builder->outputs, index);
    return index;
}

void model_add_call(ModelBuilder *builder, const TeProgram *program, const int buffers[], const char *name,
                    const char *nodes) {
    Arena *arena = builder->model->arena;
    g_autoptr(Arena) scratch = arena_new();
    int sources[TE_MAX_TENSORS], arguments[TE_MAX_TENSORS];
    const TeProgram *canonical = te_canonical(scratch, program, sources);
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
        bound[i] = buffers[sources[arguments[i]]];
    int task = GPOINTER_TO_INT(g_hash_table_lookup(builder->task_of_key, key));
    g_array_index(builder->tasks, Task, task).weight++;
    Call call = {task, bound, arena_printf(arena, "%s", nodes)};
    g_array_append_val(builder->calls, call);
}

void model_free(Model *model) {
    if (!model)
        return;
    g_slist_free_full(model->values, (GDestroyNotify)g_bytes_unref);
    arena_free(model->arena);
}
