/* In a model, a layer's weights are read once a run, and all the other weights pass through the cache before
 * they are read again. To time that, each call reads its weights from the next stretch of a ring as large as
 * the model's weights. The ring holds a filler, not copies, because copying would take longer than timing and
 * a kernel's speed does not depend on its weights' values. The check uses the real ones. */
#include "measure/harness/rig.h"

#include "base/file.h"
#include "base/integer.h"
#include "measure/bundle/probes.h"
#include "measure/harness/handover.h"
#include "measure/harness/region.h"
#include "measure/harness/results.h"
#include "measure/process/confine.h"
#include "measure/process/machine.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
    GUARD_BYTES = 4096 + 5 * TUNED_ALIGNMENT_BYTES, /* the odd lines put neighbours in different cache sets */
    MAX_RING_BYTES = 128 << 20,                     /* beyond the caches that one model gets to use */
    POISON_BYTE = 0xff,                             /* NaN in every float type */
    CALLS_PER_LOOK = 32,                            /* at the clock */
    SLOT_COUNT = 2,                                 /* the leader and its challenger */
};
static const double WARM_UP_BELOW_MS = 0.5; /* a longer call hides the refilling of the caches */
/* Threads spin at barriers, so one that ran for less of a sample than this was kept from its core. */
static const double UNDISTURBED_SHARE = 0.9;
static const double LONGEST_SAMPLE_MS = 10;
static const double CLOCK_TICK_MS = 1e-6;

/* A call, ready to be made. */
typedef struct {
    tuned_kernel *kernel, *prepare;
    int count; /* of arguments, the prepared memory included */
    void **args;
    size_t *weight_bytes; /* by argument; 0 unless it comes from the ring when weights are cold */
} Step;

typedef struct {
    Step *steps;
    size_t prepared_bytes, scratch_bytes, prepare_scratch_bytes, weight_bytes;
    int slot;
    double last_ms;
} Entry;

/* Prepared memory. */
typedef struct {
    char *start;
    int maker; /* the candidate whose `prepare` functions filled it, or -1 */
    uint64_t checksum;
} Slot;

struct Rig {
    const Bundle *bundle;
    Arena *arena;
    void *library;
    int library_fd;
    size_t cache_bytes;
    tuned_pool *pool;
    int threads;
    Region memory, ring;
    char **buffers, *scratch;
    char **hard_inputs[MAX_HARD_DRAWS]; /* by draw and buffer */
    int draws;
    Slot slots[SLOT_COUNT];
    Entry *entries;
    uint64_t inputs_checksum;
    size_t ring_bytes, ring_position; /* no bytes: weights are warm */
};

static size_t aligned(size_t bytes) {
    return (size_t)round_up((int64_t)bytes, TUNED_ALIGNMENT_BYTES);
}

static size_t guarded(size_t bytes) {
    return aligned(bytes) + GUARD_BYTES;
}

static void unload(Rig *rig) {
    if (rig->library)
        dlclose(rig->library);
    rig->library = NULL;
    region_unmap(&rig->memory);
    g_clear_pointer(&rig->arena, arena_free);
}

tn_status rig_new(Rig **rig, Error *err) {
    int file = -1;
    TRY(file_in_memory("", 0, &file, err));
    *rig = g_new(Rig, 1);
    **rig = (Rig){.library_fd = file, .cache_bytes = machine_core_cache_bytes()};
    return TN_OK;
}

void rig_free(Rig *rig) {
    unload(rig);
    close(rig->library_fd);
    region_unmap(&rig->ring);
    g_clear_pointer(&rig->pool, tuned_pool_destroy);
    g_free(rig);
}

static int is_a_bundles(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size;
    (void)unused;
    return g_str_has_prefix(object->dlpi_name, "/proc/self/fd/");
}

/* One file holds each library in turn, and the loader would take one that refused to leave for the next.
 * Binding is lazy so that a function that is missing fails only the candidate that calls it. */
