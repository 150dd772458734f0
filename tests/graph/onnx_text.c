#include "tests/graph/onnx_text.h"

#include "base/file.h"
#include "graph/evaluate.h"
#include "graph/open_sizes.h"
#include "onnx/format/catalog.h"
#include "tests/graph/interpret.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

#include "model.pb-c.h"

#include <math.h>
#include <stdio.h>

enum { MAX_OUTPUTS = 256 };

static Scratch folder;

void onnx_text_set_up(void) {
    folder = scratch_folder();
}

void onnx_text_tear_down(void) {
    scratch_remove(&folder);
}

const char *onnx_text_path(Arena *arena, const char *name) {
    return arena_printf(arena, "%s/%s", folder.path, name);
}

float *onnx_text_values(Arena *arena, const char *name, int64_t count, int seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(g_str_hash(name) + 7919U * (guint)seed);
    float *values = ARENA_NEW(arena, float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)g_rand_double_range(random, -1, 1);
    return values;
}

#define MESSAGE(arena, descriptor) message_new(arena, &onnx__##descriptor)

static void *message_new(Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = arena_alloc(arena, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

/* The pieces that are not empty, and then a null. */
static char **split(Arena *arena, const char *text, const char *separators, size_t *count) {
    g_auto(GStrv) pieces = g_strsplit_set(text, separators, -1);
    char **kept = ARENA_NEW(arena, char *, g_strv_length(pieces) + 1);
    *count = 0;
    for (char **piece = pieces; *piece; piece++)
        if (**piece)
            kept[(*count)++] = arena_printf(arena, "%s", *piece);
    return kept;
}

static int64_t *integers(Arena *arena, const char *text, const char *separators, size_t *count) {
    char **pieces = split(arena, text, separators, count);
    int64_t *values = ARENA_NEW(arena, int64_t, *count);
    for (size_t i = 0; i < *count; i++)
        values[i] = g_ascii_strtoll(pieces[i], NULL, 10);
    return values;
}

static Onnx__Value *value_new(Arena *arena, char *name, const char *dims) {
    Onnx__Value *value = MESSAGE(arena, value__descriptor);
    value->name = name;
    if (!dims)
        return value;
    value->type = MESSAGE(arena, type__descriptor);
    Onnx__TensorType *type = value->type->tensor_type = MESSAGE(arena, tensor_type__descriptor);
    type->has_elem_type = true;
    type->elem_type = dtype_info(DTYPE_F32)->onnx_code;
    Onnx__Shape *shape = type->shape = MESSAGE(arena, shape__descriptor);
    char **pieces = split(arena, dims, "x-", &shape->n_dim);
    shape->dim = ARENA_NEW(arena, Onnx__Dimension *, shape->n_dim);
    for (size_t d = 0; d < shape->n_dim; d++) {
        Onnx__Dimension *dim = shape->dim[d] = MESSAGE(arena, dimension__descriptor);
        dim->has_dim_value = g_ascii_isdigit(*pieces[d]);
        dim->dim_value = g_ascii_strtoll(pieces[d], NULL, 10);
        if (!dim->has_dim_value)
            dim->dim_param = pieces[d];
    }
    return value;
}

static void store_externally(Arena *arena, Onnx__Tensor *tensor, char *location) {
    Onnx__Entry *entry = MESSAGE(arena, entry__descriptor);
    entry->key = "location";
    entry->value = location;
    tensor->external_data = arena_copy(arena, &entry, sizeof(Onnx__Entry *));
    tensor->n_external_data = tensor->has_data_location = tensor->data_location = 1;
}

static Onnx__Tensor *tensor_new(Arena *arena, char **words, int seed) {
    Onnx__Tensor *tensor = MESSAGE(arena, tensor__descriptor);
    bool is_integer = g_str_equal(words[0], "ints");
    tensor->name = words[1];
    tensor->has_data_type = true;
    tensor->data_type = dtype_info(is_integer ? DTYPE_I64 : DTYPE_F32)->onnx_code;
    tensor->dims = integers(arena, words[2], "x-", &tensor->n_dims);
    size_t count = 1, given = 0;
    for (size_t d = 0; d < tensor->n_dims; d++)
        count *= (size_t)tensor->dims[d];
    if (g_str_equal(words[0], "bools")) {
        const int64_t *values = integers(arena, words[3], ",", &tensor->n_int32_data);
        tensor->data_type = dtype_info(DTYPE_BOOL)->onnx_code;
        tensor->int32_data = ARENA_NEW(arena, int32_t, tensor->n_int32_data);
        for (size_t i = 0; i < tensor->n_int32_data; i++)
            tensor->int32_data[i] = (int32_t)values[i];
    } else if (is_integer) {
        tensor->int64_data = integers(arena, words[3], ",", &tensor->n_int64_data);
    } else if (g_str_equal(words[0], "external")) {
        store_externally(arena, tensor, words[3]);
    } else {
        float *values = tensor->float_data = onnx_text_values(arena, words[1], (int64_t)count, seed);
        char **pieces = split(arena, words[3] ? words[3] : "", ",", &given);
        for (size_t i = 0; i < count; i++)
            values[i] = i < given                           ? (float)g_ascii_strtod(pieces[i], NULL)
                        : g_str_equal(words[0], "positive") ? 1 + values[i] / 2
                                                            : values[i];
        tensor->n_float_data = count;
    }
    return tensor;
}

enum { FLOAT = 1, INT = 2, STRING = 3, GRAPH = 5, FLOATS = 6, INTS = 7, STRINGS = 8 };

static void fill_list(Arena *arena, Onnx__Attribute *attribute, const char *text) {
    attribute->type = g_ascii_isalpha(text[1]) ? STRINGS : strchr(text, '.') ? FLOATS : INTS;
    if (attribute->type == INTS) {
        attribute->ints = integers(arena, text, "[,]", &attribute->n_ints);
    } else if (attribute->type == STRINGS) {
        attribute->strings = split(arena, text, "[,]", &attribute->n_strings);
    } else {
        char **pieces = split(arena, text, "[,]", &attribute->n_floats);
        attribute->floats = ARENA_NEW(arena, float, attribute->n_floats);
        for (size_t i = 0; i < attribute->n_floats; i++)
            attribute->floats[i] = (float)g_ascii_strtod(pieces[i], NULL);
    }
}

/* A text on its way to a file. */
typedef struct {
    Arena *arena;
    int seed, opset, newest_operator;
    size_t line_count;
    GSList *graphs;     /* those that have not ended, innermost first */
    GHashTable *bodies; /* by name */
    GPtrArray *given;   /* of Onnx__Tensor: the values of the inputs that `given` and `open` make */
} Writer;

static void attach_graph(Writer *writer, Onnx__Attribute *attribute, const char *name) {
    const Onnx__Graph *body = g_hash_table_lookup(writer->bodies, name);
    attribute->type = GRAPH;
    attribute->has_g = true;
    attribute->g.data = arena_alloc(writer->arena, onnx__graph__get_packed_size(body), 1);
    attribute->g.len = onnx__graph__pack(body, attribute->g.data);
}

static Onnx__Attribute *attribute_new(Writer *writer, char *word) {
    Arena *arena = writer->arena;
    Onnx__Attribute *attribute = MESSAGE(arena, attribute__descriptor);
    char *text = strchr(word, '=');
    *text++ = '\0';
    attribute->name = word;
    attribute->has_type = true;
    attribute->type = g_ascii_isalpha(*text) ? STRING : strchr(text, '.') ? FLOAT : INT;
    if (*text == '[')
        fill_list(arena, attribute, text);
    if (*text == '@')
        attach_graph(writer, attribute, text + 1);
    attribute->s = attribute->type == STRING ? text : NULL;
    attribute->has_f = attribute->type == FLOAT;
    attribute->f = (float)g_ascii_strtod(text, NULL);
    attribute->has_i = attribute->type == INT;
    attribute->i = g_ascii_strtoll(text, NULL, 10);
    return attribute;
}

static Onnx__Node *node_new(Writer *writer, char **words, size_t count) {
    Arena *arena = writer->arena;
    Onnx__Node *node = MESSAGE(arena, node__descriptor);
    node->output = split(arena, words[0], ",", &node->n_output);
    char *dot = strrchr(words[2], '.');
    node->op_type = dot ? dot + 1 : words[2];
    if (dot) {
        *dot = '\0';
        node->domain = words[2];
    }
    node->input = ARENA_NEW(arena, char *, count);
    node->attribute = ARENA_NEW(arena, Onnx__Attribute *, count);
    for (size_t i = 3; i < count; i++) {
        if (strchr(words[i], '='))
            node->attribute[node->n_attribute++] = attribute_new(writer, words[i]);
        else
            node->input[node->n_input++] = g_str_equal(words[i], "_") ? "" : words[i];
    }
    writer->newest_operator = MAX(writer->newest_operator, catalog_first_opset(node->op_type));
    return node;
}

static Onnx__Graph *start_graph(Writer *writer, char **inputs) {
    Arena *arena = writer->arena;
    Onnx__Graph *graph = MESSAGE(arena, graph__descriptor);
    graph->node = ARENA_NEW(arena, Onnx__Node *, writer->line_count);
    graph->initializer = ARENA_NEW(arena, Onnx__Tensor *, writer->line_count);
    graph->input = ARENA_NEW(arena, Onnx__Value *, writer->line_count + g_strv_length(inputs));
    graph->output = ARENA_NEW(arena, Onnx__Value *, MAX_OUTPUTS);
    for (; *inputs; inputs++)
        graph->input[graph->n_input++] = value_new(arena, *inputs, NULL);
    writer->graphs = g_slist_prepend(writer->graphs, graph);
    return graph;
}

/* `words` are those of a line `given` or `open`. */
static void turn_into_inputs(Writer *writer, Onnx__Graph *graph, char **words) {
    size_t kept = 0;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        Onnx__Tensor *tensor = graph->initializer[kept++] = graph->initializer[i];
        if (!g_str_equal(words[1], "*") && !g_strv_contains((const char **)words + 1, tensor->name))
            continue;

        const char *dims = "-";
        for (size_t d = 0; d < tensor->n_dims; d++)
            dims = g_str_equal(words[0], "open")
                       ? arena_printf(writer->arena, "%sx?", dims)
                       : arena_printf(writer->arena, "%sx%d", dims, (int)tensor->dims[d]);
        Onnx__Value *input = graph->input[graph->n_input++] = value_new(writer->arena, tensor->name, dims);
        input->type->tensor_type->elem_type = tensor->data_type;
        g_ptr_array_add(writer->given, tensor);
        kept--;
    }
    graph->n_initializer = kept;
}

static void add_line(Writer *writer, const char *line) {
    Arena *arena = writer->arena;
    Onnx__Graph *graph = writer->graphs->data;
    size_t count = 0;
    char **words = split(arena, line, " ", &count);
    if (count == 0)
        return;
    if (count > 1 && g_str_equal(words[1], "="))
        graph->node[graph->n_node++] = node_new(writer, words, count);
    else if (g_str_equal(words[0], "opset"))
        writer->opset = (int)g_ascii_strtoll(words[1], NULL, 10);
    else if (g_str_equal(words[0], "input"))
        graph->input[graph->n_input++] = value_new(arena, words[1], words[2]);
    else if (g_str_equal(words[0], "output"))
        for (size_t i = 1; i < count; i++)
            graph->output[graph->n_output++] = value_new(arena, words[i], NULL);
    else if (g_str_equal(words[0], "graph"))
        g_hash_table_insert(writer->bodies, words[1], start_graph(writer, words + 2));
    else if (g_str_equal(words[0], "end"))
        writer->graphs = g_slist_delete_link(writer->graphs, writer->graphs);
    else if (g_str_equal(words[0], "given") || g_str_equal(words[0], "open"))
        turn_into_inputs(writer, graph, words);
    else
        graph->initializer[graph->n_initializer++] = tensor_new(arena, words, writer->seed);
}

static GBytes *pack_model(Arena *arena, const char *text, int seed, GPtrArray *given) {
    enum { USUAL_OPSET = 17 };
    g_autoptr(GHashTable) bodies = g_hash_table_new(g_str_hash, g_str_equal);
    Writer writer = {arena, seed, .newest_operator = USUAL_OPSET, .bodies = bodies, .given = given};
    char **lines = split(arena, text, ";", &writer.line_count);
    Onnx__Model *model = MESSAGE(arena, model__descriptor);
    model->graph = start_graph(&writer, (char *[]){NULL});
    for (size_t i = 0; i < writer.line_count; i++)
        add_line(&writer, lines[i]);
    g_slist_free(writer.graphs);

    Onnx__Opset *opset = MESSAGE(arena, opset__descriptor);
    model->has_ir_version = opset->has_version = true;
    model->ir_version = 8;
    opset->version = writer.opset ? writer.opset : writer.newest_operator;
    model->opset_import = arena_copy(arena, &opset, sizeof(Onnx__Opset *));
    model->n_opset_import = 1;

    uint8_t *bytes = g_malloc(onnx__model__get_packed_size(model));
    return g_bytes_new_take(bytes, onnx__model__pack(model, bytes));
}

GBytes *onnx_text_bytes(const char *text) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GPtrArray) given = g_ptr_array_new();
    return pack_model(arena, text, 0, given);
}

