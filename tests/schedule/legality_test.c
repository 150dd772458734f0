#include "schedule/data/text.h"
#include "schedule/loops/loop_tree.h"
#include "te/text.h"
#include "tests/support/suite.h"

static const char TASK[] = "input x: f32[34]\n const w: f32[3]\n"
                           "p[i:34] = x[i] * 2.0\n"
                           "c[i:32] = sum(k:3) p[i + k] * w[k]\n"
                           "output y[i:32] = c[i] + p[i]\n";

#define P_ROOT "{'stage':'p','place':'root','loops':'i:34'},"
#define C_LOOPS(loops) "{'stage':'c','place':'root','loops':'" loops "'},"
#define C_PACKS(packs) "{'stage':'c','place':'root','loops':'i:32 k:3','packs':" packs "},"
#define C_ROOT C_LOOPS("i:32 k:3")
#define Y_ROOT "{'stage':'y','place':'root','loops':'i:32'}"
#define Y_FUSED "{'stage':'y','place':'epilogue','host':'c'}"
#define STAGES(list) "{'version':1,'stages':[" list "]}"

static tn_status tree_text(Arena *arena, const char *text, LoopTree **tree, Error *err) {
    TeProgram *task;
    Schedule *schedule;
    TRY(te_parse(arena, TASK, "task", &task, err));
    TRY(schedule_parse(arena, task, g_strdelimit(arena_printf(arena, "%s", text), "'", '"'), &schedule, err));
    return loop_tree_build(arena, schedule, tree, err);
}

static const char *const ILLEGAL[][2] = {
    {"{'version':2,'stages':[]}", "format version 2"},
    {"{'version':1,'stages':[1]}", "\"stage\" must be given"},
    {"{'version':1,'program':'input x: f32[2]\\noutput y[i:2] = x[i]','stages':[]}", "other arguments"},
    {STAGES(P_ROOT Y_ROOT), "stage c is missing"},
    {STAGES(P_ROOT P_ROOT C_ROOT Y_ROOT), "scheduled twice"},
    {STAGES("{'stage':'x','place':'inline'}"), "not a stage"},
    {STAGES("{'stage':'p','place':'inline','loops':''}"), "unknown key"},
    {STAGES(P_ROOT C_LOOPS("i:32 z:3") Y_ROOT), "no axis \"z\""},
    {STAGES(P_ROOT C_LOOPS("i:32 k:0") Y_ROOT), "is not AXIS:EXTENT"},
    {STAGES(P_ROOT C_LOOPS("i:32 k:3:quick") Y_ROOT), "is not parallel, serial"},
    {STAGES(P_ROOT C_LOOPS("i:5 k:3 i:6") Y_ROOT), "cover 30 of 32"},
    {STAGES(P_ROOT C_LOOPS("i:9999999999 k:3 i:9999999999") Y_ROOT), "far past"},
    {STAGES(P_ROOT C_LOOPS("k:3:parallel i:32") Y_ROOT), "can be parallel"},
    {STAGES(P_ROOT C_LOOPS("i:32:vector k:3") Y_ROOT), "loops must go from"},
    {STAGES(P_ROOT C_LOOPS("k:3 i:512:vector") Y_ROOT), "more than 256 lanes"},
    {STAGES(P_ROOT C_LOOPS("k:300:unrolled i:32:unrolled") Y_ROOT), "unrolls more than"},
    {STAGES(P_ROOT "{'stage':'c','place':'inline'}," Y_ROOT), "cannot be inlined"},
    {STAGES(P_ROOT C_ROOT "{'stage':'y','place':'epilogue','host':'p'}"), "its host's shape"},
    {STAGES(P_ROOT C_ROOT "{'stage':'y','place':'inside','host':'c','level':0,'loops':'i:32'}"),
     "runs later"},
    {STAGES("{'stage':'p','place':'inside','host':'c','level':1,'loops':'i:34'}," C_ROOT Y_ROOT),
     "y reads it from outside"},
    {STAGES("{'stage':'p','place':'inside','host':'c','level':2,'loops':'i:34'}," C_ROOT Y_FUSED),
     "an epilogue reads it after"},
    {STAGES("{'stage':'p','place':'inside','host':'c','level':2,'loops':'i:34'}," C_LOOPS("k:3 i:32:vector")
                Y_FUSED),
     "inside an unrolled or vector loop"},
    {STAGES(P_ROOT C_PACKS("[{'tensor':'p'}]") Y_ROOT), "it needs a level"},
    {STAGES(P_ROOT C_PACKS("[{'tensor':'p','level':0}]") Y_FUSED), "one load in the stage itself"},
    {STAGES(P_ROOT C_PACKS("[{'tensor':'w'},{'tensor':'w'}]") Y_ROOT), "one load in the stage itself"},
    {STAGES(P_ROOT C_PACKS("[{'tensor':'w','level':2}]") Y_ROOT), "inside the register tile"},
};

START_TEST(an_illegal_schedule_is_refused_with_its_reason) {
    g_autoptr(Arena) arena = arena_new();
    LoopTree *tree;
    Error err;
    ASSERT_FAILS(tree_text(arena, ILLEGAL[_i][0], &tree, &err), ILLEGAL[_i][1]);
}

static const char TILED[] = STAGES(
    "{'stage':'p','place':'inside','host':'c','level':1,'loops':'i:2 i:8:vector'},"
    "{'stage':'c','place':'root','loops':'i:3:parallel k:3 i:12:vector','packs':[{'tensor':'w','prefetch':64}]}," Y_FUSED);

START_TEST(a_region_has_its_halo_and_stays_inside_the_tensor) {
    g_autoptr(Arena) arena = arena_new();
    LoopTree *tree = NULL;
    Error err;
    ASSERT_OK(tree_text(arena, TILED, &tree, &err));
    ck_assert_int_eq(tree->nests[0]->region.extents[0], 12 + 2);
    ck_assert_int_eq(affine_range(tree->nests[0]->region.origin[0]).high, 34 - 14);
    ck_assert_int_eq(tree->tensors[te_program_find(tree->program, "c")].storage, -1);
}

START_TEST(printing_gives_back_the_text) {
    g_autoptr(Arena) arena = arena_new();
    LoopTree *tree = NULL;
    Error err;
    ASSERT_OK(tree_text(arena, TILED, &tree, &err));
    ck_assert_str_eq(schedule_print(arena, tree->schedule),
                     g_strdelimit(arena_printf(arena, "%s", TILED), "'", '"'));
}

START_TEST(fitting_gives_equal_nests_one_form) {
    g_autoptr(Arena) arena = arena_new();
    LoopTree *tree = NULL;
    Error err;
    ASSERT_OK(tree_text(arena, STAGES(P_ROOT C_LOOPS("i:9 k:1 i:2 k:4 i:1:unrolled i:5:vector") Y_ROOT),
                        &tree, &err));
    Schedule *schedule = schedule_copy(arena, tree->schedule);
    ck_assert(schedule_fit_loops(schedule, tree->nests[1]->host, tree->nests[1]->region.extents, 0));
    ck_assert_ptr_nonnull(strstr(schedule_print(arena, schedule), "\"i:7 k:3 i:5:vector\""));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, an_illegal_schedule_is_refused_with_its_reason, 0, G_N_ELEMENTS(ILLEGAL));
    tcase_add_test(tests, a_region_has_its_halo_and_stays_inside_the_tensor);
    tcase_add_test(tests, printing_gives_back_the_text);
    tcase_add_test(tests, fitting_gives_equal_nests_one_form);
}
