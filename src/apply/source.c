/* Fills the templates of src/runtime. Names from the model pass through text_c_escape, and nothing else of
 * the user's reaches the text but the library's name, which is an identifier. */
#include "apply/source.h"
#include "base/text.h"

#include "apply/notes.h"
#include "base/cpu.h"
#include "plan/planner.h"
#include "runtime/kernel.h"

#include <inttypes.h>
#include <string.h>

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

/* Keeps the sign of a product. Between two spaces, it can neither start nor end a comment. */
static const char *comment_text(Arena *arena, const char *expression) {
    g_autoptr(GString) text = g_string_new(text_c_escape(arena, expression));
    g_string_replace(text, " \\052 ", " * ", 0);
    return arena_printf(arena, "%s", text->str);
}

static void describe_tensors(Arena *arena, GString *out, const Model *model, const char *role,
                             const int buffers[], int count) {
    for (int i = 0; i < count; i++) {
        const Buffer *buffer = &model->graph.buffers[buffers[i]];
        g_string_append_printf(out, "\n *   %s %d: \"%s\", %s%s", role, i, text_c_escape(arena, buffer->name),
                               dtype_info(buffer->type)->name,
                               comment_text(arena, sym_shape_text(arena, &buffer->shape)));
    }
}

static void describe_open_sizes(Arena *arena, GString *out, const OpenSizes *open) {
    for (int s = 0; s < open->symbol_count; s++) {
        const SizeSymbol *symbol = size_as_symbol(open->symbols[s]);
        g_string_append_printf(out, "%s\n *   size %s: %" PRId64, s ? "" : "\n *",
                               comment_text(arena, symbol->name), symbol->min);
        if (symbol->max < SHAPE_MAX_ELEMENTS)
            g_string_append_printf(out, " to %" PRId64, symbol->max);
        else
            g_string_append(out, " or more");
    }
    for (int c = 0; c < open->condition_count; c++)
        g_string_append_printf(out, "\n *   condition: %s %s %s",
                               comment_text(arena, size_text(arena, open->conditions[c].left)),
                               open->conditions[c].is_equality ? "==" : "<=",
                               comment_text(arena, size_text(arena, open->conditions[c].right)));
}

/* Their prototypes; "" if there are none. */
static const char *declare_user_functions(Arena *arena, const Model *model) {
    g_autoptr(GPtrArray) routines = planner_list_routines(&model->graph);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint r = 0; r < routines->len; r++) {
        const Routine *routine = routines->pdata[r];
        if (routine->nodes && g_hash_table_add(seen, (void *)routine->name))
            g_string_append_printf(text, "tuned_user_function %s;\n", routine->name);
    }
    return text->len
               ? arena_printf(arena, "/* The library calls these, and you define them. */\n%s\n", text->str)
               : "";
}

const char *source_header(Arena *arena, const ApplyRequest *request) {
    const Model *model = request->model;
    g_autoptr(GString) summary = g_string_new(NULL);
    for (const ApplyRequest *own = request; own; own = own->fallback)
        g_string_append_printf(summary, "%s *   target: %s\n *   threads: %d", own == request ? "" : "\n",
                               text_c_escape(arena, own->target.name), own->setting.threads);
    for (int v = 0; v < model->graph.variant_count; v++) {
        if (model->graph.variant_count > 1)
            g_string_append_printf(summary, "\n *\n *   variant %d", v);
        describe_tensors(arena, summary, model, "input", call_graph_inputs(&model->graph, v),
                         model->graph.input_count - model->graph.state_count);
        describe_tensors(arena, summary, model, "output", call_graph_outputs(&model->graph, v),
                         model->graph.output_count - model->graph.state_count);
    }
    describe_tensors(arena, summary, model, "state",
                     model->graph.inputs + model->graph.input_count - model->graph.state_count,
                     model->graph.state_count);
    describe_open_sizes(arena, summary, &model->graph.open);
    const char *functions = declare_user_functions(arena, model);
    return fill_template(arena, "library.h.in",
                         (const char *[]){"@NAME@", request->name, "@SUMMARY@", summary->str, "@TENSOR_INFO@",
                                          runtime_file("tensor_info.h"), "@USER_CALL@",
                                          *functions ? runtime_file("user_call.h") : "", "@USER_FUNCTIONS@",
                                          functions, NULL});
}

