#include "measure/compile/bundler.h"

#include "measure/bundle/trial_plan.h"
#include "measure/compile/inputs.h"
#include "measure/process/machine.h"
#include "schedule/data/plain.h"
#include "schedule/data/text.h"
#include "schedule/loops/simple.h"
#include "te/text.h"

#include <string.h>

/* Scalar code, which shares least with the candidates, makes the reference if that takes it under a second.
 */
static const double MAX_SCALAR_WORK = 2e8;
enum { MIN_INLINED_ELEMENTS = 1 << 22 /* in a larger task's reference, where memory is the limit */ };

struct Bundler {
    Target target;
    int threads;
    GHashTable *references; /* by the task's sizes and text */
};

/* Buffers with their expected values, and the code of the task's last batch, which has the next incumbent. */
typedef struct {
    Arena *arena; /* owns this */
    Bundle bundle;
    int64_t not_finite;
    bool has_constant_indices;
    GArray *last_items; /* or null */
    int symbols;        /* given out so far */
} TaskReference;

static void reference_free(void *pointer) {
    TaskReference *reference = pointer;
    g_clear_pointer(&reference->last_items, g_array_unref);
    arena_free(reference->arena);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TaskReference, reference_free)

Bundler *bundler_new(const Target *target, int threads) {
    Bundler *bundler = g_new0(Bundler, 1);
    *bundler =
        (Bundler){*target, threads, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, reference_free)};
    return bundler;
}

void bundler_free(Bundler *bundler) {
    g_hash_table_unref(bundler->references);
    g_free(bundler);
}

static void build_item_clear(void *pointer) {
    BuildItem *item = pointer;
    g_free(item->schedule);
    g_bytes_unref(item->object);
    g_bytes_unref(item->prepare_object);
}

static GArray *items_new(void) {
    GArray *items = g_array_new(FALSE, TRUE, sizeof(BuildItem));
    g_array_set_clear_func(items, build_item_clear);
    return items;
}

static void add_item(GArray *items, const char *schedule, int number) {
    BuildItem item = build_item_new(g_strdup(schedule), number);
    g_array_append_val(items, item);
}

static void add_incumbent(GArray *items, const char *schedule, TaskReference *reference) {
    for (guint i = 0; reference->last_items && i < reference->last_items->len; i++) {
        BuildItem item = g_array_index(reference->last_items, BuildItem, i);
        if (!item.object || !g_str_equal(item.schedule, schedule))
            continue;
        item.schedule = g_strdup(schedule);
        g_bytes_ref(item.object);
        g_bytes_ref(item.prepare_object);
        g_array_append_val(items, item);
        return;
    }
    add_item(items, schedule, reference->symbols++);
}

/* Gives a bundle that has its buffers a kernel for each item that compiled, in their order, and the plan. */
static void add_kernels(Arena *arena, const BuildItem items[], int count, int threads,
                        const SizeValues *sizes, Bundle *bundle) {
    BundleKernel *kernels = ARENA_NEW(arena, BundleKernel, count);
    const KernelInfo **infos = ARENA_NEW(arena, const KernelInfo *, count);
    int compiled = 0;
    for (const BuildItem *item = items; item < items + count; item++) {
        if (!item->object)
            continue;
        kernels[compiled] = build_item_kernel(arena, item);
        infos[compiled++] = &item->info;
    }

    bundle->kernels = kernels;
    bundle->plan = trial_plan_new(arena, bundle, threads, sizes, infos, compiled);
}

/* Call it in the order of add_kernels: the nth candidate gets the nth kernel. */
static void add_candidate(Bundle *bundle, const BuildItem *item, int64_t id) {
    int kernel = bundle->candidate_count++;
    bundle->candidates[kernel] = (BundleCandidate){id, kernel, build_item_digest(item)};
}

static tn_status compile_items(Builder *builder, const BuildTask *task, const Target *target, GArray *list,
                               Error *err) {
    BuildItem *items = &g_array_index(list, BuildItem, 0);
    TRY(builder_compile(builder, task, target, items, (int)list->len, err));
    return builder_compile_prepares(builder, task, target, items, (int)list->len, err);
}