static const char *write_model(Arena *arena, const char *text, int seed, GPtrArray *given) {
    g_autoptr(GBytes) bytes = pack_model(arena, text, seed, given);
    const char *path = onnx_text_path(arena, "model.onnx");
    Error err;
    ASSERT_OK(file_write(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), &err));
    return path;
}

const char *onnx_text_write(Arena *arena, const char *text, int seed) {
    g_autoptr(GPtrArray) given = g_ptr_array_new();
    return write_model(arena, text, seed, given);
}

Model *onnx_text_load(const char *text, int seed) {
    g_autoptr(Arena) arena = arena_new();
    Model *model = NULL;
    Error err;
    ck_assert_msg(model_load(onnx_text_write(arena, text, seed), &(Bindings){0}, &model, &err) == TN_OK,
                  "%.1000s in %.2000s", err.message, text);
    return model;
}

typedef struct {
    Arena *arena;
    const CallGraph *graph;
    Tensor *outputs;
} OutputKeeper;

static void keep_output(void *context, const Buffer *buffer, const Shape *shape, void *values) {
    OutputKeeper *keeper = context;
    for (int o = 0; o < keeper->graph->output_count; o++)
        if (buffer == &keeper->graph->buffers[keeper->graph->outputs[o]])
            keeper->outputs[o] = (Tensor){
                buffer->type, *shape, arena_copy(keeper->arena, values, shape_bytes(shape, buffer->type))};
}

