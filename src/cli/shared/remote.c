#include "cli/shared/remote.h"

#include "cli/shared/output.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { POSTPONED_PAUSE_MS = 1000 };

tn_status remote_open(const Options *options, Remote *remote, Error *err) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    int signals = signalfd(-1, &stops, SFD_CLOEXEC);
    if (signals < 0)
        return error_set(err, "cannot watch for signals: %s", g_strerror(errno));
    const ClientOptions wanted = {options->server, options->token, options->ca_file, signals};
    tn_status status = client_new(&wanted, &remote->client, err);
    if (status != TN_OK) {
        close(signals);
        return status;
    }
    remote->signals = signals;
    if (options->token && client_is_exposed(remote->client)) {
        g_autofree char *url = printable(client_url(remote->client));
        (void)fprintf(stderr, "warning: %s is plain HTTP, so others on the network can read the token\n",
                      url);
    }
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    output_survive_failed_writes();
    return TN_OK;
}

void remote_close(Remote *remote) {
    if (!remote->client)
        return;
    client_free(remote->client);
    close(remote->signals);
}

tn_status remote_pause(const Remote *remote, int ms, Error *err) {
    if (poll(&(struct pollfd){.fd = remote->signals, .events = POLLIN}, 1, ms) <= 0)
        return TN_OK;
    error_format(err, "interrupted");
    return TN_INTERRUPTED;
}

static tn_status strange_reply(const char *expected, Error *err) {
    error_format(err, "the server's reply holds no %s", expected);
    return error_hint(err, "check that --server names a tuned daemon");
}

static tn_status call_patiently(Remote *remote, const Request *request, cJSON **reply, Error *err) {
    for (bool has_told = false;; has_told = true) {
        tn_status status = client_json(remote->client, request, reply, err);
        if (status != TN_FAILED || !client_is_postponed(remote->client))
            return status;

        g_autofree char *reason = printable(err->message);
        if (!has_told)
            (void)fprintf(stderr, "%s\n", reason);
        *err = (Error){0};
        TRY(remote_pause(remote, POSTPONED_PAUSE_MS, err));
    }
}

tn_status remote_job(Remote *remote, const Request *request, cJSON **job, Error *err) {
    TRY(call_patiently(remote, request, job, err));
    bool is_job = reply_number(*job, "id") >= 1 && *reply_text(*job, "state") &&
                  cJSON_IsBool(cJSON_GetObjectItemCaseSensitive(*job, "ended"));
    return is_job ? TN_OK : strange_reply("job", err);
}

tn_status remote_list(Remote *remote, const char *name, cJSON **list, Error *err) {
    g_autofree char *path = g_strconcat(PROTOCOL_PREFIX "/", name, NULL);
    g_autoptr(cJSON) reply = NULL;
    TRY(client_json(remote->client, &(Request){.method = "GET", .path = path}, &reply, err));
    if (!cJSON_IsArray(cJSON_GetObjectItemCaseSensitive(reply, name)))
        return strange_reply(name, err);
    *list = cJSON_DetachItemFromObjectCaseSensitive(reply, name);
    return TN_OK;
}

const char *reply_text(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return text ? text : "";
}

double reply_number(const cJSON *object, const char *key) {
    double number = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return isfinite(number) ? number : 0;
}

bool reply_flag(const cJSON *object, const char *key) {
    return cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(object, key));
}