/* Those that share a `prepare` function follow the first of them, so that a runner calls it once. */
static void group_by_prepare(Bundle *bundle) {
    BundleCandidate *candidates = bundle->candidates;
    for (int last = 0; last < bundle->candidate_count; last++) {
        const char *prepare = bundle->kernels[candidates[last].kernel].prepare_symbol;
        for (int c = last + 1; c < bundle->candidate_count; c++) {
            BundleCandidate moved = candidates[c];
            if (!g_str_equal(bundle->kernels[moved.kernel].prepare_symbol, prepare))
                continue;
            memmove(&candidates[last + 2], &candidates[last + 1], (size_t)(c - last - 1) * sizeof moved);
            candidates[last + 1] = moved;
            break;
        }
    }
}

static double count_work(const TeProgram *task) {
    double work = te_flops(task);
    for (int t = 0; t < task->count; t++) /* te_flops would count nothing for a copy */
        if (task->tensors[t].kind == TE_STAGE)
            work += te_stage_points(&task->tensors[t]);
    return work;
}

static const char *reference_schedule(Arena *arena, const TeProgram *task, const Target *host) {
    LoopTree *tree;
    Error ignored;
    bool is_vectorised =
        count_work(task) > MAX_SCALAR_WORK &&
        (simple_loop_tree(arena, task, host, MIN_INLINED_ELEMENTS, &tree, &ignored) == TN_OK ||
         simple_loop_tree(arena, task, host, INT64_MAX, &tree, &ignored) == TN_OK);
    return is_vectorised ? schedule_print(arena, tree->schedule) : schedule_plain_text(arena, task);
}

static tn_status build_plain(const Bundler *bundler, Builder *builder, Arena *arena, const TeProgram *task,
                             const char *text, Bundle *bundle, Error *err) {
    g_autoptr(GArray) items = items_new();
    Target host = target_on_host(&bundler->target);
    add_item(items, reference_schedule(arena, task, &host), 0);
    BuildItem *item = &g_array_index(items, BuildItem, 0);
    SizeValues none = {0};
    TRY(compile_items(builder, &(BuildTask){text, &none, 1}, &host, items, err));
    if (!item->object) {
        *err = item->error;
        return TN_FAILED;
    }

    *bundle = (Bundle){.flops = count_work(task), .candidates = ARENA_NEW(arena, BundleCandidate, 1)};
    inputs_choose(arena, task, 0, bundle); /* for the sizes, which are the same in every recipe */
    add_kernels(arena, item, 1, MIN(bundler->threads, machine_cores()), &none, bundle);
    add_candidate(bundle, item, 0);
    return builder_link(builder, arena, item, 1, bundle, err);
}

/* Gaps hold poison, which does not count. */
static int64_t count_not_finite(const BundleBuffer *buffer) {
    int64_t count = 0, run = bundle_buffer_run(buffer), bytes = dtype_info(buffer->type)->bytes;
    for (int64_t first = 0; first < buffer->elements; first += run + buffer->gap)
        count += values_count_not_finite(buffer->type, (const char *)buffer->expected + first * bytes, run);
    return count;
}

static tn_status compute_reference(Runner *runner, const TeProgram *task, const Bundle *plain, int recipe,
                                   TaskReference **result, Error *err) {
    Arena *arena = arena_new();
    g_autoptr(TaskReference) reference = ARENA_NEW(arena, TaskReference, 1);
    *reference = (TaskReference){.arena = arena, .bundle = *plain};
    inputs_choose(arena, task, recipe, &reference->bundle);
    TRY(runner_compute(runner, arena, &reference->bundle, err));
    for (int b = 0; b < reference->bundle.buffer_count; b++) {
        BundleBuffer *buffer = &reference->bundle.buffers[b];
        if (buffer->role != ROLE_OUTPUT)
            continue;
        buffer->tolerance.typical = values_typical(buffer->type, buffer->expected, buffer->elements);
        reference->not_finite += count_not_finite(buffer);
    }
    *result = g_steal_pointer(&reference);
    return TN_OK;
}

