#include "te/lexer.h"

#include <string.h>

enum { MAX_TEXT_BYTES = 1 << 22, MAX_TOKEN_BYTES = 256 };

static const char DIGITS[] = "0123456789";

static size_t word_length(const char *text) {
    size_t length = 0;
    while (g_ascii_isalnum(text[length]) || text[length] == '_')
        length++;
    return length;
}

static size_t scan_number(const char *text, TokenKind *kind) {
    size_t whole = strspn(text, DIGITS), length = whole;
    if (text[length] == '.')
        length += 1 + strspn(text + length + 1, DIGITS);
    if (g_ascii_tolower(text[length]) == 'e') {
        size_t exponent = length + 1 + (text[length + 1] == '+' || text[length + 1] == '-');
        if (g_ascii_isdigit(text[exponent]))
            length = exponent + strspn(text + exponent, DIGITS);
    }
    *kind = length == whole ? TOKEN_INTEGER : TOKEN_REAL;
    return length;
}

static size_t symbol_length(const char *text) {
    static const char *const PAIRS[] = {"<=", ">=", "==", "!=", "&&", "||"};
    for (size_t i = 0; i < G_N_ELEMENTS(PAIRS); i++)
        if (strncmp(text, PAIRS[i], 2) == 0)
            return 2;
    return strchr("+-*/%<>=!()[],:", *text) != NULL;
}

static tn_status unexpected_character(const char *text, const Token *token, Error *err) {
    if (g_ascii_isgraph(*text))
        return token_error(err, token, "unexpected character `%c`", *text);
    gunichar character = g_utf8_get_char_validated(text, -1);
    if (!g_unichar_validate(character))
        return token_error(err, token, "the text is not UTF-8");
    return token_error(err, token, "unexpected character U+%04X; outside comments the text is ASCII",
                       character);
}

static tn_status scan_token(Arena *arena, const char *text, Token *token, Error *err) {
    size_t length = 0;
    if (g_ascii_isdigit(*text) || (*text == '.' && g_ascii_isdigit(text[1]))) {
        length = scan_number(text, &token->kind);
        size_t excess = word_length(text + length) + (text[length] == '.');
        if (excess)
            return token_error(err, token, "`%.*s` is not a number", (int)(length + excess), text);
    } else if ((length = word_length(text))) {
        token->kind = TOKEN_NAME;
    } else if ((length = symbol_length(text))) {
        token->kind = TOKEN_SYMBOL;
    } else {
        return unexpected_character(text, token, err);
    }
    if (length > MAX_TOKEN_BYTES)
        return token_error(err, token, "a name or number has at most %d characters", MAX_TOKEN_BYTES);
    token->text = arena_printf(arena, "%.*s", (int)length, text);
    return TN_OK;
}

tn_status te_tokenize(Arena *arena, const char *text, const Token **tokens, Error *err) {
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(Token));
    /* The end is reported where the last token stops, not after the blank lines that follow it. */
    Token end = {.kind = TOKEN_END, .text = "", .line = 1, .column = 1, .starts_line = true};
    if (strlen(text) > MAX_TEXT_BYTES)
        return token_error(err, &end, "the text is longer than the limit of %d bytes", MAX_TEXT_BYTES);

    const char *line_start = text;
    for (int line = 1; *text;) {
        if (*text == '\n' || (*text == '\r' && text[1] != '\n')) {
            line++;
            line_start = ++text;
        } else if (*text == '#') {
            text += strcspn(text, "\r\n");
        } else if (g_ascii_isspace(*text)) {
            text++;
        } else {
            Token token = {.line = line,
                           .column = (int)(text - line_start) + 1,
                           .starts_line = list->len == 0 || line != end.line};
            TRY(scan_token(arena, text, &token, err));
            g_array_append_val(list, token);
            text += strlen(token.text);
            end.line = line;
            end.column = (int)(text - line_start) + 1;
        }
    }

    g_array_append_val(list, end);
    *tokens = arena_copy(arena, list->data, list->len * sizeof(Token));
    return TN_OK;
}
