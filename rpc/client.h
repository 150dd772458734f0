/* Requests to a daemon, over one lasting connection. One thread uses a Client at a time, and calls block. */
#pragma once

#include "base/json.h"

#include <stdbool.h>

typedef struct Client Client;

typedef struct {
    const char *url;     /* as the user gave it to --server; null for the default */
    const char *token;   /* or null */
    const char *ca_file; /* or null, for the system's authorities */
    int cancel_fd;       /* every call ends with TN_INTERRUPTED as soon as this is readable; -1 for none */
} ClientOptions;

typedef struct {
    const char *method, *path; /* such as "POST" and PROTOCOL_PREFIX "/jobs" */
    const cJSON *body;         /* null for none; a POST then sends an empty object */
    double silence_seconds;    /* it fails when nothing moves for this long; 0 for a default */
} Request;

/* TN_USAGE for an address that is no HTTP URL. */
MUST_USE tn_status client_new(const ClientOptions *options, Client **client, Error *err);
void client_free(Client *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Client, client_free)

/* The daemon's address in full, for messages. */
const char *client_url(const Client *client);
/* Whether others could read and change the traffic: it is plain HTTP, to an address that is not loopback. */
bool client_is_exposed(const Client *client);

/* Each fails unless the status is 2xx, with the daemon's own message and hint where it sent one. The caller
 * frees `*reply`. That of client_json is null after a 204. client_download appends to an open file. */
MUST_USE tn_status client_json(Client *client, const Request *request, cJSON **reply, Error *err);
MUST_USE tn_status client_bytes(Client *client, const Request *request, GBytes **reply, Error *err);
MUST_USE tn_status client_download(Client *client, const Request *request, int descriptor, Error *err);

/* About the last call: its HTTP status, or 0 if it got none... */
int client_status(const Client *client);
/* ...and whether its failure may pass by itself, as a wrong token, certificate or version will not. */
bool client_may_retry(const Client *client);
/* Whether the daemon asked for the request to be repeated later, because its database is locked. */
bool client_is_postponed(const Client *client);
