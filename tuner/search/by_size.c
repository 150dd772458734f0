/* The steps of the choice:
 *
 *     1. The options are the fastest records, and the best of static searches where records are missing.
 *     2. The packing is the one whose options lose least over all points.
 *     3. Each point that has no option of its own in that packing gets one, by a short search.
 *     4. size_ranges.c keeps those that pay for their code. */
#include "tuner/search/size_table.h"

#include <math.h>

/* In weighted loss, for the transformed weights that a kernel then holds beside the direct ones. */
static const double PRICE_OF_GUARDING = 0.03;
/* And for each byte of them, unless records speak for them: only some sizes gain, and the library grows for
 * all. */
static const double PRICE_OF_A_BYTE = 0.012e-6;
/* A short search is not expected to gain more than the first factor, nor is it made for less than the second.
 */
static const double MAX_REFIT_GAIN = 2.5, MIN_REFIT_GAIN = 1.04;
/* However well a packing suits the wanted sizes, it may not make large ones slower than this. */
static const double MAX_SLOWDOWN_WHEN_LARGE = 1.6;

/* Among all options if `packings` is null. */
static const SizeOption *fastest_at(const SizeTable *table, const KernelPackings *packings, int p) {
    const SizeOption *fastest = NULL;
    for (guint o = 0; o < table->options->len; o++) {
        const SizeOption *option = option_at(table, o);
        if ((!packings || packings_allow(*packings, option)) && (!fastest || option->ms[p] < fastest->ms[p]))
            fastest = option;
    }
    return fastest;
}

static double loss_of(const SizeTable *table, KernelPackings packings) {
    double loss = packings.guarded ? PRICE_OF_GUARDING : 0;
    for (int p = 0; p < table->point_count; p++)
        if (table->points[p].kind != POINT_CORNER)
            loss += table->points[p].weight *
                    log(fastest_at(table, &packings, p)->ms[p] / fastest_at(table, NULL, p)->ms[p]);
    return loss;
}

static bool suits_large_sizes(const SizeTable *table, KernelPackings packings) {
    int p = table->largest;
    double least_ms = INFINITY;
    for (guint o = 0; o < table->options->len; o++)
        if (!option_at(table, o)->layout.is_guarded)
            least_ms = fmin(least_ms, option_at(table, o)->ms[p]);
    return fastest_at(table, &packings, p)->ms[p] <= MAX_SLOWDOWN_WHEN_LARGE * least_ms;
}

/* Beside a guarded method, the direct packing may serve only unsuited data, and then decides ties. */
static KernelPackings choose_packings(const SizeTable *table, bool must_suit_large) {
    static const double UNSUITED_SHARE = 0.01;
    KernelPackings best = {0};
    double least = INFINITY;
    for (guint d = 0; d < table->options->len; d++) {
        const WeightLayout *direct = &option_at(table, d)->layout;
        for (guint w = 0; !direct->is_guarded && w < table->options->len; w++) {
            const WeightLayout *other = &option_at(table, w)->layout;
            if (w != d && !other->is_guarded)
                continue;
            KernelPackings packings = {other->is_guarded ? other->packing : NULL, direct->packing};
            double loss = loss_of(table, packings) +
                          UNSUITED_SHARE * loss_of(table, (KernelPackings){.direct = direct->packing});
            if (other->is_guarded && table->request->record_count == 0)
                loss += PRICE_OF_A_BYTE * (double)other->prepared_bytes;
            if ((loss < least || !best.direct) && (!must_suit_large || suits_large_sizes(table, packings))) {
                least = loss;
                best = packings;
            }
        }
    }
    return best;
}

static void add_refit(SizeTable *table, const SizeOption *start, int p) {
    const BySizeRequest *request = table->request;
    const SizeOption *refit =
        size_table_add_option(table,
                              refit_schedule(table->arena, table->points[p].task, start->schedule,
                                             request->target, request->threads),
                              p);
    if (!refit || !g_str_equal(refit->layout.packing, start->layout.packing))
        size_table_add_option(table, start->schedule, p);
}

/* The option that loses least by itself, among those of a direct packing that can be large; or null. */
static const SizeOption *best_direct(const SizeTable *table, const char *packing) {
    const SizeOption *best = NULL;
    double least = INFINITY;
    for (guint o = 0; o < table->options->len; o++) {
        const SizeOption *option = option_at(table, o);
        double loss = 0;
        for (int p = 0; p < table->point_count; p++)
            loss += table->points[p].weight * log(option->ms[p]);
        if (option->can_be_large && packings_allow((KernelPackings){.direct = packing}, option) &&
            (loss < least || !best)) {
            least = loss;
            best = option;
        }
    }
    return best;
}

/* Whether the option runs about as efficiently at the point as at one where it was found. */
static bool is_efficient_at(const SizeTable *table, const SizeOption *option, int p) {
    double flops = te_flops(table->points[p].task);
    for (int home = 0; home < table->point_count; home++) {
        const SizePoint *own = &table->points[home];
        if ((option->homes >> home & 1) &&
            (home == p || (!own->is_tiny && option->estimates_ms[p] * te_flops(own->task) <
                                                MIN_REFIT_GAIN * option->estimates_ms[home] * flops)))
            return true;
    }
    return false;
}

static void refit_if_promising(SizeTable *table, KernelPackings own, KernelPackings all, int p) {
    const SizeOption *start = fastest_at(table, &own, p);
    if (start && start->ms[p] < MAX_REFIT_GAIN * fastest_at(table, &all, p)->ms[p] &&
        start->estimates_ms[p] > 2 * CALL_MS && !is_efficient_at(table, start, p))
        add_refit(table, start, p);
}

static void add_refits(SizeTable *table, KernelPackings packings) {
    KernelPackings direct = {.direct = packings.direct}, guarded = {.guarded = packings.guarded};
    if (!best_direct(table, packings.direct))
        add_refit(table, fastest_at(table, &direct, table->largest), table->largest);

    for (int p = table->point_count - 1; p >= 0; p--) {
        const SizePoint *point = &table->points[p];
        if (point->kind == POINT_CORNER)
            continue;
        if (!point->is_tiny && point->kind != POINT_SMALLEST)
            refit_if_promising(table, guarded, packings, p);
        if (!fastest_at(table, &packings, p)->layout.is_guarded || point->is_tiny)
            refit_if_promising(table, direct, packings, p);
    }
}

BySizeChoice choose_by_size(Arena *arena, const BySizeRequest *request) {
    g_autoptr(GPtrArray) options = g_ptr_array_new();
    SizeTable table = {.arena = arena, .request = request, .options = options};
    size_table_add_points(&table);
    size_table_add_first_options(&table);

    KernelPackings packings = choose_packings(&table, false);
    add_refits(&table, packings);
    if (!suits_large_sizes(&table, packings)) {
        packings = choose_packings(&table, true);
        add_refits(&table, packings);
    }

    BySizeChoice choice = size_table_divide(&table, packings);
    if (weight_layout_of(arena, request->task, choice.schedule).is_guarded)
        choice.direct = best_direct(&table, packings.direct)->schedule;
    return choice;
}
