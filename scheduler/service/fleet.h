/* The runners of a service, whatever carries their messages. A runner joins, asks for a lease, fetches its
 * bundle, reports each trial, and ends the lease. One that falls silent is forgotten, and must join again.
 * All calls belong to the loop's thread. */
#pragma once

#include "scheduler/service/service.h"

/* A pointer to one is good until the next call that takes the fleet or the service. */
typedef struct Member Member;

enum { MEMBER_ID_DIGITS = 32, FLEET_MAX_MEMBERS = 1000 };

typedef struct {
    const char *name; /* the machine's, made distinct */
    const MachineInfo *machine;
    /* "calibrating", "idle" or "measuring"; or one of two that get no trials: "outlier", whose times disagree
     * with its kind's, and "broken", which cannot run the calibration kernel. */
    const char *state;
    const char *problem;            /* for the last two; else "" */
    int64_t job;                    /* that it measures for, or 0 */
    int64_t trials;                 /* reported since it joined */
    double calibration_ms, kind_ms; /* 0 while unknown */
} RunnerReport;

/* Fails if the fleet is full, or stopping. */
MUST_USE tn_status fleet_join(Fleet *fleet, const MachineInfo *machine, Member **member, Error *err);

/* A secret of its own, which no later service gives out again. */
const char *member_id(const Member *member);
const char *member_name(const Member *member);

/* Null if there is no such runner. Counts as a sign of life. */
Member *fleet_hear(Fleet *fleet, const char *id);

/* An orderly goodbye: its work goes to another at once, and no candidate is blamed. */
void fleet_leave(Fleet *fleet, Member *member);

typedef struct {
    int64_t id;
    bool is_calibration;
    const int64_t *trials; /* in the order of the bundle's candidates, without its incumbent */
    int trial_count;
} Offer;

/* `offer` is null if the wait is over without one. It must not call the fleet. */
typedef void OfferCallback(void *context, const Offer *offer);

/* Calls back exactly once, and never from inside this call: with a lease, or after a heartbeat's interval, or
 * when the runner asks again, leaves or is dismissed. Asking ends the lease that it holds. */
void fleet_ask(Fleet *fleet, Member *member, OfferCallback *callback, void *context);

/* How often a runner that holds a lease should be heard. */
double fleet_heartbeat_ms(const Fleet *fleet);

/* The id of the lease that it holds, or 0. It loses it when the job ends, say. */
int64_t member_lease(const Member *member);

/* The encoded bundle, which the caller unrefs. Null unless the member holds that lease. */
GBytes *member_bundle(Member *member, int64_t lease);

typedef enum {
    RESULT_STORED,    /* now or before: it is in the database */
    RESULT_UNWANTED,  /* the member does not hold that lease, or the lease has no such trial */
    RESULT_POSTPONED, /* another program has locked the database; the runner keeps it, and reports it again */
    RESULT_LOST,      /* the database failed, and the job with it; `err` says why */
} ResultFate;

ResultFate fleet_report(Fleet *fleet, Member *member, int64_t lease, int64_t trial, const Measurement *result,
                        Error *err);

/* Unanswered trials go to another lease. `failure` is null, or why the bundle as a whole could not be run.
 * Does nothing unless the member holds that lease. */
void fleet_end_lease(Fleet *fleet, Member *member, int64_t lease, const char *failure);

/* In the order of joining. The result lives in `arena`, and points into the fleet. */
RunnerReport *fleet_runners(const Fleet *fleet, Arena *arena, int *count);
