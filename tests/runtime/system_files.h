/* A fixture: a folder that stands for the root of /proc and /sys. */
#pragma once

#include "tests/support/scratch.h"
#include "tests/support/suite.h"

static Scratch root_folder;
static const char *root;

static inline void root_create(void) {
    root_folder = scratch_folder();
    root = root_folder.path;
}

static inline void root_remove(void) {
    scratch_remove(&root_folder);
}

static inline void root_write(const char *name, const char *text) {
    g_autofree char *path = g_build_filename(root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    ck_assert_int_eq(g_mkdir_with_parents(folder, 0700), 0);
    ck_assert(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

/* CPUs 0 and 1 are one core, 2 and 5 another, and 3 and 4 are a core each. The system says nothing of 6. */
static inline void root_write_topology(void) {
    static const char *const SIBLINGS[] = {"0-1\n", "0-1\n", "2,5\n", "3\n", "4\n", "2,5\n"};
    for (size_t cpu = 0; cpu < G_N_ELEMENTS(SIBLINGS); cpu++) {
        g_autofree char *name =
            g_strdup_printf("sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", cpu);
        root_write(name, SIBLINGS[cpu]);
    }
}
