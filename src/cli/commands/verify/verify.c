/* tuned verify: whether a library computes what its model says. The library tells the shapes and the outputs,
 * so they need not be given again. */
#include "cli/commands/commands.h"
#include "cli/commands/verify/error_bounds.h"
#include "cli/shared/library_shapes.h"
#include "cli/shared/output.h"
#include "graph/open_sizes.h"
#include "onnx/load_te.h"

#include <math.h>
#include <string.h>

static char **shape_bindings(Arena *arena, const NamedTensors *inputs, char **others) {
    char **texts = ARENA_NEW(arena, char *, inputs->count + (int)g_strv_length(others) + 1);
    for (int i = 0; others[i]; i++)
        texts[inputs->count + i] = others[i];
    for (int i = 0; i < inputs->count; i++) {
        const Shape *shape = &inputs->tensors[i].shape;
        char *text = arena_printf(arena, "%s", inputs->names[i]);
        for (int d = 0; d < shape->rank; d++)
            text = arena_printf(arena, "%s%c%" G_GINT64_FORMAT, text, d ? 'x' : '=', shape->dims[d]);
        texts[i] = shape->rank ? text : arena_printf(arena, "%s=scalar", text);
    }
    return texts;
}

/* The library's shape, with the model's own size where that depends on data. */
static const char *describe_library_tensor(Arena *arena, const char *name, const Tensor *tensor,
                                           const Buffer *buffer) {
    SymShape shape = sym_shape_of(&tensor->shape);
    for (int d = 0; buffer && d < MIN(shape.rank, buffer->shape.rank); d++)
        if (size_is_dynamic(buffer->shape.dims[d]) || tensor->shape.dims[d] < 0)
            shape.dims[d] = buffer->shape.dims[d];
    return arena_printf(arena, "\"%s\", %s%s", name, dtype_info(tensor->type)->name,
                        sym_shape_text(arena, &shape));
}

static tn_status check_side(Arena *arena, const char *role, const NamedTensors *side, const Model *model,
                            const int buffers[], int count, Error *err) {
    for (int i = 0; i < MAX(count, side->count); i++) {
        const Buffer *buffer = i < count ? &model->graph.buffers[buffers[i]] : NULL;
        const char *theirs =
            buffer ? arena_printf(arena, "\"%s\", %s%s", buffer->name, dtype_info(buffer->type)->name,
                                  sym_shape_text(arena, &buffer->shape))
                   : "missing";
        const char *ours = i < side->count
                               ? describe_library_tensor(arena, side->names[i], &side->tensors[i], buffer)
                               : "missing";
        if (g_str_equal(ours, theirs))
            continue;
        error_format(err, "the library is not this model's: its %s %d is %s, and the model's is %s", role, i,
                     ours, theirs);
        return error_hint(err, "the model and the --const that apply-best was given");
    }
    return TN_OK;
}

