/* The processor is asked directly, and not through /proc/cpuinfo: under an emulator, that file describes the
 * host or is made up. */
#include "base/cpu.h"

#include "runtime/x86_features.h"

#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>

/* Each test is written once, and is both run here and copied into libraries. After the name come the
 * arguments of tuned_x86_has. */
#define X86_FEATURES(X)                                                                                      \
    X("sse2", 1, 0, TUNED_EDX, 26, TUNED_BASE_STATE), X("sse4.2", 1, 0, TUNED_ECX, 20, TUNED_BASE_STATE),    \
        X("avx", 1, 0, TUNED_ECX, 28, TUNED_AVX_STATE), X("avx2", 7, 0, TUNED_EBX, 5, TUNED_AVX_STATE),      \
        X("fma", 1, 0, TUNED_ECX, 12, TUNED_AVX_STATE), X("f16c", 1, 0, TUNED_ECX, 29, TUNED_AVX_STATE),     \
        X("bmi", 7, 0, TUNED_EBX, 3, TUNED_BASE_STATE), X("bmi2", 7, 0, TUNED_EBX, 8, TUNED_BASE_STATE),     \
        X("avxvnni", 7, 1, TUNED_EAX, 4, TUNED_AVX_STATE),                                                   \
        X("avx512f", 7, 0, TUNED_EBX, 16, TUNED_AVX512_STATE),                                               \
        X("avx512bw", 7, 0, TUNED_EBX, 30, TUNED_AVX512_STATE),                                              \
        X("avx512dq", 7, 0, TUNED_EBX, 17, TUNED_AVX512_STATE),                                              \
        X("avx512vl", 7, 0, TUNED_EBX, 31, TUNED_AVX512_STATE),                                              \
        X("avx512cd", 7, 0, TUNED_EBX, 28, TUNED_AVX512_STATE),                                              \
        X("avx512vbmi", 7, 0, TUNED_ECX, 1, TUNED_AVX512_STATE),                                             \
        X("avx512vnni", 7, 0, TUNED_ECX, 11, TUNED_AVX512_STATE),                                            \
        X("avx512bf16", 7, 1, TUNED_EAX, 5, TUNED_AVX512_STATE),                                             \
        X("xop", 0x80000001, 0, TUNED_ECX, 11, TUNED_AVX_STATE),                                             \
        X("amx-int8", 7, 0, TUNED_EDX, 25, TUNED_AMX_STATE),                                                 \
        X("amx-bf16", 7, 0, TUNED_EDX, 22, TUNED_AMX_STATE)

/* The bits are numbers, since an older C library lacks the names of the newer ones. */
#define ARM_FEATURES(X)                                                                                      \
    X("neon", AT_HWCAP, 1), X("fullfp16", AT_HWCAP, 10), X("dotprod", AT_HWCAP, 20),                         \
        X("i8mm", AT_HWCAP2, 13), X("bf16", AT_HWCAP2, 14)

const char *cpu_feature_test(const char *architecture, const char *feature) {
#define X86_ROW(name, ...) {"x86_64", name, "tuned_x86_has(" #__VA_ARGS__ ")"}
#define ARM_ROW(name, word, bit) {"aarch64", name, "(getauxval(" #word ") >> " #bit " & 1)"}
    static const struct {
        const char *architecture, *name, *test;
    } TESTS[] = {X86_FEATURES(X86_ROW), ARM_FEATURES(ARM_ROW)};
    for (size_t i = 0; i < G_N_ELEMENTS(TESTS); i++)
        if (g_str_equal(TESTS[i].architecture, architecture) && g_str_equal(TESTS[i].name, feature))
            return TESTS[i].test;
    return NULL;
}

static void *list_features(void *unused) {
    (void)unused;
#define X86_STATE(name, ...) {name, tuned_x86_has(__VA_ARGS__)}
#define ARM_STATE(name, word, bit) {name, getauxval(word) >> (bit) & 1}
    const struct {
        const char *name;
        bool is_present;
    } features[] = {
#if defined(__x86_64__)
        X86_FEATURES(X86_STATE)
#else
        ARM_FEATURES(ARM_STATE)
#endif
    };
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(features); i++)
        if (features[i].is_present)
            g_string_append_printf(list, "%s%s", list->len ? "," : "", features[i].name);
    return g_string_free(list, FALSE);
}

/* Asked once, since cpuid is slow in a virtual machine. */
static const char *own_features(void) {
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, list_features, NULL);
}

const char *cpu_features(Arena *arena) {
    return arena_printf(arena, "%s", own_features());
}

void cpu_enable_features(void) {
    own_features();
}

