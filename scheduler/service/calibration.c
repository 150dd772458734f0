#include "scheduler/service/calibration.h"

#include "scheduler/service/state.h"

#include <math.h>

/* A runner is an outlier after this many readings in a row that disagree with its kind's reference. */
enum { MAX_DISAGREEMENTS = 3 };
/* Two times agree if their ratio is within TOLERANCE; a processor's boost clock explains up to 1.4. An
 * outlier must come closer than that to be readmitted, so that a marginal runner does not go in and out. */
static const double TOLERANCE = 1.5, READMISSION_TOLERANCE = 1.35;
/* A fixed reference is lowered only for a reading below this share of it. */
static const double REVISION_RATIO = 0.9;
/* The time until a runner's next reading, by its verdict. */
static const double PASSED_INTERVAL_MS = 30000, FAILED_INTERVAL_MS = 10000, PENDING_INTERVAL_MS = 300;

void calibration_free_kind(void *pointer) {
    DeviceKind *kind = pointer;
    g_free((char *)kind->reference.device);
    g_free((char *)kind->reference.architecture);
    g_free(kind->key);
    g_free(kind);
}

tn_status calibration_enrol(Fleet *fleet, FleetRunner *runner, Error *err) {
    RunnerCalibration *calibration = &runner->calibration;
    const MachineInfo *machine = &runner->machine;
    g_autofree char *key = g_strconcat(machine->architecture, " ", machine->device, NULL);
    calibration->kind = g_hash_table_lookup(fleet->kinds, key);
    if (calibration->kind)
        return TN_OK;

    StoredCalibration reference = {.device = machine->device, .architecture = machine->architecture};
    TRY(db_calibration(fleet->service->db, &reference, err));

    reference.device = g_strdup(reference.device);
    reference.architecture = g_strdup(reference.architecture);
    calibration->kind = g_new0(DeviceKind, 1);
    *calibration->kind =
        (DeviceKind){reference, .is_fixed = reference.latency_ms > 0, .key = g_steal_pointer(&key)};
    g_hash_table_insert(fleet->kinds, calibration->kind->key, calibration->kind);
    return TN_OK;
}

bool calibration_is_due(const FleetRunner *runner) {
    return machine_now_ms() >= runner->calibration.due_ms;
}

/* Takes over `problem`, which may be null. */
static void set_verdict(Fleet *fleet, FleetRunner *runner, CalibrationVerdict verdict, char *problem) {
    static const double INTERVALS_MS[] = {[CALIBRATION_PENDING] = PENDING_INTERVAL_MS,
                                          [CALIBRATION_PASSED] = PASSED_INTERVAL_MS,
                                          [CALIBRATION_OUTLIER] = FAILED_INTERVAL_MS,
                                          [CALIBRATION_BROKEN] = FAILED_INTERVAL_MS};
    RunnerCalibration *calibration = &runner->calibration;
    if (problem && verdict != calibration->verdict)
        service_log(fleet->service, "runner %s gets no trials: %s", runner->name, problem);
    else if (!problem && calibration->problem)
        service_log(fleet->service, "runner %s agrees with its kind again", runner->name);

    g_free(calibration->problem);
    calibration->problem = problem;
    calibration->verdict = verdict;
    calibration->due_ms = machine_now_ms() + INTERVALS_MS[verdict];
    service_wake(fleet->service);
}

/* An emulator's times mean nothing, so they are not compared. Emulated and real runners never share a
 * kind. */
static bool agrees(const FleetRunner *runner) {
    const StoredCalibration *kind = &runner->calibration.kind->reference;
    if (runner->machine.is_emulated || kind->is_emulated)
        return runner->machine.is_emulated == kind->is_emulated;
    return fmax(runner->calibration.latency_ms / kind->latency_ms,
                kind->latency_ms / runner->calibration.latency_ms) <=
           (runner->calibration.verdict == CALIBRATION_OUTLIER ? READMISSION_TOLERANCE : TOLERANCE);
}

static char *describe_disagreement(const FleetRunner *runner) {
    const StoredCalibration *kind = &runner->calibration.kind->reference;
    static const char ADVICE[] = "if it is another kind of machine, start it with a --device of its own";
    if (runner->machine.is_emulated != kind->is_emulated)
        return g_strdup_printf("an outlier: it is %s, and device %s is %s; %s",
                               kind->is_emulated ? "real" : "emulated", kind->device,
                               kind->is_emulated ? "emulated" : "real", ADVICE);
    return g_strdup_printf("an outlier: the calibration kernel takes it %.2f times as long as device %s; %s",
                           runner->calibration.latency_ms / kind->latency_ms, kind->device, ADVICE);
}

