#include "scheduler/service/background_thread.h"

#include "measure/process/machine.h"

static void *work(void *context) {
    BackgroundThread *background = context;
    double started_ms = machine_now_ms();
    background->status = background->work(background->context, &background->error);
    background->elapsed_ms = machine_now_ms() - started_ms;
    uv_async_send(&background->finished);
    return NULL;
}

static void on_finished(uv_async_t *handle) {
    BackgroundThread *background = handle->data;
    g_thread_join(g_steal_pointer(&background->thread));
    if (background->is_closing)
        uv_close((uv_handle_t *)handle, NULL);
    background->done(background->context);
}

void background_init(BackgroundThread *background, uv_loop_t *loop) {
    uv_async_init(loop, &background->finished, on_finished);
    background->finished.data = background;
}

void background_start(BackgroundThread *background) {
    g_assert(!background->thread && !background->is_closing);
    background->thread = g_thread_new("background", work, background);
}

void background_close(BackgroundThread *background) {
    background->is_closing = true;
    if (!background->thread)
        uv_close((uv_handle_t *)&background->finished, NULL);
}
