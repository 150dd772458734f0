/* Each test program defines its tests; support/main.c runs them. */
#pragma once

#include "base/error.h"

#include <check.h>

void add_tests(TCase *tests);

/* For add_tests to call in place of adding a test that this machine cannot run. Unless another test fails,
 * meson then reports the program as skipped. */
void skip_test(const char *reason);

/* The seed of a test that draws its cases: PROPERTY_SEED, or else 1. */
unsigned property_seed(void);

/* Fails with the error's message unless the call succeeds. Expects an Error named `err`. */
#define ASSERT_OK(call) ck_assert_msg((call) == TN_OK, "%s", err.message)

/* Fails unless the call fails with a message that holds `text`. */
#define ASSERT_FAILS(call, text)                                                                             \
    do {                                                                                                     \
        ck_assert_msg((call) != TN_OK, "expected an error with \"%s\"", text);                               \
        ck_assert_msg(strstr(err.message, text), "expected \"%s\" in \"%s\"", text, err.message);            \
    } while (0)
