/* Time is counted in ticks, not by the clock, so that no runner is blamed when the service stalls. */
#include "scheduler/service/calibration.h"
#include "scheduler/service/state.h"

#include <math.h>
#include <sys/random.h>

enum { HEARTBEATS_PER_TIMEOUT = 5 };
/* A runner that died while it waited for a lease goes unnoticed until it fails to fetch the bundle. */
static const double FETCH_MS = 5000;
/* For a runner that is heard and makes no progress. Its own limits on a candidate are far shorter. */
static const double STALL_MS = 600000, STALL_MS_PER_FLOP = 1e-3;

static void lease_clear(Lease *lease) {
    g_clear_pointer(&lease->bundle, g_bytes_unref);
    g_clear_pointer(&lease->trials, g_array_unref);
    g_clear_pointer(&lease->answered, g_array_unref);
    *lease = (Lease){0};
}

static void member_free(void *pointer) {
    Member *member = pointer;
    lease_clear(&member->lease);
    g_hash_table_unref(member->targets);
    g_free(member->problem);
    g_free(member->name);
    g_free(member);
}

Fleet *fleet_new(Service *service) {
    Fleet *fleet = g_new0(Fleet, 1);
    *fleet = (Fleet){service, .members = g_ptr_array_new_with_free_func(member_free),
                     .by_id = g_hash_table_new(g_str_hash, g_str_equal),
                     .kinds = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, calibration_free_kind)};
    return fleet;
}

void fleet_free(Fleet *fleet) {
    g_hash_table_unref(fleet->by_id);
    g_ptr_array_unref(fleet->members);
    g_hash_table_unref(fleet->kinds);
    g_free(fleet);
}

static char *distinct_name(const Fleet *fleet, const char *wanted) {
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint m = 0; m < fleet->members->len; m++)
        g_hash_table_add(taken, ((Member *)fleet->members->pdata[m])->name);
    char *name = g_strdup(wanted);
    for (int number = 2; g_hash_table_contains(taken, name); number++) {
        g_free(name);
        name = g_strdup_printf("%s #%d", wanted, number);
    }
    return name;
}

static tn_status draw_id(char id[], Error *err) {
    uint64_t bits[2];
    if (getentropy(bits, sizeof bits) != 0)
        return error_set(err, "the system gives no random numbers");
    g_snprintf(id, MEMBER_ID_DIGITS + 1, "%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", bits[0],
               bits[1]);
    return TN_OK;
}

tn_status fleet_join(Fleet *fleet, const MachineInfo *machine, Member **result, Error *err) {
    Service *service = fleet->service;
    if (fleet->is_closed)
        return error_set(err, "the daemon is stopping");
    if (fleet->members->len == FLEET_MAX_MEMBERS)
        return error_set(err, "the daemon has %d runners, and takes no more", FLEET_MAX_MEMBERS);
    Member draft = {.number = ++fleet->last_member,
                    .machine = *machine,
                    .shares_cores = machines_share_cores(machine, &service->machine),
                    .trust = service->options->has_fleet ? TRUST_PENDING : TRUST_SOUND,
                    .due_ms = service->options->has_fleet ? 0 : INFINITY};
    TRY(draw_id(draft.id, err));
    if (service->options->has_fleet)
        TRY(calibration_enrol(fleet, &draft, err));
    draft.name = distinct_name(fleet, machine->name);
    draft.targets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Member *member = *result = g_memdup2(&draft, sizeof draft);
    g_ptr_array_add(fleet->members, member);
    g_hash_table_insert(fleet->by_id, member->id, member);
    service_log(service, "runner %s joins: device %s, %s, cores: %d%s", member->name, machine->device,
                machine->architecture, CPU_COUNT(&machine->cpus),
                member->shares_cores ? "; it takes turns with searching and building" : "");
    service_wake(service);
    return TN_OK;
}

const char *member_id(const Member *member) {
    return member->id;
}

const char *member_name(const Member *member) {
    return member->name;
}

int64_t member_lease(const Member *member) {
    return member->lease.id;
}

/* Alone, this machine measures whatever it is asked to: the command has warned of too many threads. */
bool member_suits(Member *member, const Run *run) {
    const Setting *setting = &run->spec.setting;
    if ((*setting->device && !g_str_equal(setting->device, member->machine.device)) ||
        (run->service->options->has_fleet && setting->threads > CPU_COUNT(&member->machine.cpus)))
        return false;
    void *runs_it = NULL;
    if (!g_hash_table_lookup_extended(member->targets, setting->target, NULL, &runs_it)) {
        runs_it = target_runs_on(&run->target, member->machine.architecture, member->machine.features)
                      ? member
                      : NULL;
        g_hash_table_insert(member->targets, g_strdup(setting->target), runs_it);
    }
    return runs_it != NULL;
}

bool member_serves(Member *member, const Run *run) {
    return !member->problem && member_suits(member, run);
}

