/* Splits tensor-expression text into tokens. Comments and white space, line ends too, only separate them. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

typedef enum { TOKEN_END, TOKEN_NAME, TOKEN_INTEGER, TOKEN_REAL, TOKEN_SYMBOL } TokenKind;

typedef struct {
    TokenKind kind;
    const char *text;
    int line, column;
    bool starts_line;
} Token;

/* `*tokens` ends with a TOKEN_END. Errors start with "line:column: ". */
MUST_USE tn_status te_tokenize(Arena *arena, const char *text, const Token **tokens, Error *err);

/* Like error_set, with "line:column: " in front. */
#define token_error(err, token, ...) (error_format(err, __VA_ARGS__), token_context(err, token))
#define token_context(err, token) error_context(err, "%d:%d", (token)->line, (token)->column)
