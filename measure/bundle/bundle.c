/* The encoding is a GVariant, in the little-endian order of every supported processor. */
#include "measure/bundle/bundle.h"

#include "measure/bundle/probes.h"
#include "measure/bundle/trial_plan.h"
#include "plan/verify.h"

#include <math.h>

enum { FORMAT_VERSION = 10 };
#define MAX_MEMORY_BYTES (UINT64_C(1) << 40) /* sums of many such sizes still fit in 64 bits */

#define PROBE_TYPE "(ixxxb)"
#define BUFFER_TYPE "(uuxddutddixxaya" PROBE_TYPE ")"
#define KERNEL_TYPE "(sst)"
#define CANDIDATE_TYPE "(xi)"
#define MODEL_TYPE "(idt)"
#define BUNDLE_TYPE "(udtdx" MODEL_TYPE "ayaya" KERNEL_TYPE "a" CANDIDATE_TYPE "a" BUFFER_TYPE ")"
/* The same, for GLib to take or give the arrays whole. */
#define BUNDLE_FORMAT "(udtdx" MODEL_TYPE "@ay@ay@a" KERNEL_TYPE "@a" CANDIDATE_TYPE "@a" BUFFER_TYPE ")"

size_t bundle_buffer_bytes(const BundleBuffer *buffer) {
    return (size_t)buffer->elements * (size_t)dtype_info(buffer->type)->bytes;
}

int64_t bundle_buffer_run(const BundleBuffer *buffer) {
    return buffer->gap ? buffer->row_length : buffer->elements;
}

static GVariant *borrow_bytes(const void *data, size_t bytes) {
    return g_variant_new_from_data(G_VARIANT_TYPE_BYTESTRING, data, data ? bytes : 0, TRUE, NULL, NULL);
}

static GVariant *encode_buffer(const BundleBuffer *buffer) {
    const Fill *fill = &buffer->fill;
    GVariantBuilder probes;
    g_variant_builder_init(&probes, G_VARIANT_TYPE("a" PROBE_TYPE));
    for (int p = 0; p < buffer->probe_count; p++) {
        const ElementProbe *probe = &buffer->probes[p];
        g_variant_builder_add(&probes, PROBE_TYPE, probe->draw, probe->place, probe->allowed.low.integer,
                              probe->allowed.high.integer, probe->allowed.may_be_nan);
    }
    return g_variant_new("(uuxddutddixx@aya" PROBE_TYPE ")", buffer->role, buffer->type, buffer->elements,
                         fill->low, fill->step, fill->steps, fill->seed, buffer->tolerance.relative,
                         buffer->tolerance.typical, buffer->tolerance.steps, buffer->row_length, buffer->gap,
                         borrow_bytes(buffer->expected, bundle_buffer_bytes(buffer)), &probes);
}

GBytes *bundle_encode(const Bundle *bundle) {
    GVariantBuilder kernels, candidates, buffers;
    g_variant_builder_init(&kernels, G_VARIANT_TYPE("a" KERNEL_TYPE));
    for (const BundleKernel *kernel = bundle->kernels; kernel < bundle->kernels + bundle->plan->kernel_count;
         kernel++)
        g_variant_builder_add(&kernels, KERNEL_TYPE, kernel->symbol, kernel->prepare_symbol,
                              kernel->prepare_scratch_bytes);
    g_variant_builder_init(&candidates, G_VARIANT_TYPE("a" CANDIDATE_TYPE));
    for (int c = 0; c < bundle->candidate_count; c++)
        g_variant_builder_add(&candidates, CANDIDATE_TYPE, bundle->candidates[c].id,
                              bundle->candidates[c].kernel);
    g_variant_builder_init(&buffers, G_VARIANT_TYPE("a" BUFFER_TYPE));
    for (int b = 0; b < bundle->buffer_count; b++)
        g_variant_builder_add_value(&buffers, encode_buffer(&bundle->buffers[b]));

    const ModelTiming *model = &bundle->model;
    g_autoptr(GVariant) whole = g_variant_ref_sink(g_variant_new(
        BUNDLE_FORMAT, FORMAT_VERSION, bundle->flops, bundle->model_weight_bytes, bundle->incumbent_ms,
        bundle->rarity, model->rounds, model->expected_ms, model->zero_weight_bytes,
        borrow_bytes(bundle->library, bundle->library_bytes),
        borrow_bytes(bundle->plan, tuned_plan_bytes(bundle->plan)), g_variant_builder_end(&kernels),
        g_variant_builder_end(&candidates), g_variant_builder_end(&buffers)));
    return g_variant_get_data_as_bytes(whole);
}

