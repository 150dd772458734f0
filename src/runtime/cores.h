/* How much of the machine this process may use. */
#pragma once

#include "pool.h"

/* Every CPU number is below this, which is the most that Linux can be configured for. */
enum { TUNED_MAX_CPUS = 8192 };

/* The CPUs in the thread's affinity mask. It makes one system call, and allocates nothing. */
int tuned_allowed_cpus(pthread_t thread);

/* Below, `root` is the folder that holds proc/ and sys/: "" for the system's own. */

/* The whole CPUs' worth of time that the process's control groups grant, at least 1. Both versions of control
 * groups count, and so do parent groups. TUNED_MAX_CPUS if there is no quota. */
int tuned_quota_cpus(const char *root);

/* The lowest CPU of the physical core that `cpu` belongs to; `cpu` itself if the system does not tell. */
int tuned_core_of(const char *root, int cpu);

/* One thread for each physical core in the affinity mask, but no more than the quota, nor than `limit`. */
int tuned_default_threads(const char *root, int limit);
