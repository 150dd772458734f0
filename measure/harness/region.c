#include "measure/harness/region.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

void region_unmap(Region *region) {
    if (region->mapping)
        munmap(region->mapping, region->bytes + 2 * (size_t)HUGE_PAGE_BYTES);
    *region = (Region){0};
}

tn_status region_map(Region *region, size_t bytes, Error *err) {
    region_unmap(region);
    size_t padded = bytes + 2 * (size_t)HUGE_PAGE_BYTES;
    char *mapping = mmap(NULL, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return error_set(err, "cannot allocate %zu MB to measure it: %s", bytes >> 20, strerror(errno));
    *region = (Region){mapping, mapping + (-(uintptr_t)mapping % HUGE_PAGE_BYTES), bytes};
    madvise(mapping, padded, MADV_HUGEPAGE);
    return TN_OK;
}
