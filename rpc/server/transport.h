/* Private to http.c, connection.c, request.c and reply.c. */
#pragma once

#include "rpc/server/http.h"

#include <netinet/in.h>

struct Http {
    HttpOptions options;
    struct MHD_Daemon *daemon;
    uv_poll_t events;
    uv_idle_t soon;
    uv_timer_t later, sweep;
    bool is_stopping;
    int quiet_runs; /* of libmicrohttpd, since a socket had an event or bytes moved */

    GQueue connections;
    int max_connections;
    size_t reserved_body_bytes;
    HttpTotals totals;

    double complaints_since_ms;
    int64_t complaints;
};

typedef struct {
    GList link; /* in Http.connections */
    Http *http;
    struct MHD_Connection *handle;
    char peer[INET6_ADDRSTRLEN];
    Exchange *exchange; /* from a request's first line to its reply's last byte */
    double deadline_ms;
    bool is_surplus; /* it is over the limit, and is only told so */
    bool has_asked;  /* it has begun a request */
    bool is_cut;     /* it has passed its deadline, and its socket is shut down */
} Connection;

typedef enum {
    EXCHANGE_HEAD,      /* its line and headers are being read */
    EXCHANGE_BODY,      /* its body is being read */
    EXCHANGE_SERVING,   /* its handler is being called */
    EXCHANGE_SUSPENDED, /* the handler will reply later */
    EXCHANGE_RESUMED,   /* it has, and libmicrohttpd has yet to take the reply */
    EXCHANGE_SENDING,
} ExchangeStage;

struct Exchange {
    Connection *connection; /* null once that has ended */
    ExchangeStage stage;
    bool awaits_handler; /* a handler has yet to reply */
    const char *method, *path, *label;

    GString *body;
    size_t max_body_bytes, reserved_bytes;
    int *slot_count; /* the count that exchange_take_slot raised, or null */

    unsigned status; /* 0 until there is a reply */
    const char *media_type, *header_name;
    char *header_value;
    GBytes *content;
    int file; /* in place of `content`, or -1 */
};

/* Has libmicrohttpd run again before the loop sleeps. */
void http_wake(Http *http);

/* Logs a line about a client, unless there have been too many. */
void http_complain(Http *http, const char *format, ...) PRINTF_LIKE(2);

/* libmicrohttpd's callbacks. `context` is the Http. */
enum MHD_Result connection_may_open(void *context, const struct sockaddr *peer, socklen_t peer_bytes);
void connection_notify(void *context, struct MHD_Connection *handle, void **socket_context,
                       enum MHD_ConnectionNotificationCode code);
void *request_begin(void *context, const char *uri, struct MHD_Connection *handle);
enum MHD_Result request_advance(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *data, size_t *data_bytes,
                                void **request_context);
void request_complete(void *context, struct MHD_Connection *handle, void **request_context,
                      enum MHD_RequestTerminationCode code);

Connection *connection_of(struct MHD_Connection *handle);

/* Sets its deadline to one idle timeout from now. */
void connection_renew(Connection *connection);

/* Extends its deadline by the time that these bytes take at MIN_BYTES_PER_SECOND, up to one idle timeout from
 * now. */
void connection_credit(Connection *connection, size_t bytes);

/* Closes it if its time is up. */
void connection_check(Connection *connection, double now_ms);

/* Detaches the connection's exchange, if it has one, and frees it unless a handler has yet to reply. */
void request_end(Connection *connection);
void exchange_free(Exchange *exchange);

/* Hands the reply to libmicrohttpd. */
enum MHD_Result reply_queue(Exchange *exchange);