static tn_status evaluate_at(Arena *arena, const Model *model, const Shape shapes[], void *const inputs[],
                             Tensor **outputs, Error *err) {
    int64_t symbols[TE_MAX_SYMBOLS];
    TRY(model_sizes_of_inputs(model, shapes, symbols, err));
    *outputs = ARENA_NEW(arena, Tensor, model->graph.output_count);
    return model_evaluate(model, symbols, inputs, keep_output,
                          &(OutputKeeper){arena, &model->graph, *outputs}, err);
}

/* At these shapes of the inputs. The interpreter also checks how calls use memory, but knows no controls. */
static Tensor *run_at(Arena *arena, const Model *model, const Shape shapes[], int seed) {
    void **inputs = ARENA_NEW(arena, void *, model->graph.input_count);
    for (int i = 0; i < model->graph.input_count; i++)
        inputs[i] = onnx_text_values(arena, model->graph.buffers[model->graph.inputs[i]].name,
                                     shape_elements(&shapes[i]), seed);

    Error err;
    Tensor *outputs = ARENA_NEW(arena, Tensor, model->graph.output_count);
    if (model->graph.control_count > 0) {
        ASSERT_OK(evaluate_at(arena, model, shapes, inputs, &outputs, &err));
        return outputs;
    }

    int64_t symbols[TE_MAX_SYMBOLS];
    g_autoptr(Model) fixed = NULL;
    void **values = ARENA_NEW(arena, void *, model->graph.output_count);
    ASSERT_OK(model_sizes_of_inputs(model, shapes, symbols, &err));
    ASSERT_OK(model_at(model, symbols, &fixed, &err));
    ASSERT_OK(interpret_model(arena, fixed, inputs, values, &err));
    for (int o = 0; o < fixed->graph.output_count; o++) {
        const Buffer *buffer = &fixed->graph.buffers[fixed->graph.outputs[o]];
        outputs[o] = (Tensor){buffer->type, sym_shape_value(&buffer->shape), values[o]};
    }
    return outputs;
}

