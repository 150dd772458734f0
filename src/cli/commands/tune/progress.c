#include "cli/commands/tune/progress.h"

#include "cli/shared/output.h"
#include "cli/shared/task_table.h"
#include "cli/shared/wording.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    REDRAW_MS = 200,
    LINE_MS = 5000,
    BAR_COLUMNS = 24,
    OTHER_ROWS = 5, /* the title, the activity or a blank line, the bar, the estimate and the cursor */
    TRIALS_BEFORE_FORECAST = 8, /* the first ones pay for starting up */
    DEFAULT_ROWS = 24,
    DEFAULT_COLUMNS = 80,
};

Progress progress_begin(const JobStatus *status, double time_limit_ms) {
    const Setting *setting = &status->spec->setting;
    const Workload *workload = status->spec->workload;
    g_autofree char *model = printable(workload->name), *device = printable(setting->device);
    g_autofree char *target = printable(setting->target);
    (void)fprintf(stderr, "%s: %d task%s for %s, %d thread%s, device %s\n", model, workload->task_count,
                  plural(workload->task_count), target, setting->threads, plural(setting->threads), device);
    int reused = -status->trials_done;
    for (int t = 0; t < status->spec->sized.count; t++)
        reused += status->tasks[t].trials;
    if (status->trials_done && status->trials_done < status->spec->trials)
        (void)fprintf(stderr, "resuming after %d of %d trials\n", status->trials_done, status->spec->trials);
    if (reused > 0)
        (void)fprintf(stderr, "reusing %d record%s from other jobs\n", reused, plural(reused));
    return (Progress){.is_live = output_can_redraw(STDERR_FILENO),
                      .time_limit_ms = time_limit_ms,
                      .shown_at_ms = -INFINITY,
                      .shown_trials = status->trials_done};
}

static void append_trials(GString *text, const Progress *progress, const JobStatus *status,
                          double elapsed_ms) {
    int made = status->trials_done - status->trials_before, failed = 0;
    for (Outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        failed += status->failures[outcome].count;
    g_string_append_printf(text, "%d/%d trials", status->trials_done, status->spec->trials);
    if (failed)
        g_string_append_printf(text, ", %d failed", failed);
    if (made < TRIALS_BEFORE_FORECAST)
        return;
    double left_ms = elapsed_ms / made * (status->spec->trials - status->trials_done);
    g_autofree char *left = duration_text(fmax(0, fmin(left_ms, progress->time_limit_ms - elapsed_ms)));
    g_string_append_printf(text, ", %s left", left);
}

static void append_estimate(GString *text, const JobStatus *status) {
    int count = status->spec->workload->task_count;
    g_autofree char *latency = latency_text(status->estimated_ms);
    g_string_append_printf(text, "estimated latency %s", status->timed_tasks ? latency : "not known yet");
    if (status->timed_tasks && status->timed_tasks < count)
        g_string_append_printf(text, " for %d of %d tasks", status->timed_tasks, count);
    else if (status->timed_tasks && !status->has_all_times)
        g_string_append(text, " for some of the sizes");

    g_autofree char *untuned = untuned_text(status->untuned_ms, status->estimated_ms);
    if (status->timed_tasks)
        g_string_append_printf(text, ", %s", untuned);
}

static void append_return(GString *screen, const Progress *progress) {
    if (progress->lines_drawn)
        g_string_append_printf(screen, "\r\033[%dA", progress->lines_drawn);
}

/* Lines are cut to the terminal's width, since redrawing moves the cursor up by one row for each line. */
static void draw(Progress *progress, const JobStatus *status, double elapsed_ms, const char *work) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int rows = size.ws_row ? size.ws_row : DEFAULT_ROWS,
        columns = (size.ws_col ? size.ws_col : DEFAULT_COLUMNS) - 1;
    g_autoptr(GString) text = g_string_new(NULL), screen = g_string_new(NULL);
    task_table_append(text, status, rows - OTHER_ROWS, columns);
    double fraction =
        fmax((double)status->trials_done / status->spec->trials, elapsed_ms / progress->time_limit_ms);
    g_autofree char *ascii = g_str_to_ascii(work ? work : "", "C");
    g_string_append_printf(text, "%s\n[", ascii);
    for (int column = 0; column < BAR_COLUMNS; column++)
        g_string_append_c(text, column + 1 <= fraction * BAR_COLUMNS ? '#' : '.');
    g_string_append(text, "] ");
    append_trials(text, progress, status, elapsed_ms);
    g_string_append_c(text, '\n');
    append_estimate(text, status);

    append_return(screen, progress);
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    for (char **line = lines; *line; line++)
        g_string_append_printf(screen, "%.*s\033[K\n", columns, *line);
    g_string_append(screen, "\033[J");
    progress->lines_drawn = (int)g_strv_length(lines);
    (void)fputs(screen->str, stderr);
}

static void print_line(const Progress *progress, const JobStatus *status, double elapsed_ms,
                       const char *work) {
    g_autoptr(GString) text = g_string_new(NULL);
    append_trials(text, progress, status, elapsed_ms);
    g_string_append(text, "; ");
    append_estimate(text, status);
    (void)fprintf(stderr, "%s%s%s\n", text->str, work ? "; " : "", work ? work : "");
}

void progress_update(Progress *progress, const JobStatus *status, const Durations *spent,
                     const JobActivity *activity) {
    if (spent->total_ms - progress->shown_at_ms < (progress->is_live ? REDRAW_MS : LINE_MS))
        return;

    g_autofree char *text = activity_text(activity->text, activity->elapsed_ms);
    g_autofree char *work = text ? printable(text) : NULL;
    if (progress->is_live)
        draw(progress, status, spent->total_ms, work);
    else if (status->trials_done != progress->shown_trials || work)
        print_line(progress, status, spent->total_ms, work);
    else
        return;
    progress->shown_at_ms = spent->total_ms;
    progress->shown_trials = status->trials_done;
}

void progress_end(Progress *progress) {
    g_autoptr(GString) screen = g_string_new(NULL);
    append_return(screen, progress);
    if (progress->lines_drawn)
        (void)fprintf(stderr, "%s\033[J", screen->str);
    progress->lines_drawn = 0;
}
