#include "base/json_syntax.h"

#include "base/text.h"

#include <cJSON.h>
#include <glib.h>
#include <string.h>

enum { QUOTED_CHARACTERS = 24 };

typedef struct {
    const char *text, *at;
    bool has_paths;
    Error *err;
} Scanner;

tn_status json_syntax_error(const char *text, const char *at, const char *cause, Error *err) {
    TextPosition position = text_position(text, at);
    g_autofree char *line =
        g_utf8_make_valid(at, (gssize)MIN(strcspn(at, "\r\n"), (size_t)4 * QUOTED_CHARACTERS));
    g_autofree char *shown = g_utf8_substring(line, 0, MIN(g_utf8_strlen(line, -1), QUOTED_CHARACTERS));
    g_autofree char *quoted = g_strdup_printf("`%s%s`", shown, strlen(shown) < strlen(line) ? "…" : "");
    return error_set(err, "line %d, column %d is not valid JSON: %s, at %s", position.line, position.column,
                     cause, *at ? quoted : "the end of the text");
}

static tn_status fail(const Scanner *scanner, const char *cause, const char *hint) {
    tn_status status = json_syntax_error(scanner->text, scanner->at, cause, scanner->err);
    error_format_hint(scanner->err, "%s", hint);
    return status;
}

/* What people write by habit from other languages is named as such, whatever was expected in its place. */
static tn_status unexpected(const Scanner *scanner, const char *expected, const char *hint) {
    const char *at = scanner->at;
    if (*at == '#' || g_str_has_prefix(at, "//") || g_str_has_prefix(at, "/*"))
        return fail(scanner, "JSON has no comments", "delete the comment");
    if (*at == '\'' || g_str_has_prefix(at, "“") || g_str_has_prefix(at, "”") || g_str_has_prefix(at, "‘"))
        return fail(scanner, "JSON has only straight double quotes", "write \" on both sides of the text");

    gunichar character = g_utf8_get_char_validated(at, -1);
    if (*at && g_unichar_validate(character) &&
        (g_unichar_isspace(character) || !g_unichar_isgraph(character))) {
        g_autofree char *cause = g_strdup_printf("there is an invisible character, U+%04X", character);
        return fail(scanner, cause, "delete it, or type an ordinary space in its place");
    }
    return fail(scanner, expected,
                *at ? hint : "check that the text is whole, and that each bracket is closed");
}

/* Like cJSON, this takes every control character for a space. */
static const char *skip_spaces(const char *at) {
    while (*at && (unsigned char)*at <= ' ')
        at++;
    return at;
}

static char peek(Scanner *scanner) {
    scanner->at = skip_spaces(scanner->at);
    return *scanner->at;
}

/* 0 if the backslash starts no escape that is allowed. */
static size_t escape_length(const Scanner *scanner, const char *backslash) {
    if (backslash[1] == 'u')
        return strspn(backslash + 2, "0123456789abcdefABCDEF") >= 4 ? strlen("\\u0000") : 0;
    return backslash[1] && strchr(scanner->has_paths ? "\"\\/" : "\"\\/bfnrt", backslash[1]) ? 2 : 0;
}

static tn_status scan_string(Scanner *scanner) {
    static const char PATH_HINT[] = "write a path with / between its folders, and a backslash itself as \\\\";
    const char *end = scanner->at + 1;
    while (*(end += strcspn(end, "\"\\\r\n")) == '\\') {
        size_t length = escape_length(scanner, end);
        if (length == 0) {
            scanner->at = end;
            return fail(scanner, "a string has a single backslash", PATH_HINT);
        }
        end += length;
    }
    if (*end != '"')
        return fail(scanner, "a string does not end on its line",
                    g_strstr_len(scanner->at, end - scanner->at, "\\\"") ? PATH_HINT : "add the closing \"");
    scanner->at = end + 1;
    return TN_OK;
}

static tn_status scan_word(Scanner *scanner) {
    size_t length = strspn(scanner->at, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-._");
    g_autofree char *word = g_strndup(scanner->at, length);
    cJSON *value = cJSON_ParseWithOpts(word, NULL, true);
    if (!value)
        return unexpected(scanner, "expected a value",
                          "a number such as 0.5, a text in double quotes, true, false or null");
    cJSON_Delete(value);
    scanner->at += length;
    return TN_OK;
}

static tn_status scan_key(Scanner *scanner) {
    if (peek(scanner) != '"')
        return unexpected(scanner, "expected a key", "put the key in double quotes");
    TRY(scan_string(scanner));
    if (peek(scanner) != ':')
        return unexpected(scanner, "expected a colon", "write \"key\": value");
    scanner->at++;
    return TN_OK;
}

static tn_status scan_value(Scanner *scanner, int depth);

/* Of an object or an array. */
static tn_status scan_members(Scanner *scanner, int depth) {
    if (depth >= CJSON_NESTING_LIMIT)
        return fail(scanner, "the brackets are nested too deeply", "check that each bracket is closed");

    char closing = *scanner->at++ == '{' ? '}' : ']';
    while (peek(scanner) != closing) {
        if (closing == '}')
            TRY(scan_key(scanner));
        TRY(scan_value(scanner, depth + 1));
        if (peek(scanner) == closing)
            break;
        if (*scanner->at != ',')
            return unexpected(scanner, closing == '}' ? "expected a comma or }" : "expected a comma or ]",
                              "add a comma before it, or close the bracket");
        if (*skip_spaces(scanner->at + 1) == closing)
            return fail(scanner, "no comma may follow the last item", "delete the comma");
        scanner->at++;
    }
    scanner->at++;
    return TN_OK;
}

static tn_status scan_value(Scanner *scanner, int depth) {
    char first = peek(scanner);
    if (first == '{' || first == '[')
        return scan_members(scanner, depth);
    return first == '"' ? scan_string(scanner) : scan_word(scanner);
}

tn_status json_check_syntax(const char *text, bool has_paths, Error *err) {
    Scanner scanner = {text, text, has_paths, err};
    TRY(scan_value(&scanner, 0));
    return peek(&scanner)
               ? unexpected(&scanner, "expected nothing more", "keep everything inside one pair of braces")
               : TN_OK;
}
