/* What this machine is, as far as records care. */
#pragma once

#include "base/arena.h"

#include <sched.h>
#include <stdbool.h>

/* These mark the device key and the name of a machine under an emulator, and so all of its records. */
#define MACHINE_EMULATED_PREFIX "emulated-"
#define MACHINE_EMULATED_SUFFIX " (emulated)"

/* What a runner says of itself. Plain data. */
typedef struct {
    char name[128];        /* for people: the host's name; it ends in " (emulated)" under an emulator */
    char device[128];      /* machine_device_key, unless the user names another */
    char processor[128];   /* the model's name, for people */
    char architecture[16]; /* as a triple starts: "x86_64" or "aarch64" */
    char features[512];    /* all that the processor has of those that a target can name, comma-separated */
    bool is_emulated;
    int l1_bytes, l2_bytes, l3_bytes; /* 0 where the system does not tell */
    char host[65];                    /* opaque; equal for all processes under one running kernel */
    cpu_set_t cpus;                   /* that it may run on */
    cpu_set_t siblings;               /* the other CPUs of the same physical cores */
    int default_threads;              /* its machine_cores; 0 if it has not said */
} MachineInfo;

MachineInfo machine_describe(void);

/* The CPUs that are not in `cpus`, but share a physical core with one that is. `root` is as in
 * runtime/cores.h. */
cpu_set_t machine_siblings(const char *root, const cpu_set_t *cpus);

/* The threads of a job that names no number, and is measured on this machine. */
int machine_default_threads(const MachineInfo *machine);

/* Whether work on one would take a physical core from the other. */
bool machines_share_cores(const MachineInfo *one, const MachineInfo *other);

/* The processor's vendor, family and model numbers, such as "AuthenticAMD-25-17". If the processors that
 * this process may use are of several designs, their keys are joined with "+". */
const char *machine_device_key(Arena *arena);

/* A model's default thread count: the physical cores that this process may use, within its quota. */
int machine_cores(void);

/* How many threads can run at once: the CPUs that this process may use, within its quota. */
int machine_cpus(void);

/* Moves the calling thread to the `steps`th usable processor after `origin`, without pinning it there. */
void machine_move_thread(int origin, int steps);

/* The cache that one core can count on: its second level. The third is shared, often with strangers. */
size_t machine_core_cache_bytes(void);

/* A monotonic clock. */
double machine_now_ms(void);

/* The time for which the calling thread has had a core. */
double machine_thread_ms(void);
