/* The socket that a daemon listens on, and the TLS identity that it shows there. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <sys/socket.h>

typedef struct {
    const char *text; /* as the user gave it */
    const char *host; /* without brackets */
    struct sockaddr_storage resolved;
    socklen_t resolved_bytes;
    bool is_loopback;
} ListenAddress;

/* The host of HOST or HOST:PORT, which the caller frees; null for any other text. No port is -1. */
char *listener_split(const char *authority, int *port);

/* Whether `host` is a loopback address in numbers. */
bool listener_is_loopback(const char *host);

MUST_USE tn_status listener_resolve(Arena *arena, const char *text, ListenAddress *address, Error *err);

/* The caller closes `*descriptor`. */
MUST_USE tn_status listener_open(const ListenAddress *address, int *descriptor, int *port, Error *err);

/* The text of two PEM files, which are known to belong together. */
typedef struct {
    const char *certificate, *key;
} TlsIdentity;

MUST_USE tn_status listener_read_identity(Arena *arena, const char *certificate_path, const char *key_path,
                                          TlsIdentity *identity, Error *err);
