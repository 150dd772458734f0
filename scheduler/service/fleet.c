/* Which runners are here, and which jobs each can serve. */
#include "scheduler/service/calibration.h"
#include "scheduler/service/state.h"

#include <math.h>
#include <unistd.h>

static void fleet_runner_free(void *pointer) {
    FleetRunner *runner = pointer;
    lease_clear(&runner->lease);
    g_hash_table_unref(runner->targets);
    g_free(runner->calibration.problem);
    g_free(runner->name);
    g_free(runner);
}

Fleet *fleet_new(Service *service) {
    Fleet *fleet = g_new0(Fleet, 1);
    *fleet = (Fleet){service, .runners = g_ptr_array_new_with_free_func(fleet_runner_free),
                     .by_id = g_hash_table_new(g_str_hash, g_str_equal),
                     .kinds = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, calibration_free_kind)};
    return fleet;
}

void fleet_free(Fleet *fleet) {
    g_hash_table_unref(fleet->by_id);
    g_ptr_array_unref(fleet->runners);
    g_hash_table_unref(fleet->kinds);
    g_free(fleet);
}

static char *distinct_name(const Fleet *fleet, const char *wanted) {
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint r = 0; r < fleet->runners->len; r++)
        g_hash_table_add(taken, ((FleetRunner *)fleet->runners->pdata[r])->name);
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
    g_snprintf(id, FLEET_RUNNER_ID_DIGITS + 1, "%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x",
               bits[0], bits[1]);
    return TN_OK;
}

tn_status fleet_join(Fleet *fleet, const MachineInfo *machine, FleetRunner **result, Error *err) {
    Service *service = fleet->service;
    if (fleet->is_closed)
        return error_set(err, "the daemon is stopping");
    if (fleet->runners->len == FLEET_MAX_RUNNERS)
        return error_set(err, "the daemon has %d runners, and takes no more", FLEET_MAX_RUNNERS);

    FleetRunner draft = {
        .number = ++fleet->last_runner,
        .machine = *machine,
        .shares_cores = machines_share_cores(machine, &service->machine),
        .calibration = {.verdict = service->options->has_fleet ? CALIBRATION_PENDING : CALIBRATION_PASSED,
                        .due_ms = service->options->has_fleet ? 0 : INFINITY}};
    TRY(draw_id(draft.id, err));
    if (service->options->has_fleet)
        TRY(calibration_enrol(fleet, &draft, err));

    draft.name = distinct_name(fleet, machine->name);
    draft.targets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    FleetRunner *runner = *result = g_memdup2(&draft, sizeof draft);
    g_ptr_array_add(fleet->runners, runner);
    g_hash_table_insert(fleet->by_id, runner->id, runner);

    service_log(service, "runner %s joins: device %s, %s, cores: %d%s", runner->name, machine->device,
                machine->architecture, CPU_COUNT(&machine->cpus),
                runner->shares_cores ? "; it takes turns with searching and building" : "");
    service_wake(service);
    return TN_OK;
}

const char *fleet_runner_id(const FleetRunner *runner) {
    return runner->id;
}

const char *fleet_runner_name(const FleetRunner *runner) {
    return runner->name;
}

/* A service without a fleet accepts more threads than this machine has cores. The command has warned of
 * that. */
bool fleet_runner_suits(FleetRunner *runner, const ActiveJob *active) {
    const Setting *setting = &active->spec.setting;
    if ((*setting->device && !g_str_equal(setting->device, runner->machine.device)) ||
        (active->service->options->has_fleet && setting->threads > CPU_COUNT(&runner->machine.cpus)))
        return false;

    void *runs_it = NULL;
    if (!g_hash_table_lookup_extended(runner->targets, setting->target, NULL, &runs_it)) {
        runs_it = target_runs_on(&active->target, runner->machine.architecture, runner->machine.features)
                      ? runner
                      : NULL;
        g_hash_table_insert(runner->targets, g_strdup(setting->target), runs_it);
    }
    return runs_it != NULL;
}

bool fleet_runner_serves(FleetRunner *runner, const ActiveJob *active) {
    return !runner->calibration.problem && fleet_runner_suits(runner, active);
}

int fleet_count_serving(const Fleet *fleet, const ActiveJob *active) {
    int count = 0;
    for (guint r = 0; r < fleet->runners->len; r++)
        count += fleet_runner_serves(fleet->runners->pdata[r], active);
    return count;
}

const FleetRunner *fleet_first_serving(const ActiveJob *active, const Setting *setting) {
    const Fleet *fleet = active->service->fleet;
    for (guint r = 0; r < fleet->runners->len; r++) {
        FleetRunner *runner = fleet->runners->pdata[r];
        if (fleet_runner_serves(runner, active) &&
            (!setting || (g_str_equal(setting->device, runner->machine.device) &&
                          setting->threads <= CPU_COUNT(&runner->machine.cpus))))
            return runner;
    }
    return NULL;
}

void fleet_forget(Fleet *fleet, FleetRunner *runner) {
    DeviceKind *kind = runner->calibration.kind;
    lease_release(fleet, runner);
    lease_answer_request(runner, NULL);
    g_hash_table_remove(fleet->by_id, runner->id);
    g_ptr_array_remove(fleet->runners, runner);
    if (kind && !fleet->is_closed)
        calibration_review(fleet, kind);
    service_wake(fleet->service);
}

void fleet_leave(Fleet *fleet, FleetRunner *runner) {
    service_log(fleet->service, "runner %s leaves", runner->name);
    fleet_forget(fleet, runner);
}

void fleet_dismiss_all(Fleet *fleet) {
    fleet->is_closed = true;
    while (fleet->runners->len)
        fleet_forget(fleet, fleet->runners->pdata[fleet->runners->len - 1]);
}

static const char *state_of(const FleetRunner *runner) {
    static const char *const STATES[] = {[CALIBRATION_PENDING] = "calibrating",
                                         [CALIBRATION_PASSED] = "idle",
                                         [CALIBRATION_OUTLIER] = "outlier",
                                         [CALIBRATION_BROKEN] = "broken"};
    return runner->lease.item ? "measuring" : STATES[runner->calibration.verdict];
}

RunnerReport *fleet_runners(const Fleet *fleet, Arena *arena, int *count) {
    *count = (int)fleet->runners->len;
    RunnerReport *reports = ARENA_NEW(arena, RunnerReport, *count);
    for (int r = 0; r < *count; r++) {
        const FleetRunner *runner = fleet->runners->pdata[r];
        reports[r] = (RunnerReport){
            .name = runner->name,
            .machine = &runner->machine,
            .state = state_of(runner),
            .problem = runner->calibration.problem ? runner->calibration.problem : "",
            .job = runner->lease.item ? runner->lease.item->owner->id : 0,
            .trials = runner->trials,
            .calibration_ms = runner->calibration.latency_ms,
            .kind_ms = runner->calibration.kind ? runner->calibration.kind->reference.latency_ms : 0};
    }
    return reports;
}
