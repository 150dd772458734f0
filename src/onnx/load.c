#include "onnx/load.h"

#include "graph/passes.h"
#include "onnx/import.h"
#include "onnx/load_te.h"

tn_status model_load(const char *path, const Bindings *bindings, Model **model, Error *err) {
    g_autoptr(Graph) graph = graph_new();
    ParsedBindings parsed;
    TRY(bindings_parse(graph->arena, bindings ? bindings : &(Bindings){0}, &parsed, err));
    if (is_te_path(path))
        return load_te(path, &parsed, model, err);
    g_auto(OnnxFile) file = {0};
    TRY(onnx_file_open(path, &file, err));
    tn_status status = onnx_import(&file, &parsed, graph, err);
    if (status != TN_OK) {
        error_prefix(err, "%s", path);
        return status;
    }
    onnx_file_close(&file);
    if (graph_to_model(graph, model, err) != TN_OK)
        return error_context(err, "%s", path);
    return TN_OK;
}
