/* Reads the affinity mask, the processors' topology in sysfs, and the control groups' CPU quota. What cannot
 * be read sets no limit. */
#include "cores.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    cpu_set_t sets[TUNED_MAX_CPUS / CPU_SETSIZE];
} CpuMask;

/* A mounted hierarchy of control groups that may hold a CPU quota. */
typedef struct {
    bool is_version_2;
    const char *group;  /* the one that is mounted, which in a container is not the top one */
    const char *folder; /* where */
} CgroupMount;

static int smaller(int a, int b) {
    return a < b ? a : b;
}

static CpuMask allowed_mask(void) {
    CpuMask mask;
    if (sched_getaffinity(0, sizeof mask, mask.sets) != 0)
        memset(&mask, 0xff, sizeof mask);
    return mask;
}

int tuned_allowed_cpus(pthread_t thread) {
    CpuMask mask;
    if (pthread_getaffinity_np(thread, sizeof mask, mask.sets) != 0)
        return TUNED_MAX_CPUS;
    return CPU_COUNT_S(sizeof mask, mask.sets);
}

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The number that starts the file's `index`th word, or -1. Not by strtol or fscanf: the headers of glibc 2.38
 * turn those into functions that older versions lack. */
static int64_t read_number(const char *folder, const char *name, int index) {
    enum { MAX_DIGITS = 18 };
    char line[64] = "", *rest = line;
    FILE *file = open_in(folder, name);
    if (!file)
        return -1;
    bool is_read = fgets(line, sizeof line, file) != NULL;
    (void)fclose(file);

    for (int skipped = 0; skipped < index; skipped++)
        strsep(&rest, " ");
    size_t digits = is_read && rest ? strspn(rest, "0123456789") : 0;
    if (digits == 0 || digits > MAX_DIGITS)
        return -1;
    int64_t number = 0;
    for (size_t d = 0; d < digits; d++)
        number = number * 10 + (rest[d] - '0');
    return number;
}

/* Rounded down: threads that use up the quota are stopped until the period ends, commonly for tens of ms. */
static int quota_of_group(const char *folder, bool is_version_2) {
    int64_t quota = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota < 0)
        return TUNED_MAX_CPUS;
    int64_t period =
        is_version_2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    if (period <= 0 || quota / period >= TUNED_MAX_CPUS)
        return TUNED_MAX_CPUS;
    return quota < period ? 1 : (int)(quota / period);
}

/* The least quota of `group` and of those of its parents that the mount shows. */
static int quota_in_mount(const char *root, const CgroupMount *mount, const char *group) {
    size_t hidden = strcmp(mount->group, "/") == 0 ? 0 : strlen(mount->group);
    if (strncmp(group, mount->group, hidden) != 0 || (group[hidden] && group[hidden] != '/'))
        return TUNED_MAX_CPUS;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount->folder, group + hidden) >= PATH_MAX)
        return TUNED_MAX_CPUS;

    char *below_mount = folder + strlen(root) + strlen(mount->folder);
    int cpus = quota_of_group(folder, mount->is_version_2);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        cpus = smaller(cpus, quota_of_group(folder, mount->is_version_2));
    }
    return cpus;
}

/* Cuts the comma-separated list up. */
static bool lists_cpu_controller(char *list) {
    for (const char *name; (name = strsep(&list, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* In a path, mountinfo writes white space and the backslash as a backslash and three octal digits. */
static const char *unescape_path(char *path) {
    char *to = path;
    for (const char *from = path; *from; to++) {
        bool is_escape = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = is_escape ? (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0')) : *from;
        from += is_escape ? 4 : 1;
    }
    *to = '\0';
    return path;
}

/* A line of mountinfo is "ID PARENT DEVICE GROUP FOLDER OPTIONS... - TYPE SOURCE CONTROLLERS". */
static bool parse_mount(char *line, CgroupMount *mount) {
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");

    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    mount->is_version_2 = strcmp(type, "cgroup2") == 0;
    if (!mount->is_version_2 && !(strcmp(type, "cgroup") == 0 && lists_cpu_controller(strsep(&tail, "\n"))))
        return false;

    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *group = strsep(&line, " "), *folder = strsep(&line, " ");
    if (!folder)
        return false;
    mount->group = unescape_path(group);
    mount->folder = unescape_path(folder);
    return true;
}

static int quota_in_hierarchy(const char *root, bool is_version_2, const char *group) {
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return TUNED_MAX_CPUS;
    int cpus = TUNED_MAX_CPUS;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, mounts) > 0;) {
        CgroupMount mount;
        if (parse_mount(line, &mount) && mount.is_version_2 == is_version_2)
            cpus = smaller(cpus, quota_in_mount(root, &mount, group));
    }
    free(line);
    (void)fclose(mounts);
    return cpus;
}

/* A line of /proc/self/cgroup is "ID:CONTROLLERS:GROUP", with no controllers for version 2. */
int tuned_quota_cpus(const char *root) {
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return TUNED_MAX_CPUS;
    int cpus = TUNED_MAX_CPUS;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, groups) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        bool is_version_2 = group && !*controllers;
        if (is_version_2 || (group && lists_cpu_controller(controllers)))
            cpus = smaller(cpus, quota_in_hierarchy(root, is_version_2, group));
    }
    free(line);
    (void)fclose(groups);
    return cpus;
}

int tuned_core_of(const char *root, int cpu) {
    char name[96];
    (void)snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    int64_t first = read_number(root, name, 0);
    return first >= 0 && first < cpu ? (int)first : cpu;
}

int tuned_default_threads(const char *root, int limit) {
    if (limit > 1)
        limit = smaller(limit, tuned_quota_cpus(root));
    if (limit <= 1)
        return 1;

    CpuMask allowed = allowed_mask(), counted = {0};
    int cores = 0;
    for (int cpu = 0; cpu < TUNED_MAX_CPUS && cores < limit; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof allowed, allowed.sets))
            continue;
        int core = tuned_core_of(root, cpu);
        cores += !CPU_ISSET_S(core, sizeof counted, counted.sets);
        CPU_SET_S(core, sizeof counted, counted.sets);
    }
    return cores;
}
