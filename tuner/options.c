#include "tuner/options.h"

#include "base/embedded.h"

#include "base/json.h"

extern const EmbeddedFile search_presets[];

static tn_status read_options(const char *text, SearchOptions *options, Error *err) {
    g_autoptr(cJSON) object = NULL;
    TRY(json_parse_object(text, &object, err));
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
    return read_options(contents, options, err) == TN_OK ? TN_OK : error_context(err, "%s", text);
}
