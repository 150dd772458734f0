/* One lease, from the daemon's offer to its end. */
#pragma once

#include "measure/runner/runner.h"
#include "rpc/client.h"

/* A runner that has joined a daemon: its connections, and the means to interrupt them. */
typedef struct {
    Client *client, *heartbeat_client;
    Runner *runner;
    int cores;
    char path[160]; /* its routes start with this */
    double heartbeat_seconds;
    int over_fd;   /* an eventfd that is readable from when a lease is over until lease_serve returns */
    int cancel_fd; /* that of the clients and the runner; readable with over_fd, and when the agent stops */
} JoinedRunner;

typedef struct {
    int64_t id;
    bool is_calibration;
    const int64_t *trials;
    int trial_count;
} LeaseOffer;

MUST_USE tn_status lease_read_offer(Arena *arena, const cJSON *object, LeaseOffer *offer, Error *err);

/* How many results the daemon accepted, and how many of them were trials. Those of whole-model selection are
 * not. */
typedef struct {
    int results, trials;
} LeaseTally;

/* Measures the bundle. Fails if it could not be run, which the daemon is told. TN_INTERRUPTED means that the
 * lease was lost, or that the agent is stopping. */
MUST_USE tn_status lease_serve(const JoinedRunner *joined, const LeaseOffer *offer, LeaseTally *tally,
                               Error *err);

/* Returns false if `cancel_fd` cut the sleep short. */
bool joined_runner_sleep(const JoinedRunner *joined, double seconds);
