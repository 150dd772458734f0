#include "rpc/server/work_queue.h"

#include <glib.h>
#include <stdatomic.h>

struct WorkQueue {
    GThreadPool *thread;
    GAsyncQueue *finished;
    uv_async_t signal;
    atomic_bool is_stopping;
};

typedef struct {
    WorkQueueWork *work;
    WorkQueueDone *done;
    void *context;
} QueuedWork;

static void do_work(void *item, void *context) {
    QueuedWork *queued = item;
    WorkQueue *queue = context;
    if (!queue->is_stopping)
        queued->work(queued->context);
    g_async_queue_push(queue->finished, queued);
    uv_async_send(&queue->signal);
}

static void deliver(uv_async_t *signal) {
    WorkQueue *queue = signal->data;
    for (QueuedWork *queued = NULL; (queued = g_async_queue_try_pop(queue->finished)); g_free(queued))
        queued->done(queued->context, queue->is_stopping);
}

WorkQueue *work_queue_new(uv_loop_t *loop) {
    WorkQueue *queue = g_new0(WorkQueue, 1);
    queue->thread = g_thread_pool_new(do_work, queue, 1, TRUE, NULL);
    queue->finished = g_async_queue_new();
    uv_async_init(loop, &queue->signal, deliver);
    queue->signal.data = queue;
    return queue;
}

void work_queue_push(WorkQueue *queue, WorkQueueWork *work, WorkQueueDone *done, void *context) {
    g_thread_pool_push(queue->thread, g_memdup2(&(QueuedWork){work, done, context}, sizeof(QueuedWork)),
                       NULL);
}

static void free_queue(uv_handle_t *signal) {
    WorkQueue *queue = signal->data;
    g_async_queue_unref(queue->finished);
    g_free(queue);
}

void work_queue_close(WorkQueue *queue) {
    queue->is_stopping = true;
    g_thread_pool_free(queue->thread, FALSE, TRUE);
    deliver(&queue->signal);
    uv_close((uv_handle_t *)&queue->signal, free_queue);
}