static tn_status fix_sizes(Arena *arena, const NamedTensors *inputs, const Model *open, Model **fixed,
                           Error *err) {
    Shape *shapes = ARENA_NEW(arena, Shape, open->graph.input_count);
    for (int i = 0; i < MIN(inputs->count, open->graph.input_count); i++)
        shapes[i] = inputs->tensors[i].shape;
    int64_t values[TE_MAX_SYMBOLS];
    if (model_sizes_of_inputs(open, shapes, values, err) == TN_OK &&
        model_at(open, values, fixed, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "the library is not this model's");
    return error_hint(err, "the model and the --const that apply-best was given");
}

/* The model is loaded without states, so it has their inputs where its file does. */
static tn_status put_states_last(const LoadedLibrary *library, CallGraph *graph, Error *err) {
    const NamedTensors *inputs = library_inputs(library);
    for (int s = inputs->count - library_state_count(library); s < inputs->count; s++) {
        int i = 0;
        while (i < graph->input_count &&
               !g_str_equal(graph->buffers[graph->inputs[i]].name, inputs->names[s]))
            i++;
        if (i == graph->input_count)
            continue;

        int buffer = graph->inputs[i];
        if (graph->buffers[buffer].type == DTYPE_F32 && dtype_is_half(inputs->tensors[s].type)) {
            error_format(err,
                         "the library rounds state \"%s\" to %s, so it does not compute what the model says",
                         inputs->names[s], dtype_info(inputs->tensors[s].type)->name);
            return error_hint(err, "verify a library that was built without --state-type");
        }
        memmove(&graph->inputs[i], &graph->inputs[i + 1], (size_t)(graph->input_count - i - 1) * sizeof(int));
        graph->inputs[graph->input_count - 1] = buffer;
    }
    return TN_OK;
}

/* An ONNX file is imported with the library's shapes, so that no arithmetic on open sizes is shared with it.
 * A .te file cannot state an empty dimension, so it is loaded as `*open` and then fixed. The options that
 * name nothing in the library go to the model, which refuses those that are misspelt. */
static tn_status load_model(const Invocation *call, Model **open, Model **model, Error *err) {
    const NamedTensors *inputs = library_inputs(call->library), *outputs = library_outputs(call->library);
    const char *path = call->shared.operands[1];
    ShapeRequest request;
    TRY(library_shapes_read(call, &request, err));
    const tuned_inspector *inspector = NULL;
    TRY(library_inspector(call->library, &inspector, err));
    char **shapes = request.unused.shapes;
    Bindings bindings = {.shapes = is_te_path(path) ? shapes : shape_bindings(call->arena, inputs, shapes),
                         .dims = request.unused.dims,
                         .outputs = ARENA_NEW(call->arena, char *, outputs->count + 1),
                         .constants = call->shared.bindings.constants,
                         .definitions = call->shared.bindings.definitions,
                         .rounds_to_int8 = g_str_equal(inspector->precision, "int8"),
                         .last = call->shared.bindings.last};
    if (!is_te_path(path) && inputs->count > 0) {
        bindings.starts = ARENA_NEW(call->arena, char *, inputs->count + 1);
        memcpy((void *)bindings.starts, (const void *)inputs->names, (size_t)inputs->count * sizeof(char *));
    }
    for (int i = 0; i < outputs->count; i++)
        bindings.outputs[i] = (char *)outputs->names[i];
    if (model_load_plain(path, &bindings, model, err) != TN_OK)
        return error_context(err, "with the library's shapes and outputs");
    TRY(put_states_last(call->library, &(*model)->graph, err));
    if ((*model)->graph.open.symbol_count > 0) {
        *open = g_steal_pointer(model);
        TRY(fix_sizes(call->arena, inputs, *open, model, err));
    }

    TRY(check_side(call->arena, "input", inputs, *model, (*model)->graph.inputs, (*model)->graph.input_count,
                   err));
    return check_side(call->arena, "output", outputs, *model, (*model)->graph.outputs,
                      (*model)->graph.output_count, err);
}

static cJSON *finding_json(const Finding *finding) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "tensor", finding->tensor);
    cJSON_AddBoolToObject(object, "agrees", finding->agrees);
    cJSON_AddNumberToObject(object, "error", finding->error);
    if (finding->nodes)
        cJSON_AddStringToObject(object, "nodes", finding->nodes);
    if (finding->detail)
        cJSON_AddStringToObject(object, "detail", finding->detail);
    return object;
}

/* Only the outputs decide, unless the comparison was stepwise. An inner tensor may be further off, as when
 * large terms cancel later. */
static const Finding *first_difference(const Findings *findings) {
    const Finding *first = NULL;
    for (const Finding *finding = findings->items; finding < findings->items + findings->count; finding++) {
        first = first || finding->agrees ? first : finding;
        if ((finding->is_output || findings->is_stepwise) && !finding->agrees)
            return first;
    }
    return NULL;
}

static void report_bounds(const BoundsReport *bounds, const char *prefix, cJSON *variant) {
    const Finding *violation = bounds->violation.tensor ? &bounds->violation : NULL;
    if (variant) {
        cJSON *object = cJSON_AddObjectToObject(variant, "bounds");
        cJSON_AddNumberToObject(object, "draws", bounds->draws);
        cJSON_AddNumberToObject(object, "elements", (double)bounds->elements);
        cJSON_AddItemToObject(object, "violation", violation ? finding_json(violation) : cJSON_CreateNull());
    } else if (violation) {
        output_line("%s%s: OUTSIDE its error bound", prefix, violation->tensor);
    } else {
        output_line("%swithin their own error bounds: %" G_GINT64_FORMAT " elements, on %d draw%s of inputs",
                    prefix, bounds->elements, bounds->draws, bounds->draws == 1 ? "" : "s");
    }
}

