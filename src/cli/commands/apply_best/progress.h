/* What a long build shows on stderr. A short one shows nothing. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    GMutex lock;
    bool is_live, has_drawn;
    gint64 next_at_us;
} BuildProgress;

BuildProgress build_progress_begin(void);
/* As a ProgressListener, with a BuildProgress. */
void build_progress_hear(void *context, const char *activity, int done, int total);
void build_progress_end(BuildProgress *progress);
