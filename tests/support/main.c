#include "tests/support/suite.h"

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* Only there to end a hang: sanitizers on a busy machine are slow. */
enum { TIMEOUT_SECONDS = 300 };

enum { EXIT_SKIPPED = 77 /* as meson reads it */ };

static bool has_skipped;

unsigned property_seed(void) {
    const char *text = g_getenv("PROPERTY_SEED");
    return text ? (unsigned)g_ascii_strtoull(text, NULL, 10) : 1;
}

void skip_test(const char *reason) {
    fprintf(stderr, "skipped: %s\n", reason);
    has_skipped = true;
}

int main(void) {
    Suite *suite = suite_create(program_invocation_short_name);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    if (failed)
        return 1;
    return has_skipped ? EXIT_SKIPPED : 0;
}
