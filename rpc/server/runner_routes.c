/* The fleet's calls, over HTTP. */
#include "rpc/protocol.h"
#include "rpc/server/routes.h"

static Fleet *fleet_of(const Visit *visit) {
    return service_fleet(visit->api->service);
}

static void acknowledge(const Visit *visit) {
    exchange_reply_json(visit->exchange, cJSON_CreateObject());
}

static void refuse_lease(const Visit *visit, const char *cause) {
    exchange_refuse_with(visit->exchange, MHD_HTTP_CONFLICT, "ask for another lease", "%s", cause);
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

void route_runners(const Visit *visit) {
    g_autoptr(Arena) arena = arena_new();
    int count = 0;
    const RunnerReport *runners = fleet_runners(fleet_of(visit), arena, &count);
    cJSON *reply = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(reply, "runners");
    for (int r = 0; r < count; r++)
        cJSON_AddItemToArray(list, write_runner(&runners[r]));
    exchange_reply_json(visit->exchange, reply);
}

void route_join(const Visit *visit) {
    MachineInfo machine;
    Member *member = NULL;
    Error err;
    if (protocol_read_machine(visit->body, &machine, &err) != TN_OK) {
        exchange_refuse(visit->exchange, MHD_HTTP_BAD_REQUEST, &err);
        return;
    }
    if (fleet_join(fleet_of(visit), &machine, &member, &err) != TN_OK) {
        exchange_refuse(visit->exchange, MHD_HTTP_SERVICE_UNAVAILABLE, &err);
        return;
    }
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddStringToObject(reply, "id", member_id(member));
    cJSON_AddStringToObject(reply, "name", member_name(member));
    cJSON_AddNumberToObject(reply, "heartbeat_seconds", fleet_heartbeat_ms(fleet_of(visit)) / 1e3);
    exchange_reply_json(visit->exchange, reply);
}

void route_heartbeat(const Visit *visit) {
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddNumberToObject(reply, "lease", (double)member_lease(visit->member));
    exchange_reply_json(visit->exchange, reply);
}

static void send_offer(void *exchange, const Offer *offer) {
    if (!offer) {
        exchange_reply_nothing(exchange);
        return;
    }
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddNumberToObject(reply, "lease", (double)offer->id);
    cJSON_AddBoolToObject(reply, "calibration", offer->is_calibration);
    cJSON *trials = cJSON_AddArrayToObject(reply, "trials");
    for (int t = 0; t < offer->trial_count; t++)
        cJSON_AddItemToArray(trials, cJSON_CreateNumber((double)offer->trials[t]));
    exchange_reply_json(exchange, reply);
}

void route_ask(const Visit *visit) {
    fleet_ask(fleet_of(visit), visit->member, send_offer, visit->exchange);
}

void route_bundle(const Visit *visit) {
    GBytes *bundle = member_bundle(visit->member, visit->number);
    if (!bundle) {
        refuse_lease(visit, "the runner does not hold this lease");
        return;
    }
    visit->api->bundles++;
    visit->api->bundle_bytes += (int64_t)g_bytes_get_size(bundle);
    exchange_reply_bytes(visit->exchange, MEDIA_BINARY, bundle);
}

void route_result(const Visit *visit) {
    int64_t trial = 0;
    Measurement result;
    Error err;
    if (protocol_read_result(visit->body, &trial, &result, &err) != TN_OK) {
        exchange_refuse(visit->exchange, MHD_HTTP_BAD_REQUEST, &err);
        return;
    }
    switch (fleet_report(fleet_of(visit), visit->member, visit->number, trial, &result, &err)) {
    case RESULT_STORED: acknowledge(visit); break;
    case RESULT_UNWANTED: refuse_lease(visit, "the runner holds no such lease with this trial"); break;
    case RESULT_POSTPONED: exchange_postpone(visit->exchange, SERVICE_LOCKED_MESSAGE); break;
    case RESULT_LOST: exchange_refuse(visit->exchange, MHD_HTTP_INSUFFICIENT_STORAGE, &err); break;
    }
}

void route_end_lease(const Visit *visit) {
    const cJSON *failure = cJSON_GetObjectItemCaseSensitive(visit->body, "error");
    if (failure && !cJSON_IsString(failure) && !cJSON_IsNull(failure)) {
        exchange_refuse_with(visit->exchange, MHD_HTTP_BAD_REQUEST, "leave it out if the bundle was run",
                             "\"error\" must be a string");
        return;
    }
    fleet_end_lease(fleet_of(visit), visit->member, visit->number, cJSON_GetStringValue(failure));
    acknowledge(visit);
}

void route_leave(const Visit *visit) {
    fleet_leave(fleet_of(visit), visit->member);
    acknowledge(visit);
}
