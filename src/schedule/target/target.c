#include "schedule/target/target.h"

#include "base/cpu.h"
#include "base/embedded.h"
#include "base/json.h"

#include <string.h>

extern const EmbeddedFile builtin_targets[]; /* the best first */

/* What every processor of an architecture has. */
static const Target BASELINES[] = {
    {"baseline-x86_64", "x86_64-unknown-linux-gnu", "generic", "sse2", 16, 16, 32768, 262144, {{0}}},
    {"baseline-aarch64", "aarch64-unknown-linux-gnu", "generic", "neon", 16, 32, 32768, 262144, {{0}}},
};

static bool has_architecture(const Target *target, const char *architecture) {
    size_t length = strcspn(target->triple, "-");
    return strlen(architecture) == length && strncmp(target->triple, architecture, length) == 0;
}

static const Target *baseline_of(const char *architecture) {
    for (size_t i = 0; i < G_N_ELEMENTS(BASELINES); i++)
        if (has_architecture(&BASELINES[i], architecture))
            return &BASELINES[i];
    return NULL;
}

const char *target_architecture(Arena *arena, const Target *target) {
    return arena_printf(arena, "%.*s", (int)strcspn(target->triple, "-"), target->triple);
}

/* The features of a comma-separated list that are also in `offered`, or those that are not. */
static const char *filter_features(Arena *arena, const char *list, const char *offered, bool present) {
    g_auto(GStrv) features = g_strsplit(list, ",", -1);
    g_auto(GStrv) offers = g_strsplit(offered, ",", -1);
    const char *kept = "";
    for (char **feature = features; *feature; feature++)
        if (g_strv_contains((const char **)offers, *feature) == present)
            kept = arena_printf(arena, "%s%s%s", kept, *kept ? "," : "", *feature);
    return kept;
}

bool target_runs_on(const Target *target, const char *architecture, const char *features) {
    g_autoptr(Arena) arena = arena_new();
    return has_architecture(target, architecture) &&
           !*filter_features(arena, target->features, features, false);
}

static bool host_has_all(const char *list) {
    g_autoptr(Arena) arena = arena_new();
    return !*filter_features(arena, list, cpu_features(arena), false);
}

