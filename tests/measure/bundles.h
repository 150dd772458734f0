/* Bundles of the kernels in faulty_kernels.c. */
#pragma once

#include "base/file.h"
#include "measure/bundle/trial_plan.h"
#include "measure/runner/runner.h"
#include "tests/db/folder.h"

enum { COUNT = 100, BYTES = COUNT * sizeof(float), MAX_CANDIDATES = 8 };
static const WorkerOptions OPTIONS = {RUN_WORKER, -1, 3000};
static Error err;

static void use_library(Arena *arena, Bundle *bundle, const char *path) {
    g_autoptr(GBytes) library = NULL;
    ASSERT_OK(file_read(path, &library, &err));
    bundle->library_bytes = g_bytes_get_size(library);
    bundle->library = arena_copy(arena, g_bytes_get_data(library, NULL), bundle->library_bytes);
}

/* The candidates' ids are their positions. */
static Bundle bundle_with(Arena *arena, const char *kernels, int threads, Fill x) {
    static const KernelInfo INFO = {BYTES, {.offset = BYTES}, .uses_argument = {true, false, true}};
    Fill w = {1, 0.25, 16, 2};
    float *y = ARENA_NEW(arena, float, COUNT), weights[COUNT];
    values_fill(&x, DTYPE_F32, y, COUNT);
    values_fill(&w, DTYPE_F32, weights, COUNT);
    for (int i = 0; i < COUNT; i++)
        y[i] *= weights[i];
    BundleBuffer buffers[] = {{ROLE_INPUT, DTYPE_F32, COUNT, .fill = x},
                              {ROLE_CONSTANT, DTYPE_F32, COUNT, .fill = w},
                              {ROLE_OUTPUT, DTYPE_F32, COUNT, .expected = y, .tolerance = {1e-4, 10, 0}}};
    Bundle bundle = {.buffers = arena_copy(arena, buffers, sizeof buffers),
                     .buffer_count = 3,
                     .candidates = ARENA_NEW(arena, BundleCandidate, MAX_CANDIDATES)};
    use_library(arena, &bundle, FAULTY_KERNELS);

    g_auto(GStrv) names = g_strsplit(kernels, " ", -1);
    BundleKernel *symbols = ARENA_NEW(arena, BundleKernel, MAX_CANDIDATES);
    const KernelInfo *infos[MAX_CANDIDATES];
    for (int c = 0; names[c]; c++) {
        symbols[c] = (BundleKernel){arena_printf(arena, "%s", names[c]), "prepare", 0};
        infos[c] = &INFO;
        bundle.candidates[bundle.candidate_count++] = (BundleCandidate){.id = c, .kernel = c};
    }
    bundle.kernels = symbols;
    bundle.plan = trial_plan_new(arena, &bundle, threads, &(SizeValues){0}, infos, bundle.candidate_count);
    return bundle;
}

static Bundle bundle_of(Arena *arena, const char *kernels, int threads) {
    return bundle_with(arena, kernels, threads, (Fill){1, 0.125, 64, 1});
}

static void keep(void *results, int64_t id, const Measurement *measurement) {
    ((Measurement *)results)[id] = *measurement;
}

static Measurement *measure(Arena *arena, const Bundle *bundle) {
    Measurement *results = ARENA_NEW(arena, Measurement, MAX_CANDIDATES);
    g_autoptr(Runner) runner = runner_new(&OPTIONS);
    ASSERT_OK(runner_measure(runner, bundle, keep, results, &err));
    return results;
}
