/* The kernel is one chain of dependent scalar operations. Its time follows the core's design and its clock,
 * and hardly at all the neighbours on a shared machine, so it can be held to a fixed tolerance. */
#include "scheduler/service/calibration.h"

#include "schedule/data/plain.h"
#include "scheduler/service/state.h"
#include "te/text.h"

#include <math.h>
#include <string.h>

/* Databases keep each kind's time for this kernel, so it must not change. */
static const char KERNEL[] =
    "input a: f32[2064]\ninput b: f32[2048]\noutput c[i:16] = sum(k:2048) a[i + k] * b[k]";

enum {
    REPETITIONS = 6, /* enough for an idle core's clock to rise */
    MAX_DOUBTS = 3,
};
/* A processor's boost explains up to 1.4. Coming back takes more, so that a marginal runner does not flap. */
static const double TOLERANCE = 1.5, READMISSION_TOLERANCE = 1.35, REVISION_RATIO = 0.9;
static const double SOUND_INTERVAL_MS = 30000, UNSOUND_INTERVAL_MS = 10000, DOUBT_INTERVAL_MS = 300;

static void keep_failure(void *first, int64_t trial, const Measurement *result) {
    (void)trial;
    error_format(first, "%s", result->error);
}

tn_status calibration_build(const BundlerTools *tools, Arena *arena, const char *architecture, Bundle *bundle,
                            Error *err) {
    Target target;
    TeProgram *task = NULL;
    TRY(target_baseline(architecture, &target, err));
    TRY(te_parse(arena, KERNEL, "calibration", &task, err));
    Candidate candidates[REPETITIONS];
    for (int c = 0; c < REPETITIONS; c++)
        candidates[c] = (Candidate){c + 1, schedule_plain_text(arena, task)};
    g_autoptr(Bundler) bundler = bundler_new(&target, 1);
    Order order = {.task = task, .candidates = candidates, .count = REPETITIONS};
    TRY(bundler_make(bundler, tools, arena, &order, keep_failure, err, bundle, err));
    if (!bundle->candidate_count)
        return TN_FAILED;
    g_autoptr(GBytes) whole = bundle_encode(bundle); /* its reference goes with the bundler */
    return bundle_decode(arena, whole, bundle, err);
}

void calibration_free_kind(void *pointer) {
    Kind *kind = pointer;
    g_free((char *)kind->figure.device);
    g_free((char *)kind->figure.architecture);
    g_free(kind->key);
    g_free(kind);
}

tn_status calibration_enrol(Fleet *fleet, Member *member, Error *err) {
    const MachineInfo *machine = &member->machine;
    g_autofree char *key = g_strconcat(machine->architecture, " ", machine->device, NULL);
    member->kind = g_hash_table_lookup(fleet->kinds, key);
    if (member->kind)
        return TN_OK;
    StoredCalibration figure = {.device = machine->device, .architecture = machine->architecture};
    TRY(db_calibration(fleet->service->db, &figure, err));
    figure.device = g_strdup(figure.device);
    figure.architecture = g_strdup(figure.architecture);
    member->kind = g_new0(Kind, 1);
    *member->kind = (Kind){figure, .is_fixed = figure.latency_ms > 0, .key = g_steal_pointer(&key)};
    g_hash_table_insert(fleet->kinds, member->kind->key, member->kind);
    return TN_OK;
}

bool calibration_is_due(const Member *member) {
    return machine_now_ms() >= member->due_ms;
}

static void set_trust(Fleet *fleet, Member *member, Trust trust, char *problem) {
    static const double INTERVALS_MS[] = {[TRUST_PENDING] = DOUBT_INTERVAL_MS,
                                          [TRUST_SOUND] = SOUND_INTERVAL_MS,
                                          [TRUST_OUTLIER] = UNSOUND_INTERVAL_MS,
                                          [TRUST_BROKEN] = UNSOUND_INTERVAL_MS};
    if (problem && trust != member->trust)
        service_log(fleet->service, "runner %s gets no trials: %s", member->name, problem);
    else if (!problem && member->problem)
        service_log(fleet->service, "runner %s agrees with its kind again", member->name);
    g_free(member->problem);
    member->problem = problem;
    member->trust = trust;
    member->due_ms = machine_now_ms() + INTERVALS_MS[trust];
    service_wake(fleet->service);
}

/* An emulator's times mean nothing, so they are held to none, and never mixed with real ones. */
static bool agrees(const Member *member) {
    const StoredCalibration *kind = &member->kind->figure;
    if (member->machine.is_emulated || kind->is_emulated)
        return member->machine.is_emulated == kind->is_emulated;
    return fmax(member->figure_ms / kind->latency_ms, kind->latency_ms / member->figure_ms) <=
           (member->trust == TRUST_OUTLIER ? READMISSION_TOLERANCE : TOLERANCE);
}

