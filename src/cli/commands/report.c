/* tuned report: a database as one HTML file. */
#include "report/report.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/shared/input_files.h"
#include "cli/shared/output.h"
#include "cli/shared/wording.h"

#include <limits.h>

tn_status command_report(int argc, char **argv, Error *err) {
    g_autofree char *output = NULL, *job = NULL;
    const GOptionEntry entries[] = {
        {"out", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The file to write", "FILE.html"},
        {"job", 0, 0, G_OPTION_ARG_FILENAME, &job, "Only this job (all)", "ID"},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {"tuned report -o FILE.html",
                                 "Shows what tuning did, as one HTML file that loads nothing else.",
                                 OPTIONS_DATABASE | OPTIONS_FORCE, entries, "tuned report -o report.html"};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (!output || options.operand_count > 0)
        return error_usage(err, "`tuned report` takes -o FILE.html, and the database as --db FILE");
    int id = 0;
    TRY(options_integer("job", job, 1, INT_MAX, &id, err));

    g_autoptr(Arena) arena = arena_new();
    const Overwriting overwriting = {input_files_list(arena, &options, NULL, NULL), options.force};
    TRY(destination_check(output, &REPORT_FILE, "-o", &overwriting, err));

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
