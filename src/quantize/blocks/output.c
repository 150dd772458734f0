#include "quantize/blocks/output.h"

#include "base/file.h"
#include "base/integer.h"
#include "quantize/blocks/source.h"
#include "quantize/writer/file_kind.h"

#include <errno.h>
#include <unistd.h>

enum {
    LOCATION_EXTERNAL = 1,
    DATA_ALIGNMENT = 4096,     /* ONNX asks for it, so that a tensor can be mapped */
    MIN_EXTERNAL_BYTES = 1024, /* shape inference reads small tensors, and only from the model's own file */
    /* Protobuf's limit, less room for the lengths of inner graphs. */
    MAX_MODEL_BYTES = G_MAXINT32 - (1 << 20),
};

/* In the temporary folder. The data has the name that it will keep, which ends in .data. */
#define DRAFT_NAME "new.onnx"
#define OLD_MODEL_NAME "old.onnx"
#define OLD_DATA_NAME "old.weights"

void loose_model_clear(LooseModel *model) {
    g_clear_pointer(&model->tensors, g_array_unref);
    g_clear_pointer(&model->graphs, g_array_unref);
}

static const char *data_name(const ModelOutput *output) {
    const char *slash = strrchr(output->data_path, '/');
    return slash ? slash + 1 : output->data_path;
}

/* Not even --force replaces the source's data, which other models may share. */
static tn_status check_path(const ModelOutput *output, const char *path, const FileKind *kind, Error *err) {
    g_autoptr(GTree) inputs = external_new_list();
    external_list(output->source->external, inputs);
    for (GTreeNode *input = g_tree_node_first(inputs); input; input = g_tree_node_next(input)) {
        if (!file_is_same(path, g_tree_node_value(input)))
            continue;
        error_format(err, "%s: writing it would destroy the weights of %s", path, output->request->model);
        return error_hint(err, "another name for OUT.onnx");
    }
    return destination_check(path, kind, "OUT.onnx", &output->request->overwriting, err);
}

static tn_status check_paths(const ModelOutput *output, bool has_data, Error *err) {
    TRY(check_path(output, output->request->output, &QUANTIZED_MODEL_FILE, err));
    return has_data ? check_path(output, output->data_path, &QUANTIZED_DATA_FILE, err) : TN_OK;
}

static tn_status write_error(const ModelOutput *output, Error *err) {
    return file_write_error(output->request->output, g_strerror(errno), err);
}

tn_status output_open(Arena *arena, const QuantizeRequest *request, const OnnxFile *source,
                      ModelOutput *output, Error *err) {
    *output =
        (ModelOutput){arena, request, source, .data_path = arena_printf(arena, "%s.data", request->output)};
    bool is_large = source->bytes + external_bytes(source->external) > MAX_MODEL_BYTES;
    TRY(check_paths(output, is_large || request->config->blocks.has_external_data, err));

    TRY(temporary_new_beside(request->output, &output->folder, err));
    if (!(output->data = fopen(temporary_path(output->folder, data_name(output)), "wbe")))
        return write_error(output, err);
    return output_append(output, QUANTIZED_DATA_START, strlen(QUANTIZED_DATA_START), &(size_t){0}, err);
}

void output_clear(ModelOutput *output) {
    if (output->data)
        (void)fclose(output->data);
    g_clear_pointer(&output->mapped, g_bytes_unref);
    g_clear_pointer(&output->folder, temporary_free);
}

tn_status output_append(ModelOutput *output, const void *values, size_t bytes, size_t *offset, Error *err) {
    *offset = (size_t)round_up((int64_t)output->data_bytes, DATA_ALIGNMENT);
    output->data_bytes = *offset + bytes;
    bool is_written = fseeko(output->data, (off_t)*offset, SEEK_SET) == 0 &&
                      fwrite(values, 1, bytes, output->data) == bytes && fflush(output->data) == 0;
    return is_written ? TN_OK : write_error(output, err);
}

tn_status output_map(ModelOutput *output, uint8_t **start, Error *err) {
    TRY(file_map(temporary_path(output->folder, data_name(output)), &output->mapped, err));
    *start = (uint8_t *)g_bytes_get_data(output->mapped, NULL);
    return TN_OK;
}

/* Beyond the mapped data if the values lie elsewhere. */
static size_t offset_of(const ModelOutput *output, const uint8_t *values) {
    return (uintptr_t)values - (uintptr_t)g_bytes_get_data(output->mapped, NULL);
}

static Onnx__Entry *new_entry(Arena *arena, char *key, const char *value) {
    Onnx__Entry entry = ONNX__ENTRY__INIT;
    entry.key = key;
    entry.value = (char *)value;
    return arena_copy(arena, &entry, sizeof entry);
}

