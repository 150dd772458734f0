/* The processor is asked directly, and not through /proc/cpuinfo: under an emulator, that file describes the
 * host or is made up. */
#include "base/cpu.h"

#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

/* Each test is written once, and is both run here and copied into libraries. */
#define X86_FEATURES(X)                                                                                      \
    X("sse2"), X("sse4.2"), X("avx"), X("avx2"), X("fma"), X("f16c"), X("bmi"), X("bmi2"), X("avxvnni"),     \
        X("avx512f"), X("avx512bw"), X("avx512dq"), X("avx512vl"), X("avx512cd"), X("avx512vbmi"),           \
        X("avx512vnni"), X("avx512bf16"), X("xop")

/* Linux lets a process use AMX once it has asked (ARCH_REQ_XCOMP_PERM, for the tiles' data), and refuses
 * where the processor has none. Every processor with AMX has both kinds. */
#define AMX_FEATURES(X) X("amx-int8"), X("amx-bf16")

/* The bits are numbers, since an older C library lacks the names of the newer ones. */
#define ARM_FEATURES(X)                                                                                      \
    X("neon", AT_HWCAP, 1), X("fullfp16", AT_HWCAP, 10), X("dotprod", AT_HWCAP, 20),                         \
        X("i8mm", AT_HWCAP2, 13), X("bf16", AT_HWCAP2, 14)

const char *cpu_feature_test(const char *architecture, const char *feature) {
#define X86_ROW(name) {"x86_64", name, "__builtin_cpu_supports(\"" name "\")"}
#define AMX_ROW(name) {"x86_64", name, "(syscall(SYS_arch_prctl, 0x1023, 18) == 0)"}
#define ARM_ROW(name, word, bit) {"aarch64", name, "(getauxval(" #word ") >> " #bit " & 1)"}
    static const struct {
        const char *architecture, *name, *test;
    } TESTS[] = {X86_FEATURES(X86_ROW), AMX_FEATURES(AMX_ROW), ARM_FEATURES(ARM_ROW)};
    for (size_t i = 0; i < G_N_ELEMENTS(TESTS); i++)
        if (g_str_equal(TESTS[i].architecture, architecture) && g_str_equal(TESTS[i].name, feature))
            return TESTS[i].test;
    return NULL;
}

const char *cpu_features(Arena *arena) {
#define X86_STATE(name) {name, __builtin_cpu_supports(name)}
#define AMX_STATE(name) {name, syscall(SYS_arch_prctl, 0x1023, 18) == 0}
#define ARM_STATE(name, word, bit) {name, getauxval(word) >> (bit) & 1}
    const struct {
        const char *name;
        bool is_present;
    } features[] = {
#if defined(__x86_64__)
        X86_FEATURES(X86_STATE), AMX_FEATURES(AMX_STATE)
#else
        ARM_FEATURES(ARM_STATE)
#endif
    };
    const char *list = "";
    for (size_t i = 0; i < G_N_ELEMENTS(features); i++)
        if (features[i].is_present)
            list = arena_printf(arena, "%s%s%s", list, *list ? "," : "", features[i].name);
    return list;
}

void cpu_enable_features(void) {
    g_autoptr(Arena) arena = arena_new();
    cpu_features(arena);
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
    __cpuid(number, leaf.eax, leaf.ebx, leaf.ecx, leaf.edx);
    return leaf;
}

bool cpu_is_emulated(void) {
    Leaf hypervisor = read_leaf(0x40000000);
    uint32_t signature[] = {hypervisor.ebx, hypervisor.ecx, hypervisor.edx};
    return memcmp(signature, "TCGTCGTCGTCG", sizeof signature) == 0 || kernel_is_foreign();
}

CpuModel cpu_model(Arena *arena, int cpu) {
    (void)cpu;
    Leaf first = read_leaf(0);
    uint32_t vendor[] = {first.ebx, first.edx, first.ecx, 0}, version = read_leaf(1).eax;
    uint32_t family = version >> 8 & 0xf, model = version >> 4 & 0xf;
    if (family == 0xf)
        family += version >> 20 & 0xff;
    if (family >= 6)
        model |= version >> 12 & 0xf0;
    Leaf brand[] = {read_leaf(0x80000002), read_leaf(0x80000003), read_leaf(0x80000004), {0}};
    return (CpuModel){arena_printf(arena, "%s-%u-%u", g_strstrip((char *)vendor), family, model),
                      arena_printf(arena, "%s", g_strstrip((char *)brand))};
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
