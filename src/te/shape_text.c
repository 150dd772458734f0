#include "te/shape_text.h"

#include <glib.h>

static void append_shape(Arena *arena, GString *text, const SymShape *shape) {
    g_string_append(text, shape->rank ? "" : "1");
    for (int d = 0; d < shape->rank; d++)
        g_string_append_printf(text, size_is_fixed(shape->dims[d]) ? "%s%s" : "%s(%s)", d ? "x" : "",
                               size_text(arena, shape->dims[d]));
}

const char *te_output_shape_text(Arena *arena, const TeProgram *program) {
    g_autoptr(GString) text = g_string_new(NULL);
    append_shape(arena, text, &program->tensors[program->count - 1].shape);
    return arena_printf(arena, "%s", text->str);
}

const char *te_shapes_text(Arena *arena, const TeProgram *program) {
    g_autoptr(GString) read = g_string_new(NULL), written = g_string_new(NULL);
    for (const TeTensor *tensor = program->tensors; tensor < program->tensors + program->count; tensor++) {
        if (!te_is_argument(tensor))
            continue;
        GString *text = tensor->is_output ? written : read;
        g_string_append(text, text->len ? ", " : "");
        append_shape(arena, text, &tensor->shape);
    }
    return arena_printf(arena, "%s%s-> %s", read->str, read->len ? " " : "", written->str);
}
