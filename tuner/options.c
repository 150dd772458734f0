#include "tuner/options.h"

#include "base/embedded.h"

extern const EmbeddedFile search_presets[];

cJSON *search_options_to_json(const SearchOptions *options) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "batch", options->batch);
    cJSON_AddNumberToObject(object, "population", options->population);
    cJSON_AddNumberToObject(object, "generations", options->generations);
    cJSON_AddNumberToObject(object, "explore_percent", options->explore_percent);
    return object;
}

tn_status search_options_from_json(const cJSON *object, SearchOptions *options, Error *err) {
    TRY(json_check_keys(
        object, (const char *[]){"batch", "population", "generations", "explore_percent", NULL}, err));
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
