#include "quantize/writer/file_kind.h"

#include "onnx/format/file.h"

static bool is_from_writer(const char *name) {
    return name && g_regex_match_simple("\\Aq\\.\\d+\\z", name, G_REGEX_RAW, 0);
}

/* Each has weights in blocks, or a layer whose input is dequantised, under a name from writer_name. */
static bool is_quantized_by_us(const char *path, GBytes *contents) {
    g_auto(OnnxFile) file = {0};
    bool has_blocks =
        contents_include(contents, "MatMulNBits") || contents_include(contents, "GatherBlockQuantized");
    if (!(has_blocks || contents_include(contents, "DequantizeLinear")) ||
        onnx_file_open(path, &file, &(Error){0}) != TN_OK)
        return false;

    const Onnx__Graph *graph = file.proto->graph;
    for (size_t i = 0; has_blocks && i < graph->n_initializer; i++)
        if (is_from_writer(graph->initializer[i]->name))
            return true;
    for (size_t n = 0; n < graph->n_node; n++) {
        const Onnx__Node *node = graph->node[n];
        if (g_str_equal(node->op_type, "DequantizeLinear") && node->n_output == 1 &&
            is_from_writer(node->output[0]))
            return true;
    }
    return false;
}

const FileKind QUANTIZED_MODEL_FILE = {"a model that `tuned quantize` wrote", is_quantized_by_us};

static bool is_our_data(const char *path, GBytes *contents) {
    (void)path;
    return contents_start_with(contents, QUANTIZED_DATA_START);
}

const FileKind QUANTIZED_DATA_FILE = {"external data that `tuned quantize` wrote", is_our_data};
