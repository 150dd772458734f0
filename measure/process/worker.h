/* A child process that answers requests, for work that may crash or hang. It starts on the first call and
 * again after a failure, and it ends when its parent does. One thread uses a Worker at a time. */
#pragma once

#include "measure/process/forker.h"

#include <stdbool.h>

typedef struct Worker Worker;

#define WORKER_PATIENCE_MS 3000.0 /* far beyond any pause that a busy machine imposes */

typedef struct {
    const char *program; /* runs worker_serve when it is given a role as its only argument */
    int cancel_fd;       /* every call ends as soon as this is readable; -1 for none */
    double patience_ms;  /* added to the time that a request should need, before it counts as hung */
} WorkerOptions;

typedef enum {
    WORKER_ANSWERED,
    WORKER_REFUSED, /* its handler failed */
    WORKER_CRASHED,
    WORKER_HUNG,
    WORKER_CANCELLED,
    WORKER_UNAVAILABLE, /* it could not be started */
} WorkerResult;

/* Borrows the strings. */
Worker *worker_new(const WorkerOptions *options, const char *role);
void worker_free(Worker *worker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Worker, worker_free)

/* From now on its processes come from `forker`, which it borrows, and not from the program. */
void worker_use_forker(Worker *worker, Forker *forker);

/* For a process that is not trusted: from now on, a longer reply counts as a crash. */
void worker_limit_replies(Worker *worker, size_t bytes);

/* Sets `*reply`, which the caller unrefs, or else `err`. */
MUST_USE WorkerResult worker_call(Worker *worker, int kind, GBytes *request, double allowed_ms,
                                  GBytes **reply, Error *err);
tn_status worker_status(WorkerResult result);

/* Ends the process, so that the next call meets a new one. */
void worker_stop(Worker *worker);

/* The child's side: answers requests until the parent goes away. A handler may leave `*reply` null. */
typedef tn_status WorkerHandler(void *context, int kind, GBytes *request, GBytes **reply, Error *err);
MUST_USE tn_status worker_serve(const char *name, WorkerHandler *handle, void *context, Error *err);