static const Shape *input_shapes(Arena *arena, const Model *fixed) {
    Shape *shapes = ARENA_NEW(arena, Shape, fixed->graph.input_count);
    for (int i = 0; i < fixed->graph.input_count; i++)
        shapes[i] = sym_shape_value(&fixed->graph.buffers[fixed->graph.inputs[i]].shape);
    return shapes;
}

void **onnx_text_run(Arena *arena, const Model *model, int seed) {
    const Tensor *outputs = run_at(arena, model, input_shapes(arena, model), seed);
    void **values = ARENA_NEW(arena, void *, model->graph.output_count);
    for (int o = 0; o < model->graph.output_count; o++)
        values[o] = outputs[o].data;
    return values;
}

static void *values_of(Arena *arena, const Onnx__Tensor *tensor) {
    bool *truths = ARENA_NEW(arena, bool, tensor->n_int32_data);
    for (size_t i = 0; i < tensor->n_int32_data; i++)
        truths[i] = tensor->int32_data[i];
    return tensor->int32_data ? truths : tensor->int64_data ? (void *)tensor->int64_data : tensor->float_data;
}

tn_status onnx_text_evaluate(Arena *arena, const char *text, Tensor **outputs, Error *err) {
    g_autoptr(GPtrArray) given = g_ptr_array_new();
    g_autoptr(Model) model = NULL;
    TRY(model_load(write_model(arena, text, 0, given), NULL, &model, err));

    int count = model->graph.input_count;
    Shape *shapes = ARENA_NEW(arena, Shape, count);
    void **inputs = ARENA_NEW(arena, void *, count);
    for (int i = 0, next = 0; i < count; i++) {
        const Buffer *input = &model->graph.buffers[model->graph.inputs[i]];
        const Onnx__Tensor *tensor = (guint)next < given->len ? given->pdata[next] : NULL;
        if (!tensor || !g_str_equal(tensor->name, input->name)) {
            shapes[i] = sym_shape_value(&input->shape);
            inputs[i] = onnx_text_values(arena, input->name, shape_elements(&shapes[i]), 0);
            continue;
        }

        next++;
        shapes[i].rank = (int)tensor->n_dims;
        for (int d = 0; d < shapes[i].rank; d++)
            shapes[i].dims[d] = tensor->dims[d];
        inputs[i] = values_of(arena, tensor);
    }
    return evaluate_at(arena, model, shapes, inputs, outputs, err);
}

