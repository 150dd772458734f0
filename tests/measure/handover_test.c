#include "measure/harness/handover.h"
#include "tests/support/suite.h"

#include <sys/mman.h>
#include <unistd.h>

enum { PAGES = 6, THREADS = 3 };

/* A fresh mapping's pages exist only once they are touched. Returns a bit for each that does. */
static unsigned touched_pages(BufferRole role, size_t cache_pages, int thread) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    BundleBuffer buffer = {.role = role, .type = DTYPE_U8, .elements = (int64_t)(PAGES * page)};
    hand_over(&(Bundle){.buffers = &buffer, .buffer_count = 1}, &memory, cache_pages * page, thread, THREADS);
    unsigned char exists[PAGES];
    ck_assert_int_eq(mincore(memory, PAGES * page, exists), 0);
    unsigned bits = 0;
    for (int p = 0; p < PAGES; p++)
        bits |= (exists[p] & 1U) << p;
    munmap(memory, PAGES * page);
    return bits;
}

START_TEST(each_thread_takes_one_stretch_of_what_a_core_can_keep) {
    ck_assert_uint_eq(touched_pages(ROLE_INPUT, 2, _i), 3U << 2 * _i);
    ck_assert_uint_eq(touched_pages(ROLE_OUTPUT, 2, _i), 3U << 2 * _i);
    ck_assert_uint_eq(touched_pages(ROLE_INPUT, 1, _i), 0);
    ck_assert_uint_eq(touched_pages(ROLE_CONSTANT, 2, _i), 0);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_thread_takes_one_stretch_of_what_a_core_can_keep, 0, THREADS);
}
