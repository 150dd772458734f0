/* Takes a request from its first line to its handler. Until the handler replies, the connection is
 * suspended. */
#include "rpc/server/bounds.h"
#include "rpc/server/transport.h"

#include <string.h>
#include <unistd.h>

const char *exchange_method(const Exchange *exchange) {
    return exchange->method;
}

const char *exchange_path(const Exchange *exchange) {
    return exchange->path;
}

const char *exchange_header(const Exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection->handle, MHD_HEADER_KIND, name);
}

const char *exchange_parameter(const Exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection->handle, MHD_GET_ARGUMENT_KIND, name);
}

void exchange_set_label(Exchange *exchange, const char *label) {
    exchange->label = label;
}

bool exchange_take_slot(Exchange *exchange, int *count, int max_slots) {
    if (*count >= max_slots)
        return false;
    ++*count;
    exchange->slot_count = count;
    return true;
}

void *request_begin(void *context G_GNUC_UNUSED, const char *uri G_GNUC_UNUSED,
                    struct MHD_Connection *handle) {
    Connection *connection = connection_of(handle);
    request_end(connection);
    connection->has_asked = true;
    connection->exchange = g_new(Exchange, 1);
    *connection->exchange =
        (Exchange){.connection = connection, .label = "a request", .body = g_string_new(NULL), .file = -1};
    connection_renew(connection);
    return connection->exchange;
}

static void refuse_long_body(Exchange *exchange) {
    exchange_refuse_with(exchange, MHD_HTTP_CONTENT_TOO_LARGE, "send less; docs/access.md has the limits",
                         "the body is too large: this route takes %zu bytes at most",
                         exchange->max_body_bytes);
}

/* The most bytes that the body can have. libmicrohttpd has checked that Content-Length is a number. */
static uint64_t announced_bytes(const Exchange *exchange) {
    const char *length = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return exchange->max_body_bytes;
    return length ? g_ascii_strtoull(length, NULL, 10) : 0;
}

void exchange_admit(Exchange *exchange, size_t max_body_bytes) {
    Http *http = exchange->connection->http;
    exchange->max_body_bytes = max_body_bytes;
    uint64_t bytes = announced_bytes(exchange);
    if (bytes > max_body_bytes) {
        refuse_long_body(exchange);
    } else if (bytes > MAX_MESSAGE_BYTES && http->reserved_body_bytes + bytes > MAX_BODIES_IN_FLIGHT_BYTES) {
        exchange_refuse_with(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the same again in a moment",
                             "the daemon is receiving too many large bodies at once");
    } else if (bytes > MAX_MESSAGE_BYTES) {
        exchange->reserved_bytes = bytes;
        http->reserved_body_bytes += bytes;
    }
}

/* A reply before the body closes the connection, and a client that is still sending may then miss it. So a
 * refused body is read and dropped, unless it is too long, or the client has sent Expect and is waiting. */
static enum MHD_Result take_head(Http *http, Exchange *exchange) {
    exchange->stage = EXCHANGE_BODY;
    if (exchange->connection->is_surplus)
        exchange_refuse_with(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the same again in a moment",
                             "there are too many connections: the daemon takes %d", http->max_connections);
    else
        http->options.admit(http->options.context, exchange);
    if (!exchange->status) {
        connection_renew(exchange->connection);
        return MHD_YES;
    }

    bool is_final = exchange->status == MHD_HTTP_CONTENT_TOO_LARGE ||
                    announced_bytes(exchange) > MAX_SUBMISSION_BYTES ||
                    exchange_header(exchange, MHD_HTTP_HEADER_EXPECT);
    return is_final ? reply_queue(exchange) : MHD_YES;
}

/* The bytes of a refused body do not extend the connection's deadline. */
static void take_data(Exchange *exchange, const char *data, size_t bytes) {
    if (!exchange->status && bytes > exchange->max_body_bytes - exchange->body->len)
        refuse_long_body(exchange);
    if (!exchange->status)
        g_string_append_len(exchange->body, data, (gssize)bytes);
    connection_credit(exchange->connection, exchange->status ? 0 : bytes);
}

