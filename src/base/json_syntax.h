/* Explains what is wrong with a JSON text. cJSON gives no cause, its position is often one token late, and it
 * silently cuts a string short at the \u of "data\units". Private to this folder. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Fails at the first fault, with its line, its column and the text there. With `has_paths`, an escape such as
 * \t is a fault too: it is all that tells "data\train" from the path that its writer meant. */
MUST_USE tn_status json_check_syntax(const char *text, bool has_paths, Error *err);

/* Always fails: the same error for a fault that was found some other way. */
MUST_USE tn_status json_syntax_error(const char *text, const char *at, const char *cause, Error *err);
