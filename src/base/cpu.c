/* The processor is asked directly, and not through /proc/cpuinfo: under an emulator, that file describes the
 * host or is made up. */
#include "base/cpu.h"

#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>

static const struct {
    const char *architecture, *name;
    tuned_feature place;
} FEATURES[] = {
    {"x86_64", "sse2", {TUNED_EDX, 26, 1, 0, TUNED_BASE_STATE}},
    {"x86_64", "sse4.2", {TUNED_ECX, 20, 1, 0, TUNED_BASE_STATE}},
    {"x86_64", "avx", {TUNED_ECX, 28, 1, 0, TUNED_AVX_STATE}},
    {"x86_64", "avx2", {TUNED_EBX, 5, 7, 0, TUNED_AVX_STATE}},
    {"x86_64", "fma", {TUNED_ECX, 12, 1, 0, TUNED_AVX_STATE}},
    {"x86_64", "f16c", {TUNED_ECX, 29, 1, 0, TUNED_AVX_STATE}},
    {"x86_64", "bmi", {TUNED_EBX, 3, 7, 0, TUNED_BASE_STATE}},
    {"x86_64", "bmi2", {TUNED_EBX, 8, 7, 0, TUNED_BASE_STATE}},
    {"x86_64", "avxvnni", {TUNED_EAX, 4, 7, 1, TUNED_AVX_STATE}},
    {"x86_64", "avx512f", {TUNED_EBX, 16, 7, 0, TUNED_AVX512_STATE}},
    {"x86_64", "avx512bw", {TUNED_EBX, 30, 7, 0, TUNED_AVX512_STATE}},
    {"x86_64", "avx512dq", {TUNED_EBX, 17, 7, 0, TUNED_AVX512_STATE}},
    {"x86_64", "avx512vl", {TUNED_EBX, 31, 7, 0, TUNED_AVX512_STATE}},
    {"x86_64", "avx512cd", {TUNED_EBX, 28, 7, 0, TUNED_AVX512_STATE}},
    {"x86_64", "avx512vbmi", {TUNED_ECX, 1, 7, 0, TUNED_AVX512_STATE}},
    {"x86_64", "avx512vnni", {TUNED_ECX, 11, 7, 0, TUNED_AVX512_STATE}},
    {"x86_64", "avx512bf16", {TUNED_EAX, 5, 7, 1, TUNED_AVX512_STATE}},
    {"x86_64", "xop", {TUNED_ECX, 11, 0x80000001, 0, TUNED_AVX_STATE}},
    {"x86_64", "amx-int8", {TUNED_EDX, 25, 7, 0, TUNED_AMX_STATE}},
    {"x86_64", "amx-bf16", {TUNED_EDX, 22, 7, 0, TUNED_AMX_STATE}},
    /* The bits are numbers, since an older C library lacks the names of the newer ones. */
    {"aarch64", "neon", {.word = AT_HWCAP, .bit = 1}},
    {"aarch64", "fullfp16", {.word = AT_HWCAP, .bit = 10}},
    {"aarch64", "dotprod", {.word = AT_HWCAP, .bit = 20}},
    {"aarch64", "i8mm", {.word = AT_HWCAP2, .bit = 13}},
    {"aarch64", "bf16", {.word = AT_HWCAP2, .bit = 14}},
};

const tuned_feature *cpu_find_feature(const char *architecture, const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(FEATURES); i++)
        if (g_str_equal(FEATURES[i].architecture, architecture) && g_str_equal(FEATURES[i].name, name))
            return &FEATURES[i].place;
    return NULL;
}

static void *list_features(void *unused) {
    (void)unused;
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(FEATURES); i++)
        if (g_str_equal(FEATURES[i].architecture, CPU_ARCHITECTURE) && tuned_has_feature(&FEATURES[i].place))
            g_string_append_printf(list, "%s%s", list->len ? "," : "", FEATURES[i].name);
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
