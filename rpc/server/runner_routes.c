/* The fleet's calls, over HTTP. */
#include "report/members.h"
#include "rpc/protocol.h"
#include "rpc/server/routes.h"

static Fleet *fleet_of(const RouteRequest *request) {
    return service_fleet(request->api->service);
}

static void acknowledge(const RouteRequest *request) {
    exchange_reply_json(request->exchange, cJSON_CreateObject());
}

static void refuse_lease(const RouteRequest *request, const char *cause) {
    exchange_refuse_with(request->exchange, MHD_HTTP_CONFLICT, "ask for another lease", "%s", cause);
}

static cJSON *write_runner(const RunnerReport *runner) {
    cJSON *object = protocol_write_machine(runner->machine);
    cJSON_ReplaceItemInObjectCaseSensitive(object, "name", cJSON_CreateString(runner->name));
    cJSON_AddNumberToObject(object, "cores", CPU_COUNT(&runner->machine->cpus));
    cJSON_AddStringToObject(object, "state", runner->state);
    cJSON_AddStringToObject(object, "problem", runner->problem);
    add_number_if_known(object, "job", (double)runner->job);
    cJSON_AddNumberToObject(object, "trials", (double)runner->trials);
    add_number_if_known(object, "calibration_ms", runner->calibration_ms);
    add_number_if_known(object, "kind_ms", runner->kind_ms);
    return object;
}

void route_runners(const RouteRequest *request) {
    g_autoptr(Arena) arena = arena_new();
    int count = 0;
    const RunnerReport *runners = fleet_runners(fleet_of(request), arena, &count);
    cJSON *reply = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(reply, "runners");
    for (int r = 0; r < count; r++)
        cJSON_AddItemToArray(list, write_runner(&runners[r]));
    exchange_reply_json(request->exchange, reply);
}

void route_join(const RouteRequest *request) {
    MachineInfo machine;
    FleetRunner *runner = NULL;
    Error err;

    if (protocol_read_machine(request->body, &machine, &err) != TN_OK) {
        exchange_refuse(request->exchange, MHD_HTTP_BAD_REQUEST, &err);
        return;
    }
    if (fleet_join(fleet_of(request), &machine, &runner, &err) != TN_OK) {
        exchange_refuse(request->exchange, MHD_HTTP_SERVICE_UNAVAILABLE, &err);
        return;
    }

    cJSON *reply = cJSON_CreateObject();
    cJSON_AddStringToObject(reply, "id", fleet_runner_id(runner));
    cJSON_AddStringToObject(reply, "name", fleet_runner_name(runner));
    cJSON_AddNumberToObject(reply, "heartbeat_seconds", fleet_heartbeat_ms(fleet_of(request)) / 1e3);
    exchange_reply_json(request->exchange, reply);
}

void route_heartbeat(const RouteRequest *request) {
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddNumberToObject(reply, "lease", (double)fleet_runner_lease(request->runner));
    exchange_reply_json(request->exchange, reply);
}

static void send_grant(void *exchange, const LeaseGrant *grant) {
    if (!grant) {
        exchange_reply_nothing(exchange);
        return;
    }
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddNumberToObject(reply, "lease", (double)grant->id);
    cJSON_AddBoolToObject(reply, "calibration", grant->is_calibration);
    cJSON *trials = cJSON_AddArrayToObject(reply, "trials");
    for (int t = 0; t < grant->trial_count; t++)
        cJSON_AddItemToArray(trials, cJSON_CreateNumber((double)grant->trials[t]));
    exchange_reply_json(exchange, reply);
}

void route_ask(const RouteRequest *request) {
    fleet_ask(fleet_of(request), request->runner, send_grant, request->exchange);
}

void route_bundle(const RouteRequest *request) {
    GBytes *bundle = fleet_runner_bundle(request->runner, request->number);
    if (!bundle) {
        refuse_lease(request, "the runner does not hold this lease");
        return;
    }

    request->api->bundles++;
    request->api->bundle_bytes += (int64_t)g_bytes_get_size(bundle);
    exchange_reply_bytes(request->exchange, MEDIA_BINARY, bundle);
}

void route_result(const RouteRequest *request) {
    int64_t trial = 0;
    Measurement result;
    Error err;
    if (protocol_read_result(request->body, &trial, &result, &err) != TN_OK) {
        exchange_refuse(request->exchange, MHD_HTTP_BAD_REQUEST, &err);
        return;
    }

    switch (fleet_report(fleet_of(request), request->runner, request->number, trial, &result, &err)) {
    case RESULT_STORED: acknowledge(request); break;
    case RESULT_UNWANTED: refuse_lease(request, "the runner holds no such lease with this trial"); break;
    case RESULT_POSTPONED: exchange_postpone(request->exchange, SERVICE_LOCKED_MESSAGE); break;
    case RESULT_LOST: exchange_refuse(request->exchange, MHD_HTTP_INSUFFICIENT_STORAGE, &err); break;
    }
}

void route_end_lease(const RouteRequest *request) {
    const cJSON *failure = cJSON_GetObjectItemCaseSensitive(request->body, "error");
    if (failure && !cJSON_IsString(failure) && !cJSON_IsNull(failure)) {
        exchange_refuse_with(request->exchange, MHD_HTTP_BAD_REQUEST, "leave it out if the bundle was run",
                             "\"error\" must be a string");
        return;
    }
    fleet_end_lease(fleet_of(request), request->runner, request->number, cJSON_GetStringValue(failure));
    acknowledge(request);
}

void route_leave(const RouteRequest *request) {
    fleet_leave(fleet_of(request), request->runner);
    acknowledge(request);
}
