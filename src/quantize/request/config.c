#include "quantize/request/config.h"

#include "base/file.h"
#include "base/json.h"

#include <float.h>

enum { MAX_IMAGE_SIDE = 1 << 14, SUPPORTED_BITS = 8, DEFAULT_BATCH_SIZE = 32 };
enum { LETTERBOX_GREY = 114 /* what YOLO pads with */ };
#define DEFAULT_PERCENTILE 99.99

#define IMAGE_KEYS                                                                                           \
    "format", "mean", "normal", "width", "height", "center_crop_h", "center_crop_w", "resize", "pad_value"
#define BLOCK_KEYS "block_size", "activations", "external_data", "eight_bit_op_names"
#define CALIBRATION_KEYS                                                                                     \
    "feature_quantize_method", "percentile", "feature_clamp_value", "weight_quantize_method",                \
        "weight_clamp_value", "batch_size", "quant_bits", "error_budget"
static const char *const KEYS[] = {
    "path",     IMAGE_KEYS,   "used_image_num",      "used_sample_num", CALIBRATION_KEYS, "bits",
    BLOCK_KEYS, "input_type", "skip_quant_op_names", "debug",           "winogradOpt",    "model",
    NULL};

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

static tn_status read_count(const cJSON *object, const char *key, int max, int *value, Error *err) {
    return member(object, key) ? json_integer(object, key, 1, max, value, err) : TN_OK;
}

static tn_status read_number(const cJSON *object, const char *key, double above, double max, double *value,
                             Error *err) {
    const cJSON *item = member(object, key);
    if (item && (!cJSON_IsNumber(item) || !(item->valuedouble > above) || item->valuedouble > max))
        return error_set(err, "\"%s\" must be a number above %g and at most %g", key, above, max);
    *value = item ? item->valuedouble : *value;
    return TN_OK;
}

/* One number, or one for each channel. As configs often have three, three equal ones also do for grey, and
 * three leave alpha as it is. */
static tn_status read_by_channel(const cJSON *object, const char *key, int channels, double values[],
                                 Error *err) {
    const cJSON *list = member(object, key);
    int count = cJSON_IsArray(list) ? cJSON_GetArraySize(list) : 1;
    bool fits = count == 1 || count == COLOUR_CHANNELS || count == channels;
    for (int c = 0; list && fits && c < (count == 1 ? channels : count); c++) {
        const cJSON *item = cJSON_IsArray(list) ? cJSON_GetArrayItem(list, c % count) : list;
        values[c] = cJSON_GetNumberValue(item);
        fits = values[c] >= -FLT_MAX && values[c] <= FLT_MAX && (c < channels || values[c] == values[0]);
    }
    if (fits)
        return TN_OK;
    return error_set(err, "\"%s\" must be a number, or a list of one for each of the format's %d channels",
                     key, channels);
}

/* Follows the format and the mean. */
static tn_status read_resizing(const cJSON *object, ImageRecipe *recipe, Error *err) {
    static const char *const MODES[] = {"stretch", "letterbox", "letterbox_top_left", "pad_right", NULL};
    int mode = RESIZE_STRETCH;
    TRY(read_choice(object, "resize", MODES, &mode, err));
    recipe->resize = (ResizeMode)mode;
    if (mode == RESIZE_STRETCH && member(object, "pad_value")) {
        error_format(err, "\"pad_value\" needs a \"resize\" that pads");
        return error_hint(err, "letterbox, letterbox_top_left or pad_right");
    }

    for (int c = 0; c < recipe->channels; c++)
        recipe->padding[c] = mode == RESIZE_PAD_RIGHT ? recipe->mean[c] : LETTERBOX_GREY;
    return read_by_channel(object, "pad_value", recipe->channels, recipe->padding, err);
}

static tn_status read_recipe(const cJSON *object, ImageRecipe *recipe, Error *err) {
    int format = FORMAT_RGB;
    *recipe = (ImageRecipe){.normal = {1, 1, 1, 1}, .crop_width = 1, .crop_height = 1};
    TRY(read_choice(object, "format", (const char *[]){"RGB", "BGR", "GRAY", "RGBA", "BGRA", NULL}, &format,
                    err));
    recipe->format = (PixelFormat)format;
    recipe->is_format_given = member(object, "format") != NULL;
    bool has_alpha = format == FORMAT_RGBA || format == FORMAT_BGRA;
    recipe->channels = format == FORMAT_GRAY ? 1 : COLOUR_CHANNELS + has_alpha;

    TRY(read_by_channel(object, "mean", recipe->channels, recipe->mean, err));
    TRY(read_by_channel(object, "normal", recipe->channels, recipe->normal, err));
    TRY(read_count(object, "width", MAX_IMAGE_SIDE, &recipe->width, err));
    TRY(read_count(object, "height", MAX_IMAGE_SIDE, &recipe->height, err));
    TRY(read_number(object, "center_crop_h", 0, 1, &recipe->crop_height, err));
    TRY(read_number(object, "center_crop_w", 0, 1, &recipe->crop_width, err));
    return read_resizing(object, recipe, err);
}

