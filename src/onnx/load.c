#include "onnx/load.h"

#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "graph/print.h"
#include "onnx/import.h"
#include "onnx/load_te.h"
#include "onnx/start.h"
#include "onnx/typical.h"
#include "onnx/variants.h"

typedef tn_status Extractor(Graph *graph, Model **model, Error *err);

typedef struct {
    Arena *arena;
    const char *path;
    FusionPatterns patterns;
    bool is_bf16, rounds_to_int8;
    ParsedBindings *variants;
    int variant_count;
    OnnxFile file;    /* reopened for each import, which takes its weights */
    OnnxFile started; /* a view of it */
    ParsedBindings given;
    GTree *weight_files; /* as external_list fills it */
    int scope_count;     /* of the variants so far, whose dynamic sizes must all differ */
} Source;

static void source_clear(Source *source) {
    onnx_file_close(&source->file);
    g_clear_pointer(&source->weight_files, g_tree_unref);
    arena_free(source->arena);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Source, source_clear)

/* Sets `shared` to the bindings that still apply. */
static tn_status open_file(Source *source, ParsedBindings *shared, Error *err) {
    *shared = source->given;
    TRY(onnx_file_open(source->path, &source->file, err));
    return start_file(source->arena, &source->file, shared, &source->started, err) == TN_OK
               ? TN_OK
               : error_context(err, "%s", source->path);
}

static tn_status source_open(Source *source, const Bindings *bindings, Error *err) {
    ParsedBindings shared;
    TRY(bindings_parse(source->arena, bindings, &source->given, err));
    source->is_bf16 = bindings->is_bf16;
    source->rounds_to_int8 = bindings->rounds_to_int8;
    source->weight_files = external_new_list();
    TRY(patterns_load(source->arena, bindings->patterns, &source->patterns, err));
    TRY(open_file(source, &shared, err));
    return variants_list(source->arena, &source->started, &shared, bindings->variants, &source->variants,
                         &source->variant_count, err);
}

static tn_status blame(const Source *source, int variant, tn_status status, Error *err) {
    if (status != TN_OK && source->variant_count > 1)
        error_prefix(err, "variant %d", variant);
    if (status != TN_OK)
        error_prefix(err, "%s", source->path);
    return status;
}

static tn_status import_variant(Source *source, int variant, Graph *graph, Error *err) {
    if (!source->file.proto)
        TRY(open_file(source, &(ParsedBindings){0}, err));
    graph->patterns = source->patterns;
    graph->is_bf16 = source->is_bf16;
    graph->rounds_to_int8 = source->rounds_to_int8;
    graph->scope_count = source->scope_count;
    graph->sizes.scope = graph_new_scope(graph);
    tn_status status = onnx_import(&source->started, &source->variants[variant], graph, err);
    source->scope_count = graph->scope_count;
    external_list(source->file.external, source->weight_files);
    onnx_file_close(&source->file);
    if (status == TN_OK && graph->rounds_to_int8 && !graph->has_block_products) {
        error_format(err, "--precision int8 is for products with weights in blocks, and it has none");
        status = error_hint(err, "leave it out, or quantise the model first with `tuned quantize`");
    }
    return blame(source, variant, status, err);
}

static tn_status load_variant(Source *source, int variant, Extractor *extract, Model **model, Error *err) {
    g_autoptr(Graph) graph = graph_new();
    TRY(import_variant(source, variant, graph, err));
    g_autoptr(Model) result = NULL;
    TRY(blame(source, variant, extract(graph, &result, err), err));
    char **typical = source->variant_count == 1 ? source->variants->typical : NULL;
    TRY(blame(source, variant, typical_choose(result, &graph->sizes, typical, err), err));
    *model = g_steal_pointer(&result);
    return TN_OK;
}

