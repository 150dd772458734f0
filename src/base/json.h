/* Strict reading on top of cJSON. */
#pragma once

#include "base/arena.h"

#include <cJSON.h>
#include <stdbool.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

/* One JSON object and nothing after it. A syntax error gives its line, its column and the text there. */
MUST_USE tn_status json_parse_object(const char *text, cJSON **object, Error *err);

/* The same for a file in which users write paths. It refuses escapes such as \t and \n, which would turn the
 * Windows path "data\train" into another name without a word. */
MUST_USE tn_status json_parse_with_paths(const char *text, cJSON **object, Error *err);

/* Fails on a key that is repeated, or not in the null-terminated list. */
MUST_USE tn_status json_check_keys(const cJSON *object, const char *const known[], Error *err);

/* False if it is absent. */
MUST_USE tn_status json_flag(const cJSON *object, const char *key, bool *value, Error *err);

/* Required members. The string is borrowed from `object`. */
MUST_USE tn_status json_string(const cJSON *object, const char *key, const char **value, Error *err);
MUST_USE tn_status json_integer(const cJSON *object, const char *key, int min, int max, int *value,
                                Error *err);
