#include "provider/part_file.h"

#include "base/file.h"
#include "base/integer.h"
#include "provider/host_messages.h"
#include "runtime/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_INLINE_BYTES = 1024, /* shape inference reads only constants inside the file */
    IR_VERSION = 10,         /* the first with integers of 4 bits */
    EXTERNAL_LOCATION = 1,
};

static uint64_t stored_bytes(const Onnx__Tensor *tensor) {
    return (uint64_t)round_up((int64_t)tensor->raw_data.len, TUNED_ALIGNMENT_BYTES);
}

static Onnx__Entry *make_entry(Arena *arena, const char *key, const char *value) {
    Onnx__Entry *entry = MESSAGE_NEW(arena, Onnx__Entry, onnx__entry__descriptor);
    entry->key = (char *)key;
    entry->value = (char *)value;
    return entry;
}

static Onnx__Tensor *make_external(Arena *arena, const Onnx__Tensor *constant, uint64_t offset) {
    Onnx__Entry *entries[] = {
        make_entry(arena, "location", PART_WEIGHTS_NAME),
        make_entry(arena, "offset", arena_printf(arena, "%" G_GUINT64_FORMAT, offset)),
        make_entry(arena, "length", arena_printf(arena, "%zu", constant->raw_data.len))};
    Onnx__Tensor *tensor = arena_copy(arena, constant, sizeof *constant);
    tensor->has_raw_data = false;
    tensor->has_data_location = true;
    tensor->data_location = EXTERNAL_LOCATION;
    tensor->n_external_data = G_N_ELEMENTS(entries);
    tensor->external_data = (Onnx__Entry **)arena_copy(arena, (const void *)entries, sizeof entries);
    return tensor;
}

/* In the order of their first use. */
static void list_constants(Arena *arena, const Part *part, GPtrArray *constants, GPtrArray *weights) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < part->inputs.count; i++)
        g_hash_table_add(seen, part->inputs.items[i]);

    uint64_t offset = 0;
    for (int n = 0; n < part->node_count; n++) {
        HostValues reads = part->graph->nodes[part->nodes[n]].reads;
        for (int r = 0; r < reads.count; r++) {
            Onnx__Tensor *constant = reads.items[r]->constant;
            if (!constant || !g_hash_table_add(seen, reads.items[r]))
                continue;
            bool is_large = constant->raw_data.len > MAX_INLINE_BYTES;
            g_ptr_array_add(constants, is_large ? make_external(arena, constant, offset) : constant);
            if (is_large) {
                g_ptr_array_add(weights, constant);
                offset += stored_bytes(constant);
            }
        }
    }
}

/* Of a tensor. */
static Onnx__Value *without_shape(Arena *arena, const Onnx__Value *value) {
    Onnx__Value *copy = arena_copy(arena, value, sizeof *value);
    copy->type = arena_copy(arena, value->type, sizeof *value->type);
    copy->type->tensor_type = arena_copy(arena, value->type->tensor_type, sizeof(Onnx__TensorType));
    copy->type->tensor_type->shape = NULL;
    return copy;
}

static Onnx__Value **list_values(Arena *arena, HostValues values, PartForm form, size_t *count) {
    Onnx__Value **protos = ARENA_NEW(arena, Onnx__Value *, values.count);
    for (; *count < (size_t)values.count; ++*count) {
        Onnx__Value *value = values.items[*count]->proto;
        protos[*count] = form == PART_WITHOUT_SHAPES ? without_shape(arena, value) : value;
    }
    return protos;
}

static Onnx__Node **list_nodes(Arena *arena, const Part *part, PartForm form, size_t *count) {
    Onnx__Node **nodes = ARENA_NEW(arena, Onnx__Node *, part->node_count);
    for (; *count < (size_t)part->node_count; ++*count) {
        int position = part->nodes[*count];
        nodes[*count] = arena_copy(arena, part->graph->nodes[position].proto, sizeof(Onnx__Node));
        if (form == PART_WITH_NUMBERED_NODES)
            nodes[*count]->name = arena_printf(arena, "%d", position);
    }
    return nodes;
}

PartFile part_file_make(const Part *part, PartForm form) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GPtrArray) constants = g_ptr_array_new();
    GPtrArray *weights = g_ptr_array_new();
    list_constants(arena, part, constants, weights);

    Onnx__Graph graph = ONNX__GRAPH__INIT;
    graph.name = "part";
    graph.node = list_nodes(arena, part, form, &graph.n_node);
    graph.input = list_values(arena, part->inputs, form, &graph.n_input);
    graph.output = list_values(arena, part->outputs, form, &graph.n_output);
    graph.initializer = (Onnx__Tensor **)constants->pdata;
    graph.n_initializer = constants->len;

    Onnx__Model model = ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.graph = &graph;
    model.opset_import = part->graph->opsets;
    model.n_opset_import = part->graph->opset_count;
    ProtobufCBinaryData bytes = message_pack(arena, &model.base);
    return (PartFile){g_bytes_new(bytes.data, bytes.len), weights};
}

void part_file_clear(PartFile *file) {
    g_clear_pointer(&file->model, g_bytes_unref);
    g_clear_pointer(&file->weights, g_ptr_array_unref);
}

static bool write_weights(const GPtrArray *weights, int descriptor) {
    uint64_t offset = 0;
    for (guint w = 0; w < weights->len; offset += stored_bytes(weights->pdata[w++])) {
        const Onnx__Tensor *tensor = weights->pdata[w];
        if (!file_write_at(descriptor, tensor->raw_data.data, tensor->raw_data.len, offset))
            return false;
    }
    return true;
}

tn_status part_file_write(const PartFile *file, const TemporaryFolder *folder, Error *err) {
    TRY(temporary_write(folder, PART_MODEL_NAME, g_bytes_get_data(file->model, NULL),
                        g_bytes_get_size(file->model), err));
    const char *path = temporary_path(folder, PART_WEIGHTS_NAME);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool is_written = descriptor >= 0 && write_weights(file->weights, descriptor);
    if (descriptor >= 0 && close(descriptor) == 0 && is_written)
        return TN_OK;
    return file_write_error(path, g_strerror(errno), err);
}
