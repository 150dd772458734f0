#include "measure/compile/builder.h"

#include "base/digest.h"
#include "measure/compile/requests.h"

#include <stdatomic.h>
#include <string.h>

enum { MAX_WORKERS = 16 };

static const double COMPILE_MS = 20000, LINK_MS = 60000, EVALUATOR_MS = 60000, EVALUATOR_MS_PER_FLOP = 1e-3;

struct Builder {
    Worker *workers[MAX_WORKERS];
    int count;
};

/* An object sorts its names by their ends, so the number has a fixed width and comes first. */
BuildItem build_item_new(char *schedule, int number) {
    BuildItem item = {.schedule = schedule};
    g_snprintf(item.kernel, sizeof item.kernel, "n%010d_kernel", number);
    return item;
}

uint64_t build_item_digest(const BuildItem *item) {
    size_t bytes = g_bytes_get_size(item->object), length = strcspn(item->kernel, "_");
    g_autofree char *code = g_memdup2(g_bytes_get_data(item->object, NULL), bytes);
    for (char *found = code; (found = memmem(found, bytes - (size_t)(found - code), item->kernel, length));)
        memset(found, 0, length);
    return digest_of(code, bytes) | 1;
}

BundleKernel build_item_kernel(Arena *arena, const BuildItem *item) {
    return (BundleKernel){arena_printf(arena, "%s", item->kernel), arena_printf(arena, "%s", item->prepare),
                          item->info.prepare_scratch_bytes};
}

Builder *builder_new(const WorkerOptions *options, int workers) {
    Builder *builder = g_new0(Builder, 1);
    builder->count = CLAMP(workers, 1, MAX_WORKERS);
    for (int w = 0; w < builder->count; w++)
        builder->workers[w] = worker_new(options, BUILDER_ROLE);
    return builder;
}

void builder_free(Builder *builder) {
    for (int w = 0; w < builder->count; w++)
        worker_free(builder->workers[w]);
    g_free(builder);
}

static GVariant *wrap(GBytes *bytes) {
    return g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, bytes, TRUE);
}

static WorkerResult call(Worker *worker, int kind, GVariant *floating, double allowed_ms, GBytes **reply,
                         Error *err) {
    g_autoptr(GVariant) request = g_variant_ref_sink(floating);
    g_autoptr(GBytes) bytes = g_variant_get_data_as_bytes(request);
    return worker_call(worker, kind, bytes, allowed_ms, reply, err);
}

typedef struct {
    int kind; /* of request */
    const BuildTask *task;
    const Target *target;
    GPtrArray *items;
    atomic_uint next;
} BuildQueue;

/* A thread that keeps one worker busy. */
typedef struct {
    BuildQueue *queue;
    Worker *worker;
    GThread *thread;
    tn_status status;
    const Error *error;
} Feeder;

static void take_reply(BuildItem *item, int kind, GBytes *reply) {
    CompiledFunction compiled;
    memcpy(&compiled, g_bytes_get_data(reply, NULL), sizeof compiled);
    GBytes *object =
        g_bytes_new_from_bytes(reply, sizeof compiled, g_bytes_get_size(reply) - sizeof compiled);
    if (kind == REQUEST_PREPARE) {
        item->prepare_object = object;
        return;
    }
    item->object = object;
    item->info = compiled.info;
    g_snprintf(item->prepare, sizeof item->prepare, "prepare_%016" G_GINT64_MODIFIER "x",
               compiled.prepare_digest);
}

static tn_status compile_item(Worker *worker, const BuildQueue *queue, BuildItem *item) {
    g_autoptr(GBytes) reply = NULL, target = g_bytes_new(queue->target, sizeof *queue->target);
    g_autoptr(GBytes) sizes =
        g_bytes_new(queue->task->sizes, (size_t)queue->task->size_count * sizeof(SizeValues));
    GVariant *request = g_variant_new("(^ay^ay^ay@ay@ay)", queue->task->text, item->schedule,
                                      queue->kind == REQUEST_KERNEL ? item->kernel : item->prepare,
                                      wrap(target), wrap(sizes));
    WorkerResult result = call(worker, queue->kind, request, COMPILE_MS, &reply, &item->error);
    if (result == WORKER_CANCELLED || result == WORKER_UNAVAILABLE)
        return worker_status(result);
    if (result == WORKER_ANSWERED)
        take_reply(item, queue->kind, reply);
    else if (result != WORKER_REFUSED)
        error_prefix(&item->error, "the compiler %s", result == WORKER_HUNG ? "hung" : "crashed");
    return TN_OK;
}

