#include "cli/commands/verify/error_bounds.h"

#include "cli/commands/verify/captures.h"
#include "measure/bundle/hard_data.h"
#include "te/oracle.h"

#include <math.h>

enum { MAX_LANDMARKS = 64 };
static const double DRAW_WORK = 2e7;       /* some tenths of a second */
static const double MIN_TENSOR_WORK = 5e5; /* even in a model with many */
static const double MAX_LANDMARK = 1e9;

/* A computed tensor, and what the library made of it on one draw. */
typedef struct {
    int buffer;
    const TeTensor *stage;
    Capture capture;
    const char *draw; /* its name, or null */
    double debt;      /* the work that it has taken beyond its shares */
} Subject;

typedef struct {
    Arena *arena;
    LoadedLibrary *library;
    const Model *model;
    Oracle *oracle;
    OracleTensor **tensors; /* by buffer */
    GArray *computed;       /* a Subject for each buffer that a call writes, in their order */
    GArray *landmarks;
    BoundsReport *report;
} Check;

static void check_clear(Check *check) {
    oracle_free(check->oracle);
    g_array_unref(check->computed);
    g_array_unref(check->landmarks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Check, check_clear)

static void add_landmark(Check *check, double value) {
    GArray *landmarks = check->landmarks;
    for (guint i = 0; i < landmarks->len; i++)
        if (g_array_index(landmarks, double, i) == value)
            return;
    if (fabs(value) <= MAX_LANDMARK && landmarks->len < MAX_LANDMARKS)
        g_array_append_vals(landmarks, (double[]){value, -value}, 2);
}

static void add_literals(Check *check, const TeExpr *expr) {
    if (expr->op == TE_LITERAL && dtype_info(expr->type)->is_float)
        add_landmark(check, expr->value.real);
    for (int i = 0; i < expr->count; i++)
        add_literals(check, expr->args[i]);
}

static void add_call(Check *check, const Call *call) {
    const TeProgram *program = check->model->tasks[call->task].program;
    OracleTensor *arguments[TE_MAX_TENSORS];
    int tensors[TE_MAX_TENSORS], count = te_arguments(program, tensors);
    for (int a = 0; a < count; a++) {
        arguments[a] = check->tensors[call->buffers[a]];
        if (!arguments[a] && !program->tensors[tensors[a]].is_output)
            return; /* it follows from a control, which has no bounds */
    }
    oracle_add_program(check->oracle, program, arguments);

    for (int a = 0; a < count; a++) {
        check->tensors[call->buffers[a]] = arguments[a];
        Subject subject = {call->buffers[a], .stage = &program->tensors[tensors[a]]};
        if (subject.stage->is_output)
            g_array_append_val(check->computed, subject);
    }
    for (int t = 0; t < program->count; t++)
        if (program->tensors[t].kind == TE_STAGE)
            add_literals(check, program->tensors[t].body);
}

static void add_model(Check *check) {
    const Model *model = check->model;
    for (int b = 0; b < model->graph.buffer_count; b++) {
        const Buffer *buffer = &model->graph.buffers[b];
        if (buffer->kind != BUFFER_CONSTANT)
            continue;
        check->tensors[b] = oracle_add_values(check->oracle, buffer->data);
        if (size_value(sym_shape_elements(&buffer->shape)) == 1 && dtype_info(buffer->type)->is_float)
            add_landmark(check, dtype_load(buffer->type, buffer->data, 0).real);
    }
    for (int i = 0; i < model->graph.input_count; i++)
        check->tensors[model->graph.inputs[i]] =
            oracle_add_values(check->oracle, library_inputs(check->library)->tensors[i].data);
    for (int c = 0; c < model->graph.call_count; c++)
        if (model->graph.calls[c].size_count == 0 && model->graph.calls[c].region.entry == 0)
            add_call(check, &model->graph.calls[c]);
}

static Scalar value_at(const Subject *subject, int64_t position) {
    const TeTensor *stage = subject->stage;
    return dtype_load(stage->type, subject->capture.tensor.data,
                      stage->pitch ? te_place(stage, position) : position);
}

static bool is_finite_at(const Subject *subject, int64_t position) {
    return isfinite(dtype_to_double(subject->stage->type, value_at(subject, position)));
}

static bool holds(Check *check, const Subject *subject, int64_t position) {
    const Buffer *buffer = &check->model->graph.buffers[subject->buffer];
    Scalar value = value_at(subject, position);
    Interval allowed = oracle_interval(check->oracle, check->tensors[subject->buffer], position);
    check->report->elements += !interval_is_anything(buffer->type, allowed);
    allowed = subject->capture.is_rounded ? interval_widen_for_bf16(allowed) : allowed;
    if (interval_holds(buffer->type, allowed, value))
        return true;

    Arena *arena = check->arena;
    const char *name = buffer->kind == BUFFER_OUTPUT ? buffer->name : buffer->tensor.name;
    check->report->violation = (Finding){
        arena_printf(arena, "%s", name), subject->capture.nodes, .is_output = buffer->kind == BUFFER_OUTPUT,
        .detail =
            arena_printf(arena, "%s%s%selement %s is %.9g, and should be %s", subject->draw ? "on " : "",
                         subject->draw ? subject->draw : "", subject->draw ? ", " : "",
                         captures_position_text(arena, (Shape[]){sym_shape_value(&buffer->shape)},
                                                te_place(subject->stage, position)),
                         dtype_to_double(buffer->type, value), interval_text(arena, buffer->type, allowed))};
    return false;
}

/* Gives up to `work` to the elements that are finite, or to those that are not. */
static bool sample_holds(Check *check, const Subject *subject, bool takes_finite, double work) {
    int64_t count = te_fixed_elements(subject->stage), left = 0;
    for (int64_t e = 0; e < count; e++)
        left += is_finite_at(subject, e) == takes_finite;

    double end = oracle_work(check->oracle) + work;
    for (int64_t n = 0, taken = 0; taken < left && (taken == 0 || oracle_work(check->oracle) < end); n++) {
        int64_t position = oracle_sample_position(count, n);
        if (is_finite_at(subject, position) != takes_finite)
            continue;
        taken++;
        if (!holds(check, subject, position))
            return false;
    }
    return true;
}

/* Elements that are not finite are checked first, since sampling would easily miss a stray NaN. If one
 * element costs more than the tensor's share of the work, the tensor is skipped on some draws. */
static bool tensor_holds(Check *check, Subject *subject, double share) {
    double start = oracle_work(check->oracle);
    bool is_right = subject->debt > share || (sample_holds(check, subject, false, share / 2) &&
                                              sample_holds(check, subject, true, share));
    subject->debt = fmax(subject->debt + oracle_work(check->oracle) - start - 2 * share, 0);
    oracle_forget(check->oracle);
    return is_right;
}

static void check_draw(Check *check, CapturedTensors *captures, const char *draw) {
    g_autoptr(GPtrArray) stored = g_ptr_array_new();
    for (guint i = 0; i < check->computed->len; i++) {
        Subject *subject = &g_array_index(check->computed, Subject, i);
        subject->capture =
            captures_find(captures, check->model, &check->model->graph.buffers[subject->buffer]);
        subject->draw = draw;
        oracle_assume(check->tensors[subject->buffer], subject->capture.tensor.data,
                      subject->capture.is_rounded);
        if (subject->capture.tensor.data)
            g_ptr_array_add(stored, subject);
    }

    /* What one tensor leaves of the work goes to the later ones. */
    double end = oracle_work(check->oracle) + DRAW_WORK;
    for (guint i = 0; i < stored->len; i++) {
        double share = fmax((end - oracle_work(check->oracle)) / (stored->len - i), MIN_TENSOR_WORK);
        if (!tensor_holds(check, stored->pdata[i], share))
            return;
    }
    check->report->draws++;
}

/* Floats start from both signs. False if every input is given. */
static bool draw_inputs(const Check *check, const bool is_given[], HardKind kind) {
    const NamedTensors *inputs = library_inputs(check->library);
    g_autoptr(GRand) random = g_rand_new_with_seed(kind);
    bool has_drawn = false;
    for (int i = 0; i < inputs->count; i++) {
        const Tensor *tensor = &inputs->tensors[i];
        int64_t count = shape_elements(&tensor->shape);
        if (is_given[i] || count == 0)
            continue;
        for (int64_t e = 0; e < count; e++)
            dtype_store(tensor->type, tensor->data, e,
                        dtype_info(tensor->type)->is_float
                            ? (Scalar){.real = g_rand_double_range(random, -2, 2)}
                            : (Scalar){0});
        HardData hard = {kind, (uint64_t)i + 1,
                         .rarity = kind == HARD_NONFINITE ? (count + 2) / 3 + 16 : count,
                         (const double *)check->landmarks->data, (int)check->landmarks->len};
        hard_data_apply(&hard, tensor->type, tensor->data, count);
        has_drawn = true;
    }
    return has_drawn;
}

tn_status error_bounds_check(Arena *arena, LoadedLibrary *library, const Model *plain, const bool is_given[],
                             BoundsReport *report, Error *err) {
    const tuned_inspector *inspector;
    TRY(library_inspector(library, &inspector, err));
    OracleRules rules = {.has_bf16_contractions = g_str_equal(inspector->precision, "bf16"),
                         .is_quantised = comparison_is_quantised(plain)};
    g_auto(Check) check = {arena,
                           library,
                           plain,
                           oracle_new(rules),
                           ARENA_NEW(arena, OracleTensor *, plain->graph.buffer_count),
                           g_array_new(FALSE, FALSE, sizeof(Subject)),
                           g_array_new(FALSE, FALSE, sizeof(double)),
                           report};
    *report = (BoundsReport){0};
    add_model(&check);

    g_autoptr(CapturedTensors) own = NULL;
    TRY(captures_take(library, &own, err));
    check_draw(&check, own, NULL);
    g_clear_pointer(&own, captures_free);

    /* Hard data may make an index go out of range. The library then refuses it, which is no fault. */
    for (HardKind kind = 0;
         kind < HARD_MIXED && !report->violation.tensor && draw_inputs(&check, is_given, kind); kind++) {
        g_autoptr(CapturedTensors) captures = NULL;
        Error refusal;
        if (captures_take(library, &captures, &refusal) == TN_OK)
            check_draw(&check, captures, hard_data_name(kind));
    }
    return TN_OK;
}
