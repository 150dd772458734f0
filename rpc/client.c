/* Transfers go through libcurl's multi interface, because only that can also watch a descriptor of ours. */
#include "rpc/client.h"

#include "base/file.h"
#include "rpc/address.h"
#include "rpc/protocol.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { HTTP_SERVICE_UNAVAILABLE = 503 };
enum { CONNECT_SECONDS = 10, DEFAULT_SILENCE_SECONDS = 30, SLICE_MS = 250 };
enum { MAX_REFUSAL_BYTES = 64 << 10, MAX_JSON_BYTES = 64 << 20, MAX_BINARY_BYTES = 1 << 30 };
#define MAX_FILE_BYTES (UINT64_C(1) << 36)

struct Client {
    Arena *arena;
    Address address;
    bool has_token;
    int cancel_fd;
    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    char detail[CURL_ERROR_SIZE];
    int status;
    bool may_retry;
};

/* One request, and where its reply goes. The body of a refusal always goes to `body`. */
typedef struct {
    Client *client;
    const char *type; /* that a successful reply must have */
    uint64_t max_bytes, bytes;
    int descriptor; /* a file for the reply, or -1 for `body` */
    int write_error;
    GString *body;
} HttpTransfer;

static void transfer_clear(HttpTransfer *transfer) {
    if (transfer->body)
        g_string_free(transfer->body, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HttpTransfer, transfer_clear)

static int reply_status(const Client *client) {
    long status = 0;
    curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static bool is_wanted(const HttpTransfer *transfer) {
    const char *type = NULL;
    curl_easy_getinfo(transfer->client->easy, CURLINFO_CONTENT_TYPE, &type);
    int status = reply_status(transfer->client);
    bool has_type = type && g_ascii_strncasecmp(type, transfer->type, strlen(transfer->type)) == 0;
    return status / 100 == 2 && (has_type || (status == 204 && transfer->max_bytes == MAX_JSON_BYTES));
}

static size_t take_data(char *data, size_t size, size_t count, void *context) {
    HttpTransfer *transfer = context;
    size_t bytes = size * count;
    bool is_refusal = !is_wanted(transfer);
    transfer->bytes += bytes;
    if (transfer->bytes > (is_refusal ? MAX_REFUSAL_BYTES : transfer->max_bytes))
        return 0;

    if (is_refusal || transfer->descriptor < 0) {
        g_string_append_len(transfer->body, data, (gssize)bytes);
        return bytes;
    }
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(transfer->descriptor, data + done, bytes - done);
        if (written < 0 && errno != EINTR) {
            transfer->write_error = errno;
            return 0;
        }
        done += (size_t)MAX(written, 0);
    }
    return bytes;
}

/* The path that is built into libcurl is right only where libcurl came with the system, and not in the wheel.
 */
static void trust_system_authorities(CURL *easy) {
    static const char *const BUNDLES[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
    };
    char *bundle = NULL;
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &bundle);
    const char *chosen = bundle;
    for (size_t b = 0; b < G_N_ELEMENTS(BUNDLES) && chosen && access(chosen, R_OK) != 0; b++)
        chosen = BUNDLES[b];
    /* Without any, a server is refused as unknown, and the message then points to --ca-file. */
    curl_easy_setopt(easy, CURLOPT_CAINFO, chosen && access(chosen, R_OK) == 0 ? chosen : NULL);
}

static void set_options(Client *client, const ClientOptions *options) {
    CURL *easy = client->easy;
    client->headers = curl_slist_append(NULL, "Content-Type: application/json");
    if (options->token)
        curl_slist_append(client->headers,
                          arena_printf(client->arena, "Authorization: Bearer %s", options->token));
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "tuned/" TUNED_VERSION);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* or giving up would wait for a name's lookup */
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, client->detail);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_data);
    if (client->address.is_loopback)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (options->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, options->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    } else {
        trust_system_authorities(easy);
    }
}

tn_status client_new(const ClientOptions *options, Client **result, Error *err) {
    g_autoptr(Client) client = g_new0(Client, 1);
    *client = (Client){.arena = arena_new(), .has_token = options->token, .cancel_fd = options->cancel_fd};
    TRY(address_parse(client->arena, options->url ? options->url : PROTOCOL_DEFAULT_ADDRESS, options->ca_file,
                      &client->address, err));
    g_autoptr(GBytes) authority = NULL;
    if (options->ca_file && file_read(options->ca_file, &authority, err) != TN_OK)
        return error_context(err, "--ca-file");

    if (!(client->easy = curl_easy_init()) || !(client->multi = curl_multi_init()))
        return error_set(err, "cannot start libcurl");
    set_options(client, options);
    *result = g_steal_pointer(&client);
    return TN_OK;
}

