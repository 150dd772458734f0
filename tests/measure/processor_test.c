/* What is read from cpuid. Where Linux can make that instruction fault, a signal handler poses as other
 * chips. */
#include "base/cpu.h"
#include "measure/process/machine.h"
#include "tests/support/suite.h"

#include <stdio.h>

#if defined(__x86_64__)

#include <asm/prctl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

START_TEST(the_features_are_those_that_the_kernel_shows) {
    static const char *const NAMES[][2] = {{"sse2", "sse2"},
                                           {"sse4.2", "sse4_2"},
                                           {"avx", "avx"},
                                           {"avx2", "avx2"},
                                           {"fma", "fma"},
                                           {"f16c", "f16c"},
                                           {"bmi", "bmi1"},
                                           {"bmi2", "bmi2"},
                                           {"avxvnni", "avx_vnni"},
                                           {"avx512f", "avx512f"},
                                           {"avx512bw", "avx512bw"},
                                           {"avx512dq", "avx512dq"},
                                           {"avx512vl", "avx512vl"},
                                           {"avx512cd", "avx512cd"},
                                           {"avx512vbmi", "avx512vbmi"},
                                           {"avx512vnni", "avx512_vnni"},
                                           {"avx512bf16", "avx512_bf16"},
                                           {"xop", "xop"},
                                           {"amx-int8", "amx_int8"},
                                           {"amx-bf16", "amx_bf16"}};
    g_autoptr(Arena) arena = arena_new();
    g_autofree char *text = NULL;
    ck_assert(g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL));
    g_auto(GStrv) shown = g_strsplit_set(text, " \n", -1);
    g_auto(GStrv) found = g_strsplit(cpu_features(arena), ",", -1);
    for (size_t n = 0; n < G_N_ELEMENTS(NAMES); n++)
        ck_assert_msg(g_strv_contains((const char **)found, NAMES[n][0]) ==
                          g_strv_contains((const char **)shown, NAMES[n][1]),
                      "%s", NAMES[n][0]);
}
END_TEST

static const struct Chip {
    char vendor[13];
    uint32_t version; /* eax of leaf 1 */
    bool is_hybrid;
    const char *performance_key, *efficiency_key;
} CHIPS[] = {
    {"GenuineIntel", 0x90672, true, "GenuineIntel-6-151-P", "GenuineIntel-6-151-E"},
    {"GenuineIntel", 0xb06e0, false, "GenuineIntel-6-190", "GenuineIntel-6-190"},
    {"AuthenticAMD", 0xb20f40, true, "AuthenticAMD-26-36-P", "AuthenticAMD-26-36-E"},
    {"AuthenticAMD", 0xa10f11, false, "AuthenticAMD-25-17", "AuthenticAMD-25-17"},
};

static const struct Chip *chip;
static int performance_cpu;

static void answer_cpuid(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)info;
    enum { CPUID_BYTES = 2 };
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    bool is_intel = chip->vendor[0] == 'G', is_efficient = sched_getcpu() != performance_cpu;
    uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
    switch ((uint32_t)registers[REG_RAX]) {
    case 0:
        eax = is_intel ? 0x20 : 0x10;
        memcpy(&ebx, chip->vendor, 4);
        memcpy(&edx, chip->vendor + 4, 4);
        memcpy(&ecx, chip->vendor + 8, 4);
        break;
    case 1: eax = chip->version; break;
    case 7: edx = (uint32_t)(is_intel && chip->is_hybrid) << 15; break;
    case 0x1a: eax = is_efficient ? 0x20000001 : 0x40000001; break;
    case 0x80000000: eax = is_intel ? 0x80000008 : 0x80000028; break;
    case 0x80000026:
        eax = (uint32_t)chip->is_hybrid << 30;
        ebx = (uint32_t)is_efficient << 28;
        break;
    }
    registers[REG_RAX] = eax;
    registers[REG_RBX] = ebx;
    registers[REG_RCX] = ecx;
    registers[REG_RDX] = edx;
    registers[REG_RIP] += CPUID_BYTES;
}

static const char *key_on(Arena *arena, int first, int second) {
    cpu_set_t wanted, after;
    CPU_ZERO(&wanted);
    CPU_SET(first, &wanted);
    CPU_SET(second, &wanted);
    ck_assert_int_eq(sched_setaffinity(0, sizeof wanted, &wanted), 0);
    const char *key = machine_device_key(arena);
    ck_assert(sched_getaffinity(0, sizeof after, &after) == 0 && CPU_EQUAL(&after, &wanted));
    return key;
}

START_TEST(only_a_hybrid_chip_has_a_key_for_each_type_of_core) {
    MachineInfo machine = machine_describe();
    int cpus[2], count = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE && count < 2; cpu++)
        if (CPU_ISSET(cpu, &machine.cpus))
            cpus[count++] = cpu;
    ck_assert_int_eq(syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0), 0);
    chip = &CHIPS[_i];
    performance_cpu = cpus[0];
    struct sigaction previous;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO}, &previous);

    g_autoptr(Arena) arena = arena_new();
    ck_assert_str_eq(key_on(arena, cpus[0], cpus[0]), chip->performance_key);
    ck_assert_str_eq(key_on(arena, cpus[1], cpus[1]), chip->efficiency_key);
    const char *both = arena_printf(arena, "%s+%s", chip->performance_key, chip->efficiency_key);
    ck_assert_str_eq(key_on(arena, cpus[0], cpus[1]), chip->is_hybrid ? both : chip->performance_key);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    sigaction(SIGSEGV, &previous, NULL);
}
END_TEST

static bool can_play_two_cpus(void) {
    MachineInfo machine = machine_describe();
    bool can_fault = syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0) == 0;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    return can_fault && CPU_COUNT(&machine.cpus) >= 2;
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_features_are_those_that_the_kernel_shows);
    if (!can_play_two_cpus())
        skip_test("the test of hybrid chips needs two CPUs that can make cpuid fault");
    else
        tcase_add_loop_test(tests, only_a_hybrid_chip_has_a_key_for_each_type_of_core, 0,
                            G_N_ELEMENTS(CHIPS));
}

#else

void add_tests(TCase *tests) {
    (void)tests;
    skip_test("cpuid is x86's");
}

#endif
