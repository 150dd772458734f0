/* A service in this process, set up from the command line: its database, its loop, its signals, and its HTTP
 * server if it listens. Tuning in the foreground and the daemon differ only in what they wait for. */
#pragma once

#include "cli/shared/options.h"
#include "scheduler/service/service.h"

typedef struct LocalService LocalService;

/* Checks the options and takes the port, and creates nothing. Borrows `options`. */
MUST_USE tn_status local_service_new(const Options *options, bool listens, LocalService **local, Error *err);

/* Opens the database and starts the service. The watcher's `log` hears the server too. For the deadline, see
 * service_open_database. */
MUST_USE tn_status local_service_start(LocalService *local, const ServiceWatcher *watcher, double deadline_ms,
                                       Error *err);

Service *local_service_get(const LocalService *local);

/* Serves until `*is_over`, if that is not null. Returns 0, or the signal that came first. */
int local_service_run(LocalService *local, const bool *is_over);

/* The same for as long as the service waits for a lock on its database, or until the deadline. */
int local_service_run_while_locked(LocalService *local, double deadline_ms);

/* Interrupts the jobs that are left, and waits for the threads. local_service_free does it too. */
void local_service_stop(LocalService *local);
void local_service_free(LocalService *local);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalService, local_service_free)
