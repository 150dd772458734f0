/* All quantised weights become initializers of the main graph, so branches share them too. */
#include "quantize/blocks/rewrite.h"

#include "base/integer.h"
#include "quantize/writer/writer.h"
#include "tensor/proto.h"

#define MICROSOFT "com.microsoft"
enum {
    INT8_ACCURACY_LEVEL = 4,
    MIN_IR_VERSION = 4, /* from which an initializer need not be an input */
};

typedef struct {
    const char *codes, *scales;
} WeightNames;

typedef struct {
    const SourceModel *source;
    const BlockLayers *found;
    const BlockFormat *format;
    LooseModel *result;
    OnnxWriter writer;
    WeightNames *names;   /* by the index of the weights */
    GHashTable *layer_of; /* a node to its BlockLayer, if that is quantised */
    GHashTable *needed;   /* a SourceGraph to the set of its names that the new model reads */
} Rewriter;

#define COPY(rewriter, value) arena_copy((rewriter)->writer.arena, &(value), sizeof(value))
#define NEW_LIST(rewriter, count) arena_alloc((rewriter)->writer.arena, (count) + 1, sizeof(void *))

static int64_t count_blocks(const Rewriter *rewriter, const SharedWeights *weights) {
    return ceil_div(weights->values.columns, rewriter->format->block_size);
}

static int64_t block_bytes(const Rewriter *rewriter, const SharedWeights *weights) {
    return rewriter->format->block_size * weights->bits / 8;
}

/* MatMulNBits wants a dimension of blocks, and GatherBlockQuantized wants none. */
static WeightNames add_weights(Rewriter *rewriter, const SharedWeights *weights,
                               const PackedWeights *packed) {
    int64_t rows = weights->values.rows, blocks = count_blocks(rewriter, weights),
            bytes = block_bytes(rewriter, weights);
    Shape shape =
        weights->is_multiplied ? (Shape){3, {rows, blocks, bytes}} : (Shape){2, {rows, blocks * bytes}};
    const char *codes = writer_constant(&rewriter->writer, &(Tensor){DTYPE_U8, shape, packed->codes});
    Tensor scales = {weights->scale_type, {2, {rows, blocks}}, packed->scales};
    return (WeightNames){codes, writer_constant(&rewriter->writer, &scales)};
}

static const char *add_integers(Rewriter *rewriter, int count, const int64_t values[]) {
    void *copy = arena_copy(rewriter->writer.arena, values, (size_t)count * sizeof *values);
    return writer_constant(&rewriter->writer, &(Tensor){DTYPE_I64, {1, {count}}, copy});
}

static const char *add_cast(OnnxWriter *writer, const char *name, DType from, DType to) {
    if (from == to)
        return name;
    Onnx__Node *cast = WRITER_APPLY(writer, "Cast", name);
    writer_set_integer(writer, cast, "to", dtype_info(to)->onnx_code);
    return cast->output[0];
}

static const char *finish_operator(Rewriter *rewriter, const BlockLayer *layer, int bits, Onnx__Node *node) {
    node->domain = MICROSOFT;
    node->name = layer->node->name;
    writer_set_integer(&rewriter->writer, node, "bits", bits);
    writer_set_integer(&rewriter->writer, node, "block_size", rewriter->format->block_size);
    return node->output[0];
}

static const char *add_gather(Rewriter *rewriter, const BlockLayer *layer, const SharedWeights *weights,
                              WeightNames names) {
    OnnxWriter *writer = &rewriter->writer;
    const int64_t shape[] = {weights->values.rows,
                             count_blocks(rewriter, weights) * block_bytes(rewriter, weights)};
    if (weights->is_multiplied)
        names.codes =
            WRITER_APPLY(writer, "Reshape", names.codes, add_integers(rewriter, 2, shape))->output[0];
    Onnx__Node *node =
        WRITER_APPLY(writer, "GatherBlockQuantized", names.codes, layer->node->input[1], names.scales);
    writer_set_integer(writer, node, "gather_axis", 0);
    writer_set_integer(writer, node, "quantize_axis", 1);
    const char *rows = finish_operator(rewriter, layer, weights->bits, node);
    if (weights->values.columns % rewriter->format->block_size == 0)
        return rows;

    const char *start = add_integers(rewriter, 1, (int64_t[]){0});
    const char *end = add_integers(rewriter, 1, &weights->values.columns);
    return WRITER_APPLY(writer, "Slice", rows, start, end, add_integers(rewriter, 1, (int64_t[]){-1}))
        ->output[0];
}

static const char *add_product(Rewriter *rewriter, const BlockLayer *layer, const SharedWeights *weights,
                               WeightNames names, DType type) {
    OnnxWriter *writer = &rewriter->writer;
    const Onnx__Node *old = layer->node;
    const char *data = add_cast(writer, old->input[0], layer->type, type);
    Onnx__Node *node = WRITER_APPLY(writer, "MatMulNBits", data, names.codes, names.scales);
    writer_set_integer(writer, node, "K", weights->values.columns);
    writer_set_integer(writer, node, "N", weights->values.rows);
    if (rewriter->format->activations == ACTIVATIONS_INT8)
        writer_set_integer(writer, node, "accuracy_level", INT8_ACCURACY_LEVEL);
    const char *product = finish_operator(rewriter, layer, weights->bits, node);
    if (old->n_input < 3 || !*old->input[2])
        return product;
    return WRITER_APPLY(writer, "Add", product, add_cast(writer, old->input[2], layer->type, type))
        ->output[0];
}

