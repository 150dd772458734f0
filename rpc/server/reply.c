/* A reply is kept in its exchange until libmicrohttpd is ready to take it. */
#include "rpc/server/transport.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A longer reply is handed over in blocks of this size, so that its progress is seen. */
enum { BLOCK_BYTES = 32 << 10 };

/* Takes over `content` and `file`. */
static void reply(Exchange *exchange, unsigned status, const char *media_type, GBytes *content, int file) {
    exchange->awaits_handler = false;
    if (exchange->status) { /* the server has stopped, and has replied in the handler's place */
        g_bytes_unref(content);
        if (file >= 0)
            close(file);
    } else {
        exchange->status = status;
        exchange->media_type = media_type;
        exchange->content = content;
        exchange->file = file;
    }

    if (!exchange->connection) {
        exchange_free(exchange);
    } else if (exchange->stage == EXCHANGE_SUSPENDED) {
        exchange->stage = EXCHANGE_RESUMED;
        MHD_resume_connection(exchange->connection->handle);
        http_wake(exchange->connection->http);
    }
}

/* Names may hold any bytes, and a message may have been cut inside a character. */
static GBytes *print_json(const cJSON *object) {
    g_autofree char *text = cJSON_PrintUnformatted(object);
    GString *line = g_string_new(NULL);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_string_append_c(g_string_append(line, valid), '\n');
    return g_string_free_to_bytes(line);
}

void exchange_reply_json(Exchange *exchange, cJSON *object) {
    reply(exchange, MHD_HTTP_OK, MEDIA_JSON, print_json(object), -1);
    cJSON_Delete(object);
}

void exchange_reply_bytes(Exchange *exchange, const char *media_type, GBytes *bytes) {
    reply(exchange, MHD_HTTP_OK, media_type, bytes, -1);
}

void exchange_reply_file(Exchange *exchange, int descriptor) {
    reply(exchange, MHD_HTTP_OK, MEDIA_BINARY, NULL, descriptor);
}

void exchange_reply_nothing(Exchange *exchange) {
    reply(exchange, MHD_HTTP_NO_CONTENT, NULL, g_bytes_new_static("", 0), -1);
}

void exchange_add_header(Exchange *exchange, const char *name, const char *value) {
    g_assert(!exchange->header_name);
    exchange->header_name = name;
    exchange->header_value = g_strdup(value);
}

static void reply_refusal(Exchange *exchange, unsigned status, const char *cause, const char *hint) {
    g_autoptr(cJSON) object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "error", cause);
    cJSON_AddStringToObject(object, "hint", hint);
    reply(exchange, status, MEDIA_JSON, print_json(object), -1);
}

void exchange_refuse(Exchange *exchange, unsigned status, const Error *cause) {
    Connection *connection = exchange->connection;
    if (connection)
        http_complain(connection->http, "refused %s from %s with %u: %s", exchange->label, connection->peer,
                      status, cause->message);
    reply_refusal(exchange, status, cause->message, *cause->hint ? cause->hint : "see docs/api.md");
}

void exchange_postpone(Exchange *exchange, const char *reason) {
    exchange_add_header(exchange, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    reply_refusal(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, reason, "the same again in a moment");
}

void exchange_refuse_with(Exchange *exchange, unsigned status, const char *hint, const char *format, ...) {
    Error cause;
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    g_strlcpy(cause.hint, hint, sizeof cause.hint);
    exchange_refuse(exchange, status, &cause);
}

void exchange_refuse_stopping(Exchange *exchange) {
    exchange_refuse_with(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the same again once it is back",
                         "the daemon is stopping");
}

static ssize_t read_block(void *context, uint64_t offset, char *block, size_t room) {
    Exchange *exchange = context;
    ssize_t bytes = 0;
    if (exchange->content) {
        size_t total = 0;
        const char *content = g_bytes_get_data(exchange->content, &total);
        bytes = (ssize_t)MIN(room, total - offset);
        memcpy(block, content + offset, (size_t)bytes);
    } else {
        bytes = pread(exchange->file, block, room, (off_t)offset);
    }
    if (bytes <= 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    connection_credit(exchange->connection, (size_t)bytes);
    return bytes;
}

static struct MHD_Response *make_response(Exchange *exchange) {
    size_t bytes = 0;
    if (exchange->content) {
        const void *content = g_bytes_get_data(exchange->content, &bytes);
        if (bytes <= BLOCK_BYTES)
            return MHD_create_response_from_buffer(bytes, (void *)content, MHD_RESPMEM_MUST_COPY);
    } else {
        struct stat file;
        if (fstat(exchange->file, &file) != 0)
            return NULL;
        bytes = (size_t)file.st_size;
    }
    return MHD_create_response_from_callback(bytes, BLOCK_BYTES, read_block, exchange, NULL);
}

enum MHD_Result reply_queue(Exchange *exchange) {
    Connection *connection = exchange->connection;
    struct MHD_Response *response = make_response(exchange);
    if (!response)
        return MHD_NO;

    if (exchange->media_type)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, exchange->media_type);
    if (exchange->header_name)
        MHD_add_response_header(response, exchange->header_name, exchange->header_value);
    /* A request that was not admitted closes its connection, so that strangers cannot hold connections
     * open. */
    if (!exchange->max_body_bytes)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");

    enum MHD_Result result = MHD_queue_response(connection->handle, exchange->status, response);
    MHD_destroy_response(response);
    exchange->stage = EXCHANGE_SENDING;
    connection->http->totals.replies[exchange->status]++;
    connection_renew(connection);
    return result;
}
