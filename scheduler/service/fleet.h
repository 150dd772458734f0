/* The runners of a service, whatever carries their messages. A runner joins, asks for a lease, fetches its
 * bundle, reports each trial, and ends the lease. One that falls silent is forgotten, and must join again.
 * All calls belong to the loop's thread. */
#pragma once

#include "scheduler/service/service.h"

/* A pointer to one is good until the next call that takes the fleet or the service. */
typedef struct FleetRunner FleetRunner;

enum { FLEET_RUNNER_ID_DIGITS = 32, FLEET_MAX_RUNNERS = 1000 };

typedef struct {
    const char *name; /* the machine's, made distinct */
    const MachineInfo *machine;
    /* "calibrating", "idle" or "measuring"; or one of two that get no trials: "outlier", whose times disagree
     * with its kind's, and "broken", which cannot run the calibration kernel. */
    const char *state;
    const char *problem;            /* for the last two; else "" */
    int64_t job;                    /* that it measures for, or 0 */
    int64_t trials;                 /* reported since it joined */
    double calibration_ms, kind_ms; /* its time for the calibration kernel, and its kind's; or 0 */
} RunnerReport;

/* Fails if the fleet is full, or stopping. */
MUST_USE tn_status fleet_join(Fleet *fleet, const MachineInfo *machine, FleetRunner **runner, Error *err);

/* The id is a secret between the runner and the service. It is random, so no later service repeats it. */
const char *fleet_runner_id(const FleetRunner *runner);
const char *fleet_runner_name(const FleetRunner *runner);

/* Null if there is no such runner. Counts as a sign of life. */
FleetRunner *fleet_hear(Fleet *fleet, const char *id);

/* For a runner that leaves on purpose: its work goes to another at once, and no candidate is blamed. */
void fleet_leave(Fleet *fleet, FleetRunner *runner);

/* What a runner is told of its new lease. */
typedef struct {
    int64_t id;
    bool is_calibration;
    const int64_t *trials; /* in the order of the bundle's candidates, without its incumbent */
    int trial_count;
} LeaseGrant;

/* `grant` is null if the wait ended without a lease. The callback must not call the fleet. */
typedef void LeaseCallback(void *context, const LeaseGrant *grant);

/* Asks for a lease, and ends the one that the runner holds. It calls back exactly once, and never from inside
 * this call: with a lease, or without one after a heartbeat's interval, or when the runner asks again, leaves
 * or is dismissed. */
void fleet_ask(Fleet *fleet, FleetRunner *runner, LeaseCallback *callback, void *context);

/* How often a runner that holds a lease should be heard. */
double fleet_heartbeat_ms(const Fleet *fleet);

/* The id of the lease that it holds, or 0. The service may take a lease back, as it does when a job ends. */
int64_t fleet_runner_lease(const FleetRunner *runner);

/* The encoded bundle, which the caller unrefs. Null unless the runner holds that lease. */
GBytes *fleet_runner_bundle(FleetRunner *runner, int64_t lease);

typedef enum {
    RESULT_STORED,    /* now or before: it is in the database */
    RESULT_UNWANTED,  /* the runner does not hold that lease, or the lease has no such trial */
    RESULT_POSTPONED, /* another program has locked the database; the runner keeps it, and reports it again */
    RESULT_LOST,      /* the database failed, and the job with it; `err` says why */
} ResultReceipt;

ResultReceipt fleet_report(Fleet *fleet, FleetRunner *runner, int64_t lease, int64_t trial,
                           const Measurement *result, Error *err);

/* Unanswered trials go to another lease. `failure` is null, or why the bundle as a whole could not be run.
 * Does nothing unless the runner holds that lease. */
void fleet_end_lease(Fleet *fleet, FleetRunner *runner, int64_t lease, const char *failure);

/* In the order of joining. The result lives in `arena`, and points into the fleet. */
RunnerReport *fleet_runners(const Fleet *fleet, Arena *arena, int *count);