/* ONNX Runtime has neither operator for bf16 on a CPU, so such a layer computes in f32. */
static void add_layer(Rewriter *rewriter, const BlockLayer *layer) {
    OnnxWriter *writer = &rewriter->writer;
    const SharedWeights *weights = &g_array_index(rewriter->found->weights, SharedWeights, layer->weights);
    DType type = layer->type == DTYPE_F16 ? DTYPE_F16 : DTYPE_F32;
    WeightNames names = rewriter->names[layer->weights];
    names.scales = add_cast(writer, names.scales, weights->scale_type, type);

    const char *result = node_is(layer->node, "Gather") ? add_gather(rewriter, layer, weights, names)
                                                        : add_product(rewriter, layer, weights, names, type);
    add_cast(writer, result, type, layer->type);
    Onnx__Node *last = writer->nodes->pdata[writer->nodes->len - 1];
    last->output[0] = layer->node->output[0];
}

/* A new name belongs to the graph that reads it. */
static void mark_needed(Rewriter *rewriter, const SourceGraph *graph, char *name) {
    const SourceGraph *owner = source_graph_defining(graph, name);
    if (*name)
        g_hash_table_add(g_hash_table_lookup(rewriter->needed, owner ? owner : graph), name);
}

/* Replaces `*tensor` by a copy that points at its values. */
static tn_status keep_tensor(Rewriter *rewriter, Onnx__Tensor **tensor, Error *err) {
    const Onnx__Tensor *old = *tensor;
    Onnx__Tensor *copy = *tensor = COPY(rewriter, *old);
    bool is_mapped = tensor_proto_is_external(old);
    g_array_append_vals(rewriter->result->tensors, &(LooseTensor){copy, is_mapped}, 1);
    if (!is_mapped)
        return TN_OK;
    copy->n_external_data = 0;
    copy->has_data_location = false;
    copy->data_location = 0;
    copy->has_raw_data = true;
    return source_values(rewriter->source, old, &copy->raw_data, err);
}

static tn_status rewrite_graph(Rewriter *rewriter, const SourceGraph *graph, Onnx__Graph **result,
                               Error *err);

static tn_status keep_node(Rewriter *rewriter, const SourceGraph *graph, Onnx__Node *node, Error *err) {
    for (size_t i = 0; i < node->n_input; i++)
        mark_needed(rewriter, graph, node->input[i]);

    for (size_t a = 0; a < node->n_attribute; a++) {
        const SourceGraph *inner = g_hash_table_lookup(rewriter->source->inner, node->attribute[a]);
        LooseGraph loose = {.holder = node->attribute[a] = COPY(rewriter, *node->attribute[a])};
        if (loose.holder->t)
            TRY(keep_tensor(rewriter, &loose.holder->t, err));
        if (!inner)
            continue;
        loose.holder->g = (ProtobufCBinaryData){0};
        TRY(rewrite_graph(rewriter, inner, &loose.graph, err));
        g_array_append_val(rewriter->result->graphs, loose);
    }
    return TN_OK;
}

/* From the last node to the first, keeps those whose results are read. */
static tn_status keep_nodes(Rewriter *rewriter, const SourceGraph *graph, GHashTable *needed,
                            Onnx__Graph *result, Error *err) {
    GPtrArray *written = rewriter->writer.nodes;
    for (guint n = 0; n < graph->order.nodes->len; n++) {
        const BlockLayer *layer = g_hash_table_lookup(rewriter->layer_of, graph->order.nodes->pdata[n]);
        if (layer)
            add_layer(rewriter, layer);
        else
            writer_copy(&rewriter->writer, graph->order.nodes->pdata[n]);
    }

    gsize count;
    g_autofree Onnx__Node **all = (Onnx__Node **)g_ptr_array_steal(written, &count);
    result->node = (Onnx__Node **)NEW_LIST(rewriter, count) + count;
    result->n_node = 0;
    while (count-- > 0) {
        bool is_read = false;
        for (size_t o = 0; o < all[count]->n_output; o++)
            is_read |= g_hash_table_contains(needed, all[count]->output[o]);
        if (!is_read)
            continue;
        TRY(keep_node(rewriter, graph, all[count], err));
        *--result->node = all[count];
        result->n_node++;
    }
    return TN_OK;
}

