#include "base/json.h"
#include "tests/support/suite.h"

typedef struct {
    const char *name;
    int size;
} JsonExample;

static tn_status read_sample(Arena *arena, const char *text, JsonExample *sample, Error *err) {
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
    JsonExample sample = {0};
    ASSERT_OK(read_sample(arena, "{\r\n\"size\": 9.0,\r\n\"name\": \"a\\\"b\"}\r\n", &sample, &err));
    ck_assert_str_eq(sample.name, "a\"b");
    ck_assert_int_eq(sample.size, 9);
}

static const char *const FAULTS[][2] = {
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
    JsonExample sample = {0};
    ASSERT_FAILS(read_sample(arena, FAULTS[_i][0], &sample, &err), FAULTS[_i][1]);
}

static const struct {
    const char *text;
    int line, column;
    const char *cause;
} SYNTAX_ERRORS[] = {
    {"", 1, 1, "expected a value, at the end of the text"},
    {"{\n  // the size\n  \"size\": 1}", 2, 3, "JSON has no comments, at `// the size`"},
    {"{\"size\": 1 /* one */}", 1, 12, "JSON has no comments, at `/* one */}`"},
    {"{}\r# done", 2, 1, "JSON has no comments, at `# done`"},
    {"{\r\n\"size\": 1,\r\n}", 2, 10, "no comma may follow the last item, at `,`"},
    {"{\"é\": [1, ]}", 1, 9, "no comma may follow the last item, at `, ]}`"},
    {"{\"a\": \"C:\\Users\\me\"}", 1, 10, "a string has a single backslash, at `\\Users\\me\"}`"},
    {"{\"a\": \"calib\\\",\n\"b\": 1}", 1, 7, "a string does not end on its line, at `\"calib\\\",`"},
    {"{'a': 1}", 1, 2, "JSON has only straight double quotes, at `'a': 1}`"},
    {"{\"a\": “b”}", 1, 7, "JSON has only straight double quotes, at `“b”}`"},
    {"{\"a\":\u00A01}", 1, 6, "there is an invisible character, U+00A0, at `\u00A01}`"},
    {"{a: 1}", 1, 2, "expected a key, at `a: 1}`"},
    {"{\"a\" = 1}", 1, 6, "expected a colon, at `= 1}`"},
    {"{\"a\": True}", 1, 7, "expected a value, at `True}`"},
    {"{\"a\": 1\n \"b\": 2}", 2, 2, "expected a comma or }, at `\"b\": 2}`"},
    {"{\"a\": [1", 1, 9, "expected a comma or ], at the end of the text"},
    {"{}\n{}", 2, 1, "expected nothing more, at `{}`"},
    {"{\"a\": \"\\ud800\"}", 1, 8, "an escape is half of a surrogate pair, at `\\ud800\"}`"},
    {"ééééééééééééééééééééééééé", 1, 1, "expected a value, at `éééééééééééééééééééééééé…`"},
};

START_TEST(a_syntax_error_gives_its_place_and_the_text_there) {
    Error err;
    g_autoptr(cJSON) object = NULL;
    g_autofree char *expected =
        g_strdup_printf("line %d, column %d is not valid JSON: %s", SYNTAX_ERRORS[_i].line,
                        SYNTAX_ERRORS[_i].column, SYNTAX_ERRORS[_i].cause);
    ASSERT_FAILS(json_parse_object(SYNTAX_ERRORS[_i].text, &object, &err), expected);
    ASSERT_FAILS(json_parse_with_paths(SYNTAX_ERRORS[_i].text, &object, &err), expected);
}

START_TEST(a_windows_path_is_not_taken_for_escapes) {
    Error err;
    g_autoptr(cJSON) object = NULL;
    ASSERT_FAILS(json_parse_with_paths("{\"a\": \"data\\train\"}", &object, &err), "at `\\train");
    ASSERT_FAILS(json_parse_with_paths("{\"a\": \"data\\units\"}", &object, &err), "at `\\units");
    ASSERT_OK(json_parse_with_paths("{\"a\": \"\\\\t\\/\\\"\\u00e9\\u0009\"}", &object, &err));
    ck_assert_str_eq(object->child->valuestring, "\\t/\"é\t");
}

START_TEST(deep_nesting_is_an_error) {
    Error err;
    g_autoptr(cJSON) object = NULL;
    g_autofree char *text = g_strnfill(1000000, '[');
    ASSERT_FAILS(json_parse_object(text, &object, &err), "nested too deeply");
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, members_are_read);
    tcase_add_loop_test(tests, faults_are_named, 0, G_N_ELEMENTS(FAULTS));
    tcase_add_loop_test(tests, a_syntax_error_gives_its_place_and_the_text_there, 0,
                        G_N_ELEMENTS(SYNTAX_ERRORS));
    tcase_add_test(tests, a_windows_path_is_not_taken_for_escapes);
    tcase_add_test(tests, deep_nesting_is_an_error);
}
