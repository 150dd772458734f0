/* A fixture that runs each test in an empty folder of its own. */
#pragma once

#include "tests/support/suite.h"

#include <glib/gstdio.h>

static inline void folder_enter(void) {
    g_autofree char *path = g_dir_make_tmp("tuned-test-XXXXXX", NULL);
    ck_assert_int_eq(g_chdir(path), 0);
}

static inline void folder_leave(void) {
    g_autofree char *path = g_get_current_dir();
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);
    for (const char *name; (name = g_dir_read_name(folder));)
        g_remove(name);
    ck_assert_int_eq(g_chdir(".."), 0);
    ck_assert_int_eq(g_rmdir(path), 0);
}
