#include "cli/commands/jobs/follow.h"

#include "cli/commands/jobs/status_text.h"
#include "cli/shared/output.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    POLL_MS = 250,
    LINE_MS = 5000,        /* between lines of text that differ only in their figures */
    PATIENCE_MINUTES = 10, /* with a daemon that has gone: enough for its machine to reboot */
    DEFAULT_ROWS = 24,
};

typedef struct {
    FILE *stream;
    bool as_json, is_live;
    int lines_drawn;
    cJSON *shown; /* null at first */
    double shown_at_ms;
} Display;

static void display_clear(Display *display) {
    cJSON_Delete(display->shown);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Display, display_clear)

/* Redrawing moves the cursor up by the number of lines drawn, so no line may wrap or scroll away, except in
 * the last frame. */
static void draw(Display *display, const cJSON *job, GString *screen) {
    struct winsize size = {0};
    ioctl(fileno(display->stream), TIOCGWINSZ, &size);
    int rows = (size.ws_row ? size.ws_row : DEFAULT_ROWS) - 1;
    bool is_last = reply_flag(job, "ended");
    g_autoptr(GString) text = g_string_new(NULL);
    status_append_job(text, job, is_last ? INT_MAX : rows - STATUS_LINES_BESIDE_TASKS);
    if (display->lines_drawn)
        g_string_append_printf(screen, "\r\033[%dA", display->lines_drawn);
    if (is_last) {
        g_string_append_printf(screen, "\033[J%s", text->str);
        return;
    }
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    display->lines_drawn = MIN((int)g_strv_length(lines) - 1, rows);
    g_string_append(screen, "\033[?7l");
    for (int line = 0; line < display->lines_drawn; line++)
        g_string_append_printf(screen, "\033[K%s\n", lines[line]);
    g_string_append(screen, "\033[?7h\033[J");
}

static bool differs(const cJSON *left, const cJSON *right, const char *key) {
    return !cJSON_Compare(cJSON_GetObjectItemCaseSensitive(left, key),
                          cJSON_GetObjectItemCaseSensitive(right, key), true);
}

static bool is_news(const Display *display, const cJSON *job) {
    const cJSON *shown = display->shown;
    if (display->is_live || !shown || differs(shown, job, "state") ||
        !g_str_equal(reply_text(shown, "message"), reply_text(job, "message")))
        return true;

    bool is_due = machine_now_ms() - display->shown_at_ms >= LINE_MS;
    if (differs(shown, job, "trials_done"))
        return display->as_json || is_due;
    return is_due && *reply_text(job, "activity");
}

static tn_status show(Display *display, const cJSON *job, Error *err) {
    if (!is_news(display, job))
        return TN_OK;
    g_autoptr(GString) text = g_string_new(NULL);
    if (display->as_json) {
        g_autofree char *line = cJSON_PrintUnformatted(job), *valid = g_utf8_make_valid(line, -1);
        g_string_append_printf(text, "%s\n", valid);
    } else if (display->is_live) {
        draw(display, job, text);
    } else {
        status_append_brief(text, job);
    }
    cJSON_Delete(display->shown);
    display->shown = cJSON_Duplicate(job, true);
    display->shown_at_ms = machine_now_ms();
    if (fputs(text->str, display->stream) >= 0 && fflush(display->stream) == 0)
        return TN_OK;
    return error_set(err, "cannot show the job: the output is closed, or its disk is full");
}

/* A daemon that has never answered is more likely a wrong address than a restart. */
static tn_status fetch(Remote *remote, const Request *request, Display *display, cJSON **job, Error *err) {
    double deadline_ms = machine_now_ms() + PATIENCE_MINUTES * 60e3;
    for (bool has_warned = false;; has_warned = true) {
        tn_status status = remote_job(remote, request, job, err);
        if (status != TN_FAILED || *job || !display->shown || !client_may_retry(remote->client) ||
            machine_now_ms() > deadline_ms)
            return status;
        g_autofree char *cause = printable(err->message);
        if (!has_warned)
            (void)fprintf(stderr, "%s; trying again for %d minutes\n", cause, PATIENCE_MINUTES);
        display->lines_drawn = 0;
        *err = (Error){0};
        TRY(remote_pause(remote, POLL_MS, err));
    }
}

static tn_status judge(const cJSON *job, Error *err) {
    static const char *const GOOD_ENDS[] = {"done", "exhausted", "stopped", NULL};
    const char *state = reply_text(job, "state"), *message = reply_text(job, "message");
    if (g_strv_contains(GOOD_ENDS, state))
        return TN_OK;
    error_format(err, "job %.0f %s%s%s%s", reply_number(job, "id"),
                 g_str_equal(state, "failed") ? "" : "was ", state, *message ? ": " : "", message);
    return error_hint(err, "submit it again, and it goes on from its stored trials");
}

static tn_status show_until_end(Remote *remote, const Request *request, Display *display, Error *err) {
    for (;;) {
        g_autoptr(cJSON) job = NULL;
        TRY(fetch(remote, request, display, &job, err));
        TRY(show(display, job, err));
        if (reply_flag(job, "ended"))
            return judge(job, err);
        TRY(remote_pause(remote, POLL_MS, err));
    }
}

tn_status follow_job(Remote *remote, int64_t id, FILE *stream, bool as_json, Error *err) {
    g_autofree char *path = g_strdup_printf(PROTOCOL_PREFIX "/jobs/%" G_GINT64_FORMAT, id);
    bool is_terminal = output_can_redraw(fileno(stream));
    g_auto(Display) display = {.stream = stream, .as_json = as_json, .is_live = is_terminal && !as_json};
    tn_status status = show_until_end(remote, &(Request){.method = "GET", .path = path}, &display, err);
    if (status == TN_INTERRUPTED)
        error_format(err, "interrupted; the job goes on until `tuned cancel %" G_GINT64_FORMAT "`", id);
    return status;
}
