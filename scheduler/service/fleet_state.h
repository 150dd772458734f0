/* Private to scheduler/service: the inside of the fleet, and what the service knows of each runner. */
#pragma once

#include "db/calibrations.h"
#include "scheduler/service/fleet.h"
#include "scheduler/service/work_item.h"

/* The runners with one device key and architecture. Their records are mixed, so their speeds must agree. */
typedef struct {
    StoredCalibration reference; /* the time for the calibration kernel that its runners are held to */
    bool is_fixed;               /* it has had trials, so the reference no longer follows its runners */
    int64_t reference_runner;    /* the number of the runner whose time that is, or 0 */
    char *key;
} DeviceKind;

typedef enum {
    CALIBRATION_PENDING, /* it has no reading yet, or the last one disagreed and is to be repeated */
    CALIBRATION_PASSED,
    CALIBRATION_OUTLIER, /* its time disagrees with its kind's */
    CALIBRATION_BROKEN,  /* it cannot run the kernel */
} CalibrationVerdict;

/* A reading is the least time for the calibration kernel within one lease. */
typedef struct {
    DeviceKind *kind; /* null if the service has no fleet, and so calibrates nothing */
    CalibrationVerdict verdict;
    char *problem;     /* for an outlier or a broken runner; else null */
    double latency_ms; /* its latest reading, or the least of a row that disagreed; 0 for none */
    double reading_ms; /* the reading under way */
    int disagreements; /* readings in a row that disagreed with its kind's reference */
    double due_ms;     /* when it is to be calibrated next */
} RunnerCalibration;

/* A runner's open request for a lease. */
typedef struct {
    LeaseCallback *callback; /* null if it is not asking */
    void *context;
    double asked_ms;
} LeaseRequest;

/* A bundle that one runner has been given to measure. */
typedef struct {
    int64_t id;     /* 0 for none */
    WorkItem *item; /* null for a calibration */
    GBytes *bundle;
    GArray *trials, *answered; /* of int64_t and of bool */
    bool is_fetched;           /* the runner has got the bundle */
    double started_ms;
    double stalled_ms; /* the time since the grant, or since the last result */
} Lease;

struct FleetRunner {
    char id[FLEET_RUNNER_ID_DIGITS + 1];
    int64_t number; /* from 1, in the order of joining */
    char *name;
    MachineInfo machine;
    bool is_local;       /* it is a part of this process, and cannot be lost */
    bool shares_cores;   /* with the service's searching and building */
    GHashTable *targets; /* a cache, by target name: non-null if it runs that target's code */
    double silent_ms;    /* since it was last heard */
    int64_t trials;      /* that it has reported */

    LeaseRequest request;
    Lease lease;
    int64_t last_served; /* the id of its last lease */
    RunnerCalibration calibration;
};

struct Fleet {
    Service *service;
    GPtrArray *runners; /* in the order of joining */
    GHashTable *by_id;
    GHashTable *kinds; /* of DeviceKind, by its key */
    int64_t last_runner, last_lease;
    bool is_closed;
};

Fleet *fleet_new(Service *service);
void fleet_free(Fleet *fleet);
void fleet_dismiss_all(Fleet *fleet);

/* Frees the runner, and offers its work to the others. */
void fleet_forget(Fleet *fleet, FleetRunner *runner);

/* Whether its hardware suits the job, whatever its calibration says. */
bool fleet_runner_suits(FleetRunner *runner, const ActiveJob *active);

/* Whether it suits the job, and is neither an outlier nor broken. */
bool fleet_runner_serves(FleetRunner *runner, const ActiveJob *active);
int fleet_count_serving(const Fleet *fleet, const ActiveJob *active);

/* The one of those that joined first, which is this machine if it serves the job; or null. With a `setting`,
 * the runner must also have its device, and enough cores for its threads. */
const FleetRunner *fleet_first_serving(const ActiveJob *active, const Setting *setting);

/* watchdog.c: drops silent and stalled runners, and answers requests that have waited too long. */
void fleet_tick(Fleet *fleet, double elapsed_ms);

/* The rest are in leases.c. */

/* Answers the runner's request with a lease on the bundle. `item` is null for a calibration. */
void lease_grant(Fleet *fleet, FleetRunner *runner, WorkItem *item, const Bundle *bundle);

/* Ends the runner's request, if it has one. A null `grant` tells it that there is no work. */
void lease_answer_request(FleetRunner *runner, const LeaseGrant *grant);

/* Ends the runner's lease, if it has one. Returns its work item, which the caller must pass on; or null. */
WorkItem *lease_take_back(Fleet *fleet, FleetRunner *runner);

/* The same, and offers what is left of the work item to the runners. */
void lease_release(Fleet *fleet, FleetRunner *runner);

/* Takes back all the leases of a job that ends. */
void lease_recall_all(Fleet *fleet, const ActiveJob *active);
void lease_clear(Lease *lease);
