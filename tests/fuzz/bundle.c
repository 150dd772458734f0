/* A bundle, as a runner gets it. It is decoded and encoded again, and never run. */
#include "measure/bundle/bundle.h"

#include "tests/fuzz/fuzz.h"

bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err) {
    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    Bundle bundle, again;
    if (bundle_decode(arena, bytes, &bundle, err) != TN_OK)
        return false;
    g_autoptr(GBytes) encoded = bundle_encode(&bundle);
    if (bundle_decode(arena, encoded, &again, err) != TN_OK)
        g_error("%s", err->message);
    return true;
}

void fuzz_seeds(GPtrArray *seeds) {
    static const float EXPECTED[4] = {1, 2, 3, 4};
    BundleBuffer buffers[] = {
        {.role = ROLE_INPUT, .type = DTYPE_F32, .elements = 4},
        {.role = ROLE_CONSTANT, .type = DTYPE_F32, .elements = 8},
        {.role = ROLE_OUTPUT, .type = DTYPE_F32, .elements = 4, .expected = EXPECTED},
    };
    BundleCall call = {
        .kernel = "kernel", .prepare = "prepare", .buffers = (int[]){0, 1, 2}, .buffer_count = 3};
    BundleCandidate candidates[] = {{1, &call, 1, 0}, {2, &call, 1, 0}};
    Bundle bundle = {.library = "code",
                     .library_bytes = 4,
                     .threads = 2,
                     .flops = 8,
                     .buffers = buffers,
                     .candidates = candidates,
                     .buffer_count = 3,
                     .candidate_count = 2};
    g_ptr_array_add(seeds, bundle_encode(&bundle));
    Place places[] = {{AREA_ZEROS, 0}, {AREA_FILLER, 64}, {AREA_MEMORY, 0}};
    bundle.contest =
        (Contest){2, 1, 7, 0.5, {0, 64, 128, 16}, (Stop[]){{0, 0, places, 3}, {1, 64, places, 3}}};
    g_ptr_array_add(seeds, bundle_encode(&bundle));
}
