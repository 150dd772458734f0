#include "tests/onnx/support/examples.h"

#include "tests/support/suite.h"

#include <math.h>
#include <string.h>

/* With the line "floats NAME DIMS ..." of the match as an input. Its dimensions above 1 may be open. */
static const char *with_input(Arena *arena, const char *text, const GMatchInfo *match, bool is_open) {
    g_autofree char *name = g_match_info_fetch(match, 1), *given = g_match_info_fetch(match, 2);
    g_auto(GStrv) dims = g_strsplit(given, "x", -1);
    const char *shape = "";
    for (char **dim = dims; *dim; dim++)
        shape =
            arena_printf(arena, "%s%sx", shape, is_open && g_ascii_strtoll(*dim, NULL, 10) > 1 ? "?" : *dim);
    int start = 0, end = 0;
    g_match_info_fetch_pos(match, 0, &start, &end);
    return arena_printf(arena, "%.*sinput %s %s%s", start, text, name, shape, text + end);
}

/* Each of the example's tensors of floats in turn becomes an input of open shape. The result must be that of
 * the fixed shape, unless the operator says that it needs a fixed size. */
static void check_with_open_sizes(Arena *arena, const char *data, const char *own) {
    const char *text = arena_printf(arena, "%s%s; output y", data, own),
               *words = arena_printf(arena, "%s;", own);
    g_autoptr(GRegex) regex = g_regex_new("floats (\\w+) ([0-9x]+) [^;]*", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);
        g_autoptr(Model) fixed = NULL, open = NULL;
        Error err;
        if (!g_regex_match_simple(arena_printf(arena, " %s[ ;]", name), words, 0, 0) ||
            model_load(onnx_text_write(arena, with_input(arena, text, match, false), 0), NULL, &fixed,
                       &err) != TN_OK)
            continue;
        if (fixed->graph.open.dynamic_count > 0) /* it is an operand, for which not any values will do */
            continue;
        if (model_load(onnx_text_write(arena, with_input(arena, text, match, true), 0), NULL, &open, &err) ==
            TN_OK)
            onnx_text_check_against_fixed(open, fixed, arena_printf(arena, "%s, with %s open", own, name));
        else
            ck_assert_msg(strstr(err.message, "open size"), "%s, with %s open: %.900s", own, name,
                          err.message);
    }
}

static void check_output(Arena *arena, const Tensor *y, const Result *result, const char *how) {
    const char *type = result->shape[0] == '[' ? "" : dtype_info(y->type)->name;
    const char *shape = arena_printf(arena, "%s%s", type, shape_text(arena, &y->shape));
    ck_assert_msg(g_str_equal(shape, result->shape), "%s%s: %s, not %s", result->text, how, shape,
                  result->shape);

    char *next = (char *)result->values;
    for (int64_t k = 0; k < shape_elements(&y->shape); k++) {
        ck_assert_msg(*next, "%s: too few values are listed", result->text);
        double got = dtype_to_double(y->type, dtype_load(y->type, y->data, k));
        double wanted = g_ascii_strtod(next, &next);
        bool is_right = isnan(wanted) ? isnan(got) : got == wanted || fabs(got - wanted) < 2e-6;
        ck_assert_msg(is_right, "%s%s: value %d is %.9g, not %.9g", result->text, how, (int)k, got, wanted);
    }
    ck_assert_str_eq(next, "");
}

/* With all tensors as inputs, the result must be the same, unless the operator says that it needs one
 * earlier. */
static void check_at_run_time(Arena *arena, const char *data, const Result *result) {
    Tensor *outputs = NULL;
    Error err;
    if (onnx_text_evaluate(arena, arena_printf(arena, "%s%s; given *; output y", data, result->text),
                           &outputs, &err) == TN_OK)
        check_output(arena, outputs, result, ", at run time");
    else
        ck_assert_msg(strstr(err.message, "must be known at compile time"), "%s, at run time: %.900s",
                      result->text, err.message);
}

void check_result(const char *data, const Result *result) {
    g_autoptr(Arena) arena = arena_new();
    Tensor *outputs = NULL;
    Error err;
    if (onnx_text_evaluate(arena, arena_printf(arena, "%s%s; output y", data, result->text), &outputs,
                           &err) != TN_OK)
        ck_abort_msg("%s: %.900s", result->text, err.message);
    check_output(arena, outputs, result, "");
    if (strstr(result->text, "; given ") || strstr(result->text, "; open "))
        return;
    check_at_run_time(arena, data, result);
    check_with_open_sizes(arena, data, result->text);
}

void check_failure(const char *data, const Refusal *failure) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = arena_printf(arena, "%s%s; given *; output y", data, failure->text);
    g_autoptr(Model) loaded = onnx_text_load(text, 0);
    Tensor *outputs = NULL;
    Error err;
    ASSERT_FAILS(onnx_text_evaluate(arena, text, &outputs, &err), failure->message);
}

void check_refusal(const char *data, const Refusal *refusal) {
    g_autoptr(Arena) arena = arena_new();
    const char *path = onnx_text_write(arena, arena_printf(arena, "%s%s; output y", data, refusal->text), 0);
    Model *model = NULL;
    Error err;
    ASSERT_FAILS(model_load(path, &(Bindings){0}, &model, &err), refusal->message);
}