/* MNN has two names for it, and takes 0 for all. */
static tn_status read_used_count(const cJSON *object, int *count, Error *err) {
    const cJSON *images = member(object, "used_image_num"), *samples = member(object, "used_sample_num");
    if (images && samples && !cJSON_Compare(images, samples, true))
        return error_set(err, "\"used_image_num\" and \"used_sample_num\" mean the same, and they differ");
    return images || samples
               ? json_integer(object, (images ? images : samples)->string, 0, G_MAXINT, count, err)
               : TN_OK;
}

static tn_status read_methods(const cJSON *object, QuantizeConfig *config, Error *err) {
    int method = CLIP_KL, weight_method = WEIGHTS_MAX_ABS;
    TRY(read_choice(object, "feature_quantize_method",
                    (const char *[]){"KL", "MIN_MAX", "PERCENTILE", "EMA", "ADMM", NULL}, &method, err));
    TRY(read_choice(object, "weight_quantize_method", (const char *[]){"MAX_ABS", "ADMM", NULL},
                    &weight_method, err));
    config->method = (ClipMethod)method;
    config->weight_method = (WeightMethod)weight_method;

    config->batch_size = DEFAULT_BATCH_SIZE;
    TRY(read_count(object, "batch_size", G_MAXINT, &config->batch_size, err));
    config->percentile = DEFAULT_PERCENTILE;
    if (member(object, "percentile") && method != CLIP_PERCENTILE)
        return error_set(err, "\"percentile\" needs \"feature_quantize_method\": \"PERCENTILE\"");
    TRY(read_number(object, "percentile", 50, 100, &config->percentile, err));
    return read_number(object, "error_budget", 0, 1, &config->error_budget, err);
}

/* A clamp value is the largest magnitude of a signed integer. Data is unsigned here and takes as many steps,
 * or all of them if nothing is clamped. */
static tn_status read_integers(const cJSON *object, QuantizeConfig *config, Error *err) {
    int bits = SUPPORTED_BITS, clamp = INT8_MAX;
    TRY(read_count(object, "quant_bits", G_MAXINT, &bits, err));
    if (bits != SUPPORTED_BITS) {
        error_format(err, "\"quant_bits\" is %d, and only %d is supported", bits, SUPPORTED_BITS);
        return error_hint(err, "\"bits\": 4 in its place, which quantises only the weights");
    }

    TRY(read_count(object, "feature_clamp_value", INT8_MAX, &clamp, err));
    config->data_steps = clamp == INT8_MAX ? DATA_STEPS : 2 * clamp;
    config->largest_weight = LARGEST_WEIGHT;
    return read_count(object, "weight_clamp_value", LARGEST_WEIGHT, &config->largest_weight, err);
}

/* MNN's sample configs have these in place of names, and people leave them in. */
static bool is_placeholder(const char *name) {
    return g_str_equal(name, "skip_quant_op_name1") || g_str_equal(name, "skip_quant_op_name2");
}

static tn_status read_names(Arena *arena, const cJSON *object, const char *key, const char ***names,
                            Error *err) {
    const cJSON *list = member(object, key);
    const char **next = *names = ARENA_NEW(arena, const char *, cJSON_GetArraySize(list) + 1);
    bool is_list = !list || cJSON_IsArray(list);
    for (const cJSON *item = list ? list->child : NULL; item && is_list; item = item->next)
        if ((is_list = cJSON_IsString(item)) && !is_placeholder(item->valuestring))
            *next++ = arena_printf(arena, "%s", item->valuestring);
    return is_list ? TN_OK : error_set(err, "\"%s\" must be a list of strings", key);
}

/* The first of the keys that the object has, or null. */
static const char *first_given(const cJSON *object, const char *const keys[]) {
    while (*keys && !member(object, *keys))
        keys++;
    return *keys;
}

bool block_bits_are_supported(int bits) {
    return bits == 4 || bits == 8;
}

bool block_size_is_supported(int size) {
    return size >= MIN_BLOCK_SIZE && size <= MAX_BLOCK_SIZE && (size & (size - 1)) == 0;
}

