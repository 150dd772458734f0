#include "base/cpu.h"
#include "measure/process/machine.h"
#include "tests/runtime/system_files.h"

#include <string.h>

static char *cpuinfo_field(const char *text, const char *name) {
    g_autofree char *pattern = g_strdup_printf("^%s\\s*: *(\\S+)", name);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    ck_assert_msg(g_regex_match(regex, text, 0, &match), "/proc/cpuinfo has no %s", name);
    return g_match_info_fetch(match, 1);
}

START_TEST(the_device_key_has_the_numbers_that_the_kernel_shows) {
    static const char *const X86[] = {"vendor_id", "cpu family", "model"};
    static const char *const ARM[] = {"CPU implementer", "CPU architecture", "CPU part"};
    const char *const *names = g_str_equal(CPU_ARCHITECTURE, "x86_64") ? X86 : ARM;
    g_autoptr(Arena) arena = arena_new();
    g_autofree char *text = NULL;
    ck_assert(g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL));
    g_autofree char *maker = cpuinfo_field(text, names[0]), *family = cpuinfo_field(text, names[1]),
                    *model = cpuinfo_field(text, names[2]);
    const char *pattern = arena_printf(arena, "^%s-%s-%s(-[PE])?$", maker, family, model);
    const char *key = cpu_model(arena, 0).numbers;
    ck_assert_msg(g_regex_match_simple(pattern, key, 0, 0), "%s is not %s", key, pattern);
}

START_TEST(a_description_follows_the_affinity_and_keeps_its_host) {
    g_autoptr(Arena) arena = arena_new();
    MachineInfo whole = machine_describe();
    ck_assert_int_eq(machine_default_threads(&whole), machine_cores());
    ck_assert_int_le(machine_cores(), machine_cpus());
    ck_assert_int_le(machine_cpus(), CPU_COUNT(&whole.cpus));
    ck_assert_str_eq(whole.device, machine_device_key(arena));
    ck_assert_uint_eq(strlen(whole.host), 64);

    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    MachineInfo part = machine_describe();
    ck_assert(CPU_EQUAL(&part.cpus, &one));
    ck_assert_int_eq(machine_default_threads(&part), 1);
    ck_assert_str_eq(part.host, whole.host);
}

static MachineInfo runner_on(int cpu, const char *host) {
    MachineInfo machine = {0};
    g_strlcpy(machine.host, host, sizeof machine.host);
    CPU_SET(cpu, &machine.cpus);
    machine.siblings = machine_siblings(root, &machine.cpus);
    return machine;
}

START_TEST(machines_share_cores_if_their_cpus_are_siblings) {
    static const char CORES[] = "aabcdbe";
    root_write_topology();
    for (int first = 0; CORES[first]; first++) {
        MachineInfo one = runner_on(first, "host");
        for (int second = 0; CORES[second]; second++) {
            MachineInfo beside = runner_on(second, "host"), elsewhere = runner_on(second, "other");
            ck_assert(machines_share_cores(&one, &beside) == (CORES[first] == CORES[second]));
            ck_assert(!machines_share_cores(&one, &elsewhere));
        }
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, root_create, root_remove);
    tcase_add_test(tests, machines_share_cores_if_their_cpus_are_siblings);
    tcase_add_test(tests, the_device_key_has_the_numbers_that_the_kernel_shows);
    tcase_add_test(tests, a_description_follows_the_affinity_and_keeps_its_host);
}