void client_free(Client *client) {
    if (!client)
        return;
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    curl_slist_free_all(client->headers);
    arena_free(client->arena);
    g_free(client);
}

static curl_off_t bytes_moved(const Client *client) {
    curl_off_t down = 0, up = 0;
    curl_easy_getinfo(client->easy, CURLINFO_SIZE_DOWNLOAD_T, &down);
    curl_easy_getinfo(client->easy, CURLINFO_SIZE_UPLOAD_T, &up);
    return down + up;
}

/* A cancelled transfer counts as aborted. */
static CURLcode drive(Client *client, double silence_seconds) {
    curl_off_t moved = 0;
    double moved_ms = machine_now_ms();
    for (int wait_ms = 0;; wait_ms = SLICE_MS) {
        struct curl_waitfd cancel = {client->cancel_fd, CURL_WAIT_POLLIN, 0};
        int count = 0;
        CURLMcode code = curl_multi_poll(client->multi, &cancel, client->cancel_fd >= 0, wait_ms, NULL);
        if (cancel.revents)
            return CURLE_ABORTED_BY_CALLBACK;
        if (code != CURLM_OK || curl_multi_perform(client->multi, &count) != CURLM_OK)
            return CURLE_OUT_OF_MEMORY;
        const CURLMsg *done = curl_multi_info_read(client->multi, &count);
        if (done)
            return done->data.result;
        if (bytes_moved(client) != moved) {
            moved = bytes_moved(client);
            moved_ms = machine_now_ms();
        } else if (machine_now_ms() - moved_ms > 1e3 * silence_seconds) {
            g_snprintf(client->detail, sizeof client->detail, "no answer within %.3g s", silence_seconds);
            return CURLE_OPERATION_TIMEDOUT;
        }
    }
}

