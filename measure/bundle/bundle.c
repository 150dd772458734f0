/* The encoding is a GVariant, in the little-endian order of every supported processor. */
#include "measure/bundle/bundle.h"

#include "measure/bundle/probes.h"

#include <math.h>

enum { FORMAT_VERSION = 5, MAX_THREADS = 1024 };
#define MAX_MEMORY_BYTES (UINT64_C(1) << 40) /* sums of many such sizes still fit in 64 bits */

#define PROBE_TYPE "(ixxxb)"
#define BUFFER_TYPE "(uuxddutddixxaya" PROBE_TYPE ")"
#define CALL_TYPE "(sstttta(ib))"
#define CANDIDATE_TYPE "(xa" CALL_TYPE ")"
#define BUNDLE_TYPE "(uidtdxaya" BUFFER_TYPE "a" CANDIDATE_TYPE CONTEST_TYPE ")"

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

static GVariant *encode_call(const BundleCall *call) {
    GVariantBuilder arguments;
    g_variant_builder_init(&arguments, G_VARIANT_TYPE("a(ib)"));
    for (int a = 0; a < call->buffer_count; a++)
        g_variant_builder_add(&arguments, "(ib)", call->buffers[a], call->info.uses_argument[a]);
    return g_variant_new(CALL_TYPE, call->kernel, call->prepare, call->info.prepared_bytes,
                         call->info.shared_scratch_bytes, call->info.thread_scratch_bytes,
                         call->info.prepare_scratch_bytes, &arguments);
}

static GVariant *encode_candidate(const BundleCandidate *candidate) {
    GVariantBuilder calls;
    g_variant_builder_init(&calls, G_VARIANT_TYPE("a" CALL_TYPE));
    for (int c = 0; c < candidate->call_count; c++)
        g_variant_builder_add_value(&calls, encode_call(&candidate->calls[c]));
    return g_variant_new(CANDIDATE_TYPE, candidate->id, &calls);
}

GBytes *bundle_encode(const Bundle *bundle) {
    GVariantBuilder buffers, candidates;
    g_variant_builder_init(&buffers, G_VARIANT_TYPE("a" BUFFER_TYPE));
    for (int b = 0; b < bundle->buffer_count; b++)
        g_variant_builder_add_value(&buffers, encode_buffer(&bundle->buffers[b]));
    g_variant_builder_init(&candidates, G_VARIANT_TYPE("a" CANDIDATE_TYPE));
    for (int c = 0; c < bundle->candidate_count; c++)
        g_variant_builder_add_value(&candidates, encode_candidate(&bundle->candidates[c]));
    g_autoptr(GVariant) whole = g_variant_ref_sink(
        g_variant_new("(uidtdx@aya" BUFFER_TYPE "a" CANDIDATE_TYPE "@" CONTEST_TYPE ")", FORMAT_VERSION,
                      bundle->threads, bundle->flops, bundle->model_weight_bytes, bundle->incumbent_ms,
                      bundle->rarity, borrow_bytes(bundle->library, bundle->library_bytes), &buffers,
                      &candidates, contest_encode(&bundle->contest)));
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

static bool decode_call(Arena *arena, GVariant *calls, int index, const Bundle *bundle, BundleCall *call) {
    KernelInfo *info = &call->info;
    g_autoptr(GVariant) arguments = NULL;
    g_autofree char *kernel = NULL, *prepare = NULL;
    g_variant_get_child(calls, (size_t)index, "(sstttt@a(ib))", &kernel, &prepare, &info->prepared_bytes,
                        &info->shared_scratch_bytes, &info->thread_scratch_bytes,
                        &info->prepare_scratch_bytes, &arguments);
    if (g_variant_n_children(arguments) > TE_MAX_TENSORS ||
        (info->prepared_bytes | info->shared_scratch_bytes | info->thread_scratch_bytes |
         info->prepare_scratch_bytes) >= MAX_MEMORY_BYTES)
        return false;
    call->kernel = arena_printf(arena, "%s", kernel);
    call->prepare = arena_printf(arena, "%s", prepare);
    call->buffer_count = (int)g_variant_n_children(arguments);
    int *buffers = ARENA_NEW(arena, int, call->buffer_count);
    call->buffers = buffers;
    for (int a = 0; a < call->buffer_count; a++) {
        gboolean is_used = FALSE;
        g_variant_get_child(arguments, (size_t)a, "(ib)", &buffers[a], &is_used);
        info->uses_argument[a] = is_used;
        if (buffers[a] < 0 || buffers[a] >= bundle->buffer_count)
            return false;
    }
    return true;
}

static bool decode_candidate(Arena *arena, GVariant *candidates, int index, Bundle *bundle) {
    BundleCandidate *candidate = &bundle->candidates[index];
    g_autoptr(GVariant) list = NULL;
    g_variant_get_child(candidates, (size_t)index, "(x@a" CALL_TYPE ")", &candidate->id, &list);
    candidate->call_count = (int)g_variant_n_children(list);
    BundleCall *calls = ARENA_NEW(arena, BundleCall, candidate->call_count);
    candidate->calls = calls;
    for (int c = 0; c < candidate->call_count; c++)
        if (!decode_call(arena, list, c, bundle, &calls[c]))
            return false;
    return candidate->call_count > 0;
}

tn_status bundle_decode(Arena *arena, GBytes *bytes, Bundle *bundle, Error *err) {
    g_autoptr(GVariant) whole =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(BUNDLE_TYPE), bytes, FALSE));
    g_autoptr(GVariant) library = NULL, buffers = NULL, candidates = NULL, contest = NULL;
    uint32_t version = 0;
    g_variant_get(whole, "(uidtdx@ay@a" BUFFER_TYPE "@a" CANDIDATE_TYPE "@" CONTEST_TYPE ")", &version,
                  &bundle->threads, &bundle->flops, &bundle->model_weight_bytes, &bundle->incumbent_ms,
                  &bundle->rarity, &library, &buffers, &candidates, &contest);
    bool is_sound = version == FORMAT_VERSION && g_variant_is_normal_form(whole) && bundle->threads >= 1 &&
                    bundle->threads <= MAX_THREADS && isfinite(bundle->flops);
    bundle->library = copy_bytes(arena, library);
    bundle->library_bytes = g_variant_get_size(library);
    bundle->buffer_count = (int)g_variant_n_children(buffers);
    bundle->buffers = ARENA_NEW(arena, BundleBuffer, bundle->buffer_count);
    bundle->candidate_count = (int)g_variant_n_children(candidates);
    bundle->candidates = ARENA_NEW(arena, BundleCandidate, bundle->candidate_count);
    for (int b = 0; is_sound && b < bundle->buffer_count; b++)
        is_sound = decode_buffer(arena, buffers, b, &bundle->buffers[b]);
    for (int c = 0; is_sound && c < bundle->candidate_count; c++)
        is_sound = decode_candidate(arena, candidates, c, bundle);
    if (!is_sound || !bundle->candidate_count || (probes_count_draws(bundle) > 0 && bundle->rarity < 1) ||
        !contest_decode(arena, contest, bundle->candidate_count, &bundle->contest))
        return error_set(err, "the bundle is damaged, or not of format version %d", FORMAT_VERSION);
    return TN_OK;
}
