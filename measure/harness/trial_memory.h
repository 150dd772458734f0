/* The memory on which a bundle's trials run, and the means to tell that a kernel wrote where it must not:
 * guards around what it may write, and checksums of what it may only read. */
#pragma once

#include "measure/bundle/probes.h"
#include "measure/harness/region.h"
#include "te/program.h"

enum { PREPARED_SLOTS = 2 /* for the leader, and for the candidate that is timed against it */ };

typedef struct {
    char *start;
    int kernel; /* whose `prepare` function filled it, or -1 */
    uint64_t checksum;
} PreparedSlot;

typedef struct {
    const Bundle *bundle;
    Region region;
    char *buffers[TE_MAX_TENSORS];
    /* By draw: the buffers again, but with hard data in other memory for each input. */
    char *hard_buffers[MAX_HARD_DRAWS][TE_MAX_TENSORS];
    int draw_count;
    char *scratch;
    PreparedSlot slots[PREPARED_SLOTS];
    uint64_t inputs_checksum;
} TrialMemory;

/* Replaces what `memory` held, which is zeros at first. Fills the inputs and the constants. Borrows `bundle`.
 */
MUST_USE tn_status trial_memory_lay_out(TrialMemory *memory, const Bundle *bundle, Error *err);

/* Has `prepare` fill a slot for the kernel, unless the slot holds its work already. Returns its status. */
int trial_memory_prepare(TrialMemory *memory, int kernel, int slot, tuned_kernel *prepare);

/* Fills the outputs and the kernel's scratch with values that would fail the check. */
void trial_memory_poison(const TrialMemory *memory, int kernel);

/* Call it after trial_memory_poison and a run. It fails if anything has changed but the outputs and the
 * scratch. */
MUST_USE tn_status trial_memory_check(const TrialMemory *memory, int kernel, int slot, Error *err);
