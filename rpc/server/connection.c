/* Limits the number of connections, and the time that each may take. libmicrohttpd's own timeout starts again
 * with every byte, so a client that trickles bytes could stay for ever. Here a request's line and headers
 * must all come within one idle timeout, and each byte of a body or a reply extends the deadline only by its
 * time at MIN_BYTES_PER_SECOND. */
#include "rpc/server/bounds.h"
#include "rpc/server/transport.h"

#include <gnutls/gnutls.h>
#include <netdb.h>

enum { SURPLUS_TIMEOUT_MS = 2000 };

static void name_peer(const struct sockaddr *peer, char name[INET6_ADDRSTRLEN]) {
    socklen_t bytes = peer->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    if (getnameinfo(peer, bytes, name, INET6_ADDRSTRLEN, NULL, 0, NI_NUMERICHOST) != 0)
        g_strlcpy(name, "an unknown address", INET6_ADDRSTRLEN);
}

enum MHD_Result connection_may_open(void *context, const struct sockaddr *peer,
                                    socklen_t peer_bytes G_GNUC_UNUSED) {
    Http *http = context;
    if (http->totals.connections < http->max_connections + SURPLUS_CONNECTIONS)
        return MHD_YES;
    char name[INET6_ADDRSTRLEN];
    name_peer(peer, name);
    http_complain(http, "closed a connection from %s: there are too many connections", name);
    return MHD_NO;
}

static Connection *open_connection(Http *http, struct MHD_Connection *handle) {
    Connection *connection = g_new(Connection, 1);
    *connection = (Connection){.link.data = connection, .http = http, .handle = handle};
    connection->is_surplus = ++http->totals.connections > http->max_connections;
    name_peer(MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
              connection->peer);
    connection_renew(connection);
    g_queue_push_tail_link(&http->connections, &connection->link);
    return connection;
}

static void close_connection(Connection *connection) {
    Http *http = connection->http;
    if (http->options.identity.certificate && !connection->has_asked && !connection->is_cut &&
        !http->is_stopping)
        http_complain(http,
                      "a connection from %s ended before any request: the client may not trust the "
                      "certificate, or may have used http:// for https://",
                      connection->peer);

    request_end(connection);
    g_queue_unlink(&http->connections, &connection->link);
    http->totals.connections--;
    g_free(connection);
}

void connection_notify(void *context, struct MHD_Connection *handle, void **socket_context,
                       enum MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *socket_context = open_connection(context, handle);
    else
        close_connection(*socket_context);
}

Connection *connection_of(struct MHD_Connection *handle) {
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static double latest_deadline_ms(const Connection *connection) {
    double idle_ms = connection->http->options.idle_timeout_ms;
    return machine_now_ms() + (connection->is_surplus ? MIN(idle_ms, SURPLUS_TIMEOUT_MS) : idle_ms);
}

void connection_renew(Connection *connection) {
    connection->deadline_ms = latest_deadline_ms(connection);
    connection->http->quiet_runs = 0;
}

void connection_credit(Connection *connection, size_t bytes) {
    double earned_ms = connection->deadline_ms + 1e3 * (double)bytes / MIN_BYTES_PER_SECOND;
    double latest_ms = latest_deadline_ms(connection);
    connection->deadline_ms = MIN(earned_ms, latest_ms);
    connection->http->quiet_runs = 0;
}

static int socket_of(const Connection *connection) {
    return MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* libmicrohttpd takes no reply in the middle of a request, so this one is written straight to the socket, if
 * that has room. */
static void send_reply_directly(Connection *connection) {
    const Exchange *exchange = connection->exchange;
    size_t bytes = 0;
    const char *content = g_bytes_get_data(exchange->content, &bytes);
    g_autoptr(GString) reply = g_string_new(NULL);
    g_string_printf(reply, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: %s\r\n", exchange->status,
                    MHD_get_reason_phrase_for(exchange->status), exchange->media_type);
    g_string_append_printf(reply, "Content-Length: %zu\r\n\r\n%.*s", bytes, (int)bytes, content);

    connection->http->totals.replies[exchange->status]++;
    if (connection->http->options.identity.certificate)
        gnutls_record_send(
            MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session,
            reply->str, reply->len);
    else
        send(socket_of(connection), reply->str, reply->len, MSG_NOSIGNAL);
}

void connection_check(Connection *connection, double now_ms) {
    Exchange *exchange = connection->exchange;
    bool is_our_turn =
        exchange && (exchange->stage == EXCHANGE_SUSPENDED || exchange->stage == EXCHANGE_RESUMED);
    if (now_ms < connection->deadline_ms || is_our_turn || connection->is_cut)
        return;

    Http *http = connection->http;
    if (exchange && exchange->stage == EXCHANGE_SENDING) {
        http_complain(http, "closed a connection from %s: it was too slow to take the reply to %s",
                      connection->peer, exchange->label);
    } else if (exchange) {
        if (!exchange->status)
            exchange_refuse_with(exchange, MHD_HTTP_REQUEST_TIMEOUT,
                                 "check the link, or start the daemon with a longer --idle-timeout",
                                 "the request stalled or came too slowly; the idle time is %g s",
                                 http->options.idle_timeout_ms / 1e3);
        send_reply_directly(connection);
    } else if (!connection->has_asked) {
        http_complain(http, "closed a connection from %s: it sent no request in time", connection->peer);
    }

    connection->is_cut = true;
    shutdown(socket_of(connection), SHUT_RDWR); /* libmicrohttpd sees that, and cleans up */
}
