/* One HTTP request and its reply. An exchange is good until its handler has replied. */
#pragma once

#include "base/json.h"

#include <microhttpd.h>
#include <stdbool.h>

typedef struct Exchange Exchange;

#define MEDIA_JSON "application/json"
#define MEDIA_BINARY "application/octet-stream"

/* These four are for use during a call of `admit` or `serve`. What is absent is null. */
const char *exchange_method(const Exchange *exchange);
const char *exchange_path(const Exchange *exchange);
const char *exchange_header(const Exchange *exchange, const char *name);
const char *exchange_parameter(const Exchange *exchange, const char *name);

/* Names the request in the log, which never quotes a path: one may hold a secret. Borrows `label`. */
void exchange_set_label(Exchange *exchange, const char *label);

/* Accepts the request's headers, so that its body is read. It refuses a body that is too long. */
void exchange_admit(Exchange *exchange, size_t max_body_bytes);

/* The body as a JSON object; an empty body is an empty one. Any thread may call it. */
MUST_USE tn_status exchange_read_json(const Exchange *exchange, cJSON **object, Error *err);

/* Takes one of `max_slots` slots: `*count` includes this exchange until its reply is sent. False if all are
 * taken. */
bool exchange_take_slot(Exchange *exchange, int *count, int max_slots);

/* Adds a header to the reply that follows. Borrows `name`. */
void exchange_add_header(Exchange *exchange, const char *name, const char *value);

/* Each takes over its last argument. */
void exchange_reply_json(Exchange *exchange, cJSON *object);
void exchange_reply_bytes(Exchange *exchange, const char *media_type, GBytes *bytes);
void exchange_reply_file(Exchange *exchange, int descriptor);
void exchange_reply_nothing(Exchange *exchange);

/* Replies with the cause and its hint, and logs the cause. */
void exchange_refuse(Exchange *exchange, unsigned status, const Error *cause);
void exchange_refuse_with(Exchange *exchange, unsigned status, const char *hint, const char *format, ...)
    PRINTF_LIKE(4);
void exchange_refuse_stopping(Exchange *exchange);

/* Replies 503 with Retry-After, which asks the client to repeat the request for as long as it takes. That is
 * no fault, and is not logged. */
void exchange_postpone(Exchange *exchange, const char *reason);
