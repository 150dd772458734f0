#include "measure/harness/results.h"
#include "tests/support/suite.h"

START_TEST(rows_must_be_written_and_gaps_must_not) {
    const int32_t expected[] = {1, 2, -1, 3, 4};
    BundleBuffer buffer = {ROLE_OUTPUT, _i ? DTYPE_I32 : DTYPE_F32, 5, .expected = expected, .row_length = 2,
                           .gap = 1};
    int32_t data[5];
    Error err;
    results_poison(&buffer, (char *)data);
    data[0] = 1;
    data[1] = 2;
    data[3] = 3;
    ASSERT_FAILS(results_check(&buffer, 0, (char *)data, &err), "element 4 ");
    data[4] = 4;
    ASSERT_OK(results_check(&buffer, 0, (char *)data, &err));
    data[2] = 0;
    ASSERT_FAILS(results_check(&buffer, 0, (char *)data, &err), "between the rows");
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, rows_must_be_written_and_gaps_must_not, 0, 2);
}
