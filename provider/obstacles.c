#include "provider/obstacles.h"

#include "base/json.h"

#include <string.h>

static tn_status ask(const Programs *programs, const PartFile *file, char **answer, Error *err) {
    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(programs_make_folder(programs, &folder, err));
    TRY(part_file_write(file, folder, err));
    return programs_run(
        programs, (const char *[]){"tuned", "info", "--json", temporary_path(folder, PART_MODEL_NAME), NULL},
        answer, err);
}

/* The key leaves out the large constants. If their values are ever an obstacle, the part still runs, in the
 * host. */
static tn_status recall_or_ask(const Programs *programs, const PartFile *file, cJSON **answer, Error *err) {
    g_autoptr(CacheKey) key = cache_key_new("obstacles");
    g_autoptr(GBytes) entry = NULL;
    if (programs->cache) {
        g_autofree char *tuned = g_build_filename(programs->folder, "tuned", NULL);
        TRY(cache_key_add_file(programs->cache, key, tuned, err));
        cache_key_add(key, g_bytes_get_data(file->model, NULL), g_bytes_get_size(file->model));
        if ((entry = cache_get(programs->cache, key)))
            return json_parse_object(g_bytes_get_data(entry, NULL), answer, err);
    }

    g_autofree char *text = NULL;
    TRY(ask(programs, file, &text, err));
    TRY(json_parse_object(text, answer, err));
    entry = g_bytes_new(text, strlen(text) + 1);
    if (programs->cache)
        cache_put(programs->cache, key, entry);
    return TN_OK;
}

tn_status obstacles_find(Arena *arena, const Programs *programs, const Part *part, Obstacles *obstacles,
                         Error *err) {
    g_auto(PartFile) file = part_file_make(part, PART_WITH_NUMBERED_NODES);
    g_autoptr(cJSON) answer = NULL;
    TRY(recall_or_ask(programs, &file, &answer, err));

    const cJSON *first = cJSON_GetArrayItem(cJSON_GetObjectItemCaseSensitive(answer, "obstacles"), 0);
    const cJSON *blocked = cJSON_GetObjectItemCaseSensitive(answer, "blocked_nodes"), *name;
    int *nodes = ARENA_NEW(arena, int, cJSON_GetArraySize(blocked));
    *obstacles = (Obstacles){.nodes = nodes};
    if (first) {
        TRY(json_string(first, "message", &obstacles->first, err));
        obstacles->first = arena_printf(arena, "%s", obstacles->first);
    }
    cJSON_ArrayForEach(name, blocked) nodes[obstacles->node_count++] =
        (int)g_ascii_strtoll(name->valuestring, NULL, 10);
    return TN_OK;
}
