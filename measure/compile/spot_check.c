#include "measure/compile/spot_check.h"

#include "measure/bundle/probes.h"
#include "te/oracle.h"

#include <math.h>

enum { MIN_POINTS = 4, MAX_POINTS = 512 }; /* of each output, on one draw */
static const double DRAW_WORK = 2e6;       /* some hundredths of a second */
/* A runner keeps the inputs of each draw. Above this it gets only one. */
static const double MAX_INPUT_BYTES_FOR_ALL_DRAWS = 64 << 20;

typedef struct {
    const TeProgram *task;
    Oracle *oracle;
    OracleTensor *arguments[TE_MAX_TENSORS];
    void *values[TE_MAX_TENSORS]; /* by argument; null for an output */
    int tensors[TE_MAX_TENSORS], count;
} Witness;

static void witness_clear(Witness *witness) {
    oracle_free(witness->oracle);
    for (int a = 0; a < witness->count; a++)
        g_free(witness->values[a]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Witness, witness_clear)

/* On the bundle's mild data. */
static Witness witness_new(const TeProgram *task, const Bundle *bundle, bool has_exact_sums) {
    OracleRules rules = {.has_any_weights = true, .has_exact_sums = has_exact_sums};
    Witness witness = {.task = task, .oracle = oracle_new(rules)};
    witness.count = te_arguments(task, witness.tensors);
    for (int a = 0; a < witness.count; a++) {
        const BundleBuffer *buffer = &bundle->buffers[a];
        if (buffer->role == ROLE_OUTPUT)
            continue;
        witness.values[a] = g_malloc(bundle_buffer_bytes(buffer));
        values_fill(&buffer->fill, buffer->type, witness.values[a], buffer->elements);
        witness.arguments[a] = oracle_add_values(witness.oracle, witness.values[a]);
    }
    oracle_add_program(witness.oracle, task, witness.arguments);
    return witness;
}

/* Appends as many as the work allows. */
static void add_probes(Witness *witness, int argument, int draw, GArray *probes) {
    const TeTensor *output = &witness->task->tensors[witness->tensors[argument]];
    int64_t elements = te_fixed_elements(output);
    double end = oracle_work(witness->oracle) + DRAW_WORK;
    for (int p = 0; p < MIN(elements, MAX_POINTS) && (p < MIN_POINTS || oracle_work(witness->oracle) < end);
         p++) {
        int64_t position = oracle_sample_position(elements, p);
        ElementProbe probe = {draw, te_place(output, position),
                              oracle_interval(witness->oracle, witness->arguments[argument], position)};
        g_array_append_val(probes, probe);
    }
}

tn_status spot_check(const TeProgram *task, const Bundle *bundle, Error *err) {
    g_auto(Witness) witness = witness_new(task, bundle, true);
    for (int a = 0; a < witness.count; a++) {
        const BundleBuffer *buffer = &bundle->buffers[a];
        g_autoptr(GArray) probes = g_array_new(FALSE, FALSE, sizeof(ElementProbe));
        if (buffer->role == ROLE_OUTPUT)
            add_probes(&witness, a, 0, probes);

        for (guint p = 0; p < probes->len; p++) {
            const ElementProbe *probe = &g_array_index(probes, ElementProbe, p);
            Scalar compiled = dtype_load(buffer->type, buffer->expected, probe->place);
            if (interval_holds(buffer->type, probe->allowed, compiled) ||
                value_agrees(buffer->type, compiled, probe->allowed.low, buffer->tolerance))
                continue;
            g_autoptr(Arena) arena = arena_new();
            return error_set(
                err, "element %" G_GINT64_FORMAT " of %s is %.9g in plain code, and %s by the evaluator",
                probe->place, task->tensors[witness.tensors[a]].name, dtype_to_double(buffer->type, compiled),
                interval_text(arena, buffer->type, probe->allowed));
        }
    }
    return TN_OK;
}

/* So that about a third of the results meet a rare value. */
static int64_t choose_rarity(const TeProgram *task) {
    double longest = 1;
    for (int t = 0; t < task->count; t++)
        longest = task->tensors[t].kind == TE_STAGE ? fmax(longest, te_reduction_length(&task->tensors[t]))
                                                    : longest;
    return (int64_t)fmin(3 * longest + 1, SHAPE_MAX_ELEMENTS);
}

static int choose_draws(const Bundle *bundle) {
    double bytes = 0;
    for (const BundleBuffer *buffer = bundle->buffers; buffer < bundle->buffers + bundle->buffer_count;
         buffer++)
        bytes += buffer->role == ROLE_INPUT && dtype_info(buffer->type)->is_float
                     ? (double)bundle_buffer_bytes(buffer)
                     : 0;
    return bytes == 0 ? 0 : bytes > MAX_INPUT_BYTES_FOR_ALL_DRAWS ? 1 : MAX_HARD_DRAWS;
}

void spot_check_add_probes(Arena *arena, const TeProgram *task, Bundle *bundle) {
    g_auto(Witness) witness = witness_new(task, bundle, false);
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (int a = 0; a < witness.count; a++)
        g_ptr_array_add(lists, g_array_new(TRUE, FALSE, sizeof(ElementProbe)));
    bundle->rarity = choose_rarity(task);

    for (int draw = 0, draws = choose_draws(bundle); draw < draws; draw++) {
        for (int a = 0; a < witness.count; a++)
            if (bundle->buffers[a].role == ROLE_INPUT)
                probes_fill_input(bundle, &bundle->buffers[a], draw, witness.values[a]);
        oracle_forget(witness.oracle);
        for (int a = 0; a < witness.count; a++)
            if (bundle->buffers[a].role == ROLE_OUTPUT)
                add_probes(&witness, a, draw, lists->pdata[a]);
    }

    for (int a = 0; a < witness.count; a++) {
        const GArray *probes = lists->pdata[a];
        bundle->buffers[a].probes = arena_copy(arena, probes->data, probes->len * sizeof(ElementProbe));
        bundle->buffers[a].probe_count = (int)probes->len;
    }
}
