/* Sequences and optionals. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

#include <string.h>

static const char DATA[] =
    "floats a 3 1,2,3; floats b 2 4,5; floats m 2x3 1,2,3,4,5,6; bools yes - 1; bools no - 0;"
    "ints zero - 0; ints one - 1; ints two - 2; ints three - 3; ints last - -1; ints first 1 0;";

#define JOIN "y = ConcatFromSequence s axis=0"
#define STACK "y = ConcatFromSequence s axis=0 new_axis=1"
/* A loop that gives `s`, from a body that turns `v` into `w`. */
#define LOOP(body) "graph body i c v;" body "; output c w; end; s = Loop three yes e body=@body;"
#define EMPTY "e = SequenceEmpty dtype=1;"
#define SCALED "f = Cast i to=1; x = Mul b f; w = SequenceInsert v x"
/* The items are [1, 2, 3], [2, 3] and [3]. */
#define TAILS "t = Gather a i; g = GreaterOrEqual a t; x = Compress a g; w = SequenceInsert v x"
#define MAYBE(condition)                                                                                     \
    "graph t; p = Optional a; output p; end; graph f; q = Optional; output q; end; o = If " condition        \
    " then_branch=@t else_branch=@f;"

static const Result RESULTS[] = {
    {"s = SequenceConstruct a b; y = SequenceAt s last", "[2]", "4 5"},
    {"s = SequenceConstruct a m; y = SequenceAt s one; given a m", "[2, 3]", "1 2 3 4 5 6"},
    {"e = SequenceConstruct a b; i = Identity e; s = SequenceInsert i b zero;" JOIN, "[7]", "4 5 1 2 3 4 5"},
    {"e = SequenceConstruct a b a; s = SequenceErase e one;" JOIN, "[6]", "1 2 3 1 2 3"},
    {"e = SequenceConstruct a a b; s = SequenceErase e; y = ConcatFromSequence s axis=-1 new_axis=1",
     "[3, 2]", "1 1 2 2 3 3"},
    {EMPTY "y = SequenceLength e", "i64[]", "0"},

    {"s = SplitToSequence m axis=1 keepdims=0; y = SequenceAt s two", "[2]", "3 6"},
    {"s = SplitToSequence m axis=1;" JOIN, "[6, 1]", "1 4 2 5 3 6"},
    {"s = SplitToSequence m one keepdims=0; y = SequenceAt s one; open m", "[3]", "4 5 6"},
    {"s = SplitToSequence m two axis=-1; y = SequenceAt s last", "[2, 1]", "3 6"},
    {"s = SplitToSequence m two axis=1; y = ConcatFromSequence s axis=1", "[2, 3]", "1 2 3 4 5 6"},
    {"ints n 3 1,0,2; s = SplitToSequence m n axis=1; y = SequenceAt s two", "[2, 2]", "2 3 5 6"},
    {"ints n 3 1,0,2; s = SplitToSequence m n axis=1; y = SequenceAt s two; open n", "[2, 2]", "2 3 5 6"},

    {EMPTY LOOP(SCALED) STACK, "[3, 2]", "0 0 4 5 8 10"},
    {EMPTY LOOP(TAILS) JOIN, "[6]", "1 2 3 2 3 3"},
    {EMPTY LOOP(TAILS) "y = SequenceAt s one", "[2]", "2 3"},
    {"e = SequenceConstruct a;" LOOP(SCALED) JOIN, "[9]", "1 2 3 0 0 4 5 8 10"},
    {EMPTY LOOP("w = SequenceInsert v i zero") STACK, "i64[3]", "2 1 0"},
    {"e = SequenceConstruct b; " LOOP("x = SequenceAt v last; z = Add x b; w = SequenceInsert v z") JOIN,
     "[8]", "4 5 8 10 12 15 16 20"},
    {"e = SequenceConstruct a b a b;" LOOP("w = SequenceErase v zero") JOIN, "[2]", "4 5"},
    {EMPTY "r = SequenceConstruct a b b;" LOOP("x = SequenceAt r i; n = Neg x; w = SequenceInsert v n") JOIN,
     "[7]", "-1 -2 -3 -4 -5 -4 -5"},
    /* Only later trips can read the sequence. */
    {EMPTY LOOP(
         "k = Cast i to=9; graph t; x = SequenceAt v last; z = Add x x; output z; end; graph f; output b; end;"
         "n = If k then_branch=@t else_branch=@f; w = SequenceInsert v n") JOIN,
     "[6]", "4 5 8 10 16 20"},
    {EMPTY LOOP(
         "graph inner j d p; k = Equal j zero; graph t; u = SequenceInsert p i; output u; end; graph f; output p; end;"
         "q = If k then_branch=@t else_branch=@f; output d q; end; w = Loop i c v body=@inner") STACK,
     "i64[2]", "1 2"},
    {"graph t; u = SequenceConstruct a b; output u; end; graph f; v = SequenceEmpty; output v; end; s = If yes then_branch=@t else_branch=@f;" JOIN,
     "[5]", "1 2 3 4 5"},
    {"graph t; u = SequenceEmpty; output u; end; graph f; v = SequenceConstruct b; output v; end; s = If no then_branch=@t else_branch=@f;" JOIN,
     "[2]", "4 5"},

    {"e = SequenceConstruct a b; graph g x k; z = Concat x k axis=0; output z; end; s = SequenceMap e b body=@g;" JOIN,
     "[9]", "1 2 3 4 5 4 5 4 5"},
    {"e = SplitToSequence m; graph g x k; z = Mul x k; output z; end; s = SequenceMap e e body=@g;" JOIN,
     "[2, 3]", "1 4 9 16 25 36"},

    {"y = OptionalHasElement", "bool[]", "0"},
    {"y = OptionalGetElement a", "[3]", "1 2 3"},
    {"e = SequenceConstruct b; o = Optional e; s = OptionalGetElement o;" JOIN, "[2]", "4 5"},
    {MAYBE("no") "y = OptionalHasElement o", "bool[]", "0"},
    {MAYBE("yes") "y = OptionalGetElement o", "[3]", "1 2 3"},
    {"e = Optional;" LOOP(
         "k = OptionalHasElement v; graph t; x = OptionalGetElement v; z = Add x b; output z; end; graph f; output b; end;"
         "n = If k then_branch=@t else_branch=@f; w = Optional n") "y = OptionalGetElement s",
     "[2]", "12 15"},
    {"e = Optional;" LOOP("w = SequenceConstruct b b") JOIN, "[4]", "4 5 4 5"},
};

