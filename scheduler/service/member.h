/* Private to scheduler/: what the service knows of a runner. */
#pragma once

#include "db/calibrations.h"
#include "scheduler/service/fleet.h"
#include "scheduler/service/run.h"

typedef enum { TRUST_PENDING, TRUST_SOUND, TRUST_OUTLIER, TRUST_BROKEN } Trust;

/* The runners with one device key and architecture. */
typedef struct {
    StoredCalibration figure;
    bool is_fixed;   /* it has had trials, so its figure no longer follows its runners */
    int64_t founder; /* the member whose figure was fixed */
    char *key;
} Kind;

typedef struct {
    int64_t id;     /* 0 for none */
    Parcel *parcel; /* null for a calibration */
    GBytes *bundle;
    GArray *trials, *answered; /* of int64_t and of bool */
    bool is_fetched;
    double started_ms, stalled_ms;
} Lease;

struct Member {
    char id[MEMBER_ID_DIGITS + 1];
    int64_t number;
    char *name;
    MachineInfo machine;
    bool is_local;       /* it is a part of this process, and cannot be lost */
    bool shares_cores;   /* with the service's searching and building */
    GHashTable *targets; /* by name: whether it runs their code */
    double silent_ms;
    int64_t trials;

    OfferCallback *callback; /* while it asks */
    void *context;
    double asked_ms;     /* when it last asked */
    int64_t last_served; /* the id of its last lease */
    Lease lease;

    Kind *kind;
    Trust trust;
    char *problem;
    double figure_ms;  /* the least of its latest readings of the calibration kernel */
    double reading_ms; /* the one under way */
    int doubts;        /* readings in a row that disagreed */
    double due_ms;     /* when it is to be calibrated next */
};

struct Fleet {
    Service *service;
    GPtrArray *members;
    GHashTable *by_id, *kinds;
    int64_t last_member, last_lease;
    bool is_closed;
};

Fleet *fleet_new(Service *service);
void fleet_free(Fleet *fleet);
void fleet_tick(Fleet *fleet, double elapsed_ms);
void fleet_dismiss_all(Fleet *fleet);

/* Answers the member's question with these trials of the bundle. */
void fleet_grant(Fleet *fleet, Member *member, Parcel *parcel, const Bundle *bundle);

/* Takes back the leases of a run that ends. */
void fleet_recall(Fleet *fleet, const Run *run);

/* Whether its hardware suits the run, whatever its calibration says. */
bool member_suits(Member *member, const Run *run);

/* ...and it is not known to be unsound. */
bool member_serves(Member *member, const Run *run);
int fleet_count_serving(const Fleet *fleet, const Run *run);