/* `bounds` is null if they were not checked. */
static void report(const Invocation *call, const Findings *findings, const BoundsReport *bounds,
                   const Finding *first, cJSON *variants) {
    int variant = library_variant(call->library), inner = 0;
    double worst = 0;
    cJSON *object = variants ? cJSON_CreateObject() : NULL,
          *outputs = cJSON_AddArrayToObject(object, "outputs");
    const char *prefix =
        library_variant_count(call->library) > 1 ? arena_printf(call->arena, "variant %d, ", variant) : "";
    if (!variants && library_open_note(call->library))
        output_line("at %s", library_shapes_text(call));
    for (const Finding *finding = findings->items; finding < findings->items + findings->count; finding++) {
        inner += !finding->is_output;
        if (finding->is_output && variants)
            cJSON_AddItemToArray(outputs, finding_json(finding));
        else if (finding->is_output)
            output_line(
                "%s%s: %s, off by %.2g of its largest value (tolerance %g%s)", prefix, finding->tensor,
                finding->agrees ? "agrees" : "DIFFERS", finding->error, findings->tolerance,
                g_str_equal(findings->precision, "bf16") ? ", bf16 against the model's own precision" : "");
        worst = finding->is_output ? worst : fmax(worst, finding->error);
    }
    if (!variants && findings->is_stepwise)
        output_line("%squantised, so compared kernel by kernel: %d inner tensors, the worst off by %.2g",
                    prefix, inner, worst);
    if (bounds)
        report_bounds(bounds, prefix, object);
    if (!variants)
        return;
    cJSON_AddNumberToObject(object, "variant", variant);
    library_shapes_add_json(call, object);
    cJSON_AddNumberToObject(object, "tolerance", findings->tolerance);
    cJSON_AddStringToObject(object, "precision", findings->precision);
    cJSON_AddNumberToObject(object, "inner_tensors", inner);
    cJSON_AddNumberToObject(object, "inner_error", worst);
    cJSON_AddItemToObject(object, "first_difference", first ? finding_json(first) : cJSON_CreateNull());
    cJSON_AddItemToArray(variants, object);
}

static tn_status verify_variant(const Invocation *call, double tolerance, cJSON *variants, Error *err) {
    g_autoptr(Model) open = NULL;
    g_autoptr(Model) model = NULL;
    Findings findings;
    TRY(load_model(call, &open, &model, err));
    TRY(comparison_run(call->arena, call->library, model, tolerance, &findings, err));
    const Finding *first = first_difference(&findings);

    BoundsReport bounds = {0};
    if (tolerance < 0)
        TRY(error_bounds_check(call->arena, call->library, model, call->is_given, &bounds, err));
    first = first || !bounds.violation.tensor ? first : &bounds.violation;
    report(call, &findings, tolerance < 0 ? &bounds : NULL, first, variants);
    if (!first)
        return TN_OK;
    error_format(err, "the first tensor that differs is \"%s\"%s%.300s: %s", first->tensor,
                 first->nodes ? ", from the kernel of " : "", first->nodes ? first->nodes : "",
                 first->detail);
    return error_hint(
        err, "check that the library was built from this file; if it was, apply-best with --output at that "
             "tensor gives a smaller case");
}

tn_status command_verify(int argc, char **argv, Error *err) {
    g_auto(Invocation) call = {.arena = arena_new(), .is_lenient = true, .state_access = STATES_COPIED};
    g_autofree char *given_tolerance = NULL;
    gboolean as_json = FALSE;
    const GOptionEntry entries[] = {
        INVOCATION_OPTIONS(&call),
        {"tolerance", 0, 0, G_OPTION_ARG_FILENAME, (void *)&given_tolerance,
         "Only compare outputs, to this share of their largest value", "X"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Report as JSON", NULL},
        {0},
    };
    CommandLine command = {
        "tuned verify LIB MODEL",
        "Compares a library with its model, evaluated with no optimisation and no generated\n"
        "code, and holds elements to their own error bounds. Inputs that are not given are made\n"
        "up, mild and then hard; with none given, it checks every variant.\n"
        "Fixed shapes and outputs come from the library; --const and --last must be given again.\n"
        "States count as inputs and outputs. Open sizes\n"
        "come from the given inputs, --shape and --dim, and are otherwise the typical ones.",
        OPTIONS_BINDINGS, entries, "tuned verify model.so model.onnx --input x=sample.npy"};
    double tolerance = 0;
    TRY(invocation_parse(&call, &command, 2, argc, argv, err));
    TRY(comparison_parse_tolerance(given_tolerance, &tolerance, err));
    TRY(invocation_load(&call, err));
    g_autoptr(cJSON) variants = as_json ? cJSON_CreateArray() : NULL;
    tn_status status = verify_variant(&call, tolerance, variants, err);
    for (int v = 1;
         status == TN_OK && !call.inputs && !call.variant && v < library_variant_count(call.library); v++) {
        TRY(invocation_select(&call, v, err));
        status = verify_variant(&call, tolerance, variants, err);
    }
    if (cJSON_GetArraySize(variants))
        output_json(variants);
    return status;
}
