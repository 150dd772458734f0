/* tuned db: merging, exporting and pruning records. */
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/shared/input_files.h"
#include "cli/shared/output.h"
#include "cli/shared/wording.h"
#include "db/file_kinds.h"
#include "db/upkeep.h"
#include "schedule/target/target.h"

#include <limits.h>

static tn_status merge(int argc, char **argv, Error *err) {
    const CommandLine command = {"tuned db merge FILE.db...",
                                 "Adds other databases' records to that of --db.", OPTIONS_DATABASE, NULL,
                                 "tuned db merge server.db laptop.db"};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count == 0)
        return options_refuse("`tuned db merge` takes the databases to merge from", err);
    /* A file that is not ours stops the command before anything has changed. */
    for (char **path = options.operands; *path; path++) {
        g_autoptr(Database) source = NULL;
        if (db_open_read_only(*path, &source, err) != TN_OK)
            return error_hint(err, "name databases that tuned wrote");
    }
    g_autoptr(Database) db = NULL;
    TRY(db_open(options_database(&options), &db, err));
    for (char **path = options.operands; *path; path++) {
        g_autoptr(Database) source = NULL;

        Merged merged = {0};
        TRY(db_open_read_only(*path, &source, err));
        TRY(db_merge(db, source, MERGE_FILE, &merged, err));
        output_line("%s: %d new record%s, %d now best", *path, (int)merged.records,
                    plural((int)merged.records), (int)merged.bests);
    }
    return TN_OK;
}

static tn_status list_task_keys(const Options *options, GPtrArray *keys, Error *err) {
    for (char **path = options->operands; *path; path++) {
        g_autoptr(Model) model = NULL;
        TRY(model_load(*path, &options->bindings, &model, err));
        for (int t = 0; t < model->task_count; t++)
            g_ptr_array_add(keys, g_strdup(model->tasks[t].key));
    }
    g_ptr_array_add(keys, NULL);
    return TN_OK;
}

/* SQLite would apply such a log to the new file, so not even --force replaces its database. */
static tn_status check_not_in_use(const char *path, Error *err) {
    g_autofree char *log = db_side_file(path, "-wal"), *journal = db_side_file(path, "-journal");
    if (!g_file_test(log, G_FILE_TEST_EXISTS) && !g_file_test(journal, G_FILE_TEST_EXISTS))
        return TN_OK;
    error_format(err, "%s is a database in use, and the export would replace it", path);
    return error_hint(err, "another name with -o, or `tuned db prune` to shrink a database");
}

static tn_status check_output(const Options *options, const char *output, Error *err) {
    if (!output || !(g_str_has_suffix(output, ".db") || g_str_has_suffix(output, ".jsonl")))
        return options_refuse("`tuned db export` needs -o FILE.db or -o FILE.jsonl", err);
    TRY(check_not_in_use(output, err));

    g_autoptr(Arena) arena = arena_new();
    const FileKind *kind = g_str_has_suffix(output, ".db") ? &EXPORTED_DATABASE_FILE : &EXPORTED_LINES_FILE;
    const Overwriting overwriting = {input_files_list(arena, options, NULL, NULL), options->force};
    return destination_check(output, kind, "-o", &overwriting, err);
}

static tn_status export(int argc, char **argv, Error *err) {
    g_autofree char *output = NULL;
    const GOptionEntry entries[] = {
        {"out", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "The file to write: FILE.db, or FILE.jsonl for JSON lines", "FILE"},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {"tuned db export [MODEL...] -o FILE",
                                 "Writes the best records, of these models or of all, to one small file.",
                                 OPTIONS_BINDINGS | OPTIONS_GRAPH | OPTIONS_RECORDS | OPTIONS_FORCE, entries,
                                 "tuned db export model.onnx -o model.db\n"
                                 "tuned db export -o best.jsonl"};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    TRY(check_output(&options, output, err));
    Target target;
    if (options.target)
        TRY(target_resolve(options.target, &target, err));
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    TRY(list_task_keys(&options, keys, err));
    ExportFilter filter = {options.operand_count ? (const char *const *)keys->pdata : NULL,
                           (int)keys->len - 1,
                           {options.target ? target.name : NULL, options.threads, options.device, NULL}};
    g_autoptr(Database) db = NULL;
    g_autoptr(GBytes) contents = NULL;
    int64_t count = 0;
    TRY(db_open_read_only(options_database(&options), &db, err));
    TRY(db_export(db, &filter, g_str_has_suffix(output, ".db") ? EXPORT_DATABASE : EXPORT_JSON_LINES,
                  &contents, &count, err));
    if (count == 0) {
        error_format(err, "%s has no best record for these models and options", options_database(&options));
        return error_hint(
            err, "tune first, or give the bindings, --target, --threads and --device that you tuned with");
    }
    TRY(file_write(output, g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), err));

    output_line("%s: %d best record%s", output, (int)count, plural((int)count));
    return TN_OK;
}

static tn_status prune(int argc, char **argv, Error *err) {
    g_autofree char *keep_text = NULL;
    const GOptionEntry entries[] = {
        {"keep", 0, 0, G_OPTION_ARG_FILENAME, &keep_text, "How many of each task's fastest records stay",
         "N"},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {"tuned db prune --keep N",
                                 "Deletes slow and failed records. Best and default schedules always stay.",
                                 OPTIONS_DATABASE, entries, "tuned db prune --keep 50"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (!keep_text || options.operand_count > 0)
        return options_refuse("`tuned db prune` takes --keep N, and the database as --db FILE", err);
    int keep = 0;
    TRY(options_integer("keep", keep_text, 0, INT_MAX, &keep, err));

    g_autoptr(Database) db = NULL;
    /* Opening it for writing would create a missing file. */
    TRY(db_open_read_only(options_database(&options), &db, err));
    g_clear_pointer(&db, db_close);
    TRY(db_open(options_database(&options), &db, err));

    int64_t removed = 0;
    TRY(db_prune(db, keep, &removed, err));
    output_line("deleted %d record%s", (int)removed, plural((int)removed));
    return TN_OK;
}

tn_status command_db(int argc, char **argv, Error *err) {
    static const struct {
        const char *name;
        tn_status (*run)(int argc, char **argv, Error *err);
    } ACTIONS[] = {{"merge", merge}, {"export", export}, {"prune", prune}};
    for (size_t a = 0; argc > 1 && a < G_N_ELEMENTS(ACTIONS); a++)
        if (g_str_equal(argv[1], ACTIONS[a].name))
            return ACTIONS[a].run(argc - 1, argv + 1, err);
    const CommandLine command = {"tuned db merge|export|prune",
                                 "Looks after databases. Each action has its own --help.", 0, NULL,
                                 "tuned db export model.onnx -o model.db"};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    return options_refuse("`tuned db` takes merge, export or prune", err);
}