static const void *copy_bytes(Arena *arena, GVariant *array) {
    size_t bytes = g_variant_get_size(array);
    return bytes ? arena_copy(arena, g_variant_get_data(array), bytes) : NULL;
}

static bool has_whole_rows(const BundleBuffer *buffer) {
    int64_t length = buffer->row_length, gap = buffer->gap;
    return (length == 0 && gap == 0) ||
           (length > 0 && length < buffer->elements && gap > 0 && gap < buffer->elements &&
            (buffer->elements + gap) % (length + gap) == 0);
}

static bool decode_probes(Arena *arena, GVariant *list, BundleBuffer *buffer) {
    buffer->probe_count = (int)g_variant_n_children(list);
    ElementProbe *probes = ARENA_NEW(arena, ElementProbe, buffer->probe_count);
    buffer->probes = probes;
    for (int p = 0; p < buffer->probe_count; p++) {
        ElementProbe *probe = &probes[p];
        gboolean may_be_nan = FALSE;
        g_variant_get_child(list, (size_t)p, PROBE_TYPE, &probe->draw, &probe->place,
                            &probe->allowed.low.integer, &probe->allowed.high.integer, &may_be_nan);
        probe->allowed.may_be_nan = may_be_nan;
        if (probe->draw < 0 || probe->draw >= MAX_HARD_DRAWS || probe->place < 0 ||
            probe->place >= buffer->elements)
            return false;
    }
    return true;
}

static bool decode_buffer(Arena *arena, GVariant *buffers, int index, BundleBuffer *buffer) {
    uint32_t role = 0, type = 0;
    Fill *fill = &buffer->fill;
    g_autoptr(GVariant) expected = NULL, probes = NULL;
    g_variant_get_child(buffers, (size_t)index, "(uuxddutddixx@ay@a" PROBE_TYPE ")", &role, &type,
                        &buffer->elements, &fill->low, &fill->step, &fill->steps, &fill->seed,
                        &buffer->tolerance.relative, &buffer->tolerance.typical, &buffer->tolerance.steps,
                        &buffer->row_length, &buffer->gap, &expected, &probes);
    if (role >= ROLE_COUNT || type >= DTYPE_COUNT || buffer->elements < 1 ||
        buffer->elements > SHAPE_MAX_ELEMENTS || !has_whole_rows(buffer) ||
        !decode_probes(arena, probes, buffer))
        return false;
    buffer->role = role;
    buffer->type = type;
    buffer->expected = copy_bytes(arena, expected);
    return !buffer->expected || g_variant_get_size(expected) == bundle_buffer_bytes(buffer);
}

static bool decode_buffers(Arena *arena, GVariant *list, Bundle *bundle) {
    bundle->buffer_count = (int)g_variant_n_children(list);
    bundle->buffers = ARENA_NEW(arena, BundleBuffer, bundle->buffer_count);
    for (int b = 0; b < bundle->buffer_count; b++)
        if (!decode_buffer(arena, list, b, &bundle->buffers[b]))
            return false;
    return probes_count_draws(bundle) == 0 || bundle->rarity >= 1;
}

/* A bundle runs at one set of sizes, so its plan is not open. */
static bool decode_plan(Arena *arena, GVariant *bytes, Bundle *bundle) {
    bundle->plan = copy_bytes(arena, bytes);
    return plan_verify(bundle->plan, g_variant_get_size(bytes), &(Error){0}) == TN_OK &&
           bundle->plan->check_count == 0;
}