static void judge(Fleet *fleet, FleetRunner *runner) {
    if (agrees(runner)) {
        runner->calibration.disagreements = 0;
        set_verdict(fleet, runner, CALIBRATION_PASSED, NULL);
    } else if (runner->calibration.problem || ++runner->calibration.disagreements >= MAX_DISAGREEMENTS) {
        runner->calibration.disagreements = 0;
        set_verdict(fleet, runner, CALIBRATION_OUTLIER, describe_disagreement(runner));
    } else {
        set_verdict(fleet, runner, CALIBRATION_PENDING, NULL);
    }
}

static int compare_latencies(const void *a, const void *b) {
    const FleetRunner *one = *(FleetRunner *const *)a, *other = *(FleetRunner *const *)b;
    if (one->machine.is_emulated != other->machine.is_emulated)
        return one->machine.is_emulated ? 1 : -1;
    return (one->calibration.latency_ms > other->calibration.latency_ms) -
           (one->calibration.latency_ms < other->calibration.latency_ms);
}

/* Until a kind has had trials, its reference is the median of its runners' times. Of two, the faster is
 * believed, since what is wrong with a machine seldom makes it faster. */
void calibration_review(Fleet *fleet, DeviceKind *kind) {
    if (kind->is_fixed)
        return;

    g_autoptr(GPtrArray) peers = g_ptr_array_new();
    for (guint r = 0; r < fleet->runners->len; r++) {
        FleetRunner *runner = fleet->runners->pdata[r];
        if (runner->calibration.kind == kind && runner->calibration.latency_ms > 0)
            g_ptr_array_add(peers, runner);
    }

    g_ptr_array_sort(peers, compare_latencies);
    const FleetRunner *median = peers->len ? peers->pdata[(peers->len - 1) / 2] : NULL;
    kind->reference.latency_ms = median ? median->calibration.latency_ms : 0;
    kind->reference.is_emulated = median && median->machine.is_emulated;
    kind->reference_runner = median ? median->number : 0;

    for (guint k = 0; k < peers->len; k++) {
        FleetRunner *peer = peers->pdata[k];
        if (peer->calibration.verdict != CALIBRATION_PENDING &&
            agrees(peer) != (peer->calibration.verdict == CALIBRATION_PASSED))
            judge(fleet, peer);
    }
}

static void store_reference(Fleet *fleet, const FleetRunner *runner) {
    Error err;
    if (db_set_calibration(fleet->service->db, &runner->calibration.kind->reference, runner->name, &err) !=
        TN_OK)
        service_log(fleet->service, "the calibration of device %s is not stored: %s", runner->machine.device,
                    err.message);
}

void calibration_read(FleetRunner *runner, const Measurement *result) {
    if (runner->calibration.reading_ms == 0 || result->timing.latency_ms < runner->calibration.reading_ms)
        runner->calibration.reading_ms = result->timing.latency_ms;
}

void calibration_finish(Fleet *fleet, FleetRunner *runner, const char *failure) {
    RunnerCalibration *calibration = &runner->calibration;
    DeviceKind *kind = calibration->kind;
    double reading_ms = calibration->reading_ms;
    calibration->reading_ms = 0;

    if (failure || !(reading_ms > 0)) {
        calibration->latency_ms = 0;
        set_verdict(fleet, runner, CALIBRATION_BROKEN,
                    g_strdup_printf("it cannot run the calibration kernel: %s",
                                    failure ? failure : "it sent no result"));
        calibration_review(fleet, kind);
        return;
    }

    calibration->latency_ms = calibration->disagreements && calibration->latency_ms > 0
                                  ? fmin(calibration->latency_ms, reading_ms)
                                  : reading_ms;

    /* Disturbances only add time, so the runner that gave the kind its reference may correct it downwards. */
    if (kind->is_fixed && kind->reference_runner == runner->number &&
        reading_ms < REVISION_RATIO * kind->reference.latency_ms) {
        kind->reference.latency_ms = reading_ms;
        store_reference(fleet, runner);
    }

    calibration_review(fleet, kind);
    judge(fleet, runner);
}

/* A kind's first trial fixes its reference. So that trial waits for the runners of the kind that are about to
 * deliver their first reading. */
bool calibration_allows(const Fleet *fleet, const FleetRunner *runner) {
    if (runner->calibration.verdict != CALIBRATION_PASSED)
        return false;

    const DeviceKind *kind = runner->calibration.kind;
    for (guint r = 0; kind && !kind->is_fixed && r < fleet->runners->len; r++) {
        const FleetRunner *other = fleet->runners->pdata[r];
        if (other->calibration.kind == kind && other->calibration.verdict == CALIBRATION_PENDING &&
            other->calibration.latency_ms == 0 && (other->request.callback || other->lease.id))
            return false;
    }
    return true;
}

void calibration_fix(Fleet *fleet, FleetRunner *runner) {
    if (!runner->calibration.kind || runner->calibration.kind->is_fixed)
        return;
    runner->calibration.kind->is_fixed = true;
    store_reference(fleet, runner);
}
