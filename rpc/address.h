/* What a user may write after --server. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

typedef struct {
    const char *url; /* with its scheme, and no slash at the end */
    bool is_secure, is_loopback;
} Address;

/* Takes a URL, or HOST[:PORT], whose scheme `expects_tls` then chooses. Fails with TN_USAGE. */
MUST_USE tn_status address_parse(Arena *arena, const char *text, bool expects_tls, Address *address,
                                 Error *err);
