/* Text as editors save it and show it. */
#pragma once

#include "base/arena.h"

typedef struct {
    int line, column; /* both count from 1, and the column counts characters */
} TextPosition;

/* The bytes are UTF-8, or UTF-16 if their byte-order mark says so. The text is UTF-8, without the mark. */
MUST_USE tn_status text_decode(Arena *arena, GBytes *bytes, const char **text, Error *err);

/* `at` points into `text`. A line ends with LF, CR LF or CR. */
TextPosition text_position(const char *text, const char *at);

/* `word` as it must be typed in a shell, for hints. It is quoted only if it needs to be. */
const char *text_shell_quote(Arena *arena, const char *word);

/* For the inside of a string in C or assembly, or of a comment. It cannot hold a placeholder either. */
const char *text_c_escape(Arena *arena, const char *text);
