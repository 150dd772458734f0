/* Names from the model pass through text_c_escape, and nothing else of the user's reaches the text but
 * identifiers. */
#include "apply/header.h"

#include "apply/runtime_object.h"
#include "base/text.h"
#include "plan/planner.h"

#include <inttypes.h>
#include <string.h>

/* `values` holds pairs of a placeholder and its text, then null. */
static const char *fill_template(Arena *arena, const char *name, const char *const values[]) {
    g_autoptr(GString) text = g_string_new(runtime_file(name)->text);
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

const char *header_user_functions(Arena *arena, const Model *model) {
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

const char *header_path(Arena *arena, const char *library_path) {
    return arena_printf(arena, "%.*s.h", (int)(strrchr(library_path, '.') - library_path), library_path);
}

const char *header_text(Arena *arena, const ApplyRequest *request) {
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
    const char *functions = header_user_functions(arena, model);
    return fill_template(arena, "library.h.in",
                         (const char *[]){"@NAME@", request->name, "@SUMMARY@", summary->str, "@TENSOR_INFO@",
                                          runtime_file("tensor_info.h")->text, "@USER_CALL@",
                                          *functions ? runtime_file("user_call.h")->text : "",
                                          "@USER_FUNCTIONS@", functions, NULL});
}
