/* Leases: a runner asks for one, fetches its bundle, reports each trial and ends it. dispatch.c decides which
 * runner is granted what. */
#include "scheduler/service/calibration.h"
#include "scheduler/service/state.h"

void lease_clear(Lease *lease) {
    g_clear_pointer(&lease->bundle, g_bytes_unref);
    g_clear_pointer(&lease->trials, g_array_unref);
    g_clear_pointer(&lease->answered, g_array_unref);
    *lease = (Lease){0};
}

int64_t fleet_runner_lease(const FleetRunner *runner) {
    return runner->lease.id;
}

void lease_answer_request(FleetRunner *runner, const LeaseGrant *grant) {
    LeaseCallback *callback = runner->request.callback;
    runner->request.callback = NULL;
    if (callback)
        callback(runner->request.context, grant);
}

WorkItem *lease_take_back(Fleet *fleet, FleetRunner *runner) {
    Service *service = fleet->service;
    WorkItem *item = runner->lease.item;
    if (!runner->lease.id)
        return NULL;

    double held_ms = machine_now_ms() - runner->lease.started_ms;
    service->totals.timing_ms += held_ms;
    service->is_builders_turn |= runner->shares_cores;
    if (item) {
        item->owner->spent.timing_ms += held_ms;
        item->owner->served_ms += held_ms;
    }

    lease_clear(&runner->lease);
    service_wake(service);
    return item;
}

void lease_release(Fleet *fleet, FleetRunner *runner) {
    WorkItem *item = lease_take_back(fleet, runner);
    if (item)
        work_item_release(item);
}

void lease_recall_all(Fleet *fleet, const ActiveJob *active) {
    for (guint r = 0; r < fleet->runners->len; r++) {
        FleetRunner *runner = fleet->runners->pdata[r];
        if (runner->lease.item && runner->lease.item->owner == active)
            lease_take_back(fleet, runner);
    }
}

void fleet_ask(Fleet *fleet, FleetRunner *runner, LeaseCallback *callback, void *context) {
    lease_release(fleet, runner);
    lease_answer_request(runner, NULL);
    runner->request = (LeaseRequest){callback, context, machine_now_ms()};
    service_wake(fleet->service);
}

void lease_grant(Fleet *fleet, FleetRunner *runner, WorkItem *item, const Bundle *bundle) {
    Lease *lease = &runner->lease;
    *lease = (Lease){.id = ++fleet->last_lease,
                     .item = item,
                     .bundle = bundle_encode(bundle),
                     .trials = g_array_new(FALSE, FALSE, sizeof(int64_t)),
                     .answered = g_array_new(FALSE, TRUE, sizeof(bool)),
                     .started_ms = machine_now_ms()};
    for (int c = bundle->incumbent_ms > 0; c < bundle->candidate_count; c++)
        g_array_append_val(lease->trials, bundle->candidates[c].id);
    g_array_set_size(lease->answered, lease->trials->len);

    if (item) {
        item->stage = WORK_LEASED;
        item->started_ms = lease->started_ms;
    }
    runner->last_served = lease->id;
    runner->calibration.reading_ms = 0;
    fleet->service->totals.leases++;

    lease_answer_request(runner, &(LeaseGrant){lease->id, !item, &g_array_index(lease->trials, int64_t, 0),
                                               (int)lease->trials->len});
}

static bool holds(const FleetRunner *runner, int64_t lease) {
    return lease && runner->lease.id == lease;
}

GBytes *fleet_runner_bundle(FleetRunner *runner, int64_t lease) {
    if (!holds(runner, lease))
        return NULL;
    runner->lease.is_fetched = true;
    return g_bytes_ref(runner->lease.bundle);
}

static bool *answer_flag(const Lease *lease, int64_t trial) {
    for (guint t = 0; t < lease->trials->len; t++)
        if (g_array_index(lease->trials, int64_t, t) == trial)
            return &g_array_index(lease->answered, bool, t);
    return NULL;
}

ResultReceipt fleet_report(Fleet *fleet, FleetRunner *runner, int64_t lease, int64_t trial,
                           const Measurement *result, Error *err) {
    Service *service = fleet->service;
    bool *is_answered = holds(runner, lease) ? answer_flag(&runner->lease, trial) : NULL;
    if (!is_answered || *is_answered) {
        service->totals.results_ignored++;
        return is_answered ? RESULT_STORED : RESULT_UNWANTED;
    }

    *is_answered = runner->lease.is_fetched = true;
    runner->lease.stalled_ms = 0;

    WorkItem *item = runner->lease.item;

    /* Only in a batch is a failure the candidate's own. In a calibration or a selection it ends the lease. */
    if (result->outcome != OUTCOME_OK && !(item && item->batch)) {
        fleet_end_lease(fleet, runner, lease, result->error);
        return RESULT_STORED;
    }
    if (!item) {
        calibration_read(runner, result);
        return RESULT_STORED;
    }

    ActiveJob *active = item->owner;
    if (work_item_accept(item, trial, runner->name, result, err) != TN_OK) {
        if (active->has_ended)
            return RESULT_LOST;
        *is_answered = false;
        return RESULT_POSTPONED;
    }

    runner->trials += item->batch != NULL;
    if (runner->shares_cores || !dispatch_is_timing_here(service))
        active_job_notify(active);
    if (!active_job_has_work_left(active))
        active_job_end(active, JOB_DONE);
    return RESULT_STORED;
}

static void note_refusal(WorkItem *item, const FleetRunner *runner, const char *failure) {
    service_log(item->owner->service, "runner %s cannot run a batch of job %" G_GINT64_FORMAT ": %s",
                runner->name, item->owner->id, failure);
    item->refusals.last_reason = arena_printf(item->arena, "%s", failure);
    item->refusals.runners[item->refusals.count++] = runner->number;
    item->refusals.unwanted_ms = 0;
}

/* Whether to give the work up at once. In a fleet, a batch otherwise waits a while for another runner to join
 * (see dispatch.c). Whole-model selection is not worth that wait. */
static bool is_refused_by_all(const Fleet *fleet, const WorkItem *item) {
    return item->refusals.count == G_N_ELEMENTS(item->refusals.runners) ||
           !fleet->service->options->has_fleet ||
           (!item->batch && item->refusals.count >= fleet_count_serving(fleet, item->owner));
}

void fleet_end_lease(Fleet *fleet, FleetRunner *runner, int64_t lease, const char *failure) {
    if (!holds(runner, lease))
        return;

    WorkItem *item = lease_take_back(fleet, runner);
    if (!item) {
        calibration_finish(fleet, runner, failure);
        return;
    }

    if (failure)
        note_refusal(item, runner, failure);
    if (failure && is_refused_by_all(fleet, item))
        work_item_abandon(item, failure);
    else
        work_item_release(item);
}