/* Here and below an array ends with a spare element, since C has no empty ones. */
static void define_tensors(Arena *arena, GString *out, const GPtrArray *buffers) {
    /* One array for all shapes: GCC compares small constant arrays with each other, in quadratic time. */
    g_string_append(out, "static const int64_t SHAPES[] = {");
    for (guint t = 0; t < buffers->len; t++) {
        const SymShape *shape = &((const Buffer *)buffers->pdata[t])->shape;
        for (int d = 0; d < shape->rank; d++)
            g_string_append_printf(out, "%" PRId64 ", ",
                                   size_is_fixed(shape->dims[d]) ? size_value(shape->dims[d]) : -1);
    }

    g_string_append(out, "0};\nstatic const tuned_tensor_info TENSORS[] = {\n");
    for (guint t = 0, start = 0; t < buffers->len; t++) {
        const Buffer *buffer = buffers->pdata[t];
        g_string_append_printf(out, "    {\"%s\", %d, %d, SHAPES + %u, %zu},\n",
                               text_c_escape(arena, buffer->name), dtype_info(buffer->type)->onnx_code,
                               buffer->shape.rank, start,
                               sym_shape_is_fixed(&buffer->shape) ? buffer_bytes(buffer) : 0);
        start += (guint)buffer->shape.rank;
    }
    g_string_append(out, "    {0}};\n");
}

/* They are the same for every target. */
static void define_interface(Arena *arena, GString *out, const Model *model) {
    const CallGraph *graph = &model->graph;
    g_string_append_printf(
        out, "enum { VARIANT_COUNT = %d, INPUT_COUNT = %d, OUTPUT_COUNT = %d, STATE_COUNT = %d };\n",
        graph->variant_count, graph->input_count - graph->state_count,
        graph->output_count - graph->state_count, graph->state_count);

    g_autoptr(GPtrArray) buffers = g_ptr_array_new();
    for (int v = 0; v < graph->variant_count; v++) {
        for (int i = 0; i < graph->input_count; i++)
            g_ptr_array_add(buffers, &graph->buffers[call_graph_inputs(graph, v)[i]]);
        for (int o = 0; o < graph->output_count; o++)
            g_ptr_array_add(buffers, &graph->buffers[call_graph_outputs(graph, v)[o]]);
    }
    define_tensors(arena, out, buffers);
}

/* `part` is "plan" or "weights". */
static const char *data_symbol(Arena *arena, const ApplyRequest *request, const char *part) {
    return arena_printf(arena, "%s_%s_%d", request->name, part, request->position);
}

static const char *routine_symbol(Arena *arena, const GPtrArray *routines, guint r) {
    const Routine *routine = routines->pdata[r];
    return routine->nodes ? arena_printf(arena, "tuned_user_routine_%u", r)
                          : arena_printf(arena, "tuned_routine_%s", routine->name);
}

static void define_routines(Arena *arena, GString *out, const Model *model) {
    g_autoptr(GPtrArray) routines = planner_list_routines(&model->graph);
    for (guint r = 0; r < routines->len; r++) {
        const Routine *routine = routines->pdata[r];
        if (!routine->nodes) {
            g_string_append_printf(out, "#include \"%s.c\"\n", routine->name);
            continue;
        }
        g_string_append_printf(
            out,
            "static int %s(void *const args[], void *tuned_scratch, int tuned_thread, int tuned_threads,\n"
            "              tuned_barrier *tuned_meeting, const int64_t sizes[]) {\n"
            "    const tuned_node tuned_nodes[] = {\n%s    };\n"
            "    int tuned_code = tuned_thread ? 0 : %s(tuned_nodes, sizeof tuned_nodes / sizeof *tuned_nodes);\n"
            "    return tuned_code ? tuned_refusal(\"the function %s returned %%d\", tuned_code) : TUNED_OK;\n}\n",
            routine_symbol(arena, routines, r), routine->nodes, routine->name, routine->name);
    }
}

