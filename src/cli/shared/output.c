#include "cli/shared/output.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

char *printable(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *safe = g_string_new(NULL);
    for (const char *c = valid; *c; c = g_utf8_next_char(c)) {
        gunichar character = g_utf8_get_char(c);
        if (g_unichar_iscntrl(character))
            g_string_append_printf(safe, "\\x%02x", character);
        else
            g_string_append_unichar(safe, character);
    }
    return g_string_free(safe, FALSE);
}

void output_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = printable(line);
    puts(safe);
}

void output_log(const char *format, ...) {
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *stamp = g_date_time_format(now, "%FT%TZ"), *line = printable(text);
    (void)fprintf(stderr, "%s %s\n", stamp, line);
}

void output_json(const cJSON *value) {
    g_autofree char *text = cJSON_Print(value);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    puts(valid);
}

bool output_can_redraw(int descriptor) {
    return isatty(descriptor) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

void output_survive_failed_writes(void) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

/* Later lines are indented, so that a line break in a user's text cannot pass for a message of its own. */
static void print_lines(const char *label, const char *text) {
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *safe = printable(*line);
        g_autofree char *whole = g_strconcat(line == lines ? label : "       ", safe, "\n", NULL);
        (void)fputs(whole, stderr);
    }
}

int report_status(tn_status status, const Error *err) {
    int code = fflush(stdout) == 0 ? 0 : errno; /* the reason for an earlier failure is gone */
    bool written = !code && !ferror(stdout);
    if (status == TN_OK && !written) {
        print_lines("error: cannot write to standard output: ",
                    code ? g_strerror(code) : "it is closed, or its disk is full");
        return TN_FAILED;
    }
    if (status != TN_OK && *err->message) {
        print_lines(status == TN_INTERRUPTED ? "" : "error: ", err->message);
        print_lines("  try: ", err->hint);
    }
    return (int)status;
}
