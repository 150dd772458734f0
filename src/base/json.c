#include "base/json.h"

#include "base/json_syntax.h"

#include <math.h>

tn_status json_parse_object(const char *text, cJSON **object, Error *err) {
    const char *end = text;
    g_autoptr(cJSON) parsed = cJSON_ParseWithOpts(text, &end, 1);
    if (!parsed) {
        TRY(json_check_syntax(text, false, err));
        return json_syntax_error(text, end, "an escape is half of a surrogate pair", err);
    }
    if (!cJSON_IsObject(parsed))
        return error_set(err, "expected a JSON object, in braces");
    *object = g_steal_pointer(&parsed);
    return TN_OK;
}

tn_status json_parse_with_paths(const char *text, cJSON **object, Error *err) {
    TRY(json_check_syntax(text, true, err));
    return json_parse_object(text, object, err);
}

tn_status json_check_keys(const cJSON *object, const char *const known[], Error *err) {
    if (!cJSON_IsObject(object))
        return error_set(err, "expected a JSON object, in braces");
    for (const cJSON *member = object->child; member; member = member->next) {
        if (cJSON_GetObjectItemCaseSensitive(object, member->string) != member)
            return error_set(err, "the key \"%s\" is given twice", member->string);
        if (!g_strv_contains(known, member->string)) {
            g_autofree char *list = g_strjoinv(", ", (char **)known);
            error_format(err, "unknown key \"%s\"", member->string);
            return error_hint(err, "one of %s", list);
        }
    }
    return TN_OK;
}

tn_status json_string(const cJSON *object, const char *key, const char **value, Error *err) {
    *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return *value ? TN_OK : error_set(err, "\"%s\" must be given, as a string", key);
}

tn_status json_flag(const cJSON *object, const char *key, bool *value, Error *err) {
    const cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
    *value = cJSON_IsTrue(member);
    return !member || cJSON_IsBool(member) ? TN_OK : error_set(err, "\"%s\" must be true or false", key);
}

tn_status json_integer(const cJSON *object, const char *key, int min, int max, int *value, Error *err) {
    double number = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, key));
    if (!(number >= min && number <= max && number == floor(number)))
        return error_set(err, "\"%s\" must be given, as a whole number from %d to %d", key, min, max);
    *value = (int)number;
    return TN_OK;
}