static tn_status load_library(Rig *rig, Error *err) {
    size_t bytes = rig->bundle->library_bytes;
    if (dl_iterate_phdr(is_a_bundles, NULL))
        return error_set(err, "cannot load the candidates' code: that of the last bundle cannot be unloaded");
    errno = EFBIG; /* for a write that is cut short */
    if (ftruncate(rig->library_fd, 0) != 0 ||
        pwrite(rig->library_fd, rig->bundle->library, bytes, 0) != (ssize_t)bytes) {
        error_format(err, "cannot load the candidates' code: %s", g_strerror(errno));
        return error_hint(err, "check the limits on memory and file sizes (ulimit -a)");
    }
    rig->library = confine_dlopen(rig->library_fd, RTLD_LAZY | RTLD_LOCAL);
    return rig->library ? TN_OK : error_set(err, "cannot load the candidates' code: %s", dlerror());
}

tn_status rig_find_kernel(const Rig *rig, const char *symbol, tuned_kernel **kernel, Error *err) {
    *kernel = (tuned_kernel *)dlsym(rig->library, symbol);
    return *kernel ? TN_OK : error_set(err, "the candidates' code lacks %s", symbol);
}

static tn_status resolve_call(Rig *rig, const BundleCall *call, Entry *entry, Step *step, Error *err) {
    *step = (Step){.count = call->buffer_count + 1,
                   .args = ARENA_NEW(rig->arena, void *, call->buffer_count + 1),
                   .weight_bytes = ARENA_NEW(rig->arena, size_t, call->buffer_count + 1)};
    TRY(rig_find_kernel(rig, call->kernel, &step->kernel, err));
    TRY(rig_find_kernel(rig, call->prepare, &step->prepare, err));
    for (int a = 0; a < call->buffer_count; a++) {
        const BundleBuffer *buffer = &rig->bundle->buffers[call->buffers[a]];
        if (buffer->role == ROLE_CONSTANT && call->info.uses_argument[a])
            step->weight_bytes[a] = aligned(bundle_buffer_bytes(buffer));
    }
    step->weight_bytes[call->buffer_count] = aligned(call->info.prepared_bytes);
    for (int a = 0; a < step->count; a++)
        entry->weight_bytes += step->weight_bytes[a];
    entry->prepared_bytes += guarded(call->info.prepared_bytes);
    size_t scratch = call->info.shared_scratch_bytes + (size_t)rig->threads * call->info.thread_scratch_bytes;
    entry->scratch_bytes = MAX(entry->scratch_bytes, scratch);
    entry->prepare_scratch_bytes = MAX(entry->prepare_scratch_bytes, call->info.prepare_scratch_bytes);
    return TN_OK;
}

/* Sets `*largest` to the most that any candidate needs of each kind of memory. */
static tn_status resolve_candidates(Rig *rig, Entry *largest, Error *err) {
    rig->entries = ARENA_NEW(rig->arena, Entry, rig->bundle->candidate_count);
    for (int c = 0; c < rig->bundle->candidate_count; c++) {
        const BundleCandidate *candidate = &rig->bundle->candidates[c];
        Entry *entry = &rig->entries[c];
        entry->steps = ARENA_NEW(rig->arena, Step, candidate->call_count);
        for (int s = 0; s < candidate->call_count; s++)
            TRY(resolve_call(rig, &candidate->calls[s], entry, &entry->steps[s], err));
        largest->prepared_bytes = MAX(largest->prepared_bytes, entry->prepared_bytes);
        largest->scratch_bytes =
            MAX(largest->scratch_bytes, MAX(entry->scratch_bytes, entry->prepare_scratch_bytes));
        largest->weight_bytes = MAX(largest->weight_bytes, entry->weight_bytes);
    }
    return TN_OK;
}

static void set_guards(char *start, size_t bytes) {
    memset(start - GUARD_BYTES, POISON_BYTE, GUARD_BYTES);
    memset(start + bytes, POISON_BYTE, GUARD_BYTES);
}

static bool is_poison(const char *start, size_t bytes) {
    return *start == (char)POISON_BYTE && memcmp(start, start + 1, bytes - 1) == 0;
}

static bool has_guards(const char *start, size_t bytes) {
    return is_poison(start - GUARD_BYTES, GUARD_BYTES) && is_poison(start + bytes, GUARD_BYTES);
}

