/* What both quantisers refuse. */
#pragma once

#include "quantize/request/request.h"

/* Found at the start, and not after minutes of work. */
MUST_USE tn_status check_request_paths(const QuantizeRequest *request, Error *err);

/* Adds why layer `position` of `count` stays in float, if it is among the first few. */
void list_reason(GString *list, guint position, guint count, const char *name, const char *reason);

/* Always fails. If the list is empty, the cause is that the model has no `wanted`. */
MUST_USE tn_status refuse_nothing_quantised(const QuantizeRequest *request, const GString *list,
                                            const char *wanted, Error *err);
