#include "graph/patterns.h"

#include "base/embedded.h"
#include "base/file.h"
#include "base/json.h"

#include <string.h>

extern const EmbeddedFile builtin_patterns[];

enum { MAX_PATTERNS = 1000, MAX_MEMBERS = 32 };
#define WORD "[A-Za-z0-9_]{1,100}"

static tn_status read_member(Arena *arena, const char *text, PatternMember *member, Error *err) {
    if (!text || !g_regex_match_simple("\\A" WORD "(\\|" WORD ")*[?+*]?\\z", text, G_REGEX_RAW, 0)) {
        error_format(err, "a member must be a word, or words with | between, and may end in ?, + or *");
        return error_hint(err, "\"relu|clip?\"; `tuned tasks MODEL --graph fusion` shows a model's words");
    }
    size_t length = strcspn(text, "?+*");
    g_autofree char *choice = g_ascii_strdown(text, (gssize)length);
    g_auto(GStrv) words = g_strsplit(choice, "|", -1);
    const char **copies = ARENA_NEW(arena, const char *, g_strv_length(words) + 1);
    for (int w = 0; words[w]; w++)
        copies[w] = arena_printf(arena, "%s", words[w]);
    char mark = text[length];
    *member = (PatternMember){copies, mark == '?' || mark == '*', mark == '+' || mark == '*'};
    return TN_OK;
}

static tn_status read_pattern(Arena *arena, const cJSON *object, FusionPattern *pattern, Error *err) {
    const char *name = NULL;
    TRY(json_check_keys(object, (const char *[]){"name", "members", "open", "leftover", NULL}, err));
    TRY(json_string(object, "name", &name, err));
    if (!g_regex_match_simple("\\A" WORD "\\z", name, G_REGEX_RAW, 0))
        return error_set(err, "\"name\" must have 1 to 100 letters, digits and _");
    TRY(json_flag(object, "open", &pattern->is_open, err));
    TRY(json_flag(object, "leftover", &pattern->is_leftover, err));
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(object, "members");
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > MAX_MEMBERS)
        return error_set(err, "\"members\" must be given, as an array of at most %d", MAX_MEMBERS);
    PatternMember *members = ARENA_NEW(arena, PatternMember, cJSON_GetArraySize(list));
    for (const cJSON *item = list->child; item; item = item->next)
        if (read_member(arena, cJSON_GetStringValue(item), &members[pattern->member_count++], err) != TN_OK)
            return error_context(err, "member %d", pattern->member_count);
    pattern->name = arena_printf(arena, "%s", name);
    pattern->members = members;
    return TN_OK;
}

static bool has_name(const FusionPattern patterns[], int count, const char *name) {
    for (int p = 0; p < count; p++)
        if (g_str_equal(patterns[p].name, name))
            return true;
    return false;
}

/* A pattern with the name of one from an earlier file is left out, so a user can replace a built-in one. */
static tn_status append_table(Arena *arena, const char *text, FusionPatterns *patterns, Error *err) {
    g_autoptr(cJSON) object = NULL;
    TRY(json_parse_object(text, &object, err));
    TRY(json_check_keys(object, (const char *[]){"patterns", NULL}, err));
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(object, "patterns");
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > MAX_PATTERNS)
        return error_set(err, "\"patterns\" must be given, as an array of at most %d", MAX_PATTERNS);

    FusionPatterns before = *patterns;
    patterns->items = ARENA_NEW(arena, FusionPattern, before.count + cJSON_GetArraySize(list));
    for (int p = 0; p < before.count; p++)
        patterns->items[p] = before.items[p];

    int number = 1;
    for (const cJSON *item = list->child; item; item = item->next, number++) {
        FusionPattern pattern = {0};
        if (read_pattern(arena, item, &pattern, err) != TN_OK)
            return error_context(err, "pattern %d", number);
        if (!has_name(before.items, before.count, pattern.name))
            patterns->items[patterns->count++] = pattern;
    }
    return TN_OK;
}

tn_status patterns_load(Arena *arena, const char *path, FusionPatterns *patterns, Error *err) {
    const char *text = NULL;
    *patterns = (FusionPatterns){0};
    if (path)
        TRY(file_read_text(arena, path, &text, err));
    if (path && append_table(arena, text, patterns, err) != TN_OK)
        return error_context(err, "%s", path);
    return append_table(arena, builtin_patterns[0].text, patterns, err);
}