static uint64_t checksum(const char *start, size_t bytes) {
    uint64_t sum = 0;
    for (size_t offset = 0; offset < bytes; offset += sizeof sum) {
        uint64_t word;
        memcpy(&word, start + offset, sizeof word);
        sum += word ^ offset;
    }
    return sum;
}

static bool is_read_only(const BundleBuffer *buffer) {
    return buffer->role == ROLE_INPUT || buffer->role == ROLE_CONSTANT;
}

static uint64_t checksum_inputs(const Rig *rig) {
    uint64_t sum = 0;
    for (int b = 0; b < rig->bundle->buffer_count; b++)
        if (is_read_only(&rig->bundle->buffers[b]))
            sum += checksum(rig->buffers[b], bundle_buffer_bytes(&rig->bundle->buffers[b]));
    return sum;
}

/* Returns where they end. */
static char *lay_out_hard_inputs(Rig *rig, char *next) {
    const Bundle *bundle = rig->bundle;
    for (int draw = 0; draw < rig->draws; draw++) {
        rig->hard_inputs[draw] = ARENA_NEW(rig->arena, char *, bundle->buffer_count);
        for (int b = 0; b < bundle->buffer_count; b++) {
            if (bundle->buffers[b].role != ROLE_INPUT)
                continue;
            rig->hard_inputs[draw][b] = next;
            probes_fill_input(bundle, &bundle->buffers[b], draw, next);
            next += guarded(bundle_buffer_bytes(&bundle->buffers[b]));
        }
    }
    return next;
}

static tn_status lay_out_memory(Rig *rig, const Entry *largest, Error *err) {
    const Bundle *bundle = rig->bundle;
    rig->draws = probes_count_draws(bundle);
    size_t bytes = GUARD_BYTES + guarded(largest->scratch_bytes) + SLOT_COUNT * largest->prepared_bytes;
    for (int b = 0; b < bundle->buffer_count; b++)
        bytes += guarded(bundle_buffer_bytes(&bundle->buffers[b])) *
                 (size_t)(1 + (bundle->buffers[b].role == ROLE_INPUT ? rig->draws : 0));
    TRY(region_map(&rig->memory, bytes, err));
    char *next = rig->memory.start + GUARD_BYTES;
    rig->buffers = ARENA_NEW(rig->arena, char *, bundle->buffer_count);
    for (int b = 0; b < bundle->buffer_count; b++) {
        const BundleBuffer *buffer = &bundle->buffers[b];
        rig->buffers[b] = next;
        if (is_read_only(buffer))
            values_fill(&buffer->fill, buffer->type, next, buffer->elements);
        set_guards(next, bundle_buffer_bytes(buffer));
        next += guarded(bundle_buffer_bytes(buffer));
    }
    rig->scratch = next = lay_out_hard_inputs(rig, next);
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        rig->slots[slot] = (Slot){
            next + guarded(largest->scratch_bytes) + (size_t)slot * largest->prepared_bytes, .maker = -1};
    rig->inputs_checksum = checksum_inputs(rig);
    return TN_OK;
}

/* Ends by reading the ring through, which leaves as much of it in the outer cache as a model's run would. */
static tn_status lay_out_ring(Rig *rig, size_t weight_bytes, Error *err) {
    size_t model_bytes = rig->bundle->model_weight_bytes;
    rig->ring_bytes = rig->ring_position = 0;
    if (model_bytes <= rig->cache_bytes || !weight_bytes)
        return TN_OK;
    rig->ring_bytes = MAX(aligned(MIN(model_bytes, MAX_RING_BYTES)), weight_bytes);
    if (rig->ring.bytes < rig->ring_bytes) {
        TRY(region_map(&rig->ring, rig->ring_bytes, err));
        memset(rig->ring.start, FILLER_BYTE, rig->ring_bytes + GUARD_BYTES);
    }
    for (size_t offset = 0; offset < rig->ring_bytes; offset += TUNED_ALIGNMENT_BYTES)
        (void)*(volatile const char *)(rig->ring.start + offset);
    return TN_OK;
}

