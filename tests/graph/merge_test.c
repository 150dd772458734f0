/* Which tasks become one to keep a large tensor out of memory. */
#include "tests/graph/onnx_text.h"
#include "tests/support/suite.h"

#define EXPAND "weight e 96x16x1x1; weight d 96x1x3x3; weight p 16x96x1x1; a = Conv x e;"
#define DEPTHWISE "b = Conv a d group=96 pads=[1,1,1,1];"
#define PROJECT "c = Conv b p; y = GlobalMaxPool c;"
#define ATTENTION "s = MatMul q k; p = Softmax s; y = MatMul p v; output y"

static const struct {
    const char *text;
    int calls;
} CASES[] = {
    /* An inverted residual's wide tensors, when they are large and have one reader. */
    {"input x 1x16x64x64;" EXPAND DEPTHWISE PROJECT "output y", 2},
    {"input x 1x16x14x14;" EXPAND DEPTHWISE PROJECT "output y", 4},
    {"input x 1x16x64x64;" EXPAND DEPTHWISE PROJECT "z = GlobalAveragePool a; output y z", 4},
    /* The scores of attention. */
    {"input q 4x300x16; input k 4x16x300; input v 4x300x16;" ATTENTION, 1},
    {"input q 4x30x16; input k 4x16x30; input v 4x30x16;" ATTENTION, 3},
    /* Much arithmetic hides the trip to memory. */
    {"input x 4096x256; weight u 256x256; weight w 256x256; a = MatMul x u; b = Relu a; y = MatMul b w; output y",
     2},
};

START_TEST(calls_remain) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load(CASES[_i].text, 1);
    ck_assert_msg(model->graph.call_count == CASES[_i].calls, "%s", onnx_text_calls(arena, model));
}

START_TEST(a_merged_task_keeps_the_values) {
    static const char TEXT[] = "input q 520x1; input k 1x520; input v 520x1;" ATTENTION;
    g_autoptr(Model) model = onnx_text_load(TEXT, 1);
    ck_assert_int_eq(model->graph.call_count, 1);
    onnx_text_check_against_folding(TEXT, 1);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, calls_remain, 0, G_N_ELEMENTS(CASES));
    tcase_add_test(tests, a_merged_task_keeps_the_values);
}
