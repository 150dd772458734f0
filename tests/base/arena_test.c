#include "base/arena.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <locale.h>

#include <stdalign.h>

START_TEST(allocations_are_zeroed_aligned_and_apart) {
    enum { COUNT = 200, STEP_BYTES = 97 }; /* from nothing to more than a block */
    g_autoptr(Arena) arena = arena_new();
    unsigned char *memory[COUNT];
    size_t wrong = 0;
    for (size_t n = 0; n < COUNT; n++) {
        memory[n] = arena_alloc(arena, n, STEP_BYTES);
        ck_assert_uint_eq((uintptr_t)memory[n] % alignof(max_align_t), 0);
        for (size_t i = 0; i < n * STEP_BYTES; i++)
            wrong += memory[n][i] != 0;
        memset(memory[n], (int)n, n * STEP_BYTES);
    }
    for (size_t n = 0; n < COUNT; n++)
        for (size_t i = 0; i < n * STEP_BYTES; i++)
            wrong += memory[n][i] != n;
    ck_assert_uint_eq(wrong, 0);
}

START_TEST(empty_allocations_have_addresses_of_their_own) {
    g_autoptr(Arena) arena = arena_new();
    void *first = arena_alloc(arena, 0, 8), *second = arena_copy(arena, NULL, 0);
    ck_assert_ptr_ne(first, second);
}

START_TEST(copies_outlive_their_sources) {
    g_autoptr(Arena) arena = arena_new();
    char source[] = "abc";
    const char *copy = arena_copy(arena, source, sizeof source);
    const char *text = arena_printf(arena, "%s-%d", source, 7);
    source[0] = 'x';
    ck_assert_str_eq(copy, "abc");
    ck_assert_str_eq(text, "abc-7");
    ck_assert_uint_eq(strlen(arena_printf(arena, "%100000d", 1)), 100000);
}

/* Leaves errno as a thread finds it that had to wait for another to create GLib's C locale. */
locale_t newlocale(G_GNUC_UNUSED int mask, G_GNUC_UNUSED const char *locale, G_GNUC_UNUSED locale_t base) {
    locale_t copy = duplocale(LC_GLOBAL_LOCALE);
    errno = EAGAIN;
    return copy;
}

START_TEST(the_first_number_parses_whichever_thread_comes_first) {
    gint64 number = 0;
    ck_assert(g_ascii_string_to_signed("12", 10, 1, 99, &number, NULL));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_first_number_parses_whichever_thread_comes_first);
    tcase_add_test(tests, allocations_are_zeroed_aligned_and_apart);
    tcase_add_test(tests, empty_allocations_have_addresses_of_their_own);
    tcase_add_test(tests, copies_outlive_their_sources);
}
