#include "apply/setting.h"
#include "tests/apply/support.h"
#include "tests/db/folder.h"

#define SETTING(target, threads, device) {target, threads, device, "f32"}

static const Setting RECORDED[] = {SETTING("wide", 2, "a"), SETTING("wide", 1, "a"),
                                   SETTING("narrow", 1, "b"), SETTING("wide", 2, "c")};

/* With the first `records` of RECORDED: what is asked for, and what comes of it. No target means a list. */
static const struct {
    int records;
    Setting wanted, expected;
} CASES[] = {
    {0, SETTING("wide", 0, NULL), SETTING("wide", 0, NULL)},
    {1, SETTING(NULL, 0, NULL), SETTING("wide", 2, "a")},
    {1, SETTING(NULL, 8, NULL), SETTING("wide", 8, "a")},
    {1, SETTING("narrow", 0, NULL), SETTING("narrow", 2, "a")},
    {2, SETTING(NULL, 0, NULL), {0}},
    {2, SETTING(NULL, 1, NULL), SETTING("wide", 1, "a")},
    {2, SETTING(NULL, 8, NULL), SETTING("wide", 8, "a")},
    {3, SETTING(NULL, 1, NULL), {0}},
    {3, SETTING(NULL, 8, NULL), {0}},
    {3, SETTING("narrow", 0, NULL), SETTING("narrow", 1, "b")},
    {3, SETTING(NULL, 8, "b"), SETTING("narrow", 8, "b")},
    {4, SETTING("wide", 2, NULL), {0}},
    {4, SETTING(NULL, 0, "c"), SETTING("wide", 2, "c")},
};

START_TEST(omitted_options_come_from_the_models_records) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = residual_model("x", 1);
    g_autoptr(Database) db = NULL;
    Error err;
    ASSERT_OK(db_open("test.db", &db, &err));
    store_record(db, "another model's task", (Setting)SETTING("other", 3, "d"), "schedule");
    store_record(db, model->tasks[0].key, (Setting)SETTING("shared", 64, "e"), "schedule");
    for (int r = 0; r < CASES[_i].records; r++)
        for (int t = 0; t < model->task_count; t++)
            store_record(db, model->tasks[t].key, RECORDED[r], "schedule");
    Setting setting = CASES[_i].wanted;
    if (!CASES[_i].expected.target) {
        ASSERT_FAILS(apply_complete_setting(arena, db, model, &setting, &err), "--device a (2 of 2 tasks)");
        return;
    }
    ASSERT_OK(apply_complete_setting(arena, db, model, &setting, &err));
    ck_assert_str_eq(setting.target, CASES[_i].expected.target);
    ck_assert_int_eq(setting.threads, CASES[_i].expected.threads);
    ck_assert_pstr_eq(setting.device, CASES[_i].expected.device);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, folder_enter, folder_leave);
    tcase_add_loop_test(tests, omitted_options_come_from_the_models_records, 0, G_N_ELEMENTS(CASES));
}
