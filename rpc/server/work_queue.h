/* A thread that does slow work for requests, one item at a time and in order. libuv's shared pool would not
 * do: there one kind of request could take all the threads and hold up the others. */
#pragma once

#include <stdbool.h>
#include <uv.h>

typedef struct WorkQueue WorkQueue;

/* Called on the queue's thread. */
typedef void WorkQueueWork(void *context);
/* Called on the loop afterwards. If the queue is stopping, the work may not have been done. */
typedef void WorkQueueDone(void *context, bool is_stopping);

WorkQueue *work_queue_new(uv_loop_t *loop);
void work_queue_push(WorkQueue *queue, WorkQueueWork *work, WorkQueueDone *done, void *context);

/* Waits for the work under way, calls every `done` that is due, and frees the queue as the loop goes on. */
void work_queue_close(WorkQueue *queue);