static bool runs_here(const Target *target) {
    return has_architecture(target, CPU_ARCHITECTURE) && host_has_all(target->features);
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

static tn_status check_instruction_set(const Target *target, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *architecture = target_architecture(arena, target);
    if (!baseline_of(architecture) || !strstr(target->triple, "-linux"))
        return error_set(err, "\"triple\" is %s, and only Linux on x86_64 and aarch64 is supported",
                         target->triple);
    g_auto(GStrv) features = g_strsplit(target->features, ",", -1);
    for (char **feature = features; *feature; feature++)
        if (!cpu_find_feature(architecture, *feature))
            return error_set(err, "\"features\" names \"%s\", which tuned does not know on %s", *feature,
                             architecture);
    return TN_OK;
}

static tn_status read_fields(const cJSON *object, Target *target, Error *err) {
    *target = (Target){0};
    TRY(json_check_keys(object,
                        (const char *[]){"name", "triple", "tune", "features", "extensions", "vector_bytes",
                                         "vector_registers", "l1_bytes", "l2_bytes", "dots", NULL},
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
    return check_instruction_set(target, err);
}

static int widest_form(Arena *arena, const Target *target, const DotInfo *info) {
    if (info->slow_with && *filter_features(arena, info->slow_with, target->features, true))
        return 0;
    for (const struct DotForm *form = info->forms; form < info->forms + DOT_MAX_FORMS; form++)
        if (form->features && !*filter_features(arena, form->features, target->features, false))
            return MIN(form->bytes, target->vector_bytes);
    return 0;
}

/* A row counts only if the target has the features that its instruction needs. With no rows given, each
 * instruction has one. */
static tn_status read_dots(const cJSON *rows, Target *target, Error *err) {
    enum { MAX_COST = 16 };
    g_autoptr(Arena) arena = arena_new();
    const char *names[DOT_KIND_COUNT + 1] = {NULL};
    for (DotKind kind = 0; kind < DOT_KIND_COUNT; kind++)
        names[kind] = dot_info(kind)->name;
    if (rows && !cJSON_IsObject(rows))
        return error_set(err, "it must map instructions to their costs");
    if (rows)
        TRY(json_check_keys(rows, names, err));
    for (DotKind kind = 0; kind < DOT_KIND_COUNT; kind++) {
        DotRow row = {dot_info(kind)->usual_cost, widest_form(arena, target, dot_info(kind))};
        if (rows && !cJSON_HasObjectItem(rows, names[kind]))
            continue;
        if (rows)
            TRY(json_integer(rows, names[kind], 1, MAX_COST, &row.cost, err));
        target->dots[kind] = row;
    }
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
    if (read_dots(cJSON_GetObjectItemCaseSensitive(object, "dots"), target, err) != TN_OK)
        return error_context(err, "\"dots\"");
    return TN_OK;
}

static tn_status resolve_native(Target *target, Error *err) {
    for (const EmbeddedFile *file = builtin_targets; file->name; file++) {
        TRY(read_target(file->text, NULL, target, err));
        if (runs_here(target))
            return TN_OK;
    }
    error_format(err, "this processor runs none of the built-in targets: they need AVX2 and FMA, or NEON");
    return error_hint(err, "name the target of the machines that will run the model with --target");
}

/* Only unusual rows of "dots" count, so a file without that member has the name of one that spells it out. */
static const char *describe(Arena *arena, const Target *target) {
    const char *text =
        arena_printf(arena, "%s %s %s %d %d %d %d", target->triple, target->tune, target->features,
                     target->vector_bytes, target->vector_registers, target->l1_bytes, target->l2_bytes);
    for (DotKind kind = 0; kind < DOT_KIND_COUNT; kind++)
        if (widest_form(arena, target, dot_info(kind)) &&
            target->dots[kind].cost != dot_info(kind)->usual_cost)
            text = arena_printf(arena, "%s %s=%d", text, dot_info(kind)->name, target->dots[kind].cost);
    return text;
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

static tn_status read_own_target(const char *json, Target *target, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    TRY(read_target(json, (char *[]){NULL}, target, err));
    return add_fingerprint(arena, target, err);
}

/* The file of the built-in target that `text` names before its extensions, or null. */
static const char *find_builtin(const char *text) {
    g_autofree char *name = g_strndup(text, strcspn(text, "+"));
    return embedded_find(builtin_targets, name);
}

static tn_status read_builtin(const char *text, Target *target, Error *err) {
    g_auto(GStrv) parts = g_strsplit(text, "+", -1);
    return read_target(find_builtin(text), parts + 1, target, err) == TN_OK ? TN_OK : TN_USAGE;
}

/* `*json` is null unless `text` is a path. */
static tn_status resolve(Arena *arena, const char *text, Target *target, const char **json, Error *err) {
    *json = NULL;
    if (g_str_equal(text, "native"))
        return resolve_native(target, err);
    if (find_builtin(text))
        return read_builtin(text, target, err);
    TRY(embedded_read_substitute(arena, builtin_targets, "built-in target", text, json, err));
    return read_own_target(*json, target, err) == TN_OK ? TN_OK : error_context(err, "%s", text);
}

tn_status target_resolve(const char *text, Target *target, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *json;
    return resolve(arena, text, target, &json, err);
}

tn_status target_describe(Arena *arena, const char *text, const char **description, Error *err) {
    Target target;
    const char *json;
    TRY(resolve(arena, text, &target, &json, err));
    char *copy = arena_printf(arena, "%s", json ? json : target.name);
    cJSON_Minify(copy);
    *description = copy;
    return TN_OK;
}

tn_status target_from_description(const char *description, Target *target, Error *err) {
    if (find_builtin(description))
        return read_builtin(description, target, err);
    if (description[0] == '{')
        return read_own_target(description, target, err) == TN_OK ? TN_OK : error_context(err, "the target");
    error_format(err, "the target \"%s\" is neither a built-in one nor a JSON object", description);
    return error_hint(err, "llvm-avx512, llvm-avx2, llvm-neon, or the contents of a target file");
}

tn_status target_baseline(const char *architecture, Target *target, Error *err) {
    const Target *baseline = baseline_of(architecture);
    if (!baseline)
        return error_set(err, "there are targets for x86_64 and aarch64, and none for %s", architecture);
    *target = *baseline;
    return TN_OK;
}

tn_status target_check_host(const Target *target, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    if (runs_here(target))
        return TN_OK;
    if (has_architecture(target, CPU_ARCHITECTURE))
        error_format(err, "this processor cannot run code for %s: it lacks %s", target->name,
                     filter_features(arena, target->features, cpu_features(arena), false));
    else
        error_format(err, "this processor cannot run code for %s: it is " CPU_ARCHITECTURE ", not %s",
                     target->name, target_architecture(arena, target));
    return error_hint(err,
                      "--target native, or measure on a tuned-runner that can, with --listen and --no-local");
}

Target target_on_host(const Target *target) {
    if (runs_here(target))
        return *target;
    g_autoptr(Arena) arena = arena_new();
    const Target *baseline = baseline_of(CPU_ARCHITECTURE);
    Target host = *target;
    g_strlcpy(host.triple, baseline->triple, sizeof host.triple);
    g_strlcpy(host.tune, baseline->tune, sizeof host.tune);
    /* No more than these: the wider instructions are of use only to a target that has them. */
    g_strlcpy(host.features,
              filter_features(arena, "sse2,sse4.2,avx,avx2,fma,f16c,neon", cpu_features(arena), true),
              sizeof host.features);
    memset(host.dots, 0, sizeof host.dots);
    return host;
}
