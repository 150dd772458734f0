/* Assigns work. A runner gets a work item of the job that has lately had the least time. Nothing else of ours
 * may run on the cores that time a candidate, so runners that share cores take turns, with each other and
 * with searching and building:
 *
 *     build batch 1  | time batch 1 | build batch 2  | time batch 2
 *     search batch 2 |              | search batch 3 |
 */
#include "scheduler/service/calibration.h"
#include "scheduler/service/calibration_kernel.h"
#include "scheduler/service/worker_threads.h"

#include <math.h>

/* The time constant with which a job's `served_ms` decays. */
static const double SERVED_DECAY_MS = 20000;
/* Work that every present runner has refused is given up after this many runner timeouts. It waits that long
 * because the only runner that can run it may be restarting. */
static const double TIMEOUTS_BEFORE_ABANDONING = 2;

bool dispatch_is_timing_here(const Service *service) {
    for (guint r = 0; r < service->fleet->runners->len; r++) {
        const FleetRunner *runner = service->fleet->runners->pdata[r];
        if (runner->shares_cores && runner->lease.id)
            return true;
    }
    return false;
}

static bool has_refused(const FleetRunner *runner, const WorkItem *item) {
    for (int r = 0; r < item->refusals.count; r++)
        if (item->refusals.runners[r] == runner->number)
            return true;
    return false;
}

static WorkItem *choose_item(const Service *service, FleetRunner *runner) {
    WorkItem *chosen = NULL;
    for (guint j = 0; j < service->active_jobs->len; j++) {
        const ActiveJob *active = service->active_jobs->pdata[j];
        for (guint i = 0; i < active->work_items->len; i++) {
            WorkItem *item = active->work_items->pdata[i];
            if (item->stage == WORK_READY && (!chosen || active->served_ms < chosen->owner->served_ms) &&
                !has_refused(runner, item) && fleet_runner_suits(runner, active))
                chosen = item;
        }
    }
    return chosen;
}

/* The bundle that the runner would get if its cores were free, or null. `*item` is null for a calibration. */
static const Bundle *choose_work(Service *service, FleetRunner *runner, WorkItem **item) {
    *item = choose_item(service, runner);
    /* A runner that has passed is calibrated again only when there is something for it to measure. */
    if (calibration_is_due(runner) && (*item || runner->calibration.verdict != CALIBRATION_PASSED)) {
        const char *problem = NULL;
        const Bundle *kernel =
            calibration_kernel_request(service->calibration_kernels, runner->machine.architecture, &problem);
        if (problem)
            calibration_finish(service->fleet, runner, problem);
        *item = NULL;
        return kernel;
    }
    return *item && calibration_allows(service->fleet, runner) ? &(*item)->bundle : NULL;
}

static bool has_busy_neighbour(const Fleet *fleet, const FleetRunner *runner) {
    for (guint r = 0; r < fleet->runners->len; r++) {
        const FleetRunner *other = fleet->runners->pdata[r];
        if (other->lease.id && machines_share_cores(&runner->machine, &other->machine))
            return true;
    }
    return false;
}

/* Runners on other cores come first, since they hold up no building; then those that have waited longest. */
static int compare_askers(const void *a, const void *b) {
    const FleetRunner *one = *(FleetRunner *const *)a, *other = *(FleetRunner *const *)b;
    if (one->shares_cores != other->shares_cores)
        return one->shares_cores ? 1 : -1;
    return (one->last_served > other->last_served) - (one->last_served < other->last_served);
}

/* Returns whether some runner is kept from its work only by searching or building. */
static bool grant_leases(Service *service) {
    Fleet *fleet = service->fleet;
    g_autoptr(GPtrArray) askers = g_ptr_array_new();
    for (guint r = 0; r < fleet->runners->len; r++)
        if (((FleetRunner *)fleet->runners->pdata[r])->request.callback)
            g_ptr_array_add(askers, fleet->runners->pdata[r]);
    g_ptr_array_sort(askers, compare_askers);

    bool is_held_up = false;
    for (guint a = 0; a < askers->len; a++) {
        FleetRunner *runner = askers->pdata[a];
        WorkItem *item = NULL;
        const Bundle *bundle = choose_work(service, runner, &item);
        if (!bundle || has_busy_neighbour(fleet, runner))
            continue;
        if (runner->shares_cores && worker_threads_are_busy(service->worker_threads)) {
            is_held_up = true;
            continue;
        }

        if (item)
            calibration_fix(fleet, runner);
        lease_grant(fleet, runner, item, bundle);
    }
    return is_held_up;
}

void dispatch_advance(Service *service) {
    if (service->is_builders_turn && !dispatch_is_timing_here(service)) {
        service->is_builders_turn = false;
        worker_threads_fill(service->worker_threads);
    }
    if (!grant_leases(service) && !dispatch_is_timing_here(service))
        worker_threads_fill(service->worker_threads);
}

static bool has_taker(const Fleet *fleet, const WorkItem *item) {
    for (guint r = 0; r < fleet->runners->len; r++)
        if (!has_refused(fleet->runners->pdata[r], item) &&
            fleet_runner_serves(fleet->runners->pdata[r], item->owner))
            return true;
    return false;
}

static void abandon_unwanted(Service *service, ActiveJob *active, double elapsed_ms) {
    for (guint i = 0; i < active->work_items->len; i++) {
        WorkItem *item = active->work_items->pdata[i];
        if (item->stage != WORK_READY || !item->refusals.count || has_taker(service->fleet, item))
            continue;
        item->refusals.unwanted_ms += elapsed_ms;
        if (item->refusals.unwanted_ms > TIMEOUTS_BEFORE_ABANDONING * service->options->runner_timeout_ms) {
            work_item_abandon(item, item->refusals.last_reason);
            return;
        }
    }
}

void dispatch_tick(Service *service, double elapsed_ms) {
    for (guint j = service->active_jobs->len; j-- > 0;) {
        ActiveJob *active = service->active_jobs->pdata[j];
        active->served_ms *= exp(-elapsed_ms / SERVED_DECAY_MS);
        abandon_unwanted(service, active, elapsed_ms);
    }
}