static void define_target_code(Arena *arena, GString *out, const ApplyRequest *request,
                               size_t hot_weight_bytes) {
    int tasks = request->model->task_count, position = request->position;
    for (int t = 0; t < tasks; t++)
        g_string_append_printf(out, "tuned_kernel %s;\n", kernel_symbol(arena, request, t));
    g_string_append_printf(out, "static tuned_kernel *const KERNELS_%d[] = {\n", position);
    for (int t = 0; t < tasks; t++)
        g_string_append_printf(out, "    %s,\n", kernel_symbol(arena, request, t));
    g_autoptr(GPtrArray) routines = planner_list_routines(&request->model->graph);
    for (guint r = 0; r < routines->len; r++)
        g_string_append_printf(out, "    %s,\n", routine_symbol(arena, routines, r));
    g_string_append(out, "    0};\n");

    const char *plan = data_symbol(arena, request, "plan"), *weights = data_symbol(arena, request, "weights");
    g_string_append_printf(out, "extern const unsigned char %s[], %s[];\n", plan, weights);
    g_string_append_printf(
        out,
        "static const tuned_target_code CODE_%d = {{(const tuned_plan *)%s, KERNELS_%d, %s, TENSORS}, %zu, {{0}, \"%s\"}};\n",
        position, plan, position, weights, hot_weight_bytes, text_c_escape(arena, request->target.name));
}

static const char *feature_test(Arena *arena, const Target *target) {
    g_auto(GStrv) features = g_strsplit(target->features, ",", -1);
    const char *test = "1";
    for (char **feature = features; *feature; feature++)
        test = arena_printf(arena, "%s && %s", test,
                            cpu_feature_test(target_architecture(arena, target), *feature));
    return test;
}

const char *source_library(Arena *arena, const ApplyRequest *request, const ApplyReport *report) {
    g_autoptr(GString) tables = g_string_new(NULL);
    define_routines(arena, tables, request->model);
    define_interface(arena, tables, request->model);
    notes_define(arena, tables, request->model);

    const char *choice = "";
    for (const ApplyRequest *own = request; own; own = own->fallback, report = report->fallback) {
        define_target_code(arena, tables, own, report->hot_weight_bytes);
        choice = arena_printf(arena, "%s%s ? &CODE_%d : ", choice, feature_test(arena, &own->target),
                              own->position);
    }
    return fill_template(arena, "library.c.in",
                         (const char *[]){"@NAME@", request->name, "@ARCHITECTURE@",
                                          target_architecture(arena, &request->target), "@PRECISION@",
                                          request->setting.precision, "@CHOICE@", choice, "@HAS_CONTROLS@",
                                          request->model->graph.control_count ? "1" : "0", "@HAS_STATES@",
                                          request->model->graph.state_count ? "1" : "0", "@TABLES@",
                                          tables->str, NULL});
}

/* Says that the object is fit for indirect branch tracking and shadow stacks, as one without code is. */
static const char CET_NOTE[] = ".section .note.gnu.property,\"a\",%note\n"
                               ".balign 8\n"
                               ".long 4, 16, 5\n" /* two sizes, and NT_GNU_PROPERTY_TYPE_0 */
                               ".asciz \"GNU\"\n"
                               ".long 0xc0000002, 4, 3, 0\n"; /* X86_FEATURE_1_AND, its size, both bits */

static const char *include_file(Arena *arena, const char *section, const char *symbol, const char *path) {
    return arena_printf(arena,
                        ".section %s,\"a\"\n"
                        ".balign %d\n"
                        ".globl %s\n"
                        ".hidden %s\n"
                        "%s:\n"
                        ".incbin \"%s\"\n",
                        section, TUNED_ALIGNMENT_BYTES, symbol, symbol, symbol, text_c_escape(arena, path));
}

/* On x86-64, code reaches data within 2 GiB. The linker puts .lrodata after all else, so that weights of any
 * size do not come between the two. */
const char *source_data(Arena *arena, const ApplyRequest *request, const char *plan_path,
                        const char *weights_path) {
    bool is_x86 = g_str_equal(target_architecture(arena, &request->target), "x86_64");
    return arena_printf(arena, "%s%s.section .note.GNU-stack,\"\",%%progbits\n%s",
                        include_file(arena, ".rodata", data_symbol(arena, request, "plan"), plan_path),
                        include_file(arena, is_x86 ? ".lrodata" : ".rodata",
                                     data_symbol(arena, request, "weights"), weights_path),
                        is_x86 ? CET_NOTE : "");
}
