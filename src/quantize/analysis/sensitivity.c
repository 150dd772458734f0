#include "quantize/analysis/sensitivity.h"

#include <math.h>
#include <string.h>

/* Each layer is tried on as many samples as this many FLOPs allow for all of them, within these bounds. */
#define FLOPS_FOR_LAYERS 4e12
enum { MIN_SAMPLES = 4, MAX_SAMPLES = 32 };

/* Sums over samples. */
typedef struct {
    double *differences, *powers; /* by output, squared */
    int count;
    double rows, same_rows;
} Tally;

static Tally tally_new(Arena *arena, const Engine *engine) {
    int count = library_outputs(engine->library)->count;
    return (Tally){ARENA_NEW(arena, double, count), ARENA_NEW(arena, double, count), .count = count};
}

static double value_at(const Tensor *tensor, int64_t e) {
    return tensor->type == DTYPE_F32
               ? ((const float *)tensor->data)[e]
               : dtype_to_double(tensor->type, dtype_load(tensor->type, tensor->data, e));
}

static int64_t top_of(const Tensor *tensor, int64_t first, int64_t length) {
    int64_t top = first;
    for (int64_t e = first + 1; e < first + length; e++)
        top = value_at(tensor, e) > value_at(tensor, top) ? e : top;
    return top;
}

/* What is not finite in the float model's output does not count. An output of another shape, as data can
 * give, is wholly wrong. */
static void tally_add(Tally *tally, const Tensor actual[], const Tensor expected[]) {
    for (int o = 0; o < tally->count; o++) {
        if (!shape_equal(&actual[o].shape, &expected[o].shape)) {
            tally->differences[o] = INFINITY;
            continue;
        }
        for (int64_t e = shape_elements(&expected[o].shape) - 1; e >= 0; e--) {
            double wanted = value_at(&expected[o], e), off = value_at(&actual[o], e) - wanted;
            if (!isfinite(wanted))
                continue;
            tally->differences[o] += isfinite(off) ? off * off : INFINITY;
            tally->powers[o] += wanted * wanted;
        }
    }
}

static void tally_rows(Tally *tally, const Tensor *actual, const Tensor *expected) {
    int64_t length = shape_row_length(&expected->shape);
    for (int64_t first = 0; first < shape_elements(&expected->shape); first += length) {
        tally->rows++;
        tally->same_rows += shape_equal(&actual->shape, &expected->shape) &&
                            top_of(actual, first, length) == top_of(expected, first, length);
    }
}

static double tally_error(const Tally *tally) {
    double worst = 0;
    for (int o = 0; o < tally->count; o++)
        worst = fmax(worst, tally->differences[o] > 0 ? sqrt(tally->differences[o] / tally->powers[o]) : 0);
    return worst;
}

static const Tensor *switches_of(const Engine *switched) {
    return &library_inputs(switched->library)->tensors[switched->samples->input_count];
}

static bool is_finite(double value) {
    return isfinite(value);
}

static bool is_nan(double value) {
    return isnan(value);
}

static bool holds_any(const Tensor *tensor, bool (*test)(double)) {
    for (int64_t e = shape_elements(&tensor->shape) - 1; e >= 0; e--)
        if (test(value_at(tensor, e)))
            return true;
    return false;
}

/* An infinity in a sample, or a value outside an operator's domain, can leave nothing to compare with. An
 * output of nothing but infinities may be a mask, so it passes beside one that has numbers. */
static tn_status require_numbers(const NamedTensors *outputs, const CalibrationSample *sample, Error *err) {
    bool has_numbers = false;
    for (int o = 0; o < outputs->count; o++) {
        if (holds_any(&outputs->tensors[o], is_finite)) {
            has_numbers = true;
        } else if (holds_any(&outputs->tensors[o], is_nan)) {
            error_format(err, "%s: on this sample, the float model's output \"%s\" is NaN", sample->paths[0],
                         outputs->names[o]);
            return error_hint(err, "check that sample's values");
        }
    }
    if (has_numbers)
        return TN_OK;

    error_format(err, "%s: on this sample, the float model gives no finite value", sample->paths[0]);
    return error_hint(err, "check that sample's values, and that it is not empty");
}

/* Leaves the sample fed and all switches off. The copies live in `arena`. */
static tn_status run_in_float(Arena *arena, Engine *switched, const CalibrationSample *sample,
                              Tensor **outputs, Error *err) {
    TRY(engine_feed(switched, sample, err));
    if (library_inputs(switched->library)->count > switched->samples->input_count)
        memset(switches_of(switched)->data, false, (size_t)shape_elements(&switches_of(switched)->shape));
    TRY(engine_run(switched, sample, err));
    const NamedTensors *own = library_outputs(switched->library);
    TRY(require_numbers(own, sample, err));
    *outputs = arena_copy(arena, own->tensors, (size_t)own->count * sizeof(Tensor));
    for (Tensor *output = *outputs; output < *outputs + own->count; output++)
        output->data = arena_copy(arena, output->data, shape_bytes(&output->shape, output->type));
    return TN_OK;
}

