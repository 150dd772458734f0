#include "quantize/config.h"

#include "base/file.h"
#include "base/json.h"

#include <float.h>

enum { MOST_IMAGE_SIDE = 1 << 14, SUPPORTED_BITS = 8 };
#define DEFAULT_PERCENTILE 99.99

static const char *const IMAGE_KEYS[] = {"format", "mean",          "normal",        "width",
                                         "height", "center_crop_h", "center_crop_w", NULL};

static const cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* Case and the signs between words do not count, so "min-max" is MIN_MAX. */
static char *bare_word(const char *text) {
    GString *word = g_string_new(NULL);
    for (; *text; text++)
        if (*text != '-' && *text != '_')
            g_string_append_c(word, g_ascii_tolower(*text));
    return g_string_free(word, FALSE);
}

/* These leave `*value` alone if the key is absent. */

static tn_status read_choice(const cJSON *object, const char *key, const char *const choices[], int *value,
                             Error *err) {
    const char *text;
    if (!member(object, key))
        return TN_OK;
    TRY(json_string(object, key, &text, err));
    g_autofree char *given = bare_word(text), *list = g_strjoinv(", ", (char **)choices);
    for (*value = 0; choices[*value]; ++*value) {
        g_autofree char *known = bare_word(choices[*value]);
        if (g_str_equal(given, known))
            return TN_OK;
    }
    error_format(err, "\"%s\" is \"%s\", which is not supported", key, text);
    return error_hint(err, "%s", list);
}

static tn_status read_count(const cJSON *object, const char *key, int most, int *value, Error *err) {
    return member(object, key) ? json_integer(object, key, 1, most, value, err) : TN_OK;
}

static tn_status read_number(const cJSON *object, const char *key, double above, double most, double *value,
                             Error *err) {
    const cJSON *item = member(object, key);
    if (item && (!cJSON_IsNumber(item) || !(item->valuedouble > above) || item->valuedouble > most))
        return error_set(err, "\"%s\" must be a number above %g and at most %g", key, above, most);
    *value = item ? item->valuedouble : *value;
    return TN_OK;
}

/* One number, or one for each channel. Three equal ones also do for grey, as configs often have them. */
static tn_status read_by_channel(const cJSON *object, const char *key, int channels, double values[],
                                 Error *err) {
    const cJSON *list = member(object, key);
    int count = cJSON_IsArray(list) ? cJSON_GetArraySize(list) : 1;
    bool fits = count == 1 || count == MOST_IMAGE_CHANNELS;
    for (int c = 0; list && fits && c < MOST_IMAGE_CHANNELS; c++) {
        const cJSON *item = cJSON_IsArray(list) ? cJSON_GetArrayItem(list, c % count) : list;
        values[c] = cJSON_GetNumberValue(item);
        fits = values[c] >= -FLT_MAX && values[c] <= FLT_MAX && (c < channels || values[c] == values[0]);
    }
    if (fits)
        return TN_OK;
    return error_set(err, "\"%s\" must be a number, or a list of one for each of the format's %d channels",
                     key, channels);
}

static tn_status read_recipe(const cJSON *object, ImageRecipe *recipe, Error *err) {
    int format = FORMAT_RGB;
    *recipe = (ImageRecipe){.normal = {1, 1, 1}, .crop_width = 1, .crop_height = 1};
    TRY(read_choice(object, "format", (const char *[]){"RGB", "BGR", "GRAY", NULL}, &format, err));
    recipe->format = (PixelFormat)format;
    recipe->channels = format == FORMAT_GRAY ? 1 : MOST_IMAGE_CHANNELS;
    TRY(read_by_channel(object, "mean", recipe->channels, recipe->mean, err));
    TRY(read_by_channel(object, "normal", recipe->channels, recipe->normal, err));
    TRY(read_count(object, "width", MOST_IMAGE_SIDE, &recipe->width, err));
    TRY(read_count(object, "height", MOST_IMAGE_SIDE, &recipe->height, err));
    TRY(read_number(object, "center_crop_h", 0, 1, &recipe->crop_height, err));
    return read_number(object, "center_crop_w", 0, 1, &recipe->crop_width, err);
}