tn_status rig_load(Rig *rig, const Bundle *bundle, Error *err) {
    unload(rig);
    rig->bundle = bundle;
    rig->arena = arena_new();
    if (rig->threads != bundle->threads)
        g_clear_pointer(&rig->pool, tuned_pool_destroy);
    rig->threads = bundle->threads;
    if (!rig->pool && !(rig->pool = tuned_pool_create(rig->threads)))
        return error_set(err, "cannot start %d threads", rig->threads);
    Entry largest = {0};
    TRY(load_library(rig, err));
    if (bundle->contest.lineup_count) {
        region_unmap(&rig->ring); /* a contest has weights of its own */
        return TN_OK;
    }
    TRY(resolve_candidates(rig, &largest, err));
    TRY(lay_out_memory(rig, &largest, err));
    return lay_out_ring(rig, largest.weight_bytes, err);
}

bool rig_is_cold(const Rig *rig) {
    return rig->ring_bytes > 0;
}

const void *rig_buffer(const Rig *rig, int buffer) {
    return rig->buffers[buffer];
}

/* One wake of the pool. */
typedef struct {
    const Rig *rig;
    const Step *steps;
    int step_count, warm_ups;
    _Atomic int calls; /* thread 0 lowers it to end a sample that the machine holds up */
    bool from_ring;
    double elapsed_ms, handover_ms; /* the second is a part of the first */
    _Atomic double least_busy_ms;   /* of any thread */
    size_t ring_position;
} Run;

static void take_from_ring(const Rig *rig, const Step *step, size_t *position, void *args[]) {
    for (int a = 0; a < step->count; a++) {
        if (*position + step->weight_bytes[a] > rig->ring_bytes)
            *position = 0;
        args[a] = step->weight_bytes[a] ? rig->ring.start + *position : step->args[a];
        *position += step->weight_bytes[a];
    }
}

/* Returns how long it took. */
static double time_handover(const Rig *rig, int thread, int nthreads, tuned_barrier *barrier) {
    double start_ms = machine_now_ms();
    hand_over(rig->bundle, rig->buffers, rig->cache_bytes, thread, nthreads);
    barrier->wait(barrier);
    return machine_now_ms() - start_ms;
}

/* The clock starts once all threads are awake, and a barrier follows each call, as in a library. */
static int run_calls(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    Run *run = context;
    void *args[TE_MAX_TENSORS + 1];
    size_t position = run->rig->ring_position;
    double start_ms = 0, busy_before_ms = 0, handover_ms = 0;
    int status = 0;
    if (nthreads > 1)
        barrier->wait(barrier);
    for (int call = -run->warm_ups; call < run->calls; call++) {
        if (call == 0) {
            busy_before_ms = machine_thread_ms();
            start_ms = machine_now_ms();
            handover_ms = 0;
        }
        if (nthreads > 1)
            handover_ms += time_handover(run->rig, thread, nthreads, barrier);
        if (thread == 0 && call % CALLS_PER_LOOK == CALLS_PER_LOOK - 1 &&
            machine_now_ms() > start_ms + LONGEST_SAMPLE_MS)
            run->calls = call + 1;
        for (const Step *step = run->steps; step < run->steps + run->step_count; step++) {
            if (run->from_ring)
                take_from_ring(run->rig, step, &position, args);
            status |= step->kernel(run->from_ring ? args : step->args, run->rig->scratch, thread, nthreads,
                                   barrier);
            if (nthreads > 1)
                barrier->wait(barrier);
        }
    }
    if (thread == 0) {
        run->elapsed_ms = machine_now_ms() - start_ms;
        run->handover_ms = handover_ms;
        run->ring_position = position;
    }
    double busy_ms = machine_thread_ms() - busy_before_ms, least_ms = run->least_busy_ms;
    while (busy_ms < least_ms && !atomic_compare_exchange_weak(&run->least_busy_ms, &least_ms, busy_ms)) {
    }
    return status;
}

static Run run_of(const Rig *rig, int candidate, int calls) {
    return (Run){.rig = rig,
                 .steps = rig->entries[candidate].steps,
                 .step_count = rig->bundle->candidates[candidate].call_count,
                 .calls = calls,
                 .least_busy_ms = INFINITY};
}