int fleet_count_serving(const Fleet *fleet, const Run *run) {
    int count = 0;
    for (guint m = 0; m < fleet->members->len; m++)
        count += member_serves(fleet->members->pdata[m], run);
    return count;
}

Member *fleet_hear(Fleet *fleet, const char *id) {
    Member *member = g_hash_table_lookup(fleet->by_id, id);
    if (member)
        member->silent_ms = 0;
    return member;
}

double fleet_heartbeat_ms(const Fleet *fleet) {
    return fleet->service->options->runner_timeout_ms / HEARTBEATS_PER_TIMEOUT;
}

static void answer(Member *member, const Offer *offer) {
    OfferCallback *callback = member->callback;
    member->callback = NULL;
    if (callback)
        callback(member->context, offer);
}

/* Returns the lease's parcel, if it has one. */
static Parcel *take_back(Fleet *fleet, Member *member) {
    Service *service = fleet->service;
    Parcel *parcel = member->lease.parcel;
    if (!member->lease.id)
        return NULL;
    double held_ms = machine_now_ms() - member->lease.started_ms;
    service->totals.timing_ms += held_ms;
    service->is_builders_turn |= member->shares_cores;
    if (parcel) {
        parcel->run->spent.timing_ms += held_ms;
        parcel->run->served_ms += held_ms;
    }
    lease_clear(&member->lease);
    service_wake(service);
    return parcel;
}

static void release(Fleet *fleet, Member *member) {
    Parcel *parcel = take_back(fleet, member);
    if (parcel)
        parcel_release(parcel);
}

void fleet_recall(Fleet *fleet, const Run *run) {
    for (guint m = 0; m < fleet->members->len; m++) {
        Member *member = fleet->members->pdata[m];
        if (member->lease.parcel && member->lease.parcel->run == run)
            take_back(fleet, member);
    }
}

static void forget(Fleet *fleet, Member *member) {
    Kind *kind = member->kind;
    release(fleet, member);
    answer(member, NULL);
    g_hash_table_remove(fleet->by_id, member->id);
    g_ptr_array_remove(fleet->members, member);
    if (kind && !fleet->is_closed)
        calibration_review(fleet, kind);
    service_wake(fleet->service);
}

void fleet_leave(Fleet *fleet, Member *member) {
    service_log(fleet->service, "runner %s leaves", member->name);
    forget(fleet, member);
}

void fleet_dismiss_all(Fleet *fleet) {
    fleet->is_closed = true;
    while (fleet->members->len)
        forget(fleet, fleet->members->pdata[fleet->members->len - 1]);
}

void fleet_ask(Fleet *fleet, Member *member, OfferCallback *callback, void *context) {
    release(fleet, member);
    answer(member, NULL);
    member->callback = callback;
    member->context = context;
    member->asked_ms = machine_now_ms();
    service_wake(fleet->service);
}

void fleet_grant(Fleet *fleet, Member *member, Parcel *parcel, const Bundle *bundle) {
    Lease *lease = &member->lease;
    *lease = (Lease){.id = ++fleet->last_lease,
                     .parcel = parcel,
                     .bundle = bundle_encode(bundle),
                     .trials = g_array_new(FALSE, FALSE, sizeof(int64_t)),
                     .answered = g_array_new(FALSE, TRUE, sizeof(bool)),
                     .started_ms = machine_now_ms()};
    for (int c = bundle->incumbent_ms > 0; c < bundle->candidate_count; c++)
        g_array_append_val(lease->trials, bundle->candidates[c].id);
    g_array_set_size(lease->answered, lease->trials->len);
    if (parcel) {
        parcel->stage = PARCEL_LEASED;
        parcel->started_ms = lease->started_ms;
    }
    member->last_served = lease->id;
    member->reading_ms = 0;
    fleet->service->totals.leases++;
    answer(member,
           &(Offer){lease->id, !parcel, &g_array_index(lease->trials, int64_t, 0), (int)lease->trials->len});
}

static bool holds(const Member *member, int64_t lease) {
    return lease && member->lease.id == lease;
}

GBytes *member_bundle(Member *member, int64_t lease) {
    if (!holds(member, lease))
        return NULL;
    member->lease.is_fetched = true;
    return g_bytes_ref(member->lease.bundle);
}

static bool *answer_flag(const Lease *lease, int64_t trial) {
    for (guint t = 0; t < lease->trials->len; t++)
        if (g_array_index(lease->trials, int64_t, t) == trial)
            return &g_array_index(lease->answered, bool, t);
    return NULL;
}

