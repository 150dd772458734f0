/* Puts the parts in rpc/server/ together: a listener, HTTP on it, and the routes behind that. */
#include "rpc/server.h"

#include "rpc/protocol.h"
#include "rpc/server/routes.h"

#include <string.h>
#include <unistd.h>

/* A shorter token gets a warning, since only the network limits how fast a client can guess. */
enum { ADVISED_TOKEN_CHARACTERS = 16 };

struct ApiServer {
    const ServerOptions *options;
    Arena *arena;
    ListenAddress address;
    const char *url;
    Api api;
    bool is_running;
};

static void admit(void *server, Exchange *exchange) {
    routes_admit(&((ApiServer *)server)->api, exchange);
}

static void serve(void *server, Exchange *exchange) {
    routes_serve(&((ApiServer *)server)->api, exchange);
}

static void log_line(void *server, const char *line) {
    const ServerOptions *options = ((ApiServer *)server)->options;
    if (options->log)
        options->log(options->context, line);
}

static tn_status check_exposure(const ApiServer *server, Error *err) {
    if (server->address.is_loopback || server->api.access.token)
        return TN_OK;
    error_format(err, "other machines can reach %s, so the daemon needs a token", server->address.text);
    error_format_hint(err,
                      "make one with `openssl rand -hex 32`, and give it in TUNED_TOKEN or --token-file");
    return TN_USAGE;
}

static tn_status open_port(ApiServer *server, Error *err) {
    const ServerOptions *options = server->options;
    HttpOptions http = {.idle_timeout_ms = options->idle_timeout_seconds * 1e3,
                        .admit = admit,
                        .serve = serve,
                        .log = log_line,
                        .context = server};
    if (options->certificate || options->key)
        TRY(listener_read_identity(server->arena, options->certificate, options->key, &http.identity, err));

    int listener = -1, port = 0;
    TRY(listener_open(&server->address, &listener, &port, err));
    if (http_new(&http, listener, &server->api.http, err) != TN_OK) {
        close(listener);
        return TN_FAILED;
    }

    g_autofree char *url = g_uri_join(G_URI_FLAGS_NONE, options->certificate ? "https" : "http", NULL,
                                      server->address.host, port, "", NULL, NULL);
    server->url = arena_printf(server->arena, "%s", url);
    return TN_OK;
}

tn_status server_new(const ServerOptions *options, ApiServer **server, Error *err) {
    g_autoptr(ApiServer) made = g_new0(ApiServer, 1);
    made->options = options;
    made->arena = arena_new();
    TRY(listener_resolve(made->arena, options->listen ? options->listen : PROTOCOL_DEFAULT_ADDRESS,
                         &made->address, err));
    made->api.db_path = options->db_path;
    made->api.access =
        (AccessPolicy){options->token && *options->token ? options->token : NULL, made->address.host};
    TRY(check_exposure(made, err));
    TRY(open_port(made, err));
    *server = g_steal_pointer(&made);
    return TN_OK;
}

const char *server_url(const ApiServer *server) {
    return server->url;
}

static void warn_of_exposure(ApiServer *server) {
    if (server->address.is_loopback)
        return;
    if (!server->options->certificate)
        log_line(server, "warning: without TLS, whoever is on the network's path can read the token and send "
                         "code to runners; see --tls-cert");
    if (strlen(server->api.access.token) < ADVISED_TOKEN_CHARACTERS)
        log_line(server, "warning: so short a token can be guessed; `openssl rand -hex 32` makes a good one");
}

void server_start(ApiServer *server, uv_loop_t *loop, Service *service) {
    warn_of_exposure(server);
    server->api.service = service;
    server->api.submission_queue = work_queue_new(loop);
    server->api.copy_queue = work_queue_new(loop);
    http_start(server->api.http, loop);
    server->is_running = true;
}

void server_stop(ApiServer *server) {
    if (!server->is_running)
        return;
    server->is_running = false;
    http_stop(server->api.http);
    g_clear_pointer(&server->api.submission_queue, work_queue_close);
    g_clear_pointer(&server->api.copy_queue, work_queue_close);
}

void server_free(ApiServer *server) {
    if (!server)
        return;
    http_free(server->api.http);
    arena_free(server->arena);
    g_free(server);
}
