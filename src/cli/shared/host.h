/* A service in this process, set up from the command line: its database, its loop, its signals, and its HTTP
 * server if it listens. Tuning in the foreground and the daemon differ only in what they wait for. */
#pragma once

#include "cli/shared/options.h"
#include "scheduler/service/service.h"

typedef struct Host Host;

/* Checks the options and takes the port, and creates nothing. Borrows `options`. */
MUST_USE tn_status host_new(const Options *options, bool listens, Host **host, Error *err);

/* Opens the database and starts the service. The watcher's `log` hears the server too. For the deadline, see
 * service_open_database. */
MUST_USE tn_status host_start(Host *host, const ServiceWatcher *watcher, double deadline_ms, Error *err);

Service *host_service(const Host *host);

/* Serves until `*is_over`, if that is not null. Returns 0, or the signal that came first. */
int host_serve(Host *host, const bool *is_over);

/* The same for as long as the service waits for a lock on its database, or until the deadline. */
int host_serve_while_locked(Host *host, double deadline_ms);

/* Interrupts the jobs that are left, and waits for the threads. host_free does it too. */
void host_stop(Host *host);
void host_free(Host *host);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Host, host_free)
