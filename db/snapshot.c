/* The live file is read only through SQLite: closing a plain descriptor of it would drop the locks of every
 * connection in this process. */
#include "db/snapshot.h"

#include "db/sql.h"
#include "db/upkeep.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { HEADER_MODE_OFFSET = 18, HEADER_MODE_JOURNAL = 1 };

static tn_status copy_error(const Database *source, const char *reason, Error *err) {
    error_format(err, "%s: cannot make a temporary copy of it: %s", source->path, reason);
    return error_hint(err, "check that the daemon may write to its TMPDIR, and has room there");
}

static tn_status write_at(const Database *source, int file, const char *data, size_t bytes, off_t offset,
                          Error *err) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = pwrite(file, data + done, bytes - done, offset + (off_t)done);
        if (written < 0)
            return copy_error(source, g_strerror(errno), err);
        done += (size_t)written;
    }
    return TN_OK;
}

/* All pages are copied in one backup step. That is one read transaction, which does not block a WAL
 * writer. */
static int copy_pages(Database *source, sqlite3 *copy) {
    int code = sqlite3_exec(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", NULL, NULL, NULL);
    if (code != SQLITE_OK)
        return code;
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source->connection, "main");
    if (!backup)
        return sqlite3_errcode(copy);
    code = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    return code;
}

/* The file is unlinked as soon as SQLite has it open, so that a killed daemon leaves nothing behind. */
static tn_status copy_all(Database *source, const char *name, int file, Error *err) {
    sqlite3 *copy = NULL;
    int code = sqlite3_open_v2(name, &copy, SQLITE_OPEN_READWRITE, NULL);
    unlink(name);
    if (code == SQLITE_OK)
        code = copy_pages(source, copy);
    sqlite3_close(copy);
    if (code != SQLITE_DONE)
        return copy_error(source, sqlite3_errstr(code), err);
    /* The copied header still asks for a log, and such a file does not open in a read-only folder. */
    static const char MODES[] = {HEADER_MODE_JOURNAL, HEADER_MODE_JOURNAL};
    return write_at(source, file, MODES, sizeof MODES, HEADER_MODE_OFFSET, err);
}

static tn_status copy_best(Database *source, const char *name, int file, Error *err) {
    unlink(name);
    g_autoptr(GBytes) contents = NULL;
    int64_t count = 0;
    TRY(db_export(source, &(ExportFilter){0}, EXPORT_DATABASE, &contents, &count, err));
    return write_at(source, file, g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), 0, err);
}

tn_status db_snapshot(const char *path, SnapshotScope scope, int *descriptor, Error *err) {
    g_autoptr(Database) source = NULL;
    TRY(db_open_read_only(path, &source, err));
    g_autofree char *name = g_build_filename(g_get_tmp_dir(), "tuned-copy-XXXXXX", NULL);
    int file = mkostemp(name, O_CLOEXEC);
    if (file < 0)
        return copy_error(source, g_strerror(errno), err);
    tn_status status = (scope == SNAPSHOT_ALL ? copy_all : copy_best)(source, name, file, err);
    if (status == TN_OK)
        *descriptor = file;
    else
        close(file);
    return status;
}
