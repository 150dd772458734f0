#include "rpc/server/routes.h"

#include "rpc/protocol.h"
#include "rpc/server/bounds.h"

#include <string.h>

#define VERSION_MARK "/v"

/* Anybody may ask, so the refusal does not name the file. */
static void route_health(const RouteRequest *request) {
    if (service_check_database(request->api->service, &(Error){0}) != TN_OK) {
        exchange_refuse_with(request->exchange, MHD_HTTP_INTERNAL_SERVER_ERROR, "start the daemon again",
                             "the daemon's database was deleted or replaced");
        return;
    }

    cJSON *reply = cJSON_CreateObject();
    cJSON_AddStringToObject(reply, "status", "ok");
    cJSON_AddStringToObject(reply, "version", TUNED_VERSION);
    cJSON_AddNumberToObject(reply, "protocol", PROTOCOL_VERSION);
    exchange_reply_json(request->exchange, reply);
}

enum {
    ROUTE_PUBLIC = 1,     /* it needs no token */
    ROUTE_LARGE = 2,      /* its body may be a submission's size, and its handler parses it */
    ROUTE_NEEDS_FILE = 4, /* it opens the database by its path, which must still be that file's */
};

typedef struct {
    const char *line; /* the method and the path, where N is any number and ID a runner's */
    RouteHandler *handle;
    int flags;
} Route;

static const Route ROUTES[] = {
    {"GET /health", route_health, ROUTE_PUBLIC},
    {"GET /", route_page, ROUTE_PUBLIC},
    {"GET /metrics", route_metrics, 0},
    {"POST " PROTOCOL_PREFIX "/jobs", route_submit, ROUTE_LARGE},
    {"GET " PROTOCOL_PREFIX "/jobs", route_jobs, 0},
    {"GET " PROTOCOL_PREFIX "/jobs/N", route_job, 0},
    {"GET " PROTOCOL_PREFIX "/jobs/N/report", route_report, ROUTE_NEEDS_FILE},
    {"POST " PROTOCOL_PREFIX "/jobs/N/cancel", route_cancel, 0},
    {"GET " PROTOCOL_PREFIX "/database", route_database, ROUTE_NEEDS_FILE},
    {"GET " PROTOCOL_PREFIX "/runners", route_runners, 0},
    {"POST " PROTOCOL_PREFIX "/runners", route_join, 0},
    {"POST " PROTOCOL_PREFIX "/runners/ID/heartbeat", route_heartbeat, 0},
    {"POST " PROTOCOL_PREFIX "/runners/ID/leases", route_ask, 0},
    {"GET " PROTOCOL_PREFIX "/runners/ID/leases/N/bundle", route_bundle, 0},
    {"POST " PROTOCOL_PREFIX "/runners/ID/leases/N/results", route_result, 0},
    {"POST " PROTOCOL_PREFIX "/runners/ID/leases/N/end", route_end_lease, 0},
    {"DELETE " PROTOCOL_PREFIX "/runners/ID", route_leave, 0},
};

typedef struct {
    int64_t number;
    char runner[FLEET_RUNNER_ID_DIGITS +
                2]; /* empty for none; the spare byte keeps too long an id from matching */
} PathParameters;

