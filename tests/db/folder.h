/* A fixture that runs each test in an empty folder of its own. */
#pragma once

#include "tests/support/scratch.h"
#include "tests/support/suite.h"

#include <glib/gstdio.h>

static Scratch test_folder;

static inline void folder_enter(void) {
    test_folder = scratch_folder();
    ck_assert_int_eq(g_chdir(test_folder.path), 0);
}

static inline void folder_leave(void) {
    ck_assert_int_eq(g_chdir("/"), 0);
    scratch_remove(&test_folder);
}
