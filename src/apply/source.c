/* Fills the templates of src/runtime. Names from the model pass through source_escape, and nothing else of
 * the user's reaches the text but the library's name, which is an identifier. */
#include "apply/source.h"

#include "apply/notes.h"
#include "base/cpu.h"

#include <inttypes.h>
#include <string.h>

const char *source_escape(Arena *arena, const char *text) {
    g_autoptr(GString) out = g_string_new(NULL);
    for (; *text; text++) {
        if (g_ascii_isalnum(*text) || strchr(" _-+.,:/=()[]", *text))
            g_string_append_c(out, *text);
        else
            g_string_append_printf(out, "\\%03o", (unsigned char)*text);
    }
    return arena_printf(arena, "%s", out->str);
}

static const char *runtime_file(const char *name) {
    const EmbeddedFile *file = runtime_files;
    while (strcmp(file->name, name) != 0)
        file++;
    return file->text;
}

/* `values` holds pairs of a placeholder and its text, then null. */
static const char *fill_template(Arena *arena, const char *name, const char *const values[]) {
    g_autoptr(GString) text = g_string_new(runtime_file(name));
    for (; *values; values += 2)
        g_string_replace(text, values[0], values[1], 0);
    return arena_printf(arena, "%s", text->str);
}

static void describe_tensors(Arena *arena, GString *out, const Model *model, const char *role,
                             const int buffers[], int count) {
    for (int i = 0; i < count; i++) {
        const Buffer *buffer = &model->graph.buffers[buffers[i]];
        g_string_append_printf(out, "\n *   %s %d: \"%s\", %s%s", role, i, source_escape(arena, buffer->name),
                               dtype_info(buffer->type)->name, shape_text(arena, &buffer->shape));
    }
}

const char *source_header(Arena *arena, const ApplyRequest *request) {
    const Model *model = request->model;
    g_autoptr(GString) summary = g_string_new(NULL);
    for (const ApplyRequest *own = request; own; own = own->fallback)
        g_string_append_printf(summary, "%s *   target: %s\n *   threads: %d", own == request ? "" : "\n",
                               source_escape(arena, own->target.name), own->setting.threads);
    for (int v = 0; v < model->graph.variant_count; v++) {
        if (model->graph.variant_count > 1)
            g_string_append_printf(summary, "\n *\n *   variant %d", v);
        describe_tensors(arena, summary, model, "input", call_graph_inputs(&model->graph, v),
                         model->graph.input_count);
        describe_tensors(arena, summary, model, "output", call_graph_outputs(&model->graph, v),
                         model->graph.output_count);
    }
    return fill_template(arena, "library.h.in",
                         (const char *[]){"@NAME@", request->name, "@SUMMARY@", summary->str, "@TENSOR_INFO@",
                                          runtime_file("tensor_info.h"), NULL});
}

/* Here and below an array ends with a spare element, since C has no empty ones. */
static void define_tensors(Arena *arena, GString *out, const Model *model, const char *array,
                           const int buffers[], int count) {
    /* One array for all shapes: GCC compares small constant arrays with each other, in quadratic time. */
    g_string_append_printf(out, "static const int64_t %s_SHAPES[] = {", array);
    for (int i = 0; i < count; i++)
        for (int d = 0; d < model->graph.buffers[buffers[i]].shape.rank; d++)
            g_string_append_printf(out, "%" PRId64 ", ", model->graph.buffers[buffers[i]].shape.dims[d]);
    g_string_append_printf(out, "0};\nstatic const tuned_tensor_info %s[] = {\n", array);
    for (int i = 0, start = 0; i < count; i++) {
        const Buffer *buffer = &model->graph.buffers[buffers[i]];
        g_string_append_printf(out, "    {\"%s\", %d, %d, %s_SHAPES + %d, %zu},\n",
                               source_escape(arena, buffer->name), dtype_info(buffer->type)->onnx_code,
                               buffer->shape.rank, array, start, shape_bytes(&buffer->shape, buffer->type));
        start += buffer->shape.rank;
    }
    g_string_append(out, "    {0}};\n");
}

static void define_calls(Arena *arena, GString *out, const ApplyRequest *request, const Layout *layout) {
    const Model *model = request->model;
    for (int t = 0; t < model->task_count; t++)
        g_string_append_printf(out, "tuned_kernel %s;\n", kernel_symbol(arena, request, t));
    g_string_append_printf(out, "static const tuned_call CALLS_%d[] = {\n", request->position);
    for (int c = 0; c < model->graph.call_count; c++) {
        const tuned_call *call = &layout->calls[c];
        g_string_append_printf(out, "    {%s, %zu, %zu, %zu, %zu},\n",
                               kernel_symbol(arena, request, model->graph.calls[c].task), call->first_place,
                               call->scratch_offset, call->shared_scratch_bytes, call->thread_scratch_bytes);
    }
    g_string_append_printf(out, "    {0}};\nstatic const tuned_place PLACES_%d[] = {\n", request->position);
    for (size_t p = 0; p < layout->place_count; p++)
        g_string_append_printf(out, "    {%d, %zu},\n", layout->places[p].region, layout->places[p].position);
    g_string_append(out, "    {0}};\n");
}

