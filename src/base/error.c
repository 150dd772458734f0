#include "base/error.h"

#include <glib.h>
#include <stdarg.h>

void error_format(Error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->hint[0] = '\0';
}

void error_format_hint(Error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(err->hint, sizeof err->hint, format, arguments);
    va_end(arguments);
}

void error_prefix(Error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *joined = g_strconcat(context, ": ", err->message, NULL);
    g_strlcpy(err->message, joined, sizeof err->message);
}