static CURLcode perform(HttpTransfer *transfer, const Request *request) {
    Client *client = transfer->client;
    g_autofree char *url = g_strconcat(client->address.url, request->path, NULL);
    char *body = request->body ? cJSON_PrintUnformatted(request->body) : NULL;
    curl_easy_setopt(client->easy, CURLOPT_URL, url);
    curl_easy_setopt(client->easy, CURLOPT_POSTFIELDS, body ? body : "{}");
    if (!body && !g_str_equal(request->method, "POST"))
        curl_easy_setopt(client->easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(client->easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(client->easy, CURLOPT_WRITEDATA, transfer);
    transfer->body = g_string_new(NULL);
    client->detail[0] = '\0';

    curl_multi_add_handle(client->multi, client->easy);
    CURLcode code =
        drive(client, request->silence_seconds > 0 ? request->silence_seconds : DEFAULT_SILENCE_SECONDS);
    curl_multi_remove_handle(client->multi, client->easy);
    cJSON_free(body);
    return code;
}

static tn_status explain_transfer(const HttpTransfer *transfer, CURLcode code, Error *err) {
    Client *client = transfer->client;
    const char *url = client->address.url,
               *detail = *client->detail ? client->detail : curl_easy_strerror(code);
    if (transfer->write_error) {
        error_format(err, "cannot write what %s sent: %s", url, g_strerror(transfer->write_error));
        return error_hint(err, "make room on the disk, or write to another");
    }

    switch (code) {
    case CURLE_ABORTED_BY_CALLBACK: error_format(err, "interrupted"); return TN_INTERRUPTED;
    case CURLE_WRITE_ERROR:
        return error_set(err, "the reply of %s is larger than %d MB", url, (int)(transfer->max_bytes >> 20));
    case CURLE_SSL_CACERT_BADFILE:
        error_format(err, "cannot use the certificate authorities: %s", detail);
        return error_hint(err, "--ca-file with a PEM certificate");
    case CURLE_PEER_FAILED_VERIFICATION:
        error_format(err, "the certificate of %s is not trusted: %s", url, detail);
        return error_hint(err, "--ca-file with the authority that signed it, and a host name that it lists");
    default: break;
    }

    client->may_retry = true;
    if (code == CURLE_COULDNT_CONNECT) {
        long cause = 0;
        curl_easy_getinfo(client->easy, CURLINFO_OS_ERRNO, &cause);
        error_format(err, "cannot connect to %s: %s", url, cause ? g_strerror((int)cause) : detail);
        return error_hint(err, "start a daemon with `tuned serve`, or name another with --server");
    }
    error_format(err, "cannot reach %s: %s", url, detail);
    if (code == CURLE_SSL_CONNECT_ERROR)
        return error_hint(err, "http://, if the daemon was started without --tls-cert");
    if (code != CURLE_OPERATION_TIMEDOUT && code != CURLE_COULDNT_RESOLVE_HOST &&
        !client->address.is_secure && !reply_status(client))
        return error_hint(err, "https://, if the daemon was started with --tls-cert");
    return error_hint(err, "check --server, the network and the daemon's log");
}

static cJSON *parse_body(const HttpTransfer *transfer) {
    cJSON *object = NULL;
    Error ignored;
    bool is_text = strlen(transfer->body->str) == transfer->body->len;
    return is_text && json_parse_object(transfer->body->str, &object, &ignored) == TN_OK ? object : NULL;
}

static const char *text_of(const cJSON *object, const char *key) {
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
}

/* The version of the protocol that the server says it speaks, or 0. */
static int ask_protocol(Client *client) {
    g_auto(HttpTransfer) transfer = {client, "application/json", MAX_REFUSAL_BYTES, .descriptor = -1};
    CURLcode code = perform(&transfer, &(Request){"GET", "/health", NULL, CONNECT_SECONDS});
    g_autoptr(cJSON) health = code == CURLE_OK ? parse_body(&transfer) : NULL;
    int version = 0;
    Error ignored;
    return json_integer(health, "protocol", 1, INT_MAX, &version, &ignored) == TN_OK ? version : 0;
}

static tn_status explain_reply(const HttpTransfer *transfer, Error *err) {

    Client *client = transfer->client;
    const char *url = client->address.url;
    int status = client->status;
    g_autoptr(cJSON) refusal = status >= 400 ? parse_body(transfer) : NULL;
    const char *cause = text_of(refusal, "error"), *hint = text_of(refusal, "hint");
    client->may_retry = (status >= 500 && status != 501 && status != 505) || status == 408 || status == 429;

    int version = status == 404 || (!cause && !client->may_retry) ? ask_protocol(client) : 0;

    if (version && version != PROTOCOL_VERSION) {
        error_format(err, "the daemon at %s speaks protocol version %d, and this program version %d", url,
                     version, PROTOCOL_VERSION);
        return error_hint(err, "the same release of tuned on both machines");
    }
    if (status == 401 && (cause || version)) {
        error_format(err, "the daemon at %s %s", url,
                     client->has_token ? "refused the token" : "needs a token");
        return error_hint(err, "put the daemon's token in TUNED_TOKEN, or name its file with --token-file");
    }
    if (cause) {
        error_format(err, "%s", cause);
        return error_hint(err, "%s", hint ? hint : "");
    }
    if (version || client->may_retry) {
        error_format(err, "%s sent a reply that cannot be used (HTTP status %d)", url, status);
        return error_hint(err, "check the daemon's log, and any proxy in front of it");
    }
    error_format(err, "%s is not a tuned daemon (HTTP status %d%s)", url, status,
                 status / 100 == 3 ? ", and redirects are not followed" : "");
    return error_hint(err, "--server with the address that the daemon logs when it starts");
}

static tn_status call(HttpTransfer *transfer, const Request *request, Error *err) {
    Client *client = transfer->client;
    client->may_retry = false;
    CURLcode code = perform(transfer, request);
    bool is_refused = (code == CURLE_OK || code == CURLE_WRITE_ERROR) && !is_wanted(transfer);
    client->status = code == CURLE_OK || is_refused ? reply_status(client) : 0;
    if (is_refused)
        return explain_reply(transfer, err);
    return code == CURLE_OK ? TN_OK : explain_transfer(transfer, code, err);
}

tn_status client_json(Client *client, const Request *request, cJSON **reply, Error *err) {
    g_auto(HttpTransfer) transfer = {client, "application/json", MAX_JSON_BYTES, .descriptor = -1};
    TRY(call(&transfer, request, err));
    *reply = parse_body(&transfer);
    return *reply || client->status == 204 ? TN_OK : explain_reply(&transfer, err);
}

tn_status client_bytes(Client *client, const Request *request, GBytes **reply, Error *err) {
    g_auto(HttpTransfer) transfer = {client, "application/octet-stream", MAX_BINARY_BYTES, .descriptor = -1};
    TRY(call(&transfer, request, err));
    *reply = g_string_free_to_bytes(g_steal_pointer(&transfer.body));
    return TN_OK;
}

tn_status client_download(Client *client, const Request *request, int descriptor, Error *err) {
    g_auto(HttpTransfer)
        transfer = {client, "application/octet-stream", MAX_FILE_BYTES, .descriptor = descriptor};
    return call(&transfer, request, err);
}

const char *client_url(const Client *client) {
    return client->address.url;
}

bool client_is_exposed(const Client *client) {
    return !client->address.is_secure && !client->address.is_loopback;
}

int client_status(const Client *client) {
    return client->status;
}

bool client_is_postponed(const Client *client) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(client->easy, CURLINFO_RETRY_AFTER, &seconds);
    return client->status == HTTP_SERVICE_UNAVAILABLE && seconds > 0;
}

bool client_may_retry(const Client *client) {
    return client->may_retry;
}
