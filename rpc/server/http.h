/* HTTP connections on a libuv loop, with their limits. It knows no route. Only the loop's thread calls it. */
#pragma once

#include "rpc/server/exchange.h"
#include "rpc/server/listener.h"

#include <uv.h>

typedef struct Http Http;

typedef struct {
    TlsIdentity identity; /* nulls for plain HTTP */
    double idle_timeout_ms;
    /* Is called once a request's line and headers are in, and calls either exchange_admit or
     * exchange_refuse. */
    void (*admit)(void *context, Exchange *exchange);
    /* Is called once an admitted request's body is in. It replies exactly once, now or later. */
    void (*serve)(void *context, Exchange *exchange);
    void (*log)(void *context, const char *line);
    void *context;
} HttpOptions;

enum { HTTP_STATUS_END = 600 };

typedef struct {
    int64_t replies[HTTP_STATUS_END]; /* by status */
    int connections;                  /* that are open */
    double busy_ms;                   /* of the loop, handlers included */
} HttpTotals;

/* Takes over `listener` if it succeeds. */
MUST_USE tn_status http_new(const HttpOptions *options, int listener, Http **http, Error *err);
void http_start(Http *http, uv_loop_t *loop);

/* Refuses the requests that still wait, and closes everything. Their handlers' replies are dropped. */
void http_stop(Http *http);
void http_free(Http *http);

const HttpTotals *http_totals(const Http *http);
