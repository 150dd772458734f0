/* What this machine is, as far as records care. */
#pragma once

#include "base/arena.h"

/* The processor's vendor, family and model numbers, such as "AuthenticAMD-25-17". */
const char *machine_device_key(Arena *arena);

/* The processors that this process may run on. */
int machine_cores(void);

/* Moves the calling thread to the `steps`th usable processor after processor `origin`, and leaves it free to
 * move on. */
void machine_move_thread(int origin, int steps);

/* The cache that one core can count on: its second level. The third is shared, often with strangers. */
size_t machine_core_cache_bytes(void);

/* A monotonic clock. */
double machine_now_ms(void);

/* The time for which the calling thread has had a core. */
double machine_thread_ms(void);
