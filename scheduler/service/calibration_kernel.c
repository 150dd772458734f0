/* The kernel is one chain of dependent scalar operations. Its time follows the core's design and its clock,
 * and hardly at all the neighbours on a shared machine, so it can be held to a fixed tolerance. */
#include "scheduler/service/calibration_kernel.h"

#include "measure/process/machine.h"
#include "schedule/data/plain.h"
#include "te/text.h"

/* Databases keep each kind's time for this kernel, so it must not change. */
static const char KERNEL[] =
    "input a: f32[2064]\ninput b: f32[2048]\noutput c[i:16] = sum(k:2048) a[i + k] * b[k]";

enum { REPETITIONS = 6 /* enough for an idle core's clock to rise */ };
static const double RETRY_MS = 10000; /* after a failed build */

static void kernel_free(void *kernel) {
    arena_free(((CalibrationKernel *)kernel)->arena);
}

GPtrArray *calibration_kernels_new(void) {
    return g_ptr_array_new_with_free_func(kernel_free);
}

static CalibrationKernel *find_or_add(GPtrArray *kernels, const char *architecture) {
    for (guint k = 0; k < kernels->len; k++)
        if (g_str_equal(((CalibrationKernel *)kernels->pdata[k])->architecture, architecture))
            return kernels->pdata[k];

    Arena *arena = arena_new();
    CalibrationKernel *kernel = ARENA_NEW(arena, CalibrationKernel, 1);
    *kernel = (CalibrationKernel){arena, .architecture = arena_printf(arena, "%s", architecture)};
    g_ptr_array_add(kernels, kernel);
    return kernel;
}

const Bundle *calibration_kernel_request(GPtrArray *kernels, const char *architecture, const char **problem) {
    CalibrationKernel *kernel = find_or_add(kernels, architecture);
    if (kernel->state == CALIBRATION_KERNEL_FAILED && machine_now_ms() > kernel->failed_ms + RETRY_MS)
        kernel->state = CALIBRATION_KERNEL_WANTED;

    *problem = kernel->state == CALIBRATION_KERNEL_FAILED ? kernel->problem : NULL;
    return kernel->state == CALIBRATION_KERNEL_READY ? &kernel->bundle : NULL;
}

static void keep_failure(void *err, int64_t trial, const Measurement *result) {
    (void)trial;
    error_format(err, "%s", result->error);
}

tn_status calibration_kernel_build(CalibrationKernel *kernel, const BundlerTools *tools, Error *err) {
    Arena *arena = kernel->arena;
    Bundle *bundle = &kernel->bundle;
    Target target;
    TeProgram *task = NULL;
    TRY(target_baseline(kernel->architecture, &target, err));
    TRY(te_parse(arena, KERNEL, "calibration", &task, err));

    OrderedTrial candidates[REPETITIONS];
    for (int c = 0; c < REPETITIONS; c++)
        candidates[c] = (OrderedTrial){c + 1, schedule_plain_text(arena, task)};
    g_autoptr(Bundler) bundler = bundler_new(&target, 1);
    Order order = {.task = task, .candidates = candidates, .count = REPETITIONS};
    TRY(bundler_make(bundler, tools, arena, &order, keep_failure, err, bundle, err));
    if (!bundle->candidate_count)
        return TN_FAILED;

    /* The bundler owns the reference output and is about to be freed, so the bundle is copied whole. */
    g_autoptr(GBytes) whole = bundle_encode(bundle);
    return bundle_decode(arena, whole, bundle, err);
}

void calibration_kernel_finish(CalibrationKernel *kernel, tn_status status, const Error *cause) {
    kernel->state = status == TN_OK ? CALIBRATION_KERNEL_READY : CALIBRATION_KERNEL_FAILED;
    kernel->problem = arena_printf(kernel->arena, "%s", cause->message);
    kernel->failed_ms = machine_now_ms();
}
