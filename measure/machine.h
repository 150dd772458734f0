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
    cpu_set_t cpus;                   /* that it may run on; their number is its cores */
} MachineInfo;

MachineInfo machine_describe(void);

/* The processor's vendor, family and model numbers, such as "AuthenticAMD-25-17". If the processors that
 * this process may use are of several designs, their keys are joined with "+". */
const char *machine_device_key(Arena *arena);

/* The processors that this process may run on. */
int machine_cores(void);

/* Moves the calling thread to the `steps`th usable processor after `origin`, without pinning it there. */
void machine_move_thread(int origin, int steps);

/* The cache that one core can count on: its second level. The third is shared, often with strangers. */
size_t machine_core_cache_bytes(void);

/* A monotonic clock. */
double machine_now_ms(void);

/* The time for which the calling thread has had a core. */
double machine_thread_ms(void);
