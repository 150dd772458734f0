#include "base/file.h"
#include "runtime/huge_pages.h"
#include "tests/support/suite.h"

#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 5 * TUNED_HUGE_PAGE_BYTES + 12345 };

/* A file's pages show a later write to the file, and copies do not. */
START_TEST(whole_pages_become_copies_and_the_ends_stay) {
    g_autofree unsigned char *original = g_malloc(BYTES), *zeros = g_malloc0(BYTES);
    for (size_t i = 0; i < BYTES; i++)
        original[i] = (unsigned char)(1 + i % 251);
    int file = -1;
    Error err;
    ASSERT_OK(file_in_memory(original, BYTES, &file, &err));
    unsigned char *mapped = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE, file, 0);
    ck_assert_ptr_ne(mapped, MAP_FAILED);
    tuned_move_to_huge_pages(mapped + 1, BYTES - 2);
    ck_assert(memcmp(mapped, original, BYTES) == 0);

    ck_assert_int_eq(pwrite(file, zeros, BYTES, 0), BYTES);
    size_t copied = 0;
    for (size_t i = 0; i < BYTES; i++)
        copied += mapped[i] != 0;
    ck_assert_uint_ge(copied, 4 * (size_t)TUNED_HUGE_PAGE_BYTES);
    ck_assert_uint_eq(copied % TUNED_HUGE_PAGE_BYTES, 0);
    ck_assert(mapped[0] == 0 && mapped[BYTES - 1] == 0);
    munmap(mapped, BYTES);
    close(file);
}

void add_tests(TCase *tests) {
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0)
        skip_test("this kernel has no transparent huge pages");
    else
        tcase_add_test(tests, whole_pages_become_copies_and_the_ends_stay);
}
