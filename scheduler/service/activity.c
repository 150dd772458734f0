#include "scheduler/service/activity.h"

#include "measure/process/machine.h"

static void *work(void *context) {
    Activity *activity = context;
    double started_ms = machine_now_ms();
    activity->status = activity->work(activity->context, &activity->error);
    activity->elapsed_ms = machine_now_ms() - started_ms;
    uv_async_send(&activity->finished);
    return NULL;
}

static void on_finished(uv_async_t *handle) {
    Activity *activity = handle->data;
    g_thread_join(g_steal_pointer(&activity->thread));
    if (activity->is_closing)
        uv_close((uv_handle_t *)handle, NULL);
    activity->done(activity->context);
}

void activity_init(Activity *activity, uv_loop_t *loop) {
    uv_async_init(loop, &activity->finished, on_finished);
    activity->finished.data = activity;
}

void activity_start(Activity *activity) {
    g_assert(!activity->thread && !activity->is_closing);
    activity->thread = g_thread_new("activity", work, activity);
}

void activity_close(Activity *activity) {
    activity->is_closing = true;
    if (!activity->thread)
        uv_close((uv_handle_t *)&activity->finished, NULL);
}