static tn_status read_methods(const cJSON *object, QuantizeConfig *config, Error *err) {
    int method = CLIP_KL, weight_method = 0, bits = SUPPORTED_BITS;
    TRY(read_choice(object, "feature_quantize_method", (const char *[]){"KL", "MIN_MAX", "PERCENTILE", NULL},
                    &method, err));
    TRY(read_choice(object, "weight_quantize_method", (const char *[]){"MAX_ABS", NULL}, &weight_method,
                    err));
    TRY(read_count(object, "quant_bits", G_MAXINT, &bits, err));
    if (bits != SUPPORTED_BITS)
        return error_set(err, "\"quant_bits\" is %d, and only %d is supported", bits, SUPPORTED_BITS);
    config->method = (ClipMethod)method;
    config->percentile = DEFAULT_PERCENTILE;
    if (member(object, "percentile") && method != CLIP_PERCENTILE)
        return error_set(err, "\"percentile\" needs \"feature_quantize_method\": \"PERCENTILE\"");
    TRY(read_number(object, "percentile", 50, 100, &config->percentile, err));
    return read_number(object, "error_budget", 0, 1, &config->error_budget, err);
}

static tn_status read_skipped(Arena *arena, const cJSON *list, QuantizeConfig *config, Error *err) {
    const char **next = config->skipped = ARENA_NEW(arena, const char *, cJSON_GetArraySize(list) + 1);
    bool is_list = !list || cJSON_IsArray(list);
    for (const cJSON *item = list ? list->child : NULL; item && is_list; item = item->next)
        if ((is_list = cJSON_IsString(item)))
            *next++ = arena_printf(arena, "%s", item->valuestring);
    return is_list ? TN_OK : error_set(err, "\"skip_quant_op_names\" must be a list of strings");
}

static tn_status parse(Arena *arena, const char *text, QuantizeConfig *config, Error *err) {
    g_autoptr(cJSON) object = NULL;
    TRY(json_parse_with_paths(text, &object, err));
    TRY(json_check_keys(object,
                        (const char *[]){"path", "format", "mean", "normal", "width", "height",
                                         "center_crop_h", "center_crop_w", "used_image_num",
                                         "feature_quantize_method", "percentile", "weight_quantize_method",
                                         "batch_size", "quant_bits", "input_type", "skip_quant_op_names",
                                         "error_budget", "debug", NULL},
                        err));
    TRY(json_string(object, "path", &config->path, err));
    config->path = arena_printf(arena, "%s", config->path);
    int kind = SAMPLES_EITHER;
    TRY(read_choice(object, "input_type", (const char *[]){"image", "sequence", NULL}, &kind, err));
    config->kind = (SampleKind)kind;
    for (const char *const *key = IMAGE_KEYS; *key && !config->image_key; key++)
        config->image_key = member(object, *key) ? *key : NULL;
    TRY(read_recipe(object, &config->image, err));
    TRY(read_count(object, "used_image_num", G_MAXINT, &config->used_count, err));
    TRY(read_count(object, "batch_size", G_MAXINT, &config->batch_size, err));
    TRY(read_methods(object, config, err));
    TRY(read_skipped(arena, member(object, "skip_quant_op_names"), config, err));
    return json_flag(object, "debug", &config->debug, err);
}

tn_status quantize_config_read(Arena *arena, const char *path, QuantizeConfig *config, Error *err) {
    const char *text = NULL;
    *config = (QuantizeConfig){0};
    TRY(file_read_text(arena, path, &text, err));
    return parse(arena, text, config, err) == TN_OK ? TN_OK : error_context(err, "%s", path);
}
