/* Asks an x86 processor for its features. The compiler's __builtin_cpu_supports does not serve: each version
 * knows other features and vendors, and it reads the tables of whichever runtime the user links. */
#pragma once

#if defined(__x86_64__)

#include <cpuid.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TUNED_EAX, TUNED_EBX, TUNED_ECX, TUNED_EDX };

/* The registers that an instruction set uses, as bits of XCR0. The system must save them for each thread. */
enum {
    TUNED_BASE_STATE = 0,
    TUNED_AVX_STATE = 0x6,
    TUNED_AVX512_STATE = 0xe6,
    TUNED_AMX_STATE = 0x60000,
};

/* False for a leaf beyond the processor's last. */
static inline bool tuned_cpuid_bit(unsigned leaf, unsigned subleaf, int word, int bit) {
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

/* Whether this process can use the feature that this bit of cpuid announces. Linux lets a process use AMX
 * only once it has asked, which this does. */
static inline bool tuned_x86_has(unsigned leaf, unsigned subleaf, int word, int bit, unsigned state) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* ARCH_REQ_XCOMP_PERM; older headers lack it */
    return tuned_cpuid_bit(leaf, subleaf, word, bit) && (tuned_saved_state() & state) == state &&
           (state != TUNED_AMX_STATE || syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0);
}

#endif
