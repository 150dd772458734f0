/* Who may talk to the daemon. A check that returns false has refused the exchange, without quoting it. */
#pragma once

#include "rpc/server/exchange.h"

typedef struct {
    const char *token; /* or null */
    const char *host;  /* as given to --listen */
} Access;

/* That it does not come from a page of another site, in a browser. */
bool access_check_site(const Access *access, Exchange *exchange);

bool access_check_token(const Access *access, Exchange *exchange);

/* That its body is declared as JSON, which a page can do for another site only after asking. */
bool access_check_media_type(Exchange *exchange);
