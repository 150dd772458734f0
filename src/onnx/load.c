#include "onnx/load.h"

#include "graph/passes.h"
#include "onnx/import.h"
#include "onnx/load_te.h"

tn_status model_load(const char *path, const Bindings *bindings, Model **model, Error *err) {
    g_autoptr(Graph) graph = graph_new();
    ParsedBindings parsed;
    TRY(bindings_parse(graph->arena, bindings ? bindings : &(Bindings){0}, &parsed, err));
    g_autofree char *lower_case = g_ascii_strdown(path, -1);
    if (g_str_has_suffix(lower_case, ".te"))
        return load_te(path, &parsed, model, err);
    g_auto(OnnxFile) file = {0};
    TRY(onnx_file_open(path, &file, err));
    if (onnx_import(&file, &parsed, graph, err) != TN_OK)
        return error_context(err, "%s", path);
    onnx_file_close(&file);
    if (graph_to_model(graph, model, err) != TN_OK)
        return error_context(err, "%s", path);
    return TN_OK;
}
