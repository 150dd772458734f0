#include "base/json.h"
#include "tests/support/suite.h"

typedef struct {
    const char *name;
    int size;
} Sample;

static tn_status read_sample(Arena *arena, const char *text, Sample *sample, Error *err) {
    g_autoptr(cJSON) object = NULL;
    TRY(json_parse_object(text, &object, err));
    TRY(json_check_keys(object, (const char *const[]){"name", "size", NULL}, err));
    const char *name = NULL;
    TRY(json_string(object, "name", &name, err));
    sample->name = arena_printf(arena, "%s", name);
    return json_integer(object, "size", 1, 9, &sample->size, err);
}

START_TEST(members_are_read) {
    Error err;
    g_autoptr(Arena) arena = arena_new();
    Sample sample = {0};
    ASSERT_OK(read_sample(arena, "{\r\n\"size\": 9.0,\r\n\"name\": \"a\\\"b\"}\r\n", &sample, &err));
    ck_assert_str_eq(sample.name, "a\"b");
    ck_assert_int_eq(sample.size, 9);
}

static const char *const FAULTS[][2] = {
    {"", "line 1 is not valid JSON"},
    {"{\n\"size\": 1,\n\"name\": a}", "line 3 is not valid JSON"},
    {"{}\n{}", "line 2 is not valid JSON"},
    {"[]", "expected a JSON object"},
    {"{\"Name\": \"a\"}", "unknown key \"Name\""},
    {"{\"size\": 1, \"size\": 2}", "\"size\" is given twice"},
    {"{\"size\": 1}", "\"name\" must be given"},
    {"{\"name\": 1}", "as a string"},
    {"{\"name\": \"a\"}", "\"size\" must be given"},
    {"{\"name\": \"a\", \"size\": \"1\"}", "whole number from 1 to 9"},
    {"{\"name\": \"a\", \"size\": 1.5}", "whole number from 1 to 9"},
    {"{\"name\": \"a\", \"size\": 0}", "whole number from 1 to 9"},
    {"{\"name\": \"a\", \"size\": 1e99}", "whole number from 1 to 9"},
};

START_TEST(faults_are_named) {
    Error err;
    g_autoptr(Arena) arena = arena_new();
    Sample sample = {0};
    ASSERT_FAILS(read_sample(arena, FAULTS[_i][0], &sample, &err), FAULTS[_i][1]);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, members_are_read);
    tcase_add_loop_test(tests, faults_are_named, 0, G_N_ELEMENTS(FAULTS));
}