static tn_status move_outside(ModelOutput *output, const LooseTensor *loose, Error *err) {
    Onnx__Tensor *tensor = loose->message;
    size_t offset = offset_of(output, tensor->raw_data.data);
    if (offset >= g_bytes_get_size(output->mapped))
        TRY(output_append(output, tensor->raw_data.data, tensor->raw_data.len, &offset, err));
    if (loose->is_mapped)
        mapped_values_release(tensor->raw_data);

    Arena *arena = output->arena;
    Onnx__Entry *entries[] = {new_entry(arena, "location", data_name(output)),
                              new_entry(arena, "offset", arena_printf(arena, "%zu", offset)),
                              new_entry(arena, "length", arena_printf(arena, "%zu", tensor->raw_data.len))};
    tensor->external_data = (Onnx__Entry **)arena_copy(arena, (void *)entries, sizeof entries);
    tensor->n_external_data = G_N_ELEMENTS(entries);
    tensor->has_data_location = true;
    tensor->data_location = LOCATION_EXTERNAL;
    tensor->has_raw_data = false;
    return TN_OK;
}

static size_t count_bytes(const LooseModel *model) {
    size_t bytes = onnx__model__get_packed_size(&model->proto);
    for (guint g = 0; g < model->graphs->len; g++)
        bytes += onnx__graph__get_packed_size(g_array_index(model->graphs, LooseGraph, g).graph);
    return bytes;
}

static tn_status place_tensors(ModelOutput *output, LooseModel *model, Error *err) {
    output->has_external_data =
        output->request->config->blocks.has_external_data || count_bytes(model) > MAX_MODEL_BYTES;
    if (!output->has_external_data)
        return TN_OK;

    for (guint t = 0; t < model->tensors->len; t++) {
        const LooseTensor *tensor = &g_array_index(model->tensors, LooseTensor, t);
        if (tensor->message->raw_data.len >= MIN_EXTERNAL_BYTES)
            TRY(move_outside(output, tensor, err));
    }
    if (count_bytes(model) > MAX_MODEL_BYTES)
        return error_set(err, "even without its weights, the model would be above ONNX's limit of 2 GiB");
    output->bytes = output->data_bytes;
    return fsync(fileno(output->data)) == 0 ? TN_OK : write_error(output, err);
}

typedef struct {
    ProtobufCBuffer base;
    const ModelOutput *output;
    FILE *file;
} FileBuffer;

static void append_to_file(ProtobufCBuffer *base, size_t bytes, const uint8_t *data) {
    const FileBuffer *buffer = (FileBuffer *)base;
    if (bytes == 0 || ferror(buffer->file))
        return;
    (void)fwrite(data, 1, bytes, buffer->file);
    if (offset_of(buffer->output, data) < g_bytes_get_size(buffer->output->mapped))
        mapped_values_release((ProtobufCBinaryData){bytes, (uint8_t *)data});
}

tn_status output_write(ModelOutput *output, LooseModel *model, Error *err) {
    TRY(place_tensors(output, model, err));
    for (guint g = 0; g < model->graphs->len; g++) {
        const LooseGraph *inner = &g_array_index(model->graphs, LooseGraph, g);
        uint8_t *bytes = arena_alloc(output->arena, onnx__graph__get_packed_size(inner->graph) + 1, 1);
        inner->holder->g = (ProtobufCBinaryData){onnx__graph__pack(inner->graph, bytes), bytes};
    }

    output->draft_path = temporary_path(output->folder, DRAFT_NAME);
    FileBuffer buffer = {{append_to_file}, output, fopen(output->draft_path, "wbe")};
    if (!buffer.file)
        return write_error(output, err);
    output->bytes += onnx__model__pack_to_buffer(&model->proto, &buffer.base);
    bool is_written = !ferror(buffer.file) && fflush(buffer.file) == 0 && fsync(fileno(buffer.file)) == 0;
    tn_status status = is_written ? TN_OK : write_error(output, err);
    (void)fclose(buffer.file);
    return status;
}

static tn_status set_aside(const ModelOutput *output, const char *path, const char *name, Error *err) {
    if (rename(path, temporary_path(output->folder, name)) == 0 || errno == ENOENT)
        return TN_OK;
    return file_write_error(path, g_strerror(errno), err);
}

/* The old model goes first and the new one comes last, so that no model is ever beside another's data. */
static tn_status deliver_both(const ModelOutput *output, Error *err) {
    TRY(set_aside(output, output->request->output, OLD_MODEL_NAME, err));
    TRY(set_aside(output, output->data_path, OLD_DATA_NAME, err));
    TRY(temporary_deliver(output->folder, data_name(output), output->data_path, err));
    if (temporary_deliver(output->folder, DRAFT_NAME, output->request->output, err) == TN_OK)
        return TN_OK;
    (void)unlink(output->data_path);
    return TN_FAILED;
}

tn_status output_deliver(ModelOutput *output, Error *err) {
    TRY(check_paths(output, output->has_external_data, err)); /* a file may have appeared meanwhile */
    if (!output->has_external_data)
        return temporary_deliver(output->folder, DRAFT_NAME, output->request->output, err);
    if (deliver_both(output, err) == TN_OK)
        return TN_OK;

    (void)rename(temporary_path(output->folder, OLD_DATA_NAME), output->data_path);
    (void)rename(temporary_path(output->folder, OLD_MODEL_NAME), output->request->output);
    return TN_FAILED;
}
