#include "graph/task_nodes.h"

#include <string.h>

#define CUT_MARK "..."

static const char *cut_to(Arena *arena, const char *text, size_t max_bytes) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    if (strlen(valid) <= max_bytes)
        return arena_printf(arena, "%s", valid);
    const char *end = g_utf8_find_prev_char(valid, valid + max_bytes - strlen(CUT_MARK) + 1);
    return arena_printf(arena, "%.*s" CUT_MARK, (int)(end - valid), valid);
}

const char *const *task_nodes_of(Arena *arena, const Model *model, size_t max_bytes) {
    g_autofree GString **joined = g_new(GString *, model->task_count);
    for (int t = 0; t < model->task_count; t++)
        joined[t] = g_string_new(NULL);

    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const Call *call = model->graph.calls; call < model->graph.calls + model->graph.call_count; call++)
        if (call->nodes && *call->nodes &&
            g_hash_table_add(seen, g_strdup_printf("%d %s", call->task, call->nodes)))
            g_string_append_printf(joined[call->task], "%s%s", joined[call->task]->len ? "; " : "",
                                   call->nodes);

    const char **nodes = ARENA_NEW(arena, const char *, model->task_count);
    for (int t = 0; t < model->task_count; t++) {
        nodes[t] = cut_to(arena, joined[t]->str, max_bytes);
        g_string_free(joined[t], TRUE);
    }
    return nodes;
}
