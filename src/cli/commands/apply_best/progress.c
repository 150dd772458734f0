#include "cli/commands/apply_best/progress.h"

#include "cli/shared/output.h"

#include <stdio.h>
#include <unistd.h>

/* A terminal has one line, which is drawn again. A log gets a line now and then. */
enum { FIRST_DRAWING_MS = 1000, REDRAW_MS = 100, FIRST_LINE_MS = 3000, LINE_MS = 5000 };

static gint64 from_now(int ms) {
    return g_get_monotonic_time() + ms * G_TIME_SPAN_MILLISECOND;
}

BuildProgress build_progress_begin(void) {
    bool is_live = output_can_redraw(STDERR_FILENO);
    return (BuildProgress){.is_live = is_live,
                           .next_at_us = from_now(is_live ? FIRST_DRAWING_MS : FIRST_LINE_MS)};
}

void build_progress_hear(void *context, const char *activity, int done, int total) {
    BuildProgress *progress = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&progress->lock);
    if (from_now(0) < progress->next_at_us)
        return;

    (void)fprintf(stderr, progress->is_live ? "\r%s: %d of %d\033[K" : "%s: %d of %d\n", activity, done,
                  total);
    progress->has_drawn = progress->is_live;
    progress->next_at_us = from_now(progress->is_live ? REDRAW_MS : LINE_MS);
}

void build_progress_end(BuildProgress *progress) {
    if (progress->has_drawn)
        (void)fputs("\r\033[K", stderr);
}
