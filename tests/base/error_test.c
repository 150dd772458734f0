#include "base/error.h"
#include "tests/support/suite.h"

START_TEST(context_goes_in_front_and_keeps_the_hint) {
    Error err;
    ck_assert_int_eq(error_set(&err, "100%% of %s", "%s"), TN_FAILED);
    ck_assert_int_eq(error_hint(&err, "--dim n=%d", 1), TN_FAILED);
    ck_assert_int_eq(error_context(&err, "node %d", 3), TN_FAILED);
    error_prefix(&err, "a.onnx");
    ck_assert_str_eq(err.message, "a.onnx: node 3: 100% of %s");
    ck_assert_str_eq(err.hint, "--dim n=1");
}

START_TEST(a_new_cause_drops_the_old_hint) {
    Error err = {.hint = "old"};
    ck_assert_int_eq(error_usage(&err, "new"), TN_USAGE);
    ck_assert_str_eq(err.hint, "");
}

START_TEST(a_long_message_is_cut) {
    Error err;
    error_format(&err, "%9999d", 1);
    error_prefix(&err, "file");
    ck_assert_uint_eq(strlen(err.message), sizeof err.message - 1);
    ck_assert_mem_eq(err.message, "file: ", 6);
}

static tn_status count_after(tn_status status, int *count) {
    TRY(status);
    ++*count;
    return TN_OK;
}

START_TEST(try_returns_the_status_that_failed) {
    int count = 0;
    ck_assert_int_eq(count_after(TN_INTERRUPTED, &count), TN_INTERRUPTED);
    ck_assert_int_eq(count_after(TN_OK, &count), TN_OK);
    ck_assert_int_eq(count, 1);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, context_goes_in_front_and_keeps_the_hint);
    tcase_add_test(tests, a_new_cause_drops_the_old_hint);
    tcase_add_test(tests, a_long_message_is_cut);
    tcase_add_test(tests, try_returns_the_status_that_failed);
}
