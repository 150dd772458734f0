#include "costmodel/corpus.h"
#include "costmodel/pretrained.h"
#include "schedule/data/text.h"
#include "te/text.h"
#include "tests/support/suite.h"

#include <math.h>

static Error err;

static Features matmul_features(Arena *arena, const char *task_text, const char *schedule_text) {
    TeProgram *task = NULL;
    Schedule *schedule = NULL;
    LoopTree *tree = NULL;
    Target target;
    ASSERT_OK(target_resolve("llvm-avx2", &target, &err));
    ASSERT_OK(te_parse(arena, task_text, "task", &task, &err));
    ASSERT_OK(schedule_parse(arena, task, schedule_text, &schedule, &err));
    ASSERT_OK(loop_tree_build(arena, schedule, &tree, &err));
    Features features;
    features_extract(tree, &target, 1, &features);
    return features;
}

static const char *task_text(Arena *arena, int depth) {
    return arena_printf(arena,
                        "input a: f32[60, %1$d]\ninput b: f32[%1$d, 64]\n"
                        "output c[i:60, j:64] = sum(k:%1$d) a[i, k] * b[k, j]",
                        depth);
}

static const char *schedule_text(Arena *arena, int depth, int rows) {
    return arena_printf(arena,
                        "{\"version\":1,\"stages\":[{\"stage\":\"c\",\"place\":\"root\","
                        "\"loops\":\"i:%d j:4 k:%d i:%d:unrolled j:2:unrolled j:8:vector\"}]}",
                        60 / rows, depth, rows);
}

/* On a made-up machine, a tile of five rows takes a fifth more than it should. Each task has a scale of its
 * own. */
START_TEST(the_table_holds_what_the_tasks_have_in_common) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GString) text = g_string_new(""), table = g_string_new("");
    for (int depth = 100; depth < 200; depth++) {
        const char *task = task_text(arena, depth);
        g_autofree char *quoted_task = g_strescape(task, NULL);
        g_string_append_printf(
            text, "{\"task\":\"%s\",\"target\":\"llvm-avx2\",\"threads\":1,\"device\":\"d\",\"trials\":[",
            quoted_task);
        for (int rows = 4; rows <= 6; rows++) {
            const char *schedule = schedule_text(arena, depth, rows);
            g_autofree char *quoted = g_strescape(schedule, NULL);
            double ms =
                matmul_features(arena, task, schedule).estimated_ms * (1 + depth % 3) * (rows == 5 ? 1.2 : 1);
            g_string_append_printf(text, "[\"%s\",%g]%s", quoted, ms, rows < 6 ? "," : "]}\r\n");
        }
    }
    g_autoptr(Corpus) corpus = NULL;
    ASSERT_OK(corpus_parse(text->str, &corpus, &err));
    ASSERT_OK(corpus_train(corpus, table, &err));
    g_autoptr(GArray) trees = trees_parse(table->str);
    const char *unseen = task_text(arena, 201);
    double scores[3];
    for (int rows = 4; rows <= 6; rows++) {
        Features features = matmul_features(arena, unseen, schedule_text(arena, 201, rows));
        scores[rows - 4] = trees_score((const Tree *)trees->data, (int)trees->len, &features);
    }
    ck_assert_double_eq_tol(exp(scores[1] - (scores[0] + scores[2]) / 2), 1.2, 0.04);
}

START_TEST(a_missing_value_goes_where_its_node_says) {
    Tree tree = {.features = {_i ? FEATURE_COUNT + 7 : 7}, .thresholds = {0.5F}};
    for (int leaf = PRETRAINED_LEAVES / 2; leaf < PRETRAINED_LEAVES; leaf++)
        tree.leaves[leaf] = 1;
    ck_assert_double_eq(trees_score(&tree, 1, &(Features){.values[7] = 0.4F}), 0);
    ck_assert_double_eq(trees_score(&tree, 1, &(Features){.values[7] = 0.5F}), 1);
    ck_assert_double_eq(trees_score(&tree, 1, &(Features){.values[7] = NAN}), _i);
}

START_TEST(a_faulty_line_is_named) {
    Corpus *corpus = NULL;
    ASSERT_FAILS(corpus_parse("\n{\"task\": 3}\n", &corpus, &err), "line 2: \"task\"");
    ASSERT_FAILS(corpus_parse("", &corpus, &err), "no trials");
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_table_holds_what_the_tasks_have_in_common);
    tcase_add_loop_test(tests, a_missing_value_goes_where_its_node_says, 0, 2);
    tcase_add_test(tests, a_faulty_line_is_named);
}
