/* A thread that does slow work for requests, one piece at a time. libuv's pool would not do: there a request
 * would wait behind searches, or hold them up. */
#pragma once

#include <stdbool.h>
#include <uv.h>

typedef struct Lane Lane;

/* On the lane's thread. */
typedef void LaneWork(void *context);
/* On the loop. If the lane is stopping, the work may not have been done. */
typedef void LaneDone(void *context, bool is_stopping);

Lane *lane_new(uv_loop_t *loop);
void lane_push(Lane *lane, LaneWork *work, LaneDone *done, void *context);

/* Waits for the piece at hand, calls every `done` that is due, and frees the lane as the loop goes on. */
void lane_close(Lane *lane);
