#include "schedule/target.h"

#include "base/embedded.h"

#include "base/json.h"

#include <string.h>

extern const EmbeddedFile builtin_targets[]; /* the best first */

typedef enum { FEATURE_UNKNOWN, FEATURE_ABSENT, FEATURE_PRESENT } FeatureState;

static FeatureState look_up(const char *feature) {
#define FEATURE(name) {name, __builtin_cpu_supports(name)}
    const struct {
        const char *name;
        bool is_present;
    } features[] = {
        FEATURE("sse4.2"),   FEATURE("avx"),        FEATURE("avx2"),       FEATURE("fma"),
        FEATURE("f16c"),     FEATURE("bmi"),        FEATURE("bmi2"),       FEATURE("avxvnni"),
        FEATURE("avx512f"),  FEATURE("avx512bw"),   FEATURE("avx512dq"),   FEATURE("avx512vl"),
        FEATURE("avx512cd"), FEATURE("avx512vbmi"), FEATURE("avx512vnni"), FEATURE("avx512bf16"),
        FEATURE("xop"),
    };
#undef FEATURE
    for (size_t i = 0; i < G_N_ELEMENTS(features); i++)
        if (strcmp(features[i].name, feature) == 0)
            return features[i].is_present ? FEATURE_PRESENT : FEATURE_ABSENT;
    return FEATURE_UNKNOWN;
}

/* The features of a comma-separated list that this processor has, or those that it lacks. */
static char *filter_features(const char *list, bool present) {
    g_auto(GStrv) features = g_strsplit(list, ",", -1);
    GString *kept = g_string_new("");
    for (char **feature = features; *feature; feature++)
        if ((look_up(*feature) == FEATURE_PRESENT) == present)
            g_string_append_printf(kept, "%s%s", kept->len ? "," : "", *feature);
    return g_string_free(kept, false);
}

static bool host_has_all(const char *list) {
    g_autofree char *missing = filter_features(list, false);
    return !*missing;
}

