#include "db/file_kinds.h"

#include "db/sql.h"

/* An export is recognised by its small page size. But one that has since been tuned or merged into counts as
 * a full database, since it may hold trials that no other file has. */
static bool is_exported_database(const char *path, GBytes *contents) {
    (void)contents;
    g_autoptr(Database) db = NULL;
    int64_t is_export = 0;
    Error ignored;
    return db_open_read_only(path, &db, &ignored) == TN_OK &&
           sql_query(
               db, sql_read_integer, &is_export, &ignored,
               "SELECT (SELECT * FROM pragma_page_size) = 1024"
               " AND NOT EXISTS (SELECT * FROM records WHERE id NOT IN (SELECT record FROM incumbents))"
               " AND NOT EXISTS (SELECT * FROM job_progress) AND NOT EXISTS (SELECT * FROM submissions)",
               "") == TN_OK &&
           is_export;
}

/* Every line must be a record. A checkout on Windows may have changed the line ends. */
static bool is_exported_lines(const char *path, GBytes *contents) {
    (void)path;
    g_autoptr(GRegex) record = g_regex_new(
        "\\{\"task_key\":\"\\w+\",\"task_name\":.*,\"schedule\":\\{.*\\}(,\"sizes\":\"[\\w=,]*\")?\\}\\r?\\n",
        G_REGEX_RAW, 0, NULL);
    gsize size = 0;
    const char *line = g_bytes_get_data(contents, &size), *end = line + size;
    for (const char *line_end; (line_end = memchr(line, '\n', (size_t)(end - line))); line = line_end + 1)
        if (!g_regex_match_full(record, line, line_end + 1 - line, 0, G_REGEX_MATCH_ANCHORED, NULL, NULL))
            return false;
    return line == end;
}

const FileKind EXPORTED_DATABASE_FILE = {"an export of best records", is_exported_database};
const FileKind EXPORTED_LINES_FILE = {"an export of best records", is_exported_lines};
