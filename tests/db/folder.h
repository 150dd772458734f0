/* A fixture that runs each test in an empty folder of its own. */
#pragma once

#include "tests/support/scratch.h"
#include "tests/support/suite.h"

#include <glib/gstdio.h>

static inline void folder_enter(void) {
    g_autofree char *path = scratch_folder_new();
    ck_assert_int_eq(g_chdir(path), 0);
}

static inline void folder_leave(void) {
    char *path = g_get_current_dir();
    ck_assert_int_eq(g_chdir(".."), 0);
    scratch_folder_remove(path);
}
