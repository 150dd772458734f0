#include "mapping.h"

#include "huge_pages.h"

#include <stdint.h>
#include <sys/mman.h>

enum { MAPPING_EXTRA_BYTES = TUNED_PADDING_BYTES + TUNED_HUGE_PAGE_BYTES };

TUNED_LINKAGE bool tuned_map(tuned_mapping *mapping, size_t bytes, bool may_stay_unused) {
    void *whole = mmap(NULL, bytes + MAPPING_EXTRA_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (may_stay_unused ? MAP_NORESERVE : 0), -1, 0);
    if (whole == MAP_FAILED)
        return false;

    *mapping =
        (tuned_mapping){(unsigned char *)whole + -(uintptr_t)whole % TUNED_HUGE_PAGE_BYTES, bytes, whole};
    /* Only advice: a kernel without huge pages refuses it. */
    madvise(mapping->start, bytes + TUNED_PADDING_BYTES, MADV_HUGEPAGE);
    return true;
}

TUNED_LINKAGE void tuned_unmap(tuned_mapping *mapping) {
    if (mapping->whole)
        munmap(mapping->whole, mapping->bytes + MAPPING_EXTRA_BYTES);
    *mapping = (tuned_mapping){0};
}
