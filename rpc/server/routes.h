/* The API's routes, and what their handlers share. */
#pragma once

#include "rpc/server/access.h"
#include "rpc/server/http.h"
#include "rpc/server/work_queue.h"
#include "scheduler/service/fleet.h"

typedef struct {
    AccessPolicy access;
    Service *service;
    Http *http;
    const char *db_path;
    WorkQueue *submission_queue, *copy_queue; /* the second also makes reports */
    int submissions, copies, reports;         /* under way */
    int64_t bundles, bundle_bytes;
} Api;

/* For HttpOptions. */
void routes_admit(const Api *api, Exchange *exchange);
void routes_serve(Api *api, Exchange *exchange);

/* A request that has matched a route. `api` and `exchange` are good until the reply, and the rest only until
 * the handler returns. */
typedef struct {
    Api *api;
    Exchange *exchange;
    int64_t number;      /* the path's job or lease */
    FleetRunner *runner; /* the path's runner */
    const cJSON *body;   /* of a POST, unless its route parses the body itself */
} RouteRequest;

/* Replies exactly once, now or later. */
typedef void RouteHandler(const RouteRequest *request);

RouteHandler route_submit, route_jobs, route_job, route_cancel;       /* job_routes.c */
RouteHandler route_database;                                          /* database_route.c */
RouteHandler route_runners, route_join, route_heartbeat, route_leave; /* runner_routes.c */
RouteHandler route_ask, route_bundle, route_result, route_end_lease;  /* runner_routes.c */
RouteHandler route_page, route_report;                                /* report_routes.c */
RouteHandler route_metrics;                                           /* metrics.c */
