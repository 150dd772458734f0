#include "onnx/format/file.h"

#include "base/file.h"
#include "base/integer.h"
#include "onnx/format/foreign.h"
#include "tensor/bit_fields.h"
#include "tensor/proto.h"

#include <limits.h>
#include <string.h>

/* Writers put the IR version first, and this is its tag. */
static const char FIRST_BYTE = 0x08;

/* Protocol buffers end here, so every writer puts a larger model's weights in other files. */
static const size_t MAX_FILE_BYTES = G_MAXINT32;

static bool starts_with(const char *data, size_t size, const char *prefix) {
    return size >= strlen(prefix) && memcmp(data, prefix, strlen(prefix)) == 0;
}

static tn_status refuse_contents(const char *path, const char *data, size_t size, Error *err) {
    if (size == 0) {
        error_format(err, "%s: the file is empty", path);
        return error_hint(err, "export or download the model again");
    }
    const ForeignFormat *foreign = foreign_format_of(data, size);
    if (foreign) {
        error_format(err, "%s: not an ONNX model, but %s", path, foreign->what);
        return error_hint(err, "convert it with the recipe \"%s\" in docs/exporting.md", foreign->recipe);
    }
    if (size > MAX_FILE_BYTES) {
        error_format(err, "%s: the file is larger than ONNX's limit of 2 GiB", path);
        return error_hint(err, "name the .onnx file and not its weights, or save it with external data");
    }
    if (data[0] == FIRST_BYTE) {
        error_format(err, "%s: not a whole ONNX model: the file is truncated or damaged", path);
        return error_hint(
            err, "copy or download it again, and compare its size (%zu bytes) with the original's", size);
    }
    error_format(err, "%s: not an ONNX model", path);
    if (starts_with(data, size, "version https://git-lfs"))
        return error_hint(err, "this is a Git LFS pointer; fetch the model with `git lfs pull`");
    return error_hint(err,
                      "export the model as ONNX; a file of tensor expressions needs a name ending in .te");
}

bool onnx_domain_is_standard(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

int onnx_standard_opset(Onnx__Opset *const imports[], size_t count, int otherwise) {
    for (size_t i = count; i-- > 0;)
        if (onnx_domain_is_standard(imports[i]->domain))
            return (int)CLAMP(imports[i]->version, 0, G_MAXINT);
    return otherwise;
}

char **onnx_output_names(Arena *arena, const Onnx__Graph *proto) {
    char **names = ARENA_NEW(arena, char *, proto->n_output + 1);
    for (size_t i = 0; i < proto->n_output; i++)
        names[i] = proto->output[i]->name;
    return names;
}

tn_status onnx_file_open(const char *path, OnnxFile *file, Error *err) {
    g_autoptr(GBytes) bytes = NULL;
    TRY(file_map(path, &bytes, err));
    const void *data = g_bytes_get_data(bytes, &file->bytes);
    bool may_be_onnx = file->bytes > 0 && file->bytes <= MAX_FILE_BYTES;
    Onnx__Model *proto = file->proto = may_be_onnx ? onnx__model__unpack(NULL, file->bytes, data) : NULL;
    if (!proto || !proto->graph || proto->n_opset_import == 0)
        return refuse_contents(path, data, file->bytes, err);
    file->opset = onnx_standard_opset(proto->opset_import, proto->n_opset_import, 0);
    file->external = external_new(path);
    file->values = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    file->branches = branches_new();
    return TN_OK;
}

void onnx_file_close(OnnxFile *file) {
    if (file->proto)
        onnx__model__free_unpacked(file->proto, NULL);
    g_clear_pointer(&file->external, external_free);
    g_clear_pointer(&file->values, g_hash_table_unref);
    g_clear_pointer(&file->branches, branches_free);
    *file = (OnnxFile){0};
}

static tn_status read_values(const OnnxFile *file, Onnx__Tensor *tensor, DType type, const Shape *shape,
                             GBytes **data, Error *err) {
    if (!tensor_proto_is_external(tensor))
        return tensor_proto_take_data(tensor, type, shape, data, err);
    return external_read(file->external, tensor, shape_bytes(shape, type), (size_t)dtype_info(type)->bytes,
                         data, err);
}

static GBytes *unpacked(GBytes *packed, FieldType type, int64_t count) {
    uint8_t *bytes = g_malloc((size_t)count);
    fields_unpack(g_bytes_get_data(packed, NULL), type, count, bytes);
    return g_bytes_new_take(bytes, (size_t)count);
}

tn_status onnx_file_constant(const OnnxFile *file, Onnx__Tensor *tensor, Graph *graph, Node **node,
                             Error *err) {
    DType type;
    Shape shape;
    FieldType field = {0};
    Onnx__Tensor described = *tensor;
    if (field_type_from_onnx(tensor->data_type, &field))
        described.data_type = dtype_info(field.is_signed ? DTYPE_I8 : DTYPE_U8)->onnx_code;
    TRY(tensor_proto_describe(&described, &type, &shape, err));

    GBytes *data = g_hash_table_lookup(file->values, tensor);
    if (!data) {
        size_t opened = external_bytes(file->external);
        Shape stored =
            field.bits ? (Shape){1, {ceil_div(shape_elements(&shape) * field.bits, CHAR_BIT)}} : shape;
        TRY(read_values(file, tensor, type, &stored, &data, err));
        graph->source_bytes += external_bytes(file->external) - opened;
        g_hash_table_insert(file->values, tensor, data);
    }

    SymShape fixed = sym_shape_of(&shape);
    *node = graph_constant(graph, type, &fixed,
                           field.bits ? unpacked(data, field, shape_elements(&shape)) : g_bytes_ref(data));
    (*node)->bits = field.bits;
    return TN_OK;
}

size_t onnx_file_weight_bytes(const OnnxFile *file) {
    size_t bytes = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, file->values);
    for (void *data = NULL; g_hash_table_iter_next(&each, NULL, &data);)
        bytes += g_bytes_get_size(data);
    return bytes;
}

char *onnx_operator_name(const char *domain, const char *op_type) {
    return onnx_domain_is_standard(domain) ? g_strdup(op_type) : g_strconcat(domain, ".", op_type, NULL);
}

const Onnx__TensorType *onnx_noted_type(const Onnx__Graph *proto, const char *name) {
    Onnx__Value *const *lists[] = {proto->value_info, proto->input, proto->output};
    const size_t counts[] = {proto->n_value_info, proto->n_input, proto->n_output};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (size_t i = 0; i < counts[list]; i++) {
            const Onnx__Value *value = lists[list][i];
            if (g_str_equal(value->name, name) && value->type && value->type->tensor_type &&
                value->type->tensor_type->shape)
                return value->type->tensor_type;
        }
    }
    return NULL;
}