static bool decode_kernels(Arena *arena, GVariant *list, Bundle *bundle) {
    size_t count = g_variant_n_children(list);
    BundleKernel *kernels = ARENA_NEW(arena, BundleKernel, count);
    bundle->kernels = kernels;
    for (size_t k = 0; k < count; k++) {
        g_autofree char *symbol = NULL, *prepare_symbol = NULL;
        g_variant_get_child(list, k, KERNEL_TYPE, &symbol, &prepare_symbol,
                            &kernels[k].prepare_scratch_bytes);
        kernels[k].symbol = arena_printf(arena, "%s", symbol);
        kernels[k].prepare_symbol = arena_printf(arena, "%s", prepare_symbol);
        if (kernels[k].prepare_scratch_bytes >= MAX_MEMORY_BYTES)
            return false;
    }
    return count == (size_t)bundle->plan->kernel_count;
}

static bool decode_candidates(Arena *arena, GVariant *list, Bundle *bundle) {
    bundle->candidate_count = (int)g_variant_n_children(list);
    bundle->candidates = ARENA_NEW(arena, BundleCandidate, bundle->candidate_count);
    for (int c = 0; c < bundle->candidate_count; c++) {
        BundleCandidate *candidate = &bundle->candidates[c];
        g_variant_get_child(list, (size_t)c, CANDIDATE_TYPE, &candidate->id, &candidate->kernel);
        if (candidate->kernel < 0 || candidate->kernel >= bundle->plan->kernel_count ||
            (bundle_is_whole_model(bundle) && candidate->kernel != c))
            return false;
    }
    return bundle->candidate_count > 0;
}

/* Whether each configuration calls only its own kernels. */
static bool has_separate_configurations(const tuned_plan *plan) {
    int tasks = plan->kernel_count / plan->variant_count;
    for (int v = 0; v < plan->variant_count; v++) {
        const tuned_variant *variant = &tuned_plan_variants(plan)[v];
        for (int c = 0; c < variant->call_count; c++)
            if (tuned_plan_calls(plan)[variant->first_call + c].kernel / tasks != v)
                return false;
    }
    return true;
}

static bool is_sound_model(const Bundle *bundle) {
    const tuned_plan *plan = bundle->plan;
    return bundle->model.rounds <= MAX_MODEL_ROUNDS && isfinite(bundle->model.expected_ms) &&
           bundle->model.expected_ms > 0 && plan->variant_count <= MAX_CONFIGURATIONS &&
           bundle->candidate_count == plan->kernel_count && plan->kernel_count % plan->variant_count == 0 &&
           has_separate_configurations(plan);
}

tn_status bundle_decode(Arena *arena, GBytes *bytes, Bundle *bundle, Error *err) {
    g_autoptr(GVariant) whole =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(BUNDLE_TYPE), bytes, FALSE));
    g_autoptr(GVariant) library = NULL, plan = NULL, kernels = NULL, candidates = NULL, buffers = NULL;
    ModelTiming *model = &bundle->model;
    uint32_t version = 0;
    g_variant_get(whole, BUNDLE_FORMAT, &version, &bundle->flops, &bundle->model_weight_bytes,
                  &bundle->incumbent_ms, &bundle->rarity, &model->rounds, &model->expected_ms,
                  &model->zero_weight_bytes, &library, &plan, &kernels, &candidates, &buffers);
    bundle->library = copy_bytes(arena, library);
    bundle->library_bytes = g_variant_get_size(library);

    bool is_sound = version == FORMAT_VERSION && isfinite(bundle->flops) &&
                    decode_plan(arena, plan, bundle) && decode_kernels(arena, kernels, bundle) &&
                    decode_candidates(arena, candidates, bundle) && decode_buffers(arena, buffers, bundle) &&
                    model->zero_weight_bytes <= bundle->plan->weight_bytes &&
                    (bundle_is_whole_model(bundle) ? is_sound_model(bundle) : trial_plan_is_sound(bundle));
    return is_sound ? TN_OK
                    : error_set(err, "the bundle is damaged, or not of format version %d", FORMAT_VERSION);
}