static void *feed(void *context) {
    Feeder *feeder = context;
    BuildQueue *queue = feeder->queue;
    for (guint i; feeder->status == TN_OK && (i = atomic_fetch_add(&queue->next, 1)) < queue->items->len;) {
        BuildItem *item = queue->items->pdata[i];
        feeder->status = compile_item(feeder->worker, queue, item);
        feeder->error = &item->error;
    }
    return NULL;
}

static tn_status work_off(Builder *builder, BuildQueue *queue, Error *err) {
    Feeder feeders[MAX_WORKERS];
    int busy = MIN(builder->count, (int)queue->items->len);
    for (int w = 0; w < busy; w++) {
        feeders[w] = (Feeder){.queue = queue, .worker = builder->workers[w]};
        feeders[w].thread = g_thread_new("feeder", feed, &feeders[w]);
    }
    tn_status status = TN_OK;
    for (int w = 0; w < busy; w++) {
        g_thread_join(feeders[w].thread);
        if (feeders[w].status != TN_OK) {
            status = feeders[w].status;
            *err = *feeders[w].error;
        }
    }
    return status;
}

tn_status builder_compile(Builder *builder, const BuildTask *task, const Target *target, BuildItem items[],
                          int count, Error *err) {
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    for (int i = 0; i < count; i++)
        if (!items[i].object)
            g_ptr_array_add(wanted, &items[i]);
    return work_off(builder, &(BuildQueue){REQUEST_KERNEL, task, target, wanted, 0}, err);
}

/* For each symbol of a `prepare` function, the first of the compiled items that have it. */
static GHashTable *find_preparers(const BuildItem items[], int count) {
    GHashTable *preparers = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = count - 1; i >= 0; i--)
        if (items[i].object)
            g_hash_table_insert(preparers, (char *)items[i].prepare, (BuildItem *)&items[i]);
    return preparers;
}

tn_status builder_compile_prepares(Builder *builder, const BuildTask *task, const Target *target,
                                   BuildItem items[], int count, Error *err) {
    g_autoptr(GHashTable) preparers = find_preparers(items, count);
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    for (BuildItem *item = items; item < items + count; item++)
        if (!item->prepare_object && g_hash_table_lookup(preparers, item->prepare) == item)
            g_ptr_array_add(wanted, item);
    TRY(work_off(builder, &(BuildQueue){REQUEST_PREPARE, task, target, wanted, 0}, err));
    for (BuildItem *item = items; item < items + count; item++) {
        if (!item->object || item->prepare_object)
            continue;
        const BuildItem *preparer = g_hash_table_lookup(preparers, item->prepare);
        if (preparer->prepare_object) {
            item->prepare_object = g_bytes_ref(preparer->prepare_object);
        } else {
            item->error = preparer->error;
            g_clear_pointer(&item->object, g_bytes_unref);
        }
    }
    return TN_OK;
}

tn_status builder_link(Builder *builder, Arena *arena, const BuildItem items[], int count, Bundle *bundle,
                       Error *err) {
    g_autoptr(GHashTable) preparers = find_preparers(items, count);
    GVariantBuilder objects;
    g_variant_builder_init(&objects, G_VARIANT_TYPE_BYTESTRING_ARRAY);
    for (const BuildItem *item = items; item < items + count; item++) {
        if (item->object)
            g_variant_builder_add_value(&objects, wrap(item->object));
        if (item->prepare_object && g_hash_table_lookup(preparers, item->prepare) == item)
            g_variant_builder_add_value(&objects, wrap(item->prepare_object));
    }
    g_autoptr(GBytes) library = NULL;
    TRY(worker_status(
        call(builder->workers[0], REQUEST_LINK, g_variant_builder_end(&objects), LINK_MS, &library, err)));
    bundle->library_bytes = g_bytes_get_size(library);
    bundle->library = arena_copy(arena, g_bytes_get_data(library, NULL), bundle->library_bytes);
    return TN_OK;
}

tn_status builder_spot_check(Builder *builder, Arena *arena, const char *task_text, Bundle *bundle,
                             Error *err) {
    g_autoptr(GBytes) encoded = bundle_encode(bundle), reply = NULL;
    TRY(worker_status(call(builder->workers[0], REQUEST_SPOT_CHECK,
                           g_variant_new("(^ay@ay)", task_text, wrap(encoded)),
                           EVALUATOR_MS + EVALUATOR_MS_PER_FLOP * bundle->flops, &reply, err)));

    Bundle probed;
    TRY(bundle_decode(arena, reply, &probed, err));
    bundle->rarity = probed.rarity;
    for (int b = 0; b < bundle->buffer_count; b++) {
        bundle->buffers[b].probes = probed.buffers[b].probes;
        bundle->buffers[b].probe_count = probed.buffers[b].probe_count;
    }
    return TN_OK;
}
