/* tuned report: a database as one HTML file. */
#include "base/file.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/wording.h"
#include "report/report.h"

#include <limits.h>

/* Also the side files of a database that is in use. */
static bool is_database(const char *path, const char *database) {
    g_autofree char *log = db_side_file(database, "-wal"), *index = db_side_file(database, "-shm");
    return file_is_same(path, database) || file_is_same(path, log) || file_is_same(path, index);
}

static tn_status check_output(const char *path, const char *database, Error *err) {
    if (!is_database(path, database))
        return TN_OK;
    error_format(err, "%s: writing it would destroy the database", path);
    return error_hint(err, "choose another name with -o");
}

tn_status command_report(int argc, char **argv, Error *err) {
    g_autofree char *output = NULL, *job = NULL;
    const GOptionEntry entries[] = {
        {"out", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The file to write", "FILE.html"},
        {"job", 0, 0, G_OPTION_ARG_FILENAME, &job, "Only this job (all)", "ID"},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {"tuned report -o FILE.html",
                                 "Shows what tuning did, as one HTML file that loads nothing else.",
                                 OPTIONS_DATABASE, entries, "tuned report -o report.html"};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (!output || options.operand_count > 0)
        return error_usage(err, "`tuned report` takes -o FILE.html, and the database as --db FILE");
    int id = 0;
    TRY(options_integer("job", job, 1, INT_MAX, &id, err));
    TRY(check_output(output, options_database(&options), err));
    g_autoptr(Database) db = NULL;
    g_autoptr(cJSON) data = NULL;
    TRY(db_open_read_only(options_database(&options), &db, err));
    TRY(report_database(db, id, &data, err));
    g_autoptr(GBytes) page = report_page(data);
    TRY(file_write(output, g_bytes_get_data(page, NULL), g_bytes_get_size(page), err));
    int count = cJSON_GetArraySize(cJSON_GetObjectItemCaseSensitive(data, "jobs"));
    output_line("%s: %d job%s", output, count, plural(count));
    return TN_OK;
}