static char *describe_disagreement(const Member *member) {
    const StoredCalibration *kind = &member->kind->figure;
    static const char ADVICE[] = "if it is another kind of machine, start it with a --device of its own";
    if (member->machine.is_emulated != kind->is_emulated)
        return g_strdup_printf("an outlier: it is %s, and device %s is %s; %s",
                               kind->is_emulated ? "real" : "emulated", kind->device,
                               kind->is_emulated ? "emulated" : "real", ADVICE);
    return g_strdup_printf("an outlier: the calibration kernel takes it %.2f times as long as device %s; %s",
                           member->figure_ms / kind->latency_ms, kind->device, ADVICE);
}

static void judge(Fleet *fleet, Member *member) {
    if (agrees(member)) {
        member->doubts = 0;
        set_trust(fleet, member, TRUST_SOUND, NULL);
    } else if (member->problem || ++member->doubts >= MAX_DOUBTS) {
        member->doubts = 0;
        set_trust(fleet, member, TRUST_OUTLIER, describe_disagreement(member));
    } else {
        set_trust(fleet, member, TRUST_PENDING, NULL);
    }
}

static int compare_figures(const void *a, const void *b) {
    const Member *one = *(Member *const *)a, *other = *(Member *const *)b;
    if (one->machine.is_emulated != other->machine.is_emulated)
        return one->machine.is_emulated ? 1 : -1;
    return (one->figure_ms > other->figure_ms) - (one->figure_ms < other->figure_ms);
}

/* Until a kind has had trials, its figure is the median of its runners. Of two, the faster is believed, since
 * what is wrong with a machine seldom makes it faster. */
void calibration_review(Fleet *fleet, Kind *kind) {
    if (kind->is_fixed)
        return;
    g_autoptr(GPtrArray) voters = g_ptr_array_new();
    for (guint m = 0; m < fleet->members->len; m++) {
        Member *member = fleet->members->pdata[m];
        if (member->kind == kind && member->figure_ms > 0)
            g_ptr_array_add(voters, member);
    }
    g_ptr_array_sort(voters, compare_figures);
    const Member *median = voters->len ? voters->pdata[(voters->len - 1) / 2] : NULL;
    kind->figure.latency_ms = median ? median->figure_ms : 0;
    kind->figure.is_emulated = median && median->machine.is_emulated;
    kind->founder = median ? median->number : 0;
    for (guint v = 0; v < voters->len; v++) {
        Member *voter = voters->pdata[v];
        if (voter->trust != TRUST_PENDING && agrees(voter) != (voter->trust == TRUST_SOUND))
            judge(fleet, voter);
    }
}

static void store_figure(Fleet *fleet, const Member *member) {
    Error err;
    if (db_set_calibration(fleet->service->db, &member->kind->figure, member->name, &err) != TN_OK)
        service_log(fleet->service, "the calibration of device %s is not stored: %s", member->machine.device,
                    err.message);
}

void calibration_read(Member *member, const Measurement *result) {
    if (member->reading_ms == 0 || result->timing.latency_ms < member->reading_ms)
        member->reading_ms = result->timing.latency_ms;
}

void calibration_finish(Fleet *fleet, Member *member, const char *failure) {
    Kind *kind = member->kind;
    double reading_ms = member->reading_ms;
    member->reading_ms = 0;
    if (failure || !(reading_ms > 0)) {
        member->figure_ms = 0;
        set_trust(fleet, member, TRUST_BROKEN,
                  g_strdup_printf("it cannot run the calibration kernel: %s",
                                  failure ? failure : "it sent no result"));
        calibration_review(fleet, kind);
        return;
    }
    member->figure_ms =
        member->doubts && member->figure_ms > 0 ? fmin(member->figure_ms, reading_ms) : reading_ms;
    /* Disturbances only add time, so the runner that gave the kind its figure may correct it downwards. */
    if (kind->is_fixed && kind->founder == member->number &&
        reading_ms < REVISION_RATIO * kind->figure.latency_ms) {
        kind->figure.latency_ms = reading_ms;
        store_figure(fleet, member);
    }
    calibration_review(fleet, kind);
    judge(fleet, member);
}

/* A kind's first trials wait for the runners that are about to have their say. */
bool calibration_allows(const Fleet *fleet, const Member *member) {
    if (member->trust != TRUST_SOUND)
        return false;
    for (guint m = 0; member->kind && !member->kind->is_fixed && m < fleet->members->len; m++) {
        const Member *other = fleet->members->pdata[m];
        if (other->kind == member->kind && other->trust == TRUST_PENDING && other->figure_ms == 0 &&
            (other->callback || other->lease.id))
            return false;
    }
    return true;
}

void calibration_fix(Fleet *fleet, Member *member) {
    if (!member->kind || member->kind->is_fixed)
        return;
    member->kind->is_fixed = true;
    store_figure(fleet, member);
}
