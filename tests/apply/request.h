/* A request for this machine, for tests that build real libraries in their own folder. */
#pragma once

#include "apply/apply.h"
#include "base/file.h"
#include "tests/apply/support.h"
#include "tests/db/folder.h"

static inline ApplyRequest request_for(const Model *model, const char *path) {
    Error err;
    static Target native; /* outlives the request, which points to its name */
    ASSERT_OK(target_resolve("native", &native, &err));
    return (ApplyRequest){.model = model,
                          .setting = {native.name, 2, "here", "f32"},
                          .target = native,
                          .path = path,
                          .name = "model",
                          .jobs = 2};
}

static inline ApplyReport apply(Arena *arena, const ApplyRequest *request) {
    Error err;
    ApplyReport report;
    ASSERT_OK(apply_model(arena, request, &report, &err));
    return report;
}

static inline int count_files(const char *folder) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    int count = 0;
    while (g_dir_read_name(entries))
        count++;
    return count;
}
