#include "cli/shared/config_file.h"

#include "base/file.h"
#include "base/json.h"

/* A number gets the digits that a double surely kept. A longer one has an exponent, and is refused. */
static char *scalar_text(const cJSON *value) {
    if (cJSON_IsNumber(value))
        return g_strdup_printf("%.15g", value->valuedouble);
    return g_strdup(cJSON_GetStringValue(value));
}

/* A list is written as an array, as its only element, or as an object of NAME=VALUE pairs. */
static char **list_texts(const cJSON *value) {
    bool is_single = !cJSON_IsArray(value) && !cJSON_IsObject(value);
    g_autoptr(GStrvBuilder) texts = g_strv_builder_new();
    for (const cJSON *item = is_single ? value : value->child; item; item = is_single ? NULL : item->next) {
        g_autofree char *text = scalar_text(item);
        if (!text)
            return NULL;
        g_autofree char *pair = cJSON_IsObject(value) ? g_strconcat(item->string, "=", text, NULL) : NULL;
        g_strv_builder_add(texts, pair ? pair : text);
    }
    return g_strv_builder_end(texts);
}

static tn_status fill_unset(const GOptionEntry *entry, const cJSON *value, Error *err) {
    if (entry->arg == G_OPTION_ARG_NONE) {
        *(gboolean *)entry->arg_data |= cJSON_IsTrue(value);
        return cJSON_IsBool(value) ? TN_OK : error_set(err, "\"%s\" must be true or false", entry->long_name);
    }
    if (entry->arg == G_OPTION_ARG_FILENAME_ARRAY) {
        char ***list = entry->arg_data;
        *list = *list ? *list : list_texts(value);
        return *list ? TN_OK
                     : error_set(err, "each value of \"%s\" must be a string or a number", entry->long_name);
    }
    char **text = entry->arg_data;
    *text = *text ? *text : scalar_text(value);
    return *text ? TN_OK : error_set(err, "\"%s\" must be a string or a number", entry->long_name);
}

static tn_status apply_config(const char *text, const GOptionEntry entries[], Error *err) {
    g_autoptr(cJSON) config = NULL;
    TRY(json_parse_with_paths(text, &config, err));
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (const GOptionEntry *entry = entries; entry->long_name; entry++)
        g_strv_builder_add(builder, entry->long_name);
    g_auto(GStrv) names = g_strv_builder_end(builder);
    TRY(json_check_keys(config, (const char *const *)names, err));
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        const cJSON *value = cJSON_GetObjectItemCaseSensitive(config, entry->long_name);
        if (value && !(entry->flags & G_OPTION_FLAG_HIDDEN))
            TRY(fill_unset(entry, value, err));
    }
    return TN_OK;
}

tn_status config_file_apply(const char *path, const GOptionEntry entries[], Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = NULL;
    TRY(file_read_text(arena, path, &text, err));
    if (apply_config(text, entries, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "%s", path);
    return TN_USAGE;
}
