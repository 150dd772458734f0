#include "quantize/writer/file_kind.h"

#include "onnx/format/file.h"

/* Each has a layer whose input is dequantised, into a tensor with a name from writer_name. */
static bool is_quantized_by_us(const char *path, GBytes *contents) {
    g_auto(OnnxFile) file = {0};
    if (!contents_include(contents, "DequantizeLinear") || onnx_file_open(path, &file, &(Error){0}) != TN_OK)
        return false;

    const Onnx__Graph *graph = file.proto->graph;
    for (size_t n = 0; n < graph->n_node; n++) {
        const Onnx__Node *node = graph->node[n];
        if (g_str_equal(node->op_type, "DequantizeLinear") && node->n_output == 1 &&
            g_regex_match_simple("\\Aq\\.\\d+\\z", node->output[0], G_REGEX_RAW, 0))
            return true;
    }
    return false;
}

const FileKind QUANTIZED_MODEL_FILE = {"a model that `tuned quantize` wrote", is_quantized_by_us};
