/* What a session's functions return, and its text. */
#pragma once

#include "pool.h"

typedef enum {
    TUNED_OK = TUNED_KERNEL_OK,
    TUNED_INDEX_OUT_OF_RANGE = TUNED_KERNEL_INDEX_OUT_OF_RANGE,
    TUNED_NULL_ARGUMENT,
    TUNED_NO_SUCH_VARIANT,
    TUNED_FORKED,
    TUNED_NO_SHAPES,
    TUNED_STOPPED,
    TUNED_DYNAMIC_OUTPUT,
    TUNED_FIRST_REFUSAL = 256, /* each code from here on stands for one refusal of shapes or of sizes */
} tuned_status;

enum { TUNED_REFUSAL_BYTES = 640, TUNED_KEPT_REFUSALS = 32 };

/* Returns a new code, which has this text until TUNED_KEPT_REFUSALS more have been made. A code thus tells
 * its cause without a session, on any thread. Thread-local storage would make a library depend on the
 * dynamic loader. */
int tuned_refusal(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *tuned_status_text(int status);
