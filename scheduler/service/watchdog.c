/* Notices runners that have died or hang. Their silence is counted in the service's ticks and not by the
 * clock, so that no runner is blamed when the service itself stalls. */
#include "scheduler/service/state.h"

enum { HEARTBEATS_PER_TIMEOUT = 5 };
/* A lease is taken back if its bundle is not fetched in this time. The runner may have died while it waited
 * for the lease, and nothing else would show that before its timeout. */
static const double FETCH_MS = 5000;
/* A runner that sends heartbeats and no results is dropped after this time, which grows with the bundle's
 * work. A runner's own time limits on a candidate are far shorter. */
static const double STALL_MS = 600000, STALL_MS_PER_FLOP = 1e-3;

FleetRunner *fleet_hear(Fleet *fleet, const char *id) {
    FleetRunner *runner = g_hash_table_lookup(fleet->by_id, id);
    if (runner)
        runner->silent_ms = 0;
    return runner;
}

double fleet_heartbeat_ms(const Fleet *fleet) {
    return fleet->service->options->runner_timeout_ms / HEARTBEATS_PER_TIMEOUT;
}

/* If the runner had fetched its bundle, a candidate in it may be what killed the runner. */
static void drop_runner(Fleet *fleet, FleetRunner *runner, const char *reason) {
    bool may_be_killed_by_candidate = runner->lease.is_fetched;
    WorkItem *item = lease_take_back(fleet, runner);
    service_log(fleet->service, "runner %s is lost: %s%s", runner->name, reason,
                item ? "; its trials go to another" : "");
    fleet->service->totals.leases_lost += item != NULL;

    if (item && may_be_killed_by_candidate)
        work_item_blame(item, runner->name);
    else if (item)
        work_item_release(item);
    fleet_forget(fleet, runner);
}

static void check_runner(Fleet *fleet, FleetRunner *runner, double elapsed_ms) {
    double timeout_ms = fleet->service->options->runner_timeout_ms;
    Lease *lease = &runner->lease;
    runner->silent_ms += elapsed_ms;
    lease->stalled_ms += lease->id ? elapsed_ms : 0;

    if (runner->silent_ms > timeout_ms)
        drop_runner(fleet, runner, "it has fallen silent");
    else if (lease->stalled_ms > STALL_MS + (lease->item ? STALL_MS_PER_FLOP * lease->item->bundle.flops : 0))
        drop_runner(fleet, runner, "it sends no results");
    else if (!lease->is_fetched && lease->stalled_ms > FETCH_MS)
        lease_release(fleet, runner);
    else if (runner->request.callback &&
             machine_now_ms() - runner->request.asked_ms >= fleet_heartbeat_ms(fleet))
        lease_answer_request(runner, NULL);
}

void fleet_tick(Fleet *fleet, double elapsed_ms) {
    for (guint r = fleet->runners->len; r-- > 0;)
        if (!((FleetRunner *)fleet->runners->pdata[r])->is_local)
            check_runner(fleet, fleet->runners->pdata[r], elapsed_ms);
}
