#include "runtime/cores.h"
#include "tests/runtime/affinity.h"
#include "tests/runtime/system_files.h"

#define OTHER_MOUNT "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define V2_MOUNT OTHER_MOUNT "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 master:1 - cgroup2 cgroup2 rw\n"
#define V1_MOUNTS(group)                                                                                     \
    "31 22 0:27 " group " /cg/cpuset rw - cgroup cgroup rw,cpuset\n"                                         \
    "32 22 0:28 " group " /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
#define V1_QUOTA(folder, quota)                                                                              \
    {folder "/cpu.cfs_quota_us", quota "\n"}, {folder "/cpu.cfs_period_us", "50000\n"}

enum { NONE = TUNED_MAX_CPUS, MAX_FILES = 4 };

static const struct {
    int cpus;
    const char *groups, *mounts, *files[MAX_FILES][2];
} QUOTAS[] = {
    /* A container with its own namespace. A fraction is dropped, but one CPU is left. */
    {2, "0::/\n", V2_MOUNT, {{"sys/fs/cgroup/cpu.max", "250000 100000\n"}}},
    {1, "0::/\n", V2_MOUNT, {{"sys/fs/cgroup/cpu.max", "10000 100000\n"}}},
    {NONE, "0::/\n", V2_MOUNT, {{"sys/fs/cgroup/cpu.max", "max 100000\n"}}},
    /* The least of the group and its parents, and no other group's. */
    {3,
     "0::/a/b:c\n",
     V2_MOUNT,
     {{"sys/fs/cgroup/a/b:c/cpu.max", "800000 100000\n"},
      {"sys/fs/cgroup/a/cpu.max", "300000 100000\n"},
      {"sys/fs/cgroup/d/cpu.max", "100000 100000\n"},
      {"sys/fs/cpu.max", "100000 100000\n"}}},
    {4,
     "0::/a/b\n",
     V2_MOUNT,
     {{"sys/fs/cgroup/a/b/cpu.max", "400000 100000\n"}, {"sys/fs/cgroup/a/cpu.max", "max 100000\n"}}},
    /* Version 1 beside version 2, on a host and in a container that has only its own group mounted. */
    {6,
     "3:cpuset:/x\n2:cpu,cpuacct:/job\n0::/\n",
     V2_MOUNT V1_MOUNTS("/"),
     {V1_QUOTA("cg/cpu,cpuacct/job", "300000"), V1_QUOTA("cg/cpu,cpuacct/x", "50000")}},
    {NONE, "2:cpu,cpuacct:/job\n", V1_MOUNTS("/"), {V1_QUOTA("cg/cpu,cpuacct/job", "-1")}},
    {2, "2:cpu,cpuacct:/docker/1f\n", V1_MOUNTS("/docker/1f"), {V1_QUOTA("cg/cpu,cpuacct", "100000")}},
    {NONE, "2:cpu,cpuacct:/docker/1f2\n", V1_MOUNTS("/docker/1f"), {V1_QUOTA("cg/cpu,cpuacct", "100000")}},
    {5,
     "0::/a\\x2db/c\n",
     "30 22 0:26 /a\\134x2db /my\\040groups rw - cgroup2 none rw\n",
     {{"my groups/c/cpu.max", "500000 100000\n"}}},
    /* What makes no sense sets no limit. */
    {NONE, "0::/\n", V2_MOUNT, {{"sys/fs/cgroup/cpu.max", "100000 0\n"}}},
    {NONE, "0::/\n", V2_MOUNT, {{"sys/fs/cgroup/cpu.max", "100000"}}},
    {NONE, "0::/\n", V2_MOUNT, {{"sys/fs/cgroup/cpu.max", "99999999999999999999999 1\n"}}},
    {NONE, "\n0\n0:\n0::/\n", "\n - \n - cgroup\n1 - cgroup2 none rw\n", {{"cpu.max", "1 1\n"}}},
};

static void write_quota(int row) {
    root_write("proc/self/cgroup", QUOTAS[row].groups);
    root_write("proc/self/mountinfo", QUOTAS[row].mounts);
    for (int f = 0; f < MAX_FILES && QUOTAS[row].files[f][0]; f++)
        root_write(QUOTAS[row].files[f][0], QUOTAS[row].files[f][1]);
}

START_TEST(the_quota_is_the_least_on_the_way_to_the_top_group) {
    ck_assert_int_eq(tuned_quota_cpus(root), NONE);
    write_quota(_i);
    ck_assert_int_eq(tuned_quota_cpus(root), QUOTAS[_i].cpus);
}
END_TEST

START_TEST(the_default_is_the_least_of_limit_cores_and_quota) {
    root_write_topology();
    static const struct {
        uint64_t affinity;
        int cpus, cores;
    } MASKS[] = {{0x03, 2, 1}, {0x24, 2, 1}, {0x22, 2, 2}, {0x3f, 6, 4}, {0x7f, 7, 5}};
    for (size_t m = 0; m < G_N_ELEMENTS(MASKS); m++) {
        posed_affinity = MASKS[m].affinity;
        ck_assert_int_eq(tuned_allowed_cpus(pthread_self()), MASKS[m].cpus);
        ck_assert_int_eq(tuned_default_threads(root, 64), MASKS[m].cores);
    }

    ck_assert_int_eq(tuned_default_threads(root, 3), 3);
    write_quota(0);
    ck_assert_int_eq(tuned_default_threads(root, 3), 2);
    ck_assert_int_eq(tuned_default_threads(root, 1), 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, root_create, root_remove);
    tcase_add_loop_test(tests, the_quota_is_the_least_on_the_way_to_the_top_group, 0, G_N_ELEMENTS(QUOTAS));
    tcase_add_test(tests, the_default_is_the_least_of_limit_cores_and_quota);
}
