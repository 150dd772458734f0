#include "tuner/search/options.h"

#include "base/embedded.h"

#include <stdbool.h>

extern const EmbeddedFile search_presets[];

/* In the order of SearchPart's bits. */
static const char *const PARTS[] = {"evolution", "learning",  "pretraining", "transfer",      "descent",
                                    "scheduler", "selection", "restarts",    "fast_products", NULL};

cJSON *search_options_to_json(const SearchOptions *options) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "batch", options->batch);
    cJSON_AddNumberToObject(object, "population", options->population);
    cJSON_AddNumberToObject(object, "generations", options->generations);
    cJSON_AddNumberToObject(object, "explore_percent", options->explore_percent);
    cJSON *without = options->without ? cJSON_AddArrayToObject(object, "without") : NULL;
    for (int part = 0; PARTS[part]; part++)
        if (options->without >> part & 1)
            cJSON_AddItemToArray(without, cJSON_CreateString(PARTS[part]));
    return object;
}

static tn_status read_parts(const cJSON *list, unsigned *parts, Error *err) {
    bool is_sound = !list || cJSON_IsArray(list);
    const cJSON *item = NULL;
    *parts = 0;
    cJSON_ArrayForEach(item, list) {
        int part = 0;
        while (PARTS[part] && g_strcmp0(PARTS[part], cJSON_GetStringValue(item)) != 0)
            part++;
        is_sound &= PARTS[part] != NULL;
        *parts |= 1U << part;
    }
    g_autofree char *names = g_strjoinv(", ", (char **)PARTS);
    return is_sound ? TN_OK : error_set(err, "\"without\" must be an array of some of: %s", names);
}

tn_status search_options_from_json(const cJSON *object, SearchOptions *options, Error *err) {
    TRY(json_check_keys(
        object, (const char *[]){"batch", "population", "generations", "explore_percent", "without", NULL},
        err));
    TRY(read_parts(cJSON_GetObjectItemCaseSensitive(object, "without"), &options->without, err));
    TRY(json_integer(object, "batch", 1, 256, &options->batch, err));
    TRY(json_integer(object, "population", 16, 4096, &options->population, err));
    TRY(json_integer(object, "generations", 0, 32, &options->generations, err));
    return json_integer(object, "explore_percent", 0, 100, &options->explore_percent, err);
}

tn_status search_options_resolve(const char *text, SearchOptions *options, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *contents = embedded_find(search_presets, text);
    if (!contents)
        TRY(embedded_read_substitute(arena, search_presets, "search preset", text, &contents, err));
    g_autoptr(cJSON) object = NULL;
    if (json_parse_object(contents, &object, err) != TN_OK ||
        search_options_from_json(object, options, err) != TN_OK)
        return error_context(err, "%s", text);
    return TN_OK;
}
