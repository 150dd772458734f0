#include "mapping.h"

#include "huge_pages.h"

#include <stdint.h>
#include <sys/mman.h>

enum { MAPPING_EXTRA_BYTES = TUNED_PADDING_BYTES + TUNED_HUGE_PAGE_BYTES };
enum { MAX_PAGE_BYTES = 64 << 10 /* of any system that we run on */ };

bool tuned_map(tuned_mapping *mapping, size_t bytes, bool may_stay_unused) {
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

/* Doubling costs only addresses. */
bool tuned_map_growing(tuned_mapping *mapping, size_t bytes) {
    if (mapping->whole && bytes <= mapping->bytes)
        return true;

    void *whole = MAP_FAILED;
    size_t size = 0;
    for (size_t factor = 2; factor > 0 && whole == MAP_FAILED; factor--) {
        size = factor * bytes;
        whole = mapping->whole ? mremap(mapping->whole, mapping->bytes + MAPPING_EXTRA_BYTES,
                                        size + MAPPING_EXTRA_BYTES, MREMAP_MAYMOVE)
                               : mmap(NULL, size + MAPPING_EXTRA_BYTES, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (whole == MAP_FAILED)
        return false;

    madvise(whole, size + MAPPING_EXTRA_BYTES, MADV_NOHUGEPAGE);
    *mapping = (tuned_mapping){whole, size, whole};
    return true;
}

/* The last page may reach into the extra bytes. Locked memory cannot be given back. */
size_t tuned_release_from(const tuned_mapping *mapping, size_t offset) {
    size_t first = (offset + MAX_PAGE_BYTES - 1) / MAX_PAGE_BYTES * MAX_PAGE_BYTES;
    bool is_released =
        first < mapping->bytes && madvise(mapping->start + first, mapping->bytes - first, MADV_DONTNEED) == 0;
    return is_released ? first : mapping->bytes;
}

void tuned_unmap(tuned_mapping *mapping) {
    if (mapping->whole)
        munmap(mapping->whole, mapping->bytes + MAPPING_EXTRA_BYTES);
    *mapping = (tuned_mapping){0};
}
