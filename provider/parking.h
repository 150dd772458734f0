/* After a kernel of the host's, its threads spin in wait for the next, on the cores that ours need. They
 * cannot be told to stop, and cannot do our work, since the host does not promise that its tasks run at once.
 * But they can be given tasks that sleep. */
#pragma once

#include "provider/host.h"

/* Calls `work` once, on this thread or on one of the host's, while up to `threads` - 1 others of those sleep.
 */
MUST_USE tn_status parking_run(const OrtKernelContext *context, int threads, void (*work)(void *),
                               void *argument, Error *err);
