/* Processors: the features that a target can name, and what this one says of itself. */
#pragma once

#include "base/arena.h"
#include "runtime/cpu_features.h"

#include <stdbool.h>

/* The architecture that this program was built for, as a triple starts. */
#if defined(__x86_64__)
#define CPU_ARCHITECTURE "x86_64"
#elif defined(__aarch64__)
#define CPU_ARCHITECTURE "aarch64"
#else
#error "tuned runs on x86_64 and aarch64"
#endif

/* Null if the architecture has no such feature. Features go by LLVM's names. */
const tuned_feature *cpu_find_feature(const char *architecture, const char *name);

/* All such features that this processor has, comma-separated. */
const char *cpu_features(Arena *arena);
/* A process may use some features only once it has asked for them, as cpu_features does too. */
void cpu_enable_features(void);

/* Whether this program's instructions are translated, as by QEMU, and not run by a processor. */
bool cpu_is_emulated(void);

typedef struct {
    /* Of its maker and design: "AuthenticAMD-25-17", "GenuineIntel-6-151-E" or "0x41-8-0xd0c". */
    const char *numbers;
    const char *name; /* for people */
} CpuModel;

/* `cpu` is the system's number of a processor, since some chips mix designs. */
CpuModel cpu_model(Arena *arena, int cpu);
