/* tuned pull: the daemon's database is downloaded into a folder beside the file, and checked. It is then
 * merged into the file in one transaction; a file that is new gets its name only when it is complete. */
#include "base/file.h"
#include "base/temporary.h"
#include "cli/commands/commands.h"
#include "cli/shared/output.h"
#include "cli/shared/remote.h"
#include "cli/shared/wording.h"
#include "db/upkeep.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

enum { COPY_SECONDS = 300 }; /* for the daemon to copy a large database, before it sends the first byte */

typedef struct {
    const char *path;
    bool only_best, is_new;
    const TemporaryFolder *folder;
} Pull;

static bool has_side_file(const char *path) {
    g_autofree char *log = g_strconcat(path, "-wal", NULL), *journal = g_strconcat(path, "-journal", NULL);
    return g_file_test(log, G_FILE_TEST_EXISTS) || g_file_test(journal, G_FILE_TEST_EXISTS);
}

static tn_status check_destination(Pull *pull, Error *err) {
    GStatBuf file;
    pull->is_new = g_stat(pull->path, &file) != 0;
    /* SQLite would take them for parts of the new file. */
    if (pull->is_new && has_side_file(pull->path)) {
        error_format(err, "%s is missing, but its -wal or -journal file is still there", pull->path);
        return error_hint(err, "delete that too, or choose another name with -o");
    }
    g_autoptr(Database) db = NULL;
    if (pull->is_new || (S_ISREG(file.st_mode) && file.st_size == 0) ||
        db_open_read_only(pull->path, &db, err) == TN_OK)
        return TN_OK;
    return error_hint(err, "-o with a new name, or with a database that tuned wrote");
}

/* An existing file needs all records even for --best: they tell whether the daemon has timed the file's best
 * schedules against its own. */
static tn_status download(Remote *remote, const Pull *pull, const char *copy, Error *err) {
    bool is_thinned = pull->only_best && pull->is_new;
    const char *path = is_thinned ? PROTOCOL_PREFIX "/database?records=best" : PROTOCOL_PREFIX "/database";
    const Request request = {.method = "GET", .path = path, .silence_seconds = COPY_SECONDS};
    int descriptor = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (descriptor < 0)
        return file_write_error(pull->path, g_strerror(errno), err);
    tn_status status = client_download(remote->client, &request, descriptor, err);
    if (status == TN_OK && fsync(descriptor) != 0)
        status = file_write_error(pull->path, g_strerror(errno), err);
    close(descriptor);
    return status;
}

static tn_status merge_into(const char *path, Database *source, MergeKind kind, Merged *merged, Error *err) {
    g_autoptr(Database) db = NULL;
    TRY(db_open(path, &db, err));
    return db_merge(db, source, kind, merged, err);
}

static tn_status export_to(const char *path, Database *source, Error *err) {
    g_autoptr(GBytes) contents = NULL;
    TRY(db_export(source, &(ExportFilter){0}, EXPORT_DATABASE, &contents, &(int64_t){0}, err));
    return file_write(path, g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), err);
}

/* A new file is never the download itself, which may hold names that an export must not, or submitted jobs
 * that a daemon on this file would take for its own. A link, unlike a rename, replaces no file that has
 * appeared meanwhile. */
static tn_status store(const Pull *pull, const char *copy, Merged *merged, Error *err) {
    g_autoptr(Database) source = NULL;
    if (db_open_read_only(copy, &source, err) != TN_OK || db_check(source, merged, err) != TN_OK) {
        error_prefix(err, "the server sent no database that this tuned can use");
        return error_hint(
            err, "check that --server names a daemon of this version, and that its database is sound");
    }
    MergeKind kind = pull->only_best ? MERGE_PULLED_BEST : MERGE_PULLED;
    if (pull->is_new) {
        const char *whole = temporary_path(pull->folder, "new.db");
        if ((pull->only_best ? export_to(whole, source, err)
                             : merge_into(whole, source, kind, merged, err)) != TN_OK)
            return error_context(err, "%s", pull->path);
        if (has_side_file(whole))
            return file_write_error(pull->path, "its disk is full, or failing", err);
        if (link(whole, pull->path) == 0)
            return TN_OK;
    }
    return merge_into(pull->path, source, kind, merged, err);
}

tn_status command_pull(int argc, char **argv, Error *err) {
    g_autofree char *output = NULL;
    gboolean only_best = FALSE;
    const GOptionEntry entries[] = {
        {"out", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The database to write, or to add to", "FILE.db"},
        {"best", 0, 0, G_OPTION_ARG_NONE, &only_best, "Only the best records, which is all that builds need",
         NULL},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {"tuned pull -o FILE.db", "Copies a daemon's records into a database here.",
                                 OPTIONS_CLIENT, entries, "tuned pull --best -o records.db"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (!output || !*output || options.operand_count > 0)
        return options_refuse("`tuned pull` takes the file to write as -o FILE.db", err);

    g_auto(Remote) remote = {0};
    Pull pull = {.path = output, .only_best = only_best};
    TRY(check_destination(&pull, err));
    TRY(remote_open(&options, &remote, err));

    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(temporary_new_beside(output, &folder, err));
    pull.folder = folder;
    const char *copy = temporary_path(folder, "download");
    TRY(download(&remote, &pull, copy, err));

    Merged merged = {0};
    TRY(store(&pull, copy, &merged, err));
    output_line("%s: %d new record%s, %d now best", output, (int)merged.records, plural((int)merged.records),
                (int)merged.bests);
    return TN_OK;
}