ResultFate fleet_report(Fleet *fleet, Member *member, int64_t lease, int64_t trial, const Measurement *result,
                        Error *err) {
    Service *service = fleet->service;
    bool *is_answered = holds(member, lease) ? answer_flag(&member->lease, trial) : NULL;
    if (!is_answered || *is_answered) {
        service->totals.results_ignored++;
        return is_answered ? RESULT_STORED : RESULT_UNWANTED;
    }
    *is_answered = member->lease.is_fetched = true;
    member->lease.stalled_ms = 0;
    Parcel *parcel = member->lease.parcel;
    if (!parcel) {
        if (result->outcome == OUTCOME_OK)
            calibration_read(member, result);
        else
            fleet_end_lease(fleet, member, lease, result->error);
        return RESULT_STORED;
    }
    Run *run = parcel->run;
    if (!parcel->batch && result->outcome != OUTCOME_OK) {
        fleet_end_lease(fleet, member, lease, result->error);
        return RESULT_STORED;
    }
    if (parcel_accept(parcel, trial, member->name, result, err) != TN_OK) {
        if (run->has_ended)
            return RESULT_LOST;
        *is_answered = false;
        return RESULT_POSTPONED;
    }
    member->trials += parcel->batch != NULL;
    if (member->shares_cores || !dispatch_is_timing_here(service))
        run_notify(run);
    if (!run_has_work_left(run))
        run_end(run, JOB_DONE);
    return RESULT_STORED;
}

static void note_refusal(Parcel *parcel, const Member *member, const char *failure) {
    service_log(parcel->run->service, "runner %s cannot run a batch of job %" G_GINT64_FORMAT ": %s",
                member->name, parcel->run->id, failure);
    parcel->refusal = arena_printf(parcel->arena, "%s", failure);
    parcel->refusers[parcel->refuser_count++] = member->number;
    parcel->unwanted_ms = 0;
}

/* A batch waits a while for another runner to come. The whole model's timing is not worth that. */
static bool is_refused_by_all(const Fleet *fleet, const Parcel *parcel) {
    return parcel->refuser_count == G_N_ELEMENTS(parcel->refusers) || !fleet->service->options->has_fleet ||
           (!parcel->batch && parcel->refuser_count >= fleet_count_serving(fleet, parcel->run));
}

void fleet_end_lease(Fleet *fleet, Member *member, int64_t lease, const char *failure) {
    if (!holds(member, lease))
        return;
    Parcel *parcel = take_back(fleet, member);
    if (!parcel) {
        calibration_finish(fleet, member, failure);
        return;
    }
    if (failure)
        note_refusal(parcel, member, failure);
    if (failure && is_refused_by_all(fleet, parcel))
        parcel_abandon(parcel, failure);
    else
        parcel_release(parcel);
}

static void lose(Fleet *fleet, Member *member, const char *reason) {
    bool is_suspicious = member->lease.is_fetched;
    Parcel *parcel = take_back(fleet, member);
    service_log(fleet->service, "runner %s is lost: %s%s", member->name, reason,
                parcel ? "; its trials go to another" : "");
    fleet->service->totals.leases_lost += parcel != NULL;
    if (parcel && is_suspicious)
        parcel_blame(parcel, member->name);
    else if (parcel)
        parcel_release(parcel);
    forget(fleet, member);
}

static void watch(Fleet *fleet, Member *member, double elapsed_ms) {
    double timeout_ms = fleet->service->options->runner_timeout_ms;
    Lease *lease = &member->lease;
    member->silent_ms += elapsed_ms;
    lease->stalled_ms += lease->id ? elapsed_ms : 0;
    if (member->silent_ms > timeout_ms)
        lose(fleet, member, "it has fallen silent");
    else if (lease->stalled_ms >
             STALL_MS + (lease->parcel ? STALL_MS_PER_FLOP * lease->parcel->bundle.flops : 0))
        lose(fleet, member, "it sends no results");
    else if (!lease->is_fetched && lease->stalled_ms > FETCH_MS)
        release(fleet, member);
    else if (member->callback && machine_now_ms() - member->asked_ms >= fleet_heartbeat_ms(fleet))
        answer(member, NULL);
}

void fleet_tick(Fleet *fleet, double elapsed_ms) {
    for (guint m = fleet->members->len; m-- > 0;)
        if (!((Member *)fleet->members->pdata[m])->is_local)
            watch(fleet, fleet->members->pdata[m], elapsed_ms);
}

static const char *state_of(const Member *member) {
    static const char *const STATES[] = {[TRUST_PENDING] = "calibrating",
                                         [TRUST_SOUND] = "idle",
                                         [TRUST_OUTLIER] = "outlier",
                                         [TRUST_BROKEN] = "broken"};
    return member->lease.parcel ? "measuring" : STATES[member->trust];
}

RunnerReport *fleet_runners(const Fleet *fleet, Arena *arena, int *count) {
    *count = (int)fleet->members->len;
    RunnerReport *reports = ARENA_NEW(arena, RunnerReport, *count);
    for (int m = 0; m < *count; m++) {
        const Member *member = fleet->members->pdata[m];
        reports[m] = (RunnerReport){.name = member->name,
                                    .machine = &member->machine,
                                    .state = state_of(member),
                                    .problem = member->problem ? member->problem : "",
                                    .job = member->lease.parcel ? member->lease.parcel->run->id : 0,
                                    .trials = member->trials,
                                    .calibration_ms = member->figure_ms,
                                    .kind_ms = member->kind ? member->kind->figure.latency_ms : 0};
    }
    return reports;
}