static tn_status read_listed(const cJSON *object, const char *key, bool (*is_supported)(int),
                             const char *list, int *value, Error *err) {
    if (member(object, key) &&
        (read_count(object, key, G_MAXINT, value, err) != TN_OK || !is_supported(*value)))
        return error_set(err, "\"%s\" must be the number %s", key, list);
    return TN_OK;
}

static tn_status read_block_format(const cJSON *object, const BlockFormat *given, BlockFormat *format,
                                   Error *err) {
    int rounds = 0;
    *format = (BlockFormat){.block_size = DEFAULT_BLOCK_SIZE};
    TRY(read_listed(object, "bits", block_bits_are_supported, "4 or 8", &format->bits, err));
    TRY(read_listed(object, "block_size", block_size_is_supported, "16, 32, 64, 128 or 256",
                    &format->block_size, err));
    TRY(read_choice(object, "activations", (const char *[]){"exact", "int8", NULL}, &rounds, err));
    TRY(json_flag(object, "external_data", &format->has_external_data, err));

    format->bits = given->bits ? given->bits : format->bits;
    format->block_size = given->block_size ? given->block_size : format->block_size;
    format->activations = given->activations ? given->activations
                          : rounds           ? ACTIVATIONS_INT8
                                             : ACTIVATIONS_EXACT;
    format->has_external_data |= given->has_external_data;
    return TN_OK;
}

/* Each way of quantising refuses the settings of the other. */
static tn_status check_one_way(const cJSON *object, const BlockFormat *given, int bits, Error *err) {
    const char *key = first_given(object, bits ? (const char *[]){CALIBRATION_KEYS, NULL}
                                               : (const char *[]){BLOCK_KEYS, NULL});
    if (key && bits) {
        error_format(
            err, "\"%s\" is for calibrating an int8 model, and \"bits\" or --bits quantises only the weights",
            key);
        return error_hint(err, "leave out one of the two");
    }
    if (key)
        return error_set(err, "\"%s\" needs \"bits\" or --bits", key);
    if (!bits && (given->block_size || given->activations || given->has_external_data))
        return error_set(err, "--block-size, --activations and --external-data need \"bits\" or --bits");
    return TN_OK;
}

static tn_status note_idle_keys(Arena *arena, const cJSON *object, QuantizeConfig *config, Error *err) {
    const char **next = config->notes = ARENA_NEW(arena, const char *, G_N_ELEMENTS(KEYS));
    bool wants_winograd;
    TRY(json_flag(object, "winogradOpt", &wants_winograd, err));
    if (wants_winograd)
        *next++ = "\"winogradOpt\" has no effect: a QDQ model does not say how a convolution is computed";
    if (member(object, "model"))
        *next++ = "\"model\" has no effect: the model is the one on the command line";
    if (member(object, "batch_size") && config->batch_size > 1 && config->method != CLIP_EMA)
        *next = "\"batch_size\" has no effect: only EMA depends on it";
    return TN_OK;
}

static tn_status parse(Arena *arena, const char *text, const BlockFormat *given, QuantizeConfig *config,
                       Error *err) {
    g_autoptr(cJSON) object = NULL;
    TRY(json_parse_with_paths(text, &object, err));
    TRY(json_check_keys(object, KEYS, err));

    TRY(read_block_format(object, given, &config->blocks, err));
    TRY(check_one_way(object, given, config->blocks.bits, err));

    if (!config->blocks.bits || member(object, "path")) {
        TRY(json_string(object, "path", &config->path, err));
        config->path = arena_printf(arena, "%s", config->path);
    }
    int kind = SAMPLES_EITHER;
    TRY(read_choice(object, "input_type", (const char *[]){"image", "sequence", NULL}, &kind, err));
    config->kind = (SampleKind)kind;
    config->image_key = first_given(object, (const char *[]){IMAGE_KEYS, NULL});
    TRY(read_recipe(object, &config->image, err));
    TRY(read_used_count(object, &config->used_count, err));

    TRY(read_methods(object, config, err));
    TRY(read_integers(object, config, err));
    TRY(read_names(arena, object, "skip_quant_op_names", &config->skipped, err));
    TRY(read_names(arena, object, "eight_bit_op_names", &config->kept_at_8_bits, err));
    TRY(note_idle_keys(arena, object, config, err));
    return json_flag(object, "debug", &config->debug, err);
}

tn_status quantize_config_read(Arena *arena, const char *path, const BlockFormat *given,
                               QuantizeConfig *config, Error *err) {
    const char *text = NULL;
    *config = (QuantizeConfig){0};
    if (!path)
        return parse(arena, "{}", given, config, err);
    TRY(file_read_text(arena, path, &text, err));
    return parse(arena, text, given, config, err) == TN_OK ? TN_OK : error_context(err, "%s", path);
}
