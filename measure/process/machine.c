#include "measure/process/machine.h"

#include "base/cpu.h"
#include "runtime/cores.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

static cpu_set_t allowed_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        CPU_ZERO(&allowed);
        CPU_SET(0, &allowed);
    }
    return allowed;
}

/* Of the processors that this process may use. Where their designs differ, it names each once. */
static CpuModel allowed_model(Arena *arena) {
    cpu_set_t allowed = allowed_cpus();
    CpuModel all = {NULL, NULL};
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        CpuModel one = cpu_model(arena, cpu);
        if (!all.numbers)
            all = one;
        else if (!strstr(all.numbers, one.numbers))
            all = (CpuModel){arena_printf(arena, "%s+%s", all.numbers, one.numbers),
                             arena_printf(arena, "%s, %s", all.name, one.name)};
    }
    return all;
}

const char *machine_device_key(Arena *arena) {
    return arena_printf(arena, "%s%s", cpu_is_emulated() ? MACHINE_EMULATED_PREFIX : "",
                        allowed_model(arena).numbers);
}

/* Empty if the file cannot be read. */
static const char *read_system_file(Arena *arena, const char *path) {
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? arena_printf(arena, "%s", g_strstrip(text)) : "";
}

/* Of the first processor that this process may use. The C library knows the caches only on x86. */
static int cache_bytes(Arena *arena, int level) {
    cpu_set_t allowed = allowed_cpus();
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed))
        cpu++;
    for (int index = 0;; index++) {
        const char *folder = arena_printf(arena, "/sys/devices/system/cpu/cpu%d/cache/index%d", cpu, index);
        const char *type = read_system_file(arena, arena_printf(arena, "%s/type", folder));
        const char *found = read_system_file(arena, arena_printf(arena, "%s/level", folder));
        const char *kibibytes = read_system_file(arena, arena_printf(arena, "%s/size", folder));
        if (!*type)
            return 0;
        if (g_ascii_strtoll(found, NULL, 10) == level && !g_str_equal(type, "Instruction"))
            return (int)MIN(g_ascii_strtoull(kibibytes, NULL, 10) << 10, 1U << 30);
    }
}

/* Containers share the boot id of their host. Without one, the host's name has to do. */
static void identify_host(Arena *arena, MachineInfo *machine) {
    const char *boot = read_system_file(arena, "/proc/sys/kernel/random/boot_id");
    g_autofree char *hash =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, *boot ? boot : g_get_host_name(), -1);
    g_strlcpy(machine->host, hash, sizeof machine->host);
}

MachineInfo machine_describe(void) {
    g_autoptr(Arena) arena = arena_new();
    MachineInfo machine = {.architecture = CPU_ARCHITECTURE,
                           .is_emulated = cpu_is_emulated(),
                           .l1_bytes = cache_bytes(arena, 1),
                           .l2_bytes = cache_bytes(arena, 2),
                           .l3_bytes = cache_bytes(arena, 3),
                           .cpus = allowed_cpus(),
                           .default_threads = machine_cores()};
    machine.siblings = machine_siblings("", &machine.cpus);
    g_snprintf(machine.name, sizeof machine.name, "%.100s%s", g_get_host_name(),
               machine.is_emulated ? MACHINE_EMULATED_SUFFIX : "");
    g_strlcpy(machine.device, machine_device_key(arena), sizeof machine.device);
    g_strlcpy(machine.processor, allowed_model(arena).name, sizeof machine.processor);
    g_strlcpy(machine.features, cpu_features(arena), sizeof machine.features);
    identify_host(arena, &machine);
    return machine;
}

cpu_set_t machine_siblings(const char *root, const cpu_set_t *cpus) {
    cpu_set_t cores, siblings;
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            CPU_SET(tuned_core_of(root, cpu), &cores);

    CPU_ZERO(&siblings);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (!CPU_ISSET(cpu, cpus) && CPU_ISSET(tuned_core_of(root, cpu), &cores))
            CPU_SET(cpu, &siblings);
    return siblings;
}

int machine_default_threads(const MachineInfo *machine) {
    return machine->default_threads ? machine->default_threads : CPU_COUNT(&machine->cpus);
}

bool machines_share_cores(const MachineInfo *one, const MachineInfo *other) {
    cpu_set_t first, second, shared;
    CPU_OR(&first, &one->cpus, &one->siblings);
    CPU_OR(&second, &other->cpus, &other->siblings);
    CPU_AND(&shared, &first, &second);
    return g_str_equal(one->host, other->host) && CPU_COUNT(&shared) > 0;
}

int machine_cores(void) {
    cpu_set_t allowed = allowed_cpus();
    return tuned_default_threads("", CPU_COUNT(&allowed));
}

int machine_cpus(void) {
    cpu_set_t allowed = allowed_cpus();
    return MIN(CPU_COUNT(&allowed), tuned_quota_cpus(""));
}

void machine_move_thread(int origin, int steps) {
    cpu_set_t allowed, one;
    if (origin < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    int cpu = origin;
    while (steps > 0) {
        cpu = (cpu + 1) % CPU_SETSIZE;
        steps -= CPU_ISSET(cpu, &allowed) != 0;
    }
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

size_t machine_core_cache_bytes(void) {
    enum { SMALL_CACHE_BYTES = 256 << 10 }; /* for processors that do not tell */
    g_autoptr(Arena) arena = arena_new();
    int bytes = cache_bytes(arena, 2);
    return bytes > 0 ? (size_t)bytes : SMALL_CACHE_BYTES;
}

static double read_clock_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

double machine_now_ms(void) {
    return read_clock_ms(CLOCK_MONOTONIC);
}

double machine_thread_ms(void) {
    return read_clock_ms(CLOCK_THREAD_CPUTIME_ID);
}