static int spread_out(void *first_cpu, int thread, int nthreads, tuned_barrier *barrier) {
    (void)nthreads;
    (void)barrier;
    if (thread > 0)
        machine_move_thread(*(const int *)first_cpu, thread);
    return 0;
}

void rig_spread_threads(const Rig *rig) {
    tuned_pool_run(rig->pool, spread_out, &(int){sched_getcpu()});
}

void rig_run(Rig *rig, tuned_work *work, void *context) {
    tuned_pool_run(rig->pool, work, context);
}

static Sample finish_sample(const Run *run, Entry *entry) {
    bool is_disturbed = run->least_busy_ms < UNDISTURBED_SHARE * run->elapsed_ms;
    if (is_disturbed)
        rig_spread_threads(run->rig);
    entry->last_ms = fmax(run->elapsed_ms - run->handover_ms, CLOCK_TICK_MS) / run->calls;
    return (Sample){entry->last_ms, is_disturbed};
}

Sample rig_sample(void *context, int candidate, int calls) {
    Rig *rig = context;
    Entry *entry = &rig->entries[candidate];
    Run run = run_of(rig, candidate, calls);
    run.warm_ups = entry->last_ms < WARM_UP_BELOW_MS;
    run.from_ring = rig_is_cold(rig);
    tuned_pool_run(rig->pool, run_calls, &run);
    rig->ring_position = run.ring_position;
    return finish_sample(&run, entry);
}

/* Each function gets null for the arguments that it has promised not to read. */
static int prepare_call(Rig *rig, const BundleCall *call, Step *step, char *prepared, bool is_filled) {
    for (int a = 0; a < call->buffer_count; a++)
        step->args[a] = rig->bundle->buffers[call->buffers[a]].role == ROLE_CONSTANT
                            ? rig->buffers[call->buffers[a]]
                            : NULL;
    step->args[call->buffer_count] = prepared;
    int status = TUNED_KERNEL_OK;
    if (!is_filled) {
        set_guards(memset(prepared, 0, call->info.prepared_bytes), call->info.prepared_bytes);
        status = step->prepare(step->args, rig->scratch, 0, 1, NULL);
    }
    for (int a = 0; a < call->buffer_count; a++)
        step->args[a] = call->info.uses_argument[a] ? rig->buffers[call->buffers[a]] : NULL;
    return status;
}

static bool prepare_alike(const BundleCandidate *one, const BundleCandidate *other) {
    bool are_alike = one->call_count == other->call_count;
    for (int s = 0; are_alike && s < one->call_count; s++) {
        const BundleCall *a = &one->calls[s], *b = &other->calls[s];
        are_alike = g_str_equal(a->prepare, b->prepare) && a->info.prepared_bytes == b->info.prepared_bytes &&
                    a->buffer_count == b->buffer_count &&
                    memcmp(a->buffers, b->buffers, (size_t)a->buffer_count * sizeof *a->buffers) == 0;
    }
    return are_alike;
}

/* Packing weights can take far longer than timing, so what the slot holds is used again if it can be. */
static int prepare_candidate(Rig *rig, int candidate) {
    const BundleCandidate *all = rig->bundle->candidates, *own = &all[candidate];
    const Entry *entry = &rig->entries[candidate];
    Slot *slot = &rig->slots[entry->slot];
    bool is_filled = slot->maker >= 0 && prepare_alike(own, &all[slot->maker]);
    int status = TUNED_KERNEL_OK;
    char *prepared = slot->start;
    for (int s = 0; s < own->call_count; s++) {
        status |= prepare_call(rig, &own->calls[s], &entry->steps[s], prepared, is_filled);
        prepared += guarded(own->calls[s].info.prepared_bytes);
    }
    if (!is_filled)
        *slot = (Slot){slot->start, candidate, checksum(slot->start, entry->prepared_bytes)};
    return status;
}