static enum MHD_Result serve(Http *http, Exchange *exchange) {
    exchange->stage = EXCHANGE_SERVING;
    exchange->awaits_handler = true;
    if (http->is_stopping)
        exchange_refuse_stopping(exchange);
    else
        http->options.serve(http->options.context, exchange);

    if (exchange->status)
        return reply_queue(exchange);
    exchange->stage = EXCHANGE_SUSPENDED;
    MHD_suspend_connection(exchange->connection->handle);
    return MHD_YES;
}

enum MHD_Result request_advance(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version G_GNUC_UNUSED, const char *data,
                                size_t *data_bytes, void **request_context G_GNUC_UNUSED) {
    Connection *connection = connection_of(handle);
    Exchange *exchange = connection->exchange;
    if (!exchange || connection->is_cut)
        return MHD_NO;

    exchange->method = method;
    exchange->path = path;
    if (exchange->stage == EXCHANGE_HEAD)
        return take_head(context, exchange);
    if (*data_bytes) {
        take_data(exchange, data, *data_bytes);
        *data_bytes = 0;
        return MHD_YES;
    }
    return exchange->status ? reply_queue(exchange) : serve(context, exchange);
}

void request_complete(void *context, struct MHD_Connection *handle, void **request_context G_GNUC_UNUSED,
                      enum MHD_RequestTerminationCode code) {
    Connection *connection = connection_of(handle);
    const Exchange *exchange = connection->exchange;
    if (exchange && !exchange->status && !connection->is_cut &&
        code != MHD_REQUEST_TERMINATED_DAEMON_SHUTDOWN)
        http_complain(context, "dropped %s from %s: it is cut short, is not HTTP, or has too long a head",
                      exchange->label, connection->peer);
    request_end(connection);
    connection_renew(connection);
}

void request_end(Connection *connection) {
    Exchange *exchange = g_steal_pointer(&connection->exchange);
    if (!exchange)
        return;
    connection->http->reserved_body_bytes -= exchange->reserved_bytes;
    if (exchange->slot_count)
        --*exchange->slot_count;
    exchange->connection = NULL;
    if (!exchange->awaits_handler)
        exchange_free(exchange);
}

void exchange_free(Exchange *exchange) {
    if (exchange->file >= 0)
        close(exchange->file);
    g_bytes_unref(exchange->content);
    g_string_free(exchange->body, TRUE);
    g_free(exchange->header_value);
    g_free(exchange);
}

/* Refuses text that would cost cJSON too much memory or stack, and escaped NULs, at which it ends a
 * string. */
static tn_status check_json_text(const char *text, Error *err) {
    int depth = 0, values = 1;
    bool is_in_string = false;
    for (const char *c = text; *c; c++) {
        if (*c == '"') {
            is_in_string = !is_in_string;
        } else if (is_in_string && *c == '\\' && c[1]) {
            if (strncmp(++c, "u0000", strlen("u0000")) == 0)
                return error_set(err, "a string holds a NUL character");
        } else if (!is_in_string) {
            bool opens = *c == '[' || *c == '{';
            depth += opens - (*c == ']' || *c == '}');
            values += opens || *c == ',';
        }
        if (depth > MAX_JSON_DEPTH)
            return error_set(err, "it is nested more than %d deep", MAX_JSON_DEPTH);
        if (values > MAX_JSON_VALUES)
            return error_set(err, "it has more than %d values", MAX_JSON_VALUES);
    }
    return TN_OK;
}

static tn_status parse_body(const GString *body, cJSON **object, Error *err) {
    const char *end = NULL;
    if (!g_utf8_validate_len(body->str, body->len, &end))
        return error_set(err, "byte %td is %s", end - body->str + 1, *end ? "not UTF-8 text" : "a NUL");
    TRY(check_json_text(body->str, err));
    return json_parse_object(body->len ? body->str : "{}", object, err);
}

tn_status exchange_read_json(const Exchange *exchange, cJSON **object, Error *err) {
    if (parse_body(exchange->body, object, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "the body is malformed");
    return error_hint(err, "send one JSON object in UTF-8, as docs/api.md describes");
}