/* These words reach LLVM and generated C, so they are kept to a safe alphabet. */
static tn_status append_word(char *field, size_t size, const char *separator, const char *key,
                             const char *word, Error *err) {
    if (!word || !*word || word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.,-")])
        return error_set(err, "\"%s\" must be a string of letters, digits and the signs _ . , -", key);
    g_strlcat(field, separator, size);
    return g_strlcat(field, word, size) < size ? TN_OK : error_set(err, "\"%s\" is too long", key);
}

static tn_status read_word(const cJSON *object, const char *key, char *field, size_t size, Error *err) {
    const char *word;
    TRY(json_string(object, key, &word, err));
    return append_word(field, size, "", key, word, err);
}

static tn_status read_fields(const cJSON *object, Target *target, Error *err) {
    *target = (Target){0};
    TRY(json_check_keys(object,
                        (const char *[]){"name", "triple", "tune", "features", "extensions", "vector_bytes",
                                         "vector_registers", "l1_bytes", "l2_bytes", NULL},
                        err));
    TRY(read_word(object, "name", target->name, sizeof target->name, err));
    TRY(read_word(object, "triple", target->triple, sizeof target->triple, err));
    TRY(read_word(object, "tune", target->tune, sizeof target->tune, err));
    TRY(read_word(object, "features", target->features, sizeof target->features, err));
    TRY(json_integer(object, "vector_bytes", 16, 64, &target->vector_bytes, err));
    TRY(json_integer(object, "vector_registers", 8, 64, &target->vector_registers, err));
    TRY(json_integer(object, "l1_bytes", 1 << 12, 1 << 24, &target->l1_bytes, err));
    TRY(json_integer(object, "l2_bytes", 1 << 14, 1 << 30, &target->l2_bytes, err));
    if (target->vector_bytes & (target->vector_bytes - 1))
        return error_set(err, "\"vector_bytes\" must be 16, 32 or 64");
    g_auto(GStrv) features = g_strsplit(target->features, ",", -1);
    for (char **feature = features; *feature; feature++)
        if (look_up(*feature) == FEATURE_UNKNOWN)
            return error_set(err, "\"features\" names \"%s\", which tuned does not know", *feature);
    if (!g_str_has_prefix(target->triple, "x86_64-"))
        return error_set(err, "\"triple\" is %s, and only x86_64 is supported", target->triple);
    return TN_OK;
}

/* `wanted` lists the extensions to add. Null asks for all that this processor has. */
static tn_status read_target(const char *text, char **wanted, Target *target, Error *err) {
    g_autoptr(cJSON) object = NULL;
    TRY(json_parse_object(text, &object, err));
    TRY(read_fields(object, target, err));
    const cJSON *extensions = cJSON_GetObjectItemCaseSensitive(object, "extensions");
    if (extensions && !cJSON_IsObject(extensions))
        return error_set(err, "\"extensions\" must map names to features");
    for (char **name = wanted; name && *name; name++)
        if (!cJSON_GetObjectItemCaseSensitive(extensions, *name))
            return error_set(err, "%s has no extension \"+%s\"", target->name, *name);
    for (const cJSON *row = extensions ? extensions->child : NULL; row; row = row->next) {
        const char *features = cJSON_GetStringValue(row);
        if (wanted ? !g_strv_contains((const char **)wanted, row->string) : !host_has_all(features))
            continue;
        TRY(append_word(target->name, sizeof target->name, "+", "extensions", row->string, err));
        TRY(append_word(target->features, sizeof target->features, ",", "extensions", features, err));
    }
    return TN_OK;
}

static tn_status resolve_native(Target *target, Error *err) {
    for (const EmbeddedFile *file = builtin_targets; file->name; file++) {
        TRY(read_target(file->text, NULL, target, err));
        if (host_has_all(target->features))
            return TN_OK;
    }
    return error_set(err,
                     "this processor runs none of the built-in targets: they need at least AVX2 and FMA");
}

static const char *describe(Arena *arena, const Target *target) {
    return arena_printf(arena, "%s %s %s %d %d %d %d", target->triple, target->tune, target->features,
                        target->vector_bytes, target->vector_registers, target->l1_bytes, target->l2_bytes);
}

/* Records are keyed by the name, so that of an edited file must differ from what it was copied from. */
static tn_status add_fingerprint(Arena *arena, Target *target, Error *err) {
    const char *text = embedded_find(builtin_targets, target->name), *description = describe(arena, target);
    Target builtin;
    if (text && read_target(text, (char *[]){NULL}, &builtin, err) == TN_OK &&
        g_str_equal(describe(arena, &builtin), description))
        return TN_OK;
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, description, -1);
    return append_word(target->name, sizeof target->name, "-", "name", arena_printf(arena, "%.8s", hash),
                       err);
}

tn_status target_resolve(const char *text, Target *target, Error *err) {
    if (strcmp(text, "native") == 0)
        return resolve_native(target, err);
    g_autoptr(Arena) arena = arena_new();
    g_auto(GStrv) parts = g_strsplit(text, "+", -1);
    const char *contents = parts[0] ? embedded_find(builtin_targets, parts[0]) : NULL;
    if (contents)
        return read_target(contents, parts + 1, target, err) == TN_OK ? TN_OK : TN_USAGE;
    TRY(embedded_read_substitute(arena, builtin_targets, "built-in target", text, &contents, err));
    if (read_target(contents, (char *[]){NULL}, target, err) != TN_OK ||
        add_fingerprint(arena, target, err) != TN_OK)
        return error_context(err, "%s", text);
    return TN_OK;
}

tn_status target_check_host(const Target *target, Error *err) {
    g_autofree char *missing = filter_features(target->features, false);
    if (!*missing)
        return TN_OK;
    error_format(err, "this processor cannot run code for %s: it lacks %s", target->name, missing);
    return error_hint(err, "--target native, or tune on a processor that has these features");
}

Target target_on_host(const Target *target) {
    Target host = *target;
    g_autofree char *present = filter_features(target->features, true);
    g_autofree char *extra = filter_features("fma,f16c", true);
    if (!host_has_all(target->features))
        g_snprintf(host.features, sizeof host.features, "%s%s%s", present, *present && *extra ? "," : "",
                   extra);
    return host;
}
