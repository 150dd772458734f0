#include "measure/harness/harness.h"

#include "base/file.h"
#include "measure/process/confine.h"
#include "measure/process/machine.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

tn_status harness_open(Harness *harness, Error *err) {
    *harness = (Harness){.cache_bytes = machine_core_cache_bytes()};
    return file_in_memory("", 0, &harness->library_fd, err);
}

void harness_unload(Harness *harness) {
    tuned_session_destroy(harness->session);
    region_unmap(&harness->weights);
    g_free((void *)harness->kernels);
    if (harness->library)
        dlclose(harness->library);
    *harness = (Harness){.library_fd = harness->library_fd, .cache_bytes = harness->cache_bytes};
}

static int is_from_a_bundle(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size;
    (void)unused;
    return g_str_has_prefix(object->dlpi_name, "/proc/self/fd/");
}

/* One file holds each library in turn. If the last library were still loaded, the loader would return it in
 * place of the new one. Binding is lazy so that a missing function fails only the candidate that calls it. */
static tn_status load_library(Harness *harness, Error *err) {
    size_t bytes = harness->bundle->library_bytes;
    if (dl_iterate_phdr(is_from_a_bundle, NULL))
        return error_set(err, "cannot load the candidates' code: that of the last bundle cannot be unloaded");

    errno = EFBIG; /* for a write that is cut short */
    if (ftruncate(harness->library_fd, 0) != 0 ||
        pwrite(harness->library_fd, harness->bundle->library, bytes, 0) != (ssize_t)bytes) {
        error_format(err, "cannot load the candidates' code: %s", strerror(errno));
        return error_hint(err, "check the limits on memory and file sizes (ulimit -a)");
    }

    harness->library = confine_dlopen(harness->library_fd, RTLD_LAZY | RTLD_LOCAL);
    return harness->library ? TN_OK : error_set(err, "cannot load the candidates' code: %s", dlerror());
}

tn_status harness_find(const Harness *harness, const char *symbol, tuned_kernel **function, Error *err) {
    *function = (tuned_kernel *)dlsym(harness->library, symbol);
    return *function ? TN_OK : error_set(err, "the candidates' code lacks %s", symbol);
}

/* A kernel's speed does not depend on the values of its weights, so a bundle carries none. */
static tn_status fill_weights(Harness *harness, Error *err) {
    size_t bytes = harness->bundle->plan->weight_bytes, zeros = harness->bundle->model.zero_weight_bytes;
    if (bytes == 0)
        return TN_OK;

    TRY(region_map(&harness->weights, bytes, err));
    memset(harness->weights.start, 0, zeros);
    memset(harness->weights.start + zeros, FILLER_BYTE, bytes - zeros);
    return TN_OK;
}

tn_status harness_load(Harness *harness, const Bundle *bundle, Error *err) {
    const tuned_plan *plan = bundle->plan;
    harness_unload(harness);
    harness->bundle = bundle;
    harness->kernels = g_new0(tuned_kernel *, plan->kernel_count);
    TRY(load_library(harness, err));
    for (int k = 0; k < plan->kernel_count; k++)
        TRY(harness_find(harness, bundle->kernels[k].symbol, &harness->kernels[k], err));
    TRY(fill_weights(harness, err));

    tuned_program program = {plan, harness->kernels, (const unsigned char *)harness->weights.start, NULL};
    harness->session = tuned_session_create(&program, plan->threads);
    if (!harness->session)
        return error_set(err, "cannot start %d threads with %zu MB of working memory", plan->threads,
                         (size_t)(plan->memory_bytes >> 20));

    /* Results are recorded under the plan's thread count, so they must come from that many. */
    tuned_session_activate_all(harness->session);
    harness_spread_threads(harness);
    return TN_OK;
}

static int spread_out(void *first_cpu, int thread, int nthreads, tuned_barrier *barrier) {
    (void)nthreads;
    (void)barrier;
    if (thread > 0)
        machine_move_thread(*(const int *)first_cpu, thread);
    return 0;
}

void harness_spread_threads(const Harness *harness) {
    tuned_session_enter(harness->session, spread_out, &(int){sched_getcpu()});
}
