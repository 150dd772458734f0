#include "onnx/load_te.h"

#include "base/file.h"
#include "graph/builder.h"
#include "onnx/te_sizes.h"
#include "onnx/typical.h"
#include "te/text.h"

#include <string.h>

static tn_status check_bindings(const TeProgram *program, const ParsedBindings *bindings, Error *err) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (int t = 0; t < program->count; t++)
        if (program->tensors[t].kind == TE_INPUT || program->tensors[t].kind == TE_CONST)
            g_ptr_array_add(names, (void *)program->tensors[t].name);
    BindingList constants;
    TRY(bindings_match_constants(program->arena, &bindings->constants, names, &constants, err));
    return bindings_check_names(&constants, "--const", "inputs", names, err);
}

/* Sets `outputs` to the tensors that the caller gets, in order. */
static tn_status choose_outputs(TeProgram *program, char **names, int outputs[], int *count, Error *err) {
    for (int t = 0; t < program->count; t++) {
        program->tensors[t].is_output &= !names;
        if (program->tensors[t].is_output)
            outputs[(*count)++] = t;
        else if (program->tensors[t].kind == TE_STAGE &&
                 !(names && g_strv_contains((const char **)names, program->tensors[t].name)))
            program->tensors[t].pitch = 0;
    }
    for (; names && *names; names++) {
        int t = te_program_find(program, *names);
        if (t < 0 || program->tensors[t].kind != TE_STAGE)
            return error_set(err, "--output names \"%s\", which the file does not compute", *names);
        if (program->tensors[t].is_output)
            return error_set(err, "--output names \"%s\" twice", *names);
        program->tensors[t].is_output = true;
        outputs[(*count)++] = t;
    }
    return TN_OK;
}

/* The caller's tensor has the gaps as further columns. */
static SymShape shape_with_gaps(const TeTensor *tensor) {
    SymShape shape = tensor->shape;
    if (tensor->pitch)
        shape.dims[shape.rank - 1] = size_of(tensor->pitch);
    return shape;
}

static tn_status add_operand(ModelBuilder *builder, TeTensor *tensor, const Binding *binding, int *buffer,
                             Error *err) {
    g_autoptr(GBytes) values = NULL;
    if (binding) {
        Shape shape;
        TRY(bindings_read_constant(binding, tensor->type, tensor->shape.rank, &shape, &values, err));
        SymShape given = sym_shape_of(&shape);
        if (!sym_shape_equal(&given, &tensor->shape)) {
            g_autoptr(Arena) arena = arena_new();
            return error_set(err, "--const %s: %s has shape %s, and the model wants %s", binding->name,
                             binding->text, shape_text(arena, &shape), sym_shape_text(arena, &tensor->shape));
        }
        tensor->kind = TE_CONST;
        tensor->pitch = 0;
        tensor->is_cold = false;
    }
    BufferKind kind = tensor->kind == TE_CONST ? BUFFER_CONSTANT : BUFFER_INPUT;
    *buffer = model_add_buffer(
        builder, (Buffer){kind, tensor->name, tensor->type, .shape = shape_with_gaps(tensor)}, values);
    return TN_OK;
}

static tn_status build(ModelBuilder *builder, TeProgram *program, const char *name,
                       const ParsedBindings *bindings, Error *err) {
    int buffers[TE_MAX_TENSORS] = {0}, outputs[TE_MAX_TENSORS], output_count = 0;
    OpenSizes open;
    TRY(check_bindings(program, bindings, err));
    TRY(te_sizes_bind(&program, bindings, &open, err));
    TRY(choose_outputs(program, bindings->outputs, outputs, &output_count, err));
    for (int t = 0; t < program->count; t++) {
        TeTensor *tensor = &program->tensors[t];
        if (tensor->kind == TE_INPUT || tensor->kind == TE_CONST)
            TRY(add_operand(builder, tensor, bindings_find(&bindings->constants, tensor->name), &buffers[t],
                            err));
    }
    for (int i = 0; i < output_count; i++) {
        const TeTensor *tensor = &program->tensors[outputs[i]];
        Buffer buffer = {BUFFER_OUTPUT, tensor->name, tensor->type, .shape = shape_with_gaps(tensor)};
        buffers[outputs[i]] = model_add_buffer(builder, buffer, NULL);
    }

    model_set_open_sizes(builder, &open);
    model_add_call(builder, program, buffers, name, name, "Expression");
    return TN_OK;
}

bool is_te_path(const char *path) {
    g_autofree char *lower_case = g_ascii_strdown(path, -1);
    return g_str_has_suffix(lower_case, ".te");
}

tn_status load_te(const char *path, const ParsedBindings *bindings, Model **model, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = NULL;
    TeProgram *program = NULL;
    TRY(file_read_text(arena, path, &text, err));
    TRY(te_parse(arena, text, path, &program, err));
    g_autofree char *file_name = g_path_get_basename(path);
    const char *name = arena_printf(arena, "%.*s", (int)(strlen(file_name) - strlen(".te")), file_name);
    ModelBuilder *builder = model_builder_new();
    tn_status status = build(builder, program, name, bindings, err);
    g_autoptr(Model) result = model_builder_finish(builder);
    if (status == TN_OK)
        status = typical_choose(result, NULL, bindings->typical, err);
    if (status != TN_OK) {
        error_prefix(err, "%s", path);
        return status;
    }
    *model = g_steal_pointer(&result);
    return TN_OK;
}