const char *onnx_text_calls(Arena *arena, const Model *model) {
    const char *text = "";
    for (int c = 0; c < model->graph.call_count; c++)
        text =
            arena_printf(arena, "%s%s%s", text, c ? " " : "", model->tasks[model->graph.calls[c].task].name);
    return text;
}

void onnx_text_check_against_folding(const char *text, int seed) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GString) constant = g_string_new(text);
    g_string_replace(constant, "input ", "weight ", 0);
    g_autoptr(Model) model = onnx_text_load(text, seed);
    g_autoptr(Model) folded = onnx_text_load(constant->str, seed);
    void **got = onnx_text_run(arena, model, seed), **wanted = onnx_text_run(arena, folded, seed);
    for (int i = 0; i < model->graph.output_count; i++) {
        const SymShape *shape = &model->graph.buffers[model->graph.outputs[i]].shape;
        ck_assert(sym_shape_equal(shape, &folded->graph.buffers[folded->graph.outputs[i]].shape));
        const float *a = got[i], *b = wanted[i];
        float largest = 0;
        for (int64_t k = 0; k < size_value(sym_shape_elements(shape)); k++)
            largest = fmaxf(largest, fabsf(b[k]));
        for (int64_t k = 0; k < size_value(sym_shape_elements(shape)); k++)
            if (!(fabsf(a[k] - b[k]) <= 1e-4F * largest))
                ck_abort_msg("seed %d, output %d: %g, not %g, in %.3000s", seed, i, a[k], b[k], text);
    }
}

void onnx_text_check_against_fixed(const Model *open, const Model *fixed, const char *text) {
    g_autoptr(Arena) arena = arena_new();
    const Shape *shapes = input_shapes(arena, fixed);
    int64_t values[TE_MAX_SYMBOLS];
    Error err;
    if (model_sizes_of_inputs(open, shapes, values, &err) != TN_OK)
        ck_abort_msg("%.500s in %.1500s", err.message, text);

    const char *sizes = open_sizes_text(arena, &open->graph.open, values);
    const Tensor *got = run_at(arena, open, shapes, 0), *wanted = run_at(arena, fixed, shapes, 0);
    for (int i = 0; i < open->graph.output_count; i++) {
        ck_assert_msg(shape_equal(&got[i].shape, &wanted[i].shape), "%s, not %s, at %s in %.1500s",
                      shape_text(arena, &got[i].shape), shape_text(arena, &wanted[i].shape), sizes, text);
        for (int64_t k = shape_elements(&got[i].shape) - 1; k >= 0; k--) {
            double a = dtype_to_double(got[i].type, dtype_load(got[i].type, got[i].data, k));
            double b = dtype_to_double(got[i].type, dtype_load(got[i].type, wanted[i].data, k));
            if (!(a == b || fabs(a - b) <= 1e-5 * (1 + fabs(b)) || (isnan(a) && isnan(b))))
                ck_abort_msg("value %d is %.9g, not %.9g, at %s in %.1500s", (int)k, a, b, sizes, text);
        }
    }
}
