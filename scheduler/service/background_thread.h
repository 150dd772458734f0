/* Work that blocks, on a thread of its own, with its end reported on the loop. libuv's pool would not do: its
 * four threads could all be taken by builds that last minutes. */
#pragma once

#include "base/error.h"

#include <glib.h>
#include <stdbool.h>
#include <uv.h>

typedef struct BackgroundThread BackgroundThread;

struct BackgroundThread {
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

void background_init(BackgroundThread *background, uv_loop_t *loop);

/* Calls `work` on a new thread. The previous call must have reached `done`. */
void background_start(BackgroundThread *background);

static inline bool background_is_running(const BackgroundThread *background) {
    return background->thread != NULL;
}

/* Lets the loop end, after `done` if the work is under way. */
void background_close(BackgroundThread *background);
