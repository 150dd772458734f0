#include "measure/machine.h"

#include <sched.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

const char *machine_device_key(Arena *arena) {
    /* The first three are x86's names, the others Arm's. */
    static const char *const FIELDS[] = {"vendor_id",       "cpu family",       "model",
                                         "CPU implementer", "CPU architecture", "CPU part"};
    g_autofree char *text = NULL;
    g_autoptr(GString) key = g_string_new(NULL);
    bool readable = g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL);
    for (size_t f = 0; readable && f < G_N_ELEMENTS(FIELDS); f++) {
        g_autofree char *pattern = g_strdup_printf("^%s\\s*: *(\\S+)", FIELDS[f]);
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        if (!g_regex_match(regex, text, 0, &match))
            continue;
        g_autofree char *value = g_match_info_fetch(match, 1);
        g_string_append_printf(key, "%s%s", key->len ? "-" : "", value);
    }
    return arena_printf(arena, "%s", key->len ? key->str : "unknown");
}

int machine_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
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
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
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