static const Refusal FAILURES[] = {
    {"s = SequenceConstruct a b; y = SequenceAt s two", "(SequenceAt)"},
    {"ints n - -3; s = SequenceConstruct a b; y = SequenceAt s n", "(SequenceAt)"},
    {MAYBE("no") "y = OptionalGetElement o", "(OptionalGetElement)"},
    {EMPTY LOOP(TAILS) STACK, "(ConcatFromSequence)"},
    {"ints n 2 1,1; s = SplitToSequence a n; y = SequenceAt s zero", "(SplitToSequence)"},
};

static const Refusal REFUSALS[] = {
    {"y = SequenceConstruct a", "a model's outputs must be tensors"},
    {EMPTY "y = Relu e", "(Relu of a sequence): its input 0 must be a tensor"},
    {"y = SequenceLength a", "its input 0 must be a sequence"},
    {"s = SequenceConstruct a; y = SequenceAt s one", "out of range for a sequence of length 1"},
    {"s = SequenceConstruct a; y = SequenceAt s s", "its position must be one integer"},
    {"e = SequenceConstruct a; s = SequenceInsert e one;" JOIN, "both f32 and i64"},
    {"s = SequenceConstruct a m; y = SequenceAt s one; given one", "items of the ranks 1 and 2"},
    {"s = SequenceEmpty;" JOIN, "its sequence is empty"},
    {"s = SplitToSequence a zero;" JOIN, "its split must be positive"},
    {"o = Optional; y = OptionalGetElement o", "its optional is empty"},
    {"e = SequenceConstruct a;" LOOP("w = Identity a") JOIN, "both a tensor and a sequence"},
    {EMPTY "graph g i c; output c e; end; y = Loop three yes body=@g", "must be a tensor"},
    {EMPTY "graph g x; output e; end; y = Scan a body=@g num_scan_inputs=1", "must give tensors"},
};

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

START_TEST(fails_the_run) {
    check_failure(DATA, &FAILURES[_i]);
}

START_TEST(is_refused) {
    check_refusal(DATA, &REFUSALS[_i]);
}

START_TEST(a_list_has_the_tasks_of_a_split) {
    g_autoptr(Model) listed =
        onnx_text_load("input x 3x8; ints n - 4; ints i - 0; ints j - 1; s = SplitToSequence x n axis=1;"
                       "p = SequenceAt s i; q = SequenceAt s j; y = Mul p q; output y",
                       0);
    g_autoptr(Model) plain = onnx_text_load("input x 3x8; p,q = Split x axis=1; y = Mul p q; output y", 0);
    ck_assert_int_eq(listed->graph.control_count, 0);
    ck_assert_int_eq(listed->task_count, plain->task_count);
    ck_assert_str_eq(listed->tasks[0].key, plain->tasks[0].key);
}

static const char *const APPENDS[] = {
    "u = SequenceInsert v b; w = SequenceInsert u b",
    "k = Cast i to=9; graph t; u = SequenceInsert v b; output u; end; graph f; output v; end; w = If k then_branch=@t else_branch=@f",
    "graph inner j d p; q = SequenceInsert p b; output d q; end; w = Loop i c v body=@inner",
};

/* No kernel runs over the items so far. */
START_TEST(appending_copies_only_what_is_new) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load(
        arena_printf(arena, "%s" EMPTY LOOP("%s") STACK "; given b three; output y", DATA, APPENDS[_i]), 0);
    for (int c = 0; c < model->graph.call_count; c++)
        for (int s = 0; s < model->graph.calls[c].size_count; s++)
            ck_assert_ptr_null(strstr(size_text(arena, model->graph.calls[c].sizes[s]), "carried"));

    int appending = 0;
    for (int k = 0; k < model->graph.control_count; k++) {
        const Control *control = &model->graph.controls[k];
        if (control->kind != CONTROL_COPY)
            continue;
        ck_assert_ptr_null(strstr(size_text(arena, control->copy.bytes), "carried"));
        appending += !size_is_fixed(control->copy.to_offset);
    }
    ck_assert_int_gt(appending, 0);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, fails_the_run, 0, G_N_ELEMENTS(FAILURES));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
    tcase_add_loop_test(tests, appending_copies_only_what_is_new, 0, G_N_ELEMENTS(APPENDS));
    tcase_add_test(tests, a_list_has_the_tasks_of_a_split);
}
