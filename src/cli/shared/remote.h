/* What the commands that talk to a daemon share. */
#pragma once

#include "cli/shared/options.h"
#include "rpc/client.h"
#include "rpc/protocol.h"

typedef struct {
    Client *client; /* null until it is open */
    int signals;    /* readable once SIGINT or SIGTERM has come */
} Remote;

/* From here on, those two signals make the calls below fail with TN_INTERRUPTED. `remote` starts as zero. */
MUST_USE tn_status remote_open(const Options *options, Remote *remote, Error *err);
void remote_close(Remote *remote);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Remote, remote_close)

MUST_USE tn_status remote_pause(const Remote *remote, int ms, Error *err);

/* A request whose reply is a job. It is repeated for as long as the daemon postpones it, with the reason on
 * stderr. The caller frees `*job`, also after a failure. */
MUST_USE tn_status remote_job(Remote *remote, const Request *request, cJSON **job, Error *err);

/* Gets the array of "jobs" or of "runners". The caller frees `*list`. */
MUST_USE tn_status remote_list(Remote *remote, const char *name, cJSON **list, Error *err);

/* Members of a reply. One that is null, missing or of another type is "" or 0. */
const char *reply_text(const cJSON *object, const char *key);
double reply_number(const cJSON *object, const char *key);
bool reply_flag(const cJSON *object, const char *key);
