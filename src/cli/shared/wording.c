#include "cli/shared/wording.h"

#include "cli/shared/output.h"

#include <glib.h>
#include <math.h>

enum { NOTABLE_ACTIVITY_MS = 1000 };

const char *plural(int count) {
    return count == 1 ? "" : "s";
}

char *duration_text(double ms) {
    long seconds = lround(ms / 1e3);
    if (ms < 999)
        return g_strdup_printf("%.0f ms", ms);
    if (seconds < 60)
        return g_strdup_printf("%.*f s", seconds < 10, ms / 1e3);
    if (seconds < 3600)
        return g_strdup_printf("%ldm %02lds", seconds / 60, seconds % 60);
    return g_strdup_printf("%ldh %02ldm", seconds / 3600, seconds / 60 % 60);
}

char *shortened_text(const char *text, int columns) {
    g_autofree char *safe = printable(text);
    if (g_utf8_strlen(safe, -1) <= columns)
        return g_steal_pointer(&safe);
    return g_strdup_printf("%.*s...", (int)(g_utf8_offset_to_pointer(safe, MAX(columns - 3, 0)) - safe),
                           safe);
}

char *activity_text(const char *activity, double ms) {
    if (!activity || !*activity || ms < NOTABLE_ACTIVITY_MS)
        return NULL;
    g_autofree char *duration = duration_text(ms);
    return g_strdup_printf("%s for %s", activity, duration);
}

char *latency_text(double ms) {
    int decimals = ms > 0 ? 2 - (int)floor(log10(ms)) : 0;
    return g_strdup_printf("%.*f ms", CLAMP(decimals, 1, 6), ms);
}

char *untuned_text(double untuned_ms, double tuned_ms) {
    g_autofree char *latency = latency_text(untuned_ms);
    return untuned_ms > 0 ? g_strdup_printf("untuned %s (%.2fx)", latency, untuned_ms / tuned_ms)
                          : g_strdup("untuned not known");
}