static bool match_path(const Route *route, const char *path, PathParameters *parameters) {
    *parameters = (PathParameters){0};
    for (const char *pattern = strchr(route->line, '/'); *pattern;) {
        size_t length = strcspn(path, "/");
        if (*pattern == 'N') {
            g_autofree char *digits = g_strndup(path, length);
            guint64 number = 0;
            if (!g_ascii_string_to_unsigned(digits, 10, 0, INT64_MAX, &number, NULL))
                return false;
            parameters->number = (int64_t)number;
            pattern += strlen("N");
            path += length;
        } else if (g_str_has_prefix(pattern, "ID") && length > 0) {
            g_strlcpy(parameters->runner, path, MIN(length + 1, sizeof parameters->runner));
            pattern += strlen("ID");
            path += length;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*path;
}

static bool takes_method(const Route *route, const char *method) {
    const char *meant = g_str_equal(method, MHD_HTTP_METHOD_HEAD) ? MHD_HTTP_METHOD_GET : method;
    return g_str_has_prefix(route->line, meant) && route->line[strlen(meant)] == ' ';
}

static const Route *find_route(const Exchange *exchange, PathParameters *parameters) {
    for (const Route *route = ROUTES; route < ROUTES + G_N_ELEMENTS(ROUTES); route++)
        if (takes_method(route, exchange_method(exchange)) &&
            match_path(route, exchange_path(exchange), parameters))
            return route;
    return NULL;
}

/* The protocol version in a path such as /v2/jobs, or -1. */
static int version_of(const char *path) {
    if (!g_str_has_prefix(path, VERSION_MARK))
        return -1;
    const char *start = path + strlen(VERSION_MARK);
    g_autofree char *digits = g_strndup(start, strcspn(start, "/"));
    guint64 version = 0;
    return g_ascii_string_to_unsigned(digits, 10, 0, G_MAXINT, &version, NULL) ? (int)version : -1;
}

static void refuse_unknown(Exchange *exchange) {
    g_autoptr(GString) methods = g_string_new(NULL);
    PathParameters parameters;
    for (const Route *route = ROUTES; route < ROUTES + G_N_ELEMENTS(ROUTES); route++)
        if (match_path(route, exchange_path(exchange), &parameters))
            g_string_append_printf(methods, "%s%.*s", methods->len ? ", " : "",
                                   (int)strcspn(route->line, " "), route->line);

    int version = version_of(exchange_path(exchange));
    if (methods->len) {
        exchange_add_header(exchange, MHD_HTTP_HEADER_ALLOW, methods->str);
        exchange_refuse_with(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "see the routes in docs/api.md",
                             "the method is wrong: this route takes %s", methods->str);
    } else if (version >= 0 && version != PROTOCOL_VERSION) {
        exchange_refuse_with(exchange, MHD_HTTP_BAD_REQUEST,
                             "use one release of tuned for the daemon, its runners and its clients",
                             "the client speaks protocol version %d, and this daemon (tuned " TUNED_VERSION
                             ") speaks version %d",
                             version, PROTOCOL_VERSION);
    } else {
        exchange_refuse_with(exchange, MHD_HTTP_NOT_FOUND,
                             "check the daemon's address, and the routes in docs/api.md",
                             "there is no such route");
    }
}

void routes_admit(const Api *api, Exchange *exchange) {
    PathParameters parameters;
    const Route *route = find_route(exchange, &parameters);
    if (route)
        exchange_set_label(exchange, route->line);

    if (!access_check_site(&api->access, exchange))
        return;
    if (!(route && route->flags & ROUTE_PUBLIC) && !access_check_token(&api->access, exchange))
        return;

    if (!route)
        refuse_unknown(exchange);
    else if (!takes_method(route, MHD_HTTP_METHOD_POST) || access_check_media_type(exchange))
        exchange_admit(exchange, route->flags & ROUTE_LARGE ? MAX_SUBMISSION_BYTES : MAX_MESSAGE_BYTES);
}

void routes_serve(Api *api, Exchange *exchange) {
    PathParameters parameters;
    const Route *route = find_route(exchange, &parameters);
    g_assert(route);

    g_autoptr(cJSON) body = NULL;
    Error err;
    if (takes_method(route, MHD_HTTP_METHOD_POST) && !(route->flags & ROUTE_LARGE) &&
        exchange_read_json(exchange, &body, &err) != TN_OK) {
        exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, &err);
        return;
    }
    if (route->flags & ROUTE_NEEDS_FILE && service_check_database(api->service, &err) != TN_OK) {
        exchange_refuse(exchange, MHD_HTTP_INTERNAL_SERVER_ERROR, &err);
        return;
    }

    FleetRunner *runner =
        *parameters.runner ? fleet_hear(service_fleet(api->service), parameters.runner) : NULL;
    if (*parameters.runner && !runner)
        exchange_refuse_with(exchange, MHD_HTTP_GONE, "join again",
                             "the daemon does not know this runner: it was silent for too long, or the "
                             "daemon has restarted");
    else
        route->handle(&(RouteRequest){api, exchange, parameters.number, runner, body});
}
