/* Looks at a database from outside, as `sqlite3` would. */
#pragma once

#include "tests/support/suite.h"

#include <glib.h>
#include <sqlite3.h>

static inline int query_append_row(void *text, int count, char **values, char **names) {
    (void)names;
    for (int c = 0; c < count; c++)
        g_string_append_printf(text, "%s%s",
                               c                        ? "|"
                               : ((GString *)text)->len ? ";"
                                                        : "",
                               values[c] ? values[c] : "");
    return 0;
}

/* Columns are joined by "|" and rows by ";". */
static inline void assert_query(const char *path, const char *sql, const char *expected) {
    sqlite3 *connection = NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    ck_assert_int_eq(sqlite3_open(path, &connection), SQLITE_OK);
    int code = sqlite3_exec(connection, sql, query_append_row, text, NULL);
    ck_assert_msg(code == SQLITE_OK, "%s: %s", sql, sqlite3_errmsg(connection));
    sqlite3_close(connection);
    ck_assert_msg(g_str_equal(text->str, expected), "%s gave \"%s\", not \"%s\"", sql, text->str, expected);
}
