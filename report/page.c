/* The data is embedded as JSON with every "<" escaped, so it cannot close its element, and the scripts insert
 * it only as text. Should that ever fail, the Content-Security-Policy still lets only these scripts run. */
#include "base/embedded.h"
#include "report/report.h"

enum { DIGEST_BYTES = 32 };

extern const EmbeddedFile report_files[];

static char *digest_of(const char *text) {
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[DIGEST_BYTES];
    gsize bytes = sizeof digest;
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &bytes);
    return g_base64_encode(digest, bytes);
}

GBytes *report_page(const cJSON *data) {
    g_autofree char *script =
        g_strconcat(embedded_find(report_files, "chart"), embedded_find(report_files, "elements"),
                    embedded_find(report_files, "charts"), embedded_find(report_files, "main"), NULL);
    g_autofree char *digest = digest_of(script), *printed = cJSON_PrintUnformatted(data);
    g_autofree char *valid = g_utf8_make_valid(printed, -1);
    g_autoptr(GString) json = g_string_new(valid);
    g_string_replace(json, "<", "\\u003c", 0);
    GString *page = g_string_new(embedded_find(report_files, "page"));
    /* The data goes in last, so that nothing in it is taken for a placeholder. */
    g_string_replace(page, "@STYLE@", embedded_find(report_files, "style"), 1);
    g_string_replace(page, "@DIGEST@", digest, 1);
    g_string_replace(page, "@SCRIPT@", script, 1);
    g_string_replace(page, "@DATA@", json->str, 1);
    return g_string_free_to_bytes(page);
}

static bool is_report(const char *path, GBytes *contents) {
    (void)path;
    return contents_start_with(contents, "<!doctype html>") &&
           contents_include(contents, "<title>tuned</title>") &&
           contents_include(contents, "<script type=\"application/json\" id=\"data\">");
}

const FileKind REPORT_FILE = {"a report of tuned", is_report};
