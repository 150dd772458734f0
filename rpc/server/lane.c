#include "rpc/server/lane.h"

#include <glib.h>
#include <stdatomic.h>

struct Lane {
    GThreadPool *thread;
    GAsyncQueue *finished;
    uv_async_t signal;
    atomic_bool is_stopping;
};

typedef struct {
    LaneWork *work;
    LaneDone *done;
    void *context;
} Piece;

static void do_piece(void *item, void *context) {
    Piece *piece = item;
    Lane *lane = context;
    if (!lane->is_stopping)
        piece->work(piece->context);
    g_async_queue_push(lane->finished, piece);
    uv_async_send(&lane->signal);
}

static void deliver(uv_async_t *signal) {
    Lane *lane = signal->data;
    for (Piece *piece = NULL; (piece = g_async_queue_try_pop(lane->finished)); g_free(piece))
        piece->done(piece->context, lane->is_stopping);
}

Lane *lane_new(uv_loop_t *loop) {
    Lane *lane = g_new0(Lane, 1);
    lane->thread = g_thread_pool_new(do_piece, lane, 1, TRUE, NULL);
    lane->finished = g_async_queue_new();
    uv_async_init(loop, &lane->signal, deliver);
    lane->signal.data = lane;
    return lane;
}

void lane_push(Lane *lane, LaneWork *work, LaneDone *done, void *context) {
    g_thread_pool_push(lane->thread, g_memdup2(&(Piece){work, done, context}, sizeof(Piece)), NULL);
}

static void free_lane(uv_handle_t *signal) {
    Lane *lane = signal->data;
    g_async_queue_unref(lane->finished);
    g_free(lane);
}

void lane_close(Lane *lane) {
    lane->is_stopping = true;
    g_thread_pool_free(lane->thread, FALSE, TRUE);
    deliver(&lane->signal);
    uv_close((uv_handle_t *)&lane->signal, free_lane);
}
