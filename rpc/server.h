/* The HTTP API of a service, on its loop. docs/api.md describes it. */
#pragma once

#include "scheduler/service/service.h"

typedef struct ApiServer ApiServer;

typedef struct {
    const char *listen;            /* HOST:PORT; port 0 takes a free one */
    const char *token;             /* or null */
    const char *certificate, *key; /* paths of PEM files, or null */
    double idle_timeout_seconds;   /* of a connection */
    const char *db_path;           /* for reports, and copies of the database */
    void (*log)(void *context, const char *line);
    void *context;
} ServerOptions;

/* Checks the options and takes the port, so that a bad start leaves no database behind. Borrows `options`. */
MUST_USE tn_status server_new(const ServerOptions *options, ApiServer **server, Error *err);

/* Such as "http://127.0.0.1:9190", with the port that it got. */
const char *server_url(const ApiServer *server);

void server_start(ApiServer *server, uv_loop_t *loop, Service *service);

/* Call it after service_stop. If the server has started, it closes all connections, and lets the loop end. */
void server_stop(ApiServer *server);

/* After the loop has ended, or if it was never started. */
void server_free(ApiServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ApiServer, server_free)
