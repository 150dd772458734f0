/* Asks the processor for its features. The compiler's __builtin_cpu_supports does not serve: each version
 * knows other features and vendors, and it reads the tables of whichever runtime the user links. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where a feature is announced. On x86 that is a register of a leaf of cpuid. On arm64, `word` is an entry of
 * the auxiliary vector, and the last three members are 0. */
typedef struct {
    uint32_t word, bit;
    uint32_t leaf, subleaf, state;
} tuned_feature;

enum { TUNED_EAX, TUNED_EBX, TUNED_ECX, TUNED_EDX };

/* The registers that an instruction set uses, as bits of XCR0. The system must save them for each thread. */
enum {
    TUNED_BASE_STATE = 0,
    TUNED_AVX_STATE = 0x6,
    TUNED_AVX512_STATE = 0xe6,
    TUNED_AMX_STATE = 0x60000,
};

#if defined(__x86_64__)

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* False for a leaf beyond the processor's last. */
static inline bool tuned_cpuid_bit(unsigned leaf, unsigned subleaf, unsigned word, unsigned bit) {
    unsigned words[4] = {0};
    __get_cpuid_count(leaf, subleaf, &words[TUNED_EAX], &words[TUNED_EBX], &words[TUNED_ECX],
                      &words[TUNED_EDX]);
    return words[word] >> bit & 1;
}

static inline unsigned tuned_saved_state(void) {
    enum { OSXSAVE_BIT = 27 }; /* without it, xgetbv is an illegal instruction */
    unsigned low = 0, high = 0;
    if (tuned_cpuid_bit(1, 0, TUNED_ECX, OSXSAVE_BIT))
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

/* Whether this process can use the feature. Linux lets a process use AMX only once it has asked, which this
 * does. */
static inline bool tuned_has_feature(const tuned_feature *feature) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* ARCH_REQ_XCOMP_PERM; older headers lack it */
    return tuned_cpuid_bit(feature->leaf, feature->subleaf, feature->word, feature->bit) &&
           (tuned_saved_state() & feature->state) == feature->state &&
           (feature->state != TUNED_AMX_STATE || syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0);
}

#else

#include <sys/auxv.h>

static inline bool tuned_has_feature(const tuned_feature *feature) {
    return getauxval(feature->word) >> feature->bit & 1;
}

#endif
