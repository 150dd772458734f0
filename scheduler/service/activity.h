/* Work that blocks, on a thread of its own, with its end reported on the loop. libuv's pool would not do: its
 * four threads could all be taken by builds that last minutes. */
#pragma once

#include "base/error.h"

#include <glib.h>
#include <stdbool.h>
#include <uv.h>

typedef struct Activity Activity;

struct Activity {
    /* Set by the owner. */
    tn_status (*work)(void *context, Error *err); /* on the thread */
    void (*done)(void *context);                  /* on the loop */
    void *context;

    /* For `done` to read. */
    tn_status status;
    Error error;
    double elapsed_ms;

    uv_async_t finished;
    GThread *thread;
    bool is_closing;
};

void activity_init(Activity *activity, uv_loop_t *loop);
void activity_start(Activity *activity);

static inline bool activity_is_running(const Activity *activity) {
    return activity->thread != NULL;
}

/* Lets the loop end, after `done` if the work is under way. */
void activity_close(Activity *activity);