static void poison_results(Rig *rig, const Entry *entry) {
    memset(rig->scratch, POISON_BYTE, entry->scratch_bytes);
    for (int b = 0; b < rig->bundle->buffer_count; b++) {
        const BundleBuffer *buffer = &rig->bundle->buffers[b];
        if (!is_read_only(buffer))
            results_poison(buffer, rig->buffers[b]);
    }
}

static tn_status check_guards(const Rig *rig, const BundleCandidate *candidate, const Entry *entry,
                              Error *err) {
    for (int b = 0; b < rig->bundle->buffer_count; b++)
        if (!has_guards(rig->buffers[b], bundle_buffer_bytes(&rig->bundle->buffers[b])))
            return error_set(err, "it wrote just outside argument %d", b);
    if (!has_guards(rig->scratch, entry->scratch_bytes))
        return error_set(err, "it wrote outside its scratch memory");
    for (int s = 0; s < candidate->call_count; s++)
        if (!has_guards(entry->steps[s].args[entry->steps[s].count - 1],
                        candidate->calls[s].info.prepared_bytes))
            return error_set(err, "it wrote outside its prepared memory");
    const Slot *slot = &rig->slots[entry->slot];
    if (checksum(slot->start, entry->prepared_bytes) != slot->checksum)
        return error_set(err, "it changed its prepared memory");
    return checksum_inputs(rig) == rig->inputs_checksum ? TN_OK : error_set(err, "it changed an input");
}

static tn_status check_outputs(const Rig *rig, Error *err) {
    for (int b = 0; b < rig->bundle->buffer_count; b++)
        if (!is_read_only(&rig->bundle->buffers[b]))
            TRY(results_check(&rig->bundle->buffers[b], b, rig->buffers[b], err));
    return TN_OK;
}

tn_status rig_check(Rig *rig, int candidate, int kept, Sample *first, Error *err) {
    const BundleCandidate *calls = &rig->bundle->candidates[candidate];
    Entry *entry = &rig->entries[candidate];
    /* Cold samples read the ring, so then the kept candidate needs no memory of its own. */
    entry->slot = kept >= 0 && !rig_is_cold(rig) ? !rig->entries[kept].slot : 0;
    Run run = run_of(rig, candidate, 1);
    int status = prepare_candidate(rig, candidate);
    set_guards(rig->scratch, entry->scratch_bytes);
    poison_results(rig, entry);
    status |= tuned_pool_run(rig->pool, run_calls, &run);
    *first = finish_sample(&run, entry);
    if (status & TUNED_KERNEL_INDEX_OUT_OF_RANGE)
        return error_set(err, "it reported an index out of range");
    TRY(check_guards(rig, calls, entry, err));
    return check_outputs(rig, err);
}

/* Points the candidate's calls at these inputs, by buffer. */
static void use_inputs(const Rig *rig, int candidate, char *const inputs[]) {
    const BundleCandidate *own = &rig->bundle->candidates[candidate];
    for (int s = 0; s < own->call_count; s++) {
        const BundleCall *call = &own->calls[s];
        for (int a = 0; a < call->buffer_count; a++)
            if (rig->bundle->buffers[call->buffers[a]].role == ROLE_INPUT && call->info.uses_argument[a])
                rig->entries[candidate].steps[s].args[a] = inputs[call->buffers[a]];
    }
}

/* A kernel may refuse hard data, for an index that is out of range, or as unsuited to Winograd's method. */
tn_status rig_check_hard(Rig *rig, int candidate, Error *err) {
    const Bundle *bundle = rig->bundle;
    for (int draw = 0; draw < rig->draws; draw++) {
        Run run = run_of(rig, candidate, 1);
        use_inputs(rig, candidate, rig->hard_inputs[draw]);
        int status = tuned_pool_run(rig->pool, run_calls, &run);
        use_inputs(rig, candidate, rig->buffers);
        for (int b = 0; status == TUNED_KERNEL_OK && b < bundle->buffer_count; b++)
            TRY(probes_check(&bundle->buffers[b], b, draw, rig->buffers[b], err));
    }
    return rig->draws ? check_guards(rig, &bundle->candidates[candidate], &rig->entries[candidate], err)
                      : TN_OK;
}
