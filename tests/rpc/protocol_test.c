#include "rpc/protocol.h"
#include "tests/support/suite.h"

static Error err;
static const Measurement TIMED = {OUTCOME_OK, "", true, {0.125, 0.03, 77, 0.5, true}, 3e-7};

/* Takes `object`, and gives what the other end would get. A `key` is given the JSON text `value`, or is left
 * out. */
static cJSON *send_with(cJSON *object, const char *key, const char *value) {
    g_autoptr(cJSON) taken = object;
    if (key)
        cJSON_DeleteItemFromObjectCaseSensitive(taken, key);
    if (value)
        cJSON_AddRawToObject(taken, key, value);
    g_autofree char *text = cJSON_PrintUnformatted(taken);
    cJSON *parsed = NULL;
    ASSERT_OK(json_parse_object(text, &parsed, &err));
    return parsed;
}

START_TEST(a_machine_arrives_as_it_was) {
    MachineInfo sent = {"a \"b\"\n", "kind-1", "Chip", "aarch64",           "", true, 1,
                        2,           INT_MAX,  "h",    .default_threads = 1},
                got;
    CPU_SET(2, &sent.siblings);
    CPU_SET(3, &sent.cpus);
    CPU_SET(CPU_SETSIZE - 1, &sent.cpus);
    if (_i)
        sent = machine_describe();
    g_autoptr(cJSON) object = send_with(protocol_write_machine(&sent), "later", "[1]");
    ASSERT_OK(protocol_read_machine(object, &got, &err));
    ck_assert_str_eq(got.name, sent.name);
    ck_assert_str_eq(got.device, sent.device);
    ck_assert_str_eq(got.processor, sent.processor);
    ck_assert_str_eq(got.architecture, sent.architecture);
    ck_assert_str_eq(got.features, sent.features);
    ck_assert_str_eq(got.host, sent.host);
    ck_assert(got.is_emulated == sent.is_emulated && CPU_EQUAL(&got.cpus, &sent.cpus));
    ck_assert(CPU_EQUAL(&got.siblings, &sent.siblings) && got.default_threads == sent.default_threads);
    ck_assert(got.l1_bytes == sent.l1_bytes && got.l2_bytes == sent.l2_bytes &&
              got.l3_bytes == sent.l3_bytes);
}
END_TEST

START_TEST(a_name_is_mended_and_cut_but_a_key_is_not) {
    g_autoptr(GString) text = g_string_new("\"\xff");
    for (int c = 0; c < 200; c++)
        g_string_append(text, "\xe2\x82\xac");
    g_string_append_c(text, '"');
    MachineInfo machine = machine_describe(), got;
    g_autoptr(cJSON) named = send_with(protocol_write_machine(&machine), "name", text->str);
    ASSERT_OK(protocol_read_machine(named, &got, &err));
    ck_assert(g_utf8_validate(got.name, -1, NULL));
    ck_assert_uint_eq(strlen(got.name), 126);
    g_autoptr(cJSON) keyed =
        send_with(protocol_write_machine(&machine), "device", g_string_erase(text, 1, 1)->str);
    ASSERT_FAILS(protocol_read_machine(keyed, &got, &err), "1 to 127 bytes");
}
END_TEST

typedef struct {
    const char *key, *value;
} Damage;

static const Damage BAD_MACHINES[] = {
    {"name", NULL},
    {"name", "7"},
    {"device", "\"\""},
    {"device", "\"\xff\""},
    {"host", "\"\""},
    {"architecture", NULL},
    {"features", "\"avx2\""},
    {"features", "[\"a,b\"]"},
    {"features", "[1]"},
    {"emulated", "0"},
    {"cpus", "[]"},
    {"cpus", "[-1]"},
    {"cpus", "[1024]"},
    {"cpus", "[0.5]"},
    {"cpus", "{\"a\": 0}"},
    {"l2_bytes", "-1"},
    {"l3_bytes", "1e10"},
    {"siblings", "[-1]"},
    {"siblings", "1"},
    {"default_threads", "0"},
    {"default_threads", "1025"},
};

START_TEST(a_bad_machine_is_refused) {
    MachineInfo machine = machine_describe();
    g_autoptr(cJSON) object =
        send_with(protocol_write_machine(&machine), BAD_MACHINES[_i].key, BAD_MACHINES[_i].value);
    ASSERT_FAILS(protocol_read_machine(object, &machine, &err), BAD_MACHINES[_i].key);
}
END_TEST

START_TEST(a_result_arrives_as_it_was) {
    static const int64_t TRIAL = 999999999999999;
    Measurement sent = _i == OUTCOME_OK ? TIMED : (Measurement){.outcome = _i, .error = "why \xff"}, got;
    g_autoptr(cJSON) object = send_with(protocol_write_result(TRIAL, &sent), NULL, NULL);
    int64_t trial = 0;
    ASSERT_OK(protocol_read_result(object, &trial, &got, &err));
    ck_assert_int_eq(trial, TRIAL);
    ck_assert(got.outcome == sent.outcome && got.is_cold == sent.is_cold &&
              got.comparable_ms == sent.comparable_ms);
    ck_assert(got.timing.latency_ms == sent.timing.latency_ms && got.timing.spread == sent.timing.spread);
    ck_assert(got.timing.repeats == sent.timing.repeats && got.timing.ratio == sent.timing.ratio);
    ck_assert(got.timing.leads == sent.timing.leads);
    ck_assert_str_eq(got.error, _i == OUTCOME_OK ? "" : "why \xef\xbf\xbd");
}
END_TEST

static const Damage BAD_RESULTS[] = {
    {"trial", NULL},      {"trial", "1.5"},       {"trial", "-1"},           {"trial", "1e19"},
    {"trial", "\"1\""},   {"status", "\"OK\""},   {"cache_mode", "\"hot\""}, {"latency_ms", "0"},
    {"latency_ms", "-1"}, {"latency_ms", "null"}, {"latency_ms", "1e999"},   {"comparable_ms", NULL},
    {"spread", "-0.1"},   {"ratio", "-1"},        {"repeats", "0"},          {"repeats", "1e10"},
    {"leads", "1"},
};

START_TEST(a_bad_result_is_refused) {
    g_autoptr(cJSON) object =
        send_with(protocol_write_result(1, &TIMED), BAD_RESULTS[_i].key, BAD_RESULTS[_i].value);
    ASSERT_FAILS(protocol_read_result(object, &(int64_t){0}, &(Measurement){0}, &err), BAD_RESULTS[_i].key);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_machine_arrives_as_it_was, 0, 2);
    tcase_add_test(tests, a_name_is_mended_and_cut_but_a_key_is_not);
    tcase_add_loop_test(tests, a_bad_machine_is_refused, 0, G_N_ELEMENTS(BAD_MACHINES));
    tcase_add_loop_test(tests, a_result_arrives_as_it_was, 0, OUTCOME_COUNT);
    tcase_add_loop_test(tests, a_bad_result_is_refused, 0, G_N_ELEMENTS(BAD_RESULTS));
}