/* An emulator can pose as any processor, but the kernel's name for its own is passed through. */
static bool kernel_is_foreign(void) {
    const char *own = g_str_equal(CPU_ARCHITECTURE, "x86_64") ? "cpu:type:x86" : "cpu:type:aarch64";
    g_autofree char *alias = NULL;
    return g_file_get_contents("/sys/devices/system/cpu/modalias", &alias, NULL, NULL) &&
           g_str_has_prefix(alias, "cpu:type:") && !g_str_has_prefix(alias, own);
}

#if defined(__x86_64__)

typedef struct {
    uint32_t eax, ebx, ecx, edx;
} Leaf;

static Leaf read_leaf(uint32_t number) {
    Leaf leaf;
    __cpuid_count(number, 0, leaf.eax, leaf.ebx, leaf.ecx, leaf.edx);
    return leaf;
}

bool cpu_is_emulated(void) {
    Leaf hypervisor = read_leaf(0x40000000);
    uint32_t signature[] = {hypervisor.ebx, hypervisor.ecx, hypervisor.edx};
    return memcmp(signature, "TCGTCGTCGTCG", sizeof signature) == 0 || kernel_is_foreign();
}

/* cpuid describes the core that executes it, so the thread visits `cpu`. All zero if it may not. */
static Leaf read_leaf_on(int cpu, uint32_t number) {
    cpu_set_t before, one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (sched_getaffinity(0, sizeof before, &before) != 0 || sched_setaffinity(0, sizeof one, &one) != 0)
        return (Leaf){0};
    Leaf leaf = read_leaf(number);
    sched_setaffinity(0, sizeof before, &before);
    return leaf;
}

/* "P" or "E" on a processor that mixes performance and efficiency cores, and otherwise null. */
static const char *core_type(int cpu) {
    enum { INTEL_HYBRID_BIT = 15, INTEL_CORE_LEAF = 0x1a, INTEL_EFFICIENCY_TYPE = 0x20 };
    enum { AMD_HETEROGENEOUS_BIT = 30, AMD_EFFICIENCY_TYPE = 1 };
    static const uint32_t AMD_TOPOLOGY_LEAF = 0x80000026;
    if (tuned_cpuid_bit(7, 0, TUNED_EDX, INTEL_HYBRID_BIT))
        return read_leaf_on(cpu, INTEL_CORE_LEAF).eax >> 24 == INTEL_EFFICIENCY_TYPE ? "E" : "P";
    if (tuned_cpuid_bit(AMD_TOPOLOGY_LEAF, 0, TUNED_EAX, AMD_HETEROGENEOUS_BIT))
        return read_leaf_on(cpu, AMD_TOPOLOGY_LEAF).ebx >> 28 == AMD_EFFICIENCY_TYPE ? "E" : "P";
    return NULL;
}

CpuModel cpu_model(Arena *arena, int cpu) {
    Leaf first = read_leaf(0);
    uint32_t vendor[] = {first.ebx, first.edx, first.ecx, 0}, version = read_leaf(1).eax;
    uint32_t family = version >> 8 & 0xf, model = version >> 4 & 0xf;
    if (family == 0xf)
        family += version >> 20 & 0xff;
    if (family >= 6)
        model |= version >> 12 & 0xf0;
    Leaf brand[] = {read_leaf(0x80000002), read_leaf(0x80000003), read_leaf(0x80000004), {0}};
    CpuModel chip = {arena_printf(arena, "%s-%u-%u", g_strstrip((char *)vendor), family, model),
                     arena_printf(arena, "%s", g_strstrip((char *)brand))};

    const char *type = core_type(cpu);
    if (!type)
        return chip;
    return (CpuModel){arena_printf(arena, "%s-%s", chip.numbers, type),
                      arena_printf(arena, "%s %s-core", chip.name, type)};
}

#else

/* The main identification register of the processor that runs this thread. The kernel answers for it. */
static uint64_t read_midr(void) {
    uint64_t midr = 0;
    if (getauxval(AT_HWCAP) & HWCAP_CPUID)
        __asm__ volatile("mrs %0, midr_el1" : "=r"(midr));
    return midr;
}

static unsigned implementer_of(uint64_t midr) {
    return midr >> 24 & 0xff;
}

bool cpu_is_emulated(void) {
    uint64_t midr = read_midr();
    return (midr && implementer_of(midr) == 0) || kernel_is_foreign(); /* 0 is reserved for software */
}

CpuModel cpu_model(Arena *arena, int cpu) {
    const char *path = arena_printf(arena, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu);
    g_autofree char *text = NULL;
    bool is_listed = !cpu_is_emulated() && g_file_get_contents(path, &text, NULL, NULL);
    uint64_t midr = is_listed ? g_ascii_strtoull(text, NULL, 16) : read_midr();
    unsigned implementer = implementer_of(midr), part = midr >> 4 & 0xfff;
    return (CpuModel){arena_printf(arena, "0x%02x-8-0x%03x", implementer, part),
                      arena_printf(arena, "arm64 implementer 0x%02x part 0x%03x", implementer, part)};
}

#endif