/* The error of each of `count` settings, which are rows of a bool for each layer, on `samples` that lie
 * evenly through those used. */
static tn_status try_settings(Engine *switched, const char *step, const bool settings[], int count,
                              int samples, double errors[], Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const SampleList *used = &switched->samples->used;
    Tally *tallies = ARENA_NEW(arena, Tally, count);
    for (int t = 0; t < count; t++)
        tallies[t] = tally_new(arena, switched);

    samples = MIN(samples, used->count);
    for (int s = 0; s < samples; s++) {
        g_autoptr(Arena) scratch = arena_new();
        const CalibrationSample *sample = &used->items[(int64_t)s * used->count / samples];
        Tensor *expected;
        TRY(run_in_float(scratch, switched, sample, &expected, err));
        size_t layers = (size_t)shape_elements(&switches_of(switched)->shape);
        for (int t = 0; t < count; t++) {
            memcpy(switches_of(switched)->data, &settings[(size_t)t * layers], layers);
            TRY(engine_run(switched, sample, err));
            tally_add(&tallies[t], library_outputs(switched->library)->tensors, expected);
            switched->request->progress(step, s * count + t + 1, samples * count);
        }
    }

    for (int t = 0; t < count; t++)
        errors[t] = tally_error(&tallies[t]);
    return TN_OK;
}

static int less_sensitive_first(const void *a, const void *b, void *layers) {
    double x = ((QuantLayer **)layers)[*(const int *)a]->error,
           y = ((QuantLayer **)layers)[*(const int *)b]->error;
    return (x > y) - (x < y);
}

/* The longest run of the least sensitive layers that stays within the budget together, by bisection. */
static tn_status fit_budget(Engine *switched, Network *network, int candidates[], int count, Error *err) {
    QuantLayer **layers = (QuantLayer **)network->layers->pdata;
    double budget = switched->request->config->error_budget;
    g_qsort_with_data(candidates, count, sizeof *candidates, less_sensitive_first, (void *)layers);
    int fitting = 0, failing = count + 1;
    for (int tried = count; failing - fitting > 1; tried = (fitting + failing) / 2) {
        g_autofree bool *setting = g_new0(bool, network->layers->len);
        g_autofree char *step = g_strdup_printf("trying %d layers against the budget", tried);
        double error;
        for (int c = 0; c < tried; c++)
            setting[candidates[c]] = true;
        TRY(try_settings(switched, step, setting, 1, MAX_SAMPLES, &error, err));
        *(error <= budget ? &fitting : &failing) = tried;
    }
    for (int c = fitting; c < count; c++)
        layers[candidates[c]]->reason =
            arena_printf(network->arena, "it does not fit the error budget of %g", budget);
    return TN_OK;
}

tn_status sensitivity_measure(Engine *switched, Network *network, Error *err) {
    QuantLayer **layers = (QuantLayer **)network->layers->pdata;
    size_t total = network->layers->len;
    int *candidates = ARENA_NEW(network->arena, int, total), count = 0;
    bool *settings = arena_alloc(network->arena, total, total * sizeof(bool));
    double *errors = ARENA_NEW(network->arena, double, total);
    for (size_t l = 0; l < total; l++) {
        if (layers[l]->reason)
            continue;
        settings[(size_t)count * total + l] = true;
        candidates[count++] = (int)l;
    }
    double samples = FLOPS_FOR_LAYERS / (count * switched->flops + 1);
    TRY(try_settings(switched, "trying each layer", settings, count,
                     (int)CLAMP(samples, MIN_SAMPLES, MAX_SAMPLES), errors, err));
    for (int c = 0; c < count; c++)
        layers[candidates[c]]->error = errors[c];
    return switched->request->config->error_budget > 0 ? fit_budget(switched, network, candidates, count, err)
                                                       : TN_OK;
}

tn_status sensitivity_agreement(Engine *switched, Engine *quantised, Agreement *agreement, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const SampleList *held = &switched->samples->held_back;
    Tally tally = tally_new(arena, switched);
    for (int s = 0; s < held->count; s++) {
        g_autoptr(Arena) scratch = arena_new();
        Tensor *expected;
        TRY(run_in_float(scratch, switched, &held->items[s], &expected, err));
        TRY(engine_feed(quantised, &held->items[s], err));
        TRY(engine_run(quantised, &held->items[s], err));
        tally_add(&tally, library_outputs(quantised->library)->tensors, expected);
        tally_rows(&tally, library_outputs(quantised->library)->tensors, expected);
        switched->request->progress("comparing on held-back samples", s + 1, held->count);
    }
    *agreement = (Agreement){tally_error(&tally), tally.rows > 0 ? tally.same_rows / tally.rows : 1};
    return TN_OK;
}
