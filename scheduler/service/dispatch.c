/* Who works next. A runner gets a batch of the job that has lately had the least time. Nothing else of ours
 * may run on the cores that time a candidate, so runners that share cores take turns, with each other and
 * with searching and building:
 *
 *     build batch 1  | time batch 1 | build batch 2  | time batch 2
 *     search batch 2 |              | search batch 3 |
 */
#include "scheduler/service/calibration.h"
#include "scheduler/service/lanes.h"

#include <math.h>

/* How long a job's use of the machines counts against it. */
static const double SERVICE_MEMORY_MS = 20000;
/* A runner that is restarting may be the only one that can run a batch. */
static const double TIMEOUTS_BEFORE_ABANDONING = 2;

bool dispatch_is_timing_here(const Service *service) {
    for (guint m = 0; m < service->fleet->members->len; m++) {
        const Member *member = service->fleet->members->pdata[m];
        if (member->shares_cores && member->lease.id)
            return true;
    }
    return false;
}

static bool has_refused(const Member *member, const Parcel *parcel) {
    for (int r = 0; r < parcel->refuser_count; r++)
        if (parcel->refusers[r] == member->number)
            return true;
    return false;
}

static Parcel *choose_parcel(const Service *service, Member *member) {
    Parcel *chosen = NULL;
    for (guint r = 0; r < service->runs->len; r++) {
        const Run *run = service->runs->pdata[r];
        for (guint p = 0; p < run->parcels->len; p++) {
            Parcel *parcel = run->parcels->pdata[p];
            if (parcel->stage == PARCEL_READY && (!chosen || run->served_ms < chosen->run->served_ms) &&
                !has_refused(member, parcel) && member_suits(member, run))
                chosen = parcel;
        }
    }
    return chosen;
}

/* What the member would get if its cores were free, or null. */
static const Bundle *choose_work(Service *service, Member *member, Parcel **parcel) {
    *parcel = choose_parcel(service, member);
    /* A sound runner is checked again only when there is something for it to measure. */
    if (calibration_is_due(member) && (*parcel || member->trust != TRUST_SOUND)) {
        const char *problem = NULL;
        const Bundle *kernel = lanes_calibration(service->lanes, member->machine.architecture, &problem);
        if (problem)
            calibration_finish(service->fleet, member, problem);
        *parcel = NULL;
        return kernel;
    }
    return *parcel && calibration_allows(service->fleet, member) ? &(*parcel)->bundle : NULL;
}

static bool has_busy_neighbour(const Fleet *fleet, const Member *member) {
    for (guint m = 0; m < fleet->members->len; m++) {
        const Member *other = fleet->members->pdata[m];
        if (other->lease.id && machines_share_cores(&member->machine, &other->machine))
            return true;
    }
    return false;
}

/* Runners elsewhere come first, since they hold up no building; then those that have waited longest. */
static int compare_claims(const void *a, const void *b) {
    const Member *one = *(Member *const *)a, *other = *(Member *const *)b;
    if (one->shares_cores != other->shares_cores)
        return one->shares_cores ? 1 : -1;
    return (one->last_served > other->last_served) - (one->last_served < other->last_served);
}

/* Returns whether some runner is kept from its work only by searching or building. */
static bool grant_leases(Service *service) {
    Fleet *fleet = service->fleet;
    g_autoptr(GPtrArray) askers = g_ptr_array_new();
    for (guint m = 0; m < fleet->members->len; m++)
        if (((Member *)fleet->members->pdata[m])->callback)
            g_ptr_array_add(askers, fleet->members->pdata[m]);
    g_ptr_array_sort(askers, compare_claims);
    bool is_held_up = false;
    for (guint a = 0; a < askers->len; a++) {
        Member *member = askers->pdata[a];
        Parcel *parcel = NULL;
        const Bundle *bundle = choose_work(service, member, &parcel);
        if (!bundle || has_busy_neighbour(fleet, member))
            continue;
        if (member->shares_cores && lanes_are_busy(service->lanes)) {
            is_held_up = true;
            continue;
        }
        if (parcel)
            calibration_fix(fleet, member);
        fleet_grant(fleet, member, parcel, bundle);
    }
    return is_held_up;
}

void dispatch_advance(Service *service) {
    if (service->is_builders_turn && !dispatch_is_timing_here(service)) {
        service->is_builders_turn = false;
        lanes_fill(service->lanes);
    }
    if (!grant_leases(service) && !dispatch_is_timing_here(service))
        lanes_fill(service->lanes);
}

static bool has_taker(const Fleet *fleet, const Parcel *parcel) {
    for (guint m = 0; m < fleet->members->len; m++)
        if (!has_refused(fleet->members->pdata[m], parcel) &&
            member_serves(fleet->members->pdata[m], parcel->run))
            return true;
    return false;
}

static void abandon_unwanted(Service *service, Run *run, double elapsed_ms) {
    for (guint p = 0; p < run->parcels->len; p++) {
        Parcel *parcel = run->parcels->pdata[p];
        if (parcel->stage != PARCEL_READY || !parcel->refuser_count || has_taker(service->fleet, parcel))
            continue;
        parcel->unwanted_ms += elapsed_ms;
        if (parcel->unwanted_ms > TIMEOUTS_BEFORE_ABANDONING * service->options->runner_timeout_ms) {
            parcel_abandon(parcel, parcel->refusal);
            return;
        }
    }
}

void dispatch_tick(Service *service, double elapsed_ms) {
    for (guint r = service->runs->len; r-- > 0;) {
        Run *run = service->runs->pdata[r];
        run->served_ms *= exp(-elapsed_ms / SERVICE_MEMORY_MS);
        abandon_unwanted(service, run, elapsed_ms);
    }
}
