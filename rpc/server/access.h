/* Who may talk to the daemon. A check that returns false has already replied with a refusal, which quotes
 * nothing from the request. */
#pragma once

#include "rpc/server/exchange.h"

typedef struct {
    const char *token; /* or null */
    const char *host;  /* as given to --listen */
} AccessPolicy;

/* Checks that the request does not come from another site's page in a browser. */
bool access_check_site(const AccessPolicy *access, Exchange *exchange);

bool access_check_token(const AccessPolicy *access, Exchange *exchange);

/* Checks that the body is declared as JSON. A page can send that to another site only after a CORS preflight,
 * which the daemon never grants. */
bool access_check_media_type(Exchange *exchange);