static void define_variants(Arena *arena, GString *out, const Model *model) {
    define_tensors(arena, out, model, "INPUTS", model->graph.inputs,
                   model->graph.variant_count * model->graph.input_count);
    define_tensors(arena, out, model, "OUTPUTS", model->graph.outputs,
                   model->graph.variant_count * model->graph.output_count);
    g_string_append(out, "static const tuned_variant VARIANTS[] = {\n");
    for (int v = 0; v < model->graph.variant_count; v++)
        g_string_append_printf(out, "    {%d, %d, INPUTS + %d, OUTPUTS + %d},\n", model->graph.first_calls[v],
                               model->graph.first_calls[v + 1] - model->graph.first_calls[v],
                               v * model->graph.input_count, v * model->graph.output_count);
    g_string_append(out, "};\n");
}

static const char *weights_symbol(Arena *arena, const ApplyRequest *request) {
    return arena_printf(arena, "%s_weights_%d", request->name, request->position);
}

static void define_plan(Arena *arena, GString *out, const ApplyRequest *request, const Layout *layout) {
    const Model *model = request->model;
    int position = request->position;
    define_calls(arena, out, request, layout);
    g_string_append_printf(out, "extern const unsigned char %s[];\n", weights_symbol(arena, request));
    g_string_append_printf(
        out,
        "static const tuned_plan PLAN_%d = {\n"
        "    .threads = %d, .input_count = %d, .output_count = %d, .call_count = %d,\n"
        "    .variant_count = %d, .variants = VARIANTS, .calls = CALLS_%d, .places = PLACES_%d, .place_count = %zu,\n"
        "    .weights = %s, .memory_bytes = %zu, .hot_weight_bytes = %zu, .target = \"%s\"};\n",
        position, request->setting.threads, model->graph.input_count, model->graph.output_count,
        model->graph.call_count, model->graph.variant_count, position, position, layout->place_count,
        weights_symbol(arena, request), layout->memory_bytes, layout->hot_weight_bytes,
        source_escape(arena, request->target.name));
}

static const char *feature_test(Arena *arena, const Target *target) {
    g_auto(GStrv) features = g_strsplit(target->features, ",", -1);
    const char *test = "1";
    for (char **feature = features; *feature; feature++)
        test = arena_printf(arena, "%s && %s", test,
                            cpu_feature_test(target_architecture(arena, target), *feature));
    return test;
}

const char *source_library(Arena *arena, const ApplyRequest *request, const Layout layouts[]) {
    g_autoptr(GString) plans = g_string_new(NULL);
    const char *choice = "";
    define_variants(arena, plans, request->model);
    notes_define(arena, plans, request->model);
    for (const ApplyRequest *own = request; own; own = own->fallback) {
        define_plan(arena, plans, own, &layouts[own->position]);
        choice = arena_printf(arena, "%s%s ? &PLAN_%d : ", choice, feature_test(arena, &own->target),
                              own->position);
    }
    return fill_template(arena, "library.c.in",
                         (const char *[]){"@NAME@", request->name, "@ARCHITECTURE@",
                                          target_architecture(arena, &request->target), "@PRECISION@",
                                          request->setting.precision, "@CHOICE@", choice, "@PLANS@",
                                          plans->str, NULL});
}

/* Says that the object is fit for indirect branch tracking and shadow stacks, as one without code is. */
static const char CET_NOTE[] = ".section .note.gnu.property,\"a\",%note\n"
                               ".balign 8\n"
                               ".long 4, 16, 5\n" /* two sizes, and NT_GNU_PROPERTY_TYPE_0 */
                               ".asciz \"GNU\"\n"
                               ".long 0xc0000002, 4, 3, 0\n"; /* X86_FEATURE_1_AND, its size, both bits */

/* On x86-64, code reaches data within 2 GiB. The linker puts .lrodata after all else, so that weights of any
 * size do not come between the two. */
const char *source_weights(Arena *arena, const ApplyRequest *request, const char *path) {
    const char *symbol = weights_symbol(arena, request);
    bool is_x86 = g_str_equal(target_architecture(arena, &request->target), "x86_64");
    return arena_printf(arena,
                        ".section %s,\"a\"\n"
                        ".balign %d\n"
                        ".globl %s\n"
                        ".hidden %s\n"
                        "%s:\n"
                        ".incbin \"%s\"\n"
                        ".section .note.GNU-stack,\"\",%%progbits\n"
                        "%s",
                        is_x86 ? ".lrodata" : ".rodata", TUNED_ALIGNMENT_BYTES, symbol, symbol, symbol,
                        source_escape(arena, path), is_x86 ? CET_NOTE : "");
}
