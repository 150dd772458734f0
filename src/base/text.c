#include "base/text.h"

#include <stdbool.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

tn_status text_decode(Arena *arena, GBytes *bytes, const char **text, Error *err) {
    gsize size = 0;
    const char *data = g_bytes_get_size(bytes) ? g_bytes_get_data(bytes, &size) : "";
    g_autofree char *converted = NULL;
    if (size >= 2 && (memcmp(data, "\xFF\xFE", 2) == 0 || memcmp(data, "\xFE\xFF", 2) == 0)) {
        g_autoptr(GError) cause = NULL;
        data = converted = g_convert(data, (gssize)size, "UTF-8", "UTF-16", NULL, &size, &cause);
        if (!converted) {
            error_format(err, "cannot read it as UTF-16 text: %s", cause->message);
            return error_hint(err, "save the file as UTF-8");
        }
    }

    const char *end = NULL;
    bool is_valid = g_utf8_validate_len(data, size, &end);
    const char *valid = arena_printf(arena, "%.*s", (int)(end - data), data);
    *text = valid + (g_str_has_prefix(valid, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    if (is_valid)
        return TN_OK;

    TextPosition position = text_position(*text, strchr(*text, '\0'));
    error_format(err, "line %d, column %d is not UTF-8 text: it has the byte 0x%02X", position.line,
                 position.column, (unsigned char)*end);
    return error_hint(err, "save the file as UTF-8");
}

TextPosition text_position(const char *text, const char *at) {
    TextPosition position = {1, 1};
    for (const char *c = text; c < at; c++) {
        bool continues_character = (*c & 0xC0) == 0x80;
        if (*c == '\n' || (*c == '\r' && c[1] != '\n'))
            position = (TextPosition){position.line + 1, 1};
        else if (!continues_character)
            position.column++;
    }
    return position;
}

const char *text_shell_quote(Arena *arena, const char *word) {
    bool is_plain = true;
    for (const char *c = word; *c; c++)
        is_plain &= g_ascii_isalnum(*c) || strchr("_-+./:,=@%", *c);
    g_autofree char *quoted = g_shell_quote(word);
    return arena_printf(arena, "%s", is_plain ? word : quoted);
}

const char *text_c_escape(Arena *arena, const char *text) {
    g_autoptr(GString) out = g_string_new(NULL);
    for (; *text; text++) {
        if (g_ascii_isalnum(*text) || strchr(" _-+.,:/=()[]", *text))
            g_string_append_c(out, *text);
        else
            g_string_append_printf(out, "\\%03o", (unsigned char)*text);
    }
    return arena_printf(arena, "%s", out->str);
}
