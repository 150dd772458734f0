/* A bundle, as a runner gets it. It is decoded and encoded again, and never run. */
#include "measure/bundle/bundle.h"

#include "measure/bundle/trial_plan.h"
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
    static const KernelInfo INFO = {
        64, {.offset = 128}, {.offset = 64}, .uses_argument = {true, false, true}};
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = {.library = "code",
                     .library_bytes = 4,
                     .kernels = (BundleKernel[]){{"first", "prepare", 0}, {"second", "prepare", 64}},
                     .candidates = (BundleCandidate[]){{.id = 1, .kernel = 0}, {.id = 2, .kernel = 1}},
                     .candidate_count = 2,
                     .flops = 8,
                     .buffers = buffers,
                     .buffer_count = 3};
    bundle.plan =
        trial_plan_new(arena, &bundle, 2, &(SizeValues){2, {3, 24}}, (const KernelInfo *[]){&INFO, &INFO}, 2);
    g_ptr_array_add(seeds, bundle_encode(&bundle));

    /* The same plan is also a model of one task, in two configurations. */
    bundle.model = (ModelTiming){.rounds = 7, .expected_ms = 0.5};
    g_ptr_array_add(seeds, bundle_encode(&bundle));
}