/* An input that an initializer stands for goes with it, and also where only the IR version demanded it. */
static tn_status keep_tensors(Rewriter *rewriter, const SourceGraph *graph, GHashTable *needed,
                              Onnx__Graph *result, Error *err) {
    const Onnx__Graph *old = graph->proto;
    const GPtrArray *added = rewriter->writer.initializers;
    size_t added_count = old == rewriter->source->file.proto->graph ? added->len : 0;
    g_autoptr(GHashTable) no_inputs = g_hash_table_new(g_str_hash, g_str_equal);
    result->initializer = (Onnx__Tensor **)NEW_LIST(rewriter, old->n_initializer + added_count);
    result->input = (Onnx__Value **)NEW_LIST(rewriter, old->n_input);
    result->value_info = (Onnx__Value **)NEW_LIST(rewriter, old->n_value_info);
    result->n_initializer = result->n_input = result->n_value_info = 0;

    for (size_t i = 0; i < old->n_initializer + added_count; i++) {
        Onnx__Tensor *tensor =
            i < old->n_initializer ? old->initializer[i] : added->pdata[i - old->n_initializer];
        bool is_kept =
            i >= old->n_initializer || (tensor->name && g_hash_table_contains(needed, tensor->name));
        if (tensor->name && (!is_kept || rewriter->source->file.proto->ir_version < MIN_IR_VERSION))
            g_hash_table_add(no_inputs, tensor->name);
        if (!is_kept)
            continue;
        TRY(keep_tensor(rewriter, &tensor, err));
        result->initializer[result->n_initializer++] = tensor;
    }

    for (size_t i = 0; i < old->n_input; i++)
        if (graph->outer || !g_hash_table_contains(no_inputs, old->input[i]->name))
            result->input[result->n_input++] = old->input[i];
    for (size_t i = 0; i < old->n_value_info; i++)
        if (g_hash_table_contains(needed, old->value_info[i]->name))
            result->value_info[result->n_value_info++] = old->value_info[i];
    return TN_OK;
}

static tn_status rewrite_graph(Rewriter *rewriter, const SourceGraph *graph, Onnx__Graph **result,
                               Error *err) {
    g_autoptr(GHashTable) needed = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(rewriter->needed, (void *)graph, needed);
    for (char **output = graph->outputs; *output; output++)
        mark_needed(rewriter, graph, *output);

    *result = COPY(rewriter, *graph->proto);
    TRY(keep_nodes(rewriter, graph, needed, *result, err));
    return keep_tensors(rewriter, graph, needed, *result, err);
}

/* They have no layers, but their constants may be external. */
static tn_status keep_functions(Rewriter *rewriter, Onnx__Model *model, Error *err) {
    Onnx__Function **old = model->functions;
    model->functions = (Onnx__Function **)NEW_LIST(rewriter, model->n_functions);
    for (size_t f = 0; f < model->n_functions; f++) {
        Onnx__Graph *body;
        TRY(rewrite_graph(rewriter, g_hash_table_lookup(rewriter->source->inner, old[f]), &body, err));
        model->functions[f] = COPY(rewriter, *old[f]);
        model->functions[f]->node = body->node;
        model->functions[f]->n_node = body->n_node;
    }
    return TN_OK;
}

static void import_operators(Rewriter *rewriter, Onnx__Model *model) {
    model->has_ir_version = true;
    model->ir_version = MAX(model->ir_version, MIN_IR_VERSION);
    Onnx__Opset **imports = (Onnx__Opset **)NEW_LIST(rewriter, model->n_opset_import + 1);
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (g_str_equal((imports[i] = model->opset_import[i])->domain, MICROSOFT))
            return;

    Onnx__Opset microsoft = ONNX__OPSET__INIT;
    microsoft.domain = MICROSOFT;
    microsoft.has_version = true;
    microsoft.version = 1;
    imports[model->n_opset_import++] = COPY(rewriter, microsoft);
    model->opset_import = imports;
}

tn_status rewrite_model(Arena *arena, const SourceModel *source, const BlockLayers *found,
                        const PackedWeights packed[], const BlockFormat *format, LooseModel *model,
                        Error *err) {
    g_autoptr(GHashTable) layer_of = g_hash_table_new(NULL, NULL), needed = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new(), initializers = g_ptr_array_new();
    OnnxWriter writer = {
        .taken_names = source->names, .arena = arena, .nodes = nodes, .initializers = initializers};
    WeightNames *names = ARENA_NEW(arena, WeightNames, found->weights->len);
    Rewriter rewriter = {source, found, format, model, writer, names, layer_of, needed};
    *model = (LooseModel){*source->file.proto, g_array_new(FALSE, FALSE, sizeof(LooseTensor)),
                          g_array_new(FALSE, FALSE, sizeof(LooseGraph))};

    for (guint l = 0; l < found->layers->len; l++) {
        BlockLayer *layer = &g_array_index(found->layers, BlockLayer, l);
        if (layer->reason)
            continue;
        g_hash_table_insert(layer_of, (void *)layer->node, layer);
        int w = layer->weights;
        if (!names[w].codes)
            names[w] = add_weights(&rewriter, &g_array_index(found->weights, SharedWeights, w), &packed[w]);
    }

    import_operators(&rewriter, &model->proto);
    TRY(rewrite_graph(&rewriter, source->graphs->pdata[0], &model->proto.graph, err));
    return keep_functions(&rewriter, &model->proto, err);
}