/* Keeps the first recipe whose outputs are all finite, or else the one that comes closest. */
static tn_status make_reference(const Bundler *bundler, const BundlerTools *tools, const TeProgram *task,
                                const char *text, TaskReference **result, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(TaskReference) best = NULL;
    g_autoptr(Runner) runner = runner_new(tools->workers);
    Bundle plain;
    TRY(build_plain(bundler, tools->builder, arena, task, text, &plain, err));
    for (int recipe = 0; recipe < INPUT_RECIPES && (!best || best->not_finite); recipe++) {
        g_autoptr(TaskReference) tried = NULL;
        if (compute_reference(runner, task, &plain, recipe, &tried, err) == TN_INTERRUPTED)
            return TN_INTERRUPTED;
        if (tried && (!best || tried->not_finite < best->not_finite)) {
            g_clear_pointer(&best, reference_free);
            best = g_steal_pointer(&tried);
        }
    }
    if (!best)
        return TN_FAILED;
    TRY(builder_spot_check(tools->builder, best->arena, text, &best->bundle, err));
    best->bundle = (Bundle){.flops = plain.flops,
                            .rarity = best->bundle.rarity,
                            .buffers = best->bundle.buffers,
                            .buffer_count = best->bundle.buffer_count};
    best->has_constant_indices = inputs_have_constant_indices(task);
    *result = g_steal_pointer(&best);
    return TN_OK;
}

/* The reference is compiled for fixed sizes, so it shares no handling of open ones with the candidates. */
static const TeProgram *fixed_task(Arena *arena, const Order *order) {
    if (order->sizes.count == 0)
        return order->task;

    TeProgram *fixed = te_program_at(arena, order->task, order->sizes.items);
    for (TeTensor *tensor = fixed->tensors; tensor < fixed->tensors + fixed->count; tensor++)
        if (size_equal(sym_shape_elements(&tensor->shape), te_row_length(&tensor->shape)))
            tensor->pitch = 0; /* one row has no gaps */
    return fixed;
}

static tn_status find_reference(Bundler *bundler, const BundlerTools *tools, const Order *order,
                                const char *text, TaskReference **reference, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *key =
        arena_printf(arena, "%s\n%s", size_values_text(arena, order->task, &order->sizes), text);
    if ((*reference = g_hash_table_lookup(bundler->references, key)))
        return TN_OK;

    const TeProgram *fixed = fixed_task(arena, order);
    tn_status status = make_reference(bundler, tools, fixed, te_print(arena, fixed), reference, err);
    if (status == TN_OK)
        g_hash_table_insert(bundler->references, g_strdup(key), *reference);
    else
        error_prefix(err, "no reference output");
    return status;
}

tn_status bundler_make(Bundler *bundler, const BundlerTools *tools, Arena *arena, const Order *order,
                       MeasurementSink *sink, void *context, Bundle *bundle, Error *err) {
    const char *text = te_print(arena, order->task);
    TaskReference *reference = NULL;
    TRY(find_reference(bundler, tools, order, text, &reference, err));
    *bundle = reference->bundle;
    bundle->model_weight_bytes = reference->has_constant_indices ? 0 : order->model_weight_bytes;

    g_autoptr(GArray) list = items_new();
    if (order->incumbent)
        add_incumbent(list, order->incumbent, reference);
    int first_trial = (int)list->len;
    for (int c = 0; c < order->count; c++)
        add_item(list, order->candidates[c].schedule, reference->symbols++);
    BuildItem *items = &g_array_index(list, BuildItem, 0);
    TRY(compile_items(tools->builder, &(BuildTask){text, &order->sizes, 1}, &bundler->target, list, err));
    g_clear_pointer(&reference->last_items, g_array_unref);
    reference->last_items = g_array_ref(list);

    add_kernels(arena, items, (int)list->len, bundler->threads, &order->sizes, bundle);
    bundle->candidates = ARENA_NEW(arena, BundleCandidate, list->len);
    if (order->incumbent && items[0].object) {
        bundle->incumbent_ms = order->incumbent_ms;
        add_candidate(bundle, &items[0], 0);
    }
    for (int c = 0; c < order->count; c++) {
        const BuildItem *item = &items[first_trial + c];
        int64_t id = order->candidates[c].id;
        if (item->object) {
            add_candidate(bundle, item, id);
        } else {
            Measurement failure = {.outcome = OUTCOME_COMPILE_ERROR};
            g_strlcpy(failure.error, item->error.message, sizeof failure.error);
            sink(context, id, &failure);
        }
    }
    group_by_prepare(bundle);
    return bundle->candidate_count ? builder_link(tools->builder, arena, items, (int)list->len, bundle, err)
                                   : TN_OK;
}
