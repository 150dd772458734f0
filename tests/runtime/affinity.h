/* Replaces the C library's functions that read affinity masks, so that a test can pose as a machine of any
 * size. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdint.h>

/* A bit for each CPU. */
static uint64_t posed_affinity = UINT64_MAX;
static uint64_t callers_extra_cpus; /* that the other threads lack */

static int write_mask(uint64_t cpus, size_t bytes, cpu_set_t *mask) {
    CPU_ZERO_S(bytes, mask);
    for (int cpu = 0; cpu < 64; cpu++)
        if (cpus >> cpu & 1)
            CPU_SET_S(cpu, bytes, mask);
    return 0;
}

int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset) {
    (void)pid;
    return write_mask(posed_affinity | callers_extra_cpus, cpusetsize, cpuset);
}

int pthread_getaffinity_np(pthread_t th, size_t cpusetsize, cpu_set_t *cpuset) {
    uint64_t extra = pthread_equal(th, pthread_self()) ? callers_extra_cpus : 0;
    return write_mask(posed_affinity | extra, cpusetsize, cpuset);
}
