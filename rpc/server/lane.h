/* A thread that does slow work for requests, one piece at a time. libuv's pool would not do: there a request
 * would wait behind searches, or hold them up. */
#pragma once

#include <stdbool.h>
#include <uv.h>

typedef struct Lane Lane;

typedef void LaneWork(void *context); /* on the lane's thread */
typedef void LaneDone(void *context,
                      bool is_stopping); /* on the loop; if stopping, perhaps without the work */

Lane *lane_new(uv_loop_t *loop);
void lane_push(Lane *lane, LaneWork *work, LaneDone *done, void *context);

/* Waits for the piece at hand, calls every `done` that is due, and frees the lane as the loop goes on. */
void lane_close(Lane *lane);
