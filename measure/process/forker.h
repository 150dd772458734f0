/* Starts workers where a program cannot start itself again: under an emulator that the kernel does not know
 * of. A forker is a copy of the process from before it had threads or secrets, which forks once more for each
 * worker. It ends when its parent does. One thread uses it at a time. */
#pragma once

#include "base/arena.h"

#include <sys/types.h>

typedef struct Forker Forker;

typedef tn_status WorkerMain(Error *err);

MUST_USE tn_status forker_new(WorkerMain *worker_main, Forker **forker, Error *err);
/* After its workers. */
void forker_free(Forker *forker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Forker, forker_free)

/* The worker gets `input` and `output` as its standard streams, a process group of its own, and the caller's
 * processors. Returns 0 or an errno. */
int forker_start(Forker *forker, int input, int output, pid_t *pid);

/* Returns the wait status of a worker, once it has ended. */
int forker_wait(Forker *forker, pid_t pid);
