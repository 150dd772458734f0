#include "rpc/address.h"
#include "tests/support/suite.h"

static const struct {
    const char *text, *url;
    bool expects_tls, is_loopback;
} ADDRESSES[] = {
    {"127.0.0.1:80", "http://127.0.0.1:80", false, true},
    {"localhost", "http://localhost:9190", false, true},
    {"HTTP://LOCALHOST:1/", "http://LOCALHOST:1", false, true},
    {"http://127.1:5//", "http://127.0.0.1:5", false, true},
    {"[::1]:7", "http://[::1]:7", false, true},
    {"lab.example:8", "https://lab.example:8", true, false},
    {"http://lab.example", "http://lab.example", true, false},
    {"https://lab.example/tuned/", "https://lab.example/tuned", false, false},
    {"127.0.0.1.example:9", "http://127.0.0.1.example:9", false, false},
    {"192.0.2.1:9", "http://192.0.2.1:9", false, false},
};

START_TEST(an_address_is_completed) {
    g_autoptr(Arena) arena = arena_new();
    Address address;
    Error err;
    ASSERT_OK(address_parse(arena, ADDRESSES[_i].text, ADDRESSES[_i].expects_tls, &address, &err));
    ck_assert_str_eq(address.url, ADDRESSES[_i].url);
    ck_assert_int_eq(address.is_loopback, ADDRESSES[_i].is_loopback);
    ck_assert_int_eq(address.is_secure, g_str_has_prefix(ADDRESSES[_i].url, "https"));
}
END_TEST

static const char *const REFUSED[] = {
    "",          "/a/path", "file:///a/path",   "ftp://lab",     "lab:99999",  "lab:port",
    "two words", "http://", "me:hush@lab:9190", "lab/?key=hush", "lab/#place", "lab\r\nX: y"};

START_TEST(anything_else_is_wrong_usage) {
    g_autoptr(Arena) arena = arena_new();
    Error err;
    ck_assert_int_eq(address_parse(arena, REFUSED[_i], false, &(Address){0}, &err), TN_USAGE);
    ck_assert_msg(strstr(err.message, "--server") && !strstr(err.message, "hush"), "%s", err.message);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, an_address_is_completed, 0, G_N_ELEMENTS(ADDRESSES));
    tcase_add_loop_test(tests, anything_else_is_wrong_usage, 0, G_N_ELEMENTS(REFUSED));
}
