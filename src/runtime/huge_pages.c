#include "huge_pages.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

/* A stretch at a time, so that the weights are never in memory twice. */
enum { STRETCH_BYTES = 2 * TUNED_HUGE_PAGE_BYTES };

void tuned_move_to_huge_pages(const unsigned char *start, size_t bytes) {
    size_t head = -(uintptr_t)start % TUNED_HUGE_PAGE_BYTES;
    if (bytes < head + TUNED_HUGE_PAGE_BYTES)
        return;
    start += head;
    bytes = (bytes - head) / TUNED_HUGE_PAGE_BYTES * TUNED_HUGE_PAGE_BYTES;
    unsigned char *mapping =
        mmap(NULL, bytes + TUNED_HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return;
    size_t skipped = -(uintptr_t)mapping % TUNED_HUGE_PAGE_BYTES, done = 0;
    unsigned char *copy = mapping + skipped;
    for (int failed = madvise(copy, bytes, MADV_HUGEPAGE); !failed && done < bytes;) {
        size_t size = bytes - done < STRETCH_BYTES ? bytes - done : STRETCH_BYTES;
        memcpy(copy + done, start + done, size);
        failed = mprotect(copy + done, size, PROT_READ) != 0 ||
                 mremap(copy + done, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start + done) == MAP_FAILED;
        done += failed ? 0 : size;
    }
    /* Not what has moved: its old addresses may be someone else's by now. */
    if (skipped > 0)
        munmap(mapping, skipped);
    munmap(copy + done, bytes - done + TUNED_HUGE_PAGE_BYTES - skipped);
}