static tn_status join_variants(Source *source, Extractor *extract, ModelBuilder *builder, Error *err) {
    for (int v = 0; v < source->variant_count; v++) {
        g_autoptr(Model) variant = NULL;
        TRY(load_variant(source, v, extract, &variant, err));
        TRY(blame(source, v, model_add_variant(builder, variant, err), err));
    }
    return TN_OK;
}

static tn_status load_expressions(const char *path, const Bindings *bindings, Model **model, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    ParsedBindings parsed;
    if (bindings->variants && bindings->variants[0]) {
        error_format(err, "%s: --variant does not apply to a .te file", path);
        return error_hint(err, "name its sizes in the file, and leave them open");
    }
    if (bindings->starts || bindings->definitions || bindings->calls) {
        error_format(err, "%s: a .te file has no nodes, so --input, --define and --call do not apply", path);
        return error_hint(err, "leave them out");
    }
    if (bindings->states || bindings->last) {
        error_format(err, "%s: --state and --last do not apply to a .te file", path);
        return error_hint(err, "leave them out");
    }
    if (bindings->is_bf16 || bindings->rounds_to_int8) {
        error_format(err, "%s: a .te file states its own types, so --precision does not apply", path);
        return error_hint(err, "%s",
                          bindings->is_bf16
                              ? "declare the operands as bf16, and sum f32(a[...]) * f32(b[...])"
                              : "declare the operands as i8, and sum i32(a[...]) * i32(b[...])");
    }
    TRY(bindings_parse(arena, bindings, &parsed, err));
    return load_te(path, &parsed, model, err);
}

static tn_status load_variants(Source *source, Extractor *extract, Model **model, Error *err) {
    if (source->variant_count == 1)
        return load_variant(source, 0, extract, model, err);
    ModelBuilder *builder = model_builder_new();
    tn_status status = join_variants(source, extract, builder, err);
    g_autoptr(Model) joined = model_builder_finish(builder);
    typical_guess_dynamic(joined);
    if (status == TN_OK && source->variants->typical)
        status = typical_share_variants(joined, source->variants, source->variants->typical, err);
    if (status == TN_OK)
        *model = g_steal_pointer(&joined);
    return status;
}

static gboolean add_weight_file(void *location, void *path, void *context) {
    Model *model = context;
    model->weight_files[model->weight_file_count++] = (WeightFile){
        arena_printf(model->arena, "%s", (char *)location), arena_printf(model->arena, "%s", (char *)path)};
    return false;
}

static tn_status load(const char *path, const Bindings *bindings, Extractor *extract, Model **model,
                      Error *err) {
    if (is_te_path(path))
        return load_expressions(path, bindings, model, err);
    g_auto(Source) source = {.arena = arena_new(), .path = path};
    TRY(source_open(&source, bindings, err));
    TRY(load_variants(&source, extract, model, err));
    (*model)->weight_files = ARENA_NEW((*model)->arena, WeightFile, g_tree_nnodes(source.weight_files));
    g_tree_foreach(source.weight_files, add_weight_file, *model);
    return TN_OK;
}

tn_status model_load(const char *path, const Bindings *bindings, Model **model, Error *err) {
    return load(path, bindings ? bindings : &(Bindings){0}, graph_to_model, model, err);
}

tn_status model_load_plain(const char *path, const Bindings *bindings, Model **model, Error *err) {
    return load(path, bindings, graph_to_plain_model, model, err);
}

tn_status model_print_graph(const char *path, const Bindings *bindings, const char *pass, char **text,
                            Error *err) {
    if (is_te_path(path)) {
        error_format(err, "%s: a .te file is one task, and has no graph", path);
        return error_hint(err, "--show 0");
    }
    g_auto(Source) source = {.arena = arena_new(), .path = path};
    g_autoptr(Graph) graph = graph_new();
    TRY(source_open(&source, bindings, err));
    TRY(import_variant(&source, 0, graph, err));
    TRY(graph_run_through(graph, pass, err));
    *text = graph_print(graph);
    return TN_OK;
}
