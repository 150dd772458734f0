/* Writers use a write-ahead log, so that a commit is cheap and readers never block it. A file in that mode
 * cannot be read without side files, so the last writer to close turns the mode off again. */
#include "db/database.h"

#include "db/schema.h"
#include "db/sql.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    BUSY_TIMEOUT_MS = 30000,
    RETRY_PAUSE_MS = 10,
    SMALLEST_FILE_BYTES = 512, /* one page; SQLite would take some shorter files for empty ones */
    HEADER_MODE_OFFSET = 18,
    HEADER_MODE_WAL = 2,
};

/* The leading "./" keeps names such as ":memory:" from meaning anything but a file. The path is not tidied:
 * after a symbolic link, ".." is not the folder that the text suggests. */
static tn_status connect_to(const char *path, const char *parameters, Database **db, Error *err) {
    g_autofree char *escaped = g_uri_escape_string(path, "/", FALSE);
    g_autofree char *uri =
        g_strconcat(g_path_is_absolute(path) ? "file://" : "file:./", escaped, "?", parameters, NULL);
    *db = g_new0(Database, 1);
    (*db)->path = g_strdup(path);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI;
    if (sqlite3_open_v2(uri, &(*db)->connection, flags, NULL) != SQLITE_OK)
        return sql_error(*db, err);
    sqlite3_busy_timeout((*db)->connection, BUSY_TIMEOUT_MS);
    return TN_OK;
}

char *db_side_file(const char *path, const char *suffix) {
    g_autofree char *real = g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? realpath(path, NULL) : NULL;
    return g_strconcat(real ? real : path, suffix, NULL);
}

/* Whether the file is in WAL mode with no log beside it: complete, and not open in any process. SQLite would
 * create a log to read it. */
static bool is_idle_wal_file(const char *path) {
    g_autofree char *log = db_side_file(path, "-wal");
    FILE *file = g_file_test(log, G_FILE_TEST_EXISTS) ? NULL : fopen(path, "rbe");
    if (!file)
        return false;
    bool is_wal = fseek(file, HEADER_MODE_OFFSET, SEEK_SET) == 0 && fgetc(file) == HEADER_MODE_WAL;
    (void)fclose(file);
    return is_wal;
}

/* `*db` may be set even after a failure. */
static tn_status inspect(const char *path, Database **db, int *version, Error *err) {
    struct stat file;
    if (stat(path, &file) != 0) {
        error_format(err, "%s: cannot open the database: %s", path, g_strerror(errno));
        return error_hint(err, "check the path given to --db, or tune first with `tuned MODEL`");
    }
    if (!S_ISREG(file.st_mode) || (file.st_size > 0 && file.st_size < SMALLEST_FILE_BYTES)) {
        error_format(err, "%s is not a tuned database", path);
        return error_hint(err, "--db with a file that tuned wrote, or with a new name");
    }
    TRY(connect_to(path, is_idle_wal_file(path) ? "mode=ro&immutable=1" : "mode=ro", db, err));
    return schema_check(*db, version, err);
}

/* Moves the connection to a private copy, so that readers know only the current format. */
static tn_status upgrade_copy(Database *db, Error *err) {
    g_autoptr(Database) original = g_new0(Database, 1);
    *original = (Database){.connection = g_steal_pointer(&db->connection), .path = g_strdup(db->path)};
    if (sqlite3_open("", &db->connection) != SQLITE_OK)
        return sql_error(db, err);
    TRY(sql_copy(db, "main", original, err));
    return schema_upgrade(db, err);
}

tn_status db_open_read_only(const char *path, Database **db, Error *err) {
    g_autoptr(Database) opened = NULL;
    int version = 0;
    TRY(inspect(path, &opened, &version, err));
    if (version == 0) {
        error_format(err, "%s is empty, and so not a tuned database", path);
        return error_hint(err, "tune first with `tuned MODEL`, or name another file with --db");
    }
    if (!schema_is_current(version))
        TRY(upgrade_copy(opened, err));
    *db = g_steal_pointer(&opened);
    return TN_OK;
}

/* Opening another program's file for writing could already change it, by a checkpoint. */
static tn_status refuse_foreign_file(const char *path, Error *err) {
    g_autoptr(Database) db = NULL;
    int version = 0;
    if (!g_file_test(path, G_FILE_TEST_EXISTS) || inspect(path, &db, &version, err) == TN_OK)
        return TN_OK;
    /* What a killed writer left half done, only a writer can undo. The upgrade checks the file again. */
    return db && sqlite3_extended_errcode(db->connection) == SQLITE_READONLY_ROLLBACK ? TN_OK : TN_FAILED;
}

/* SQLite does not wait for the lock that a change of mode needs. */
static tn_status start_log(Database *db, Error *err) {
    for (int waited_ms = 0; sql_script(db, "PRAGMA journal_mode = WAL", err) != TN_OK;
         waited_ms += RETRY_PAUSE_MS) {
        if (sqlite3_errcode(db->connection) != SQLITE_BUSY || waited_ms >= BUSY_TIMEOUT_MS)
            return TN_FAILED;
        sqlite3_sleep(RETRY_PAUSE_MS);
    }
    db->is_writer = true;
    return sql_script(db, "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON", err);
}

tn_status db_open(const char *path, Database **db, Error *err) {
    TRY(refuse_foreign_file(path, err));
    g_autoptr(Database) opened = NULL;
    TRY(connect_to(path, "mode=rwc", &opened, err));
    TRY(schema_upgrade(opened, err));
    TRY(start_log(opened, err));
    *db = g_steal_pointer(&opened);
    return TN_OK;
}

void db_close(Database *db) {
    if (!db)
        return;
    if (db->is_writer) {
        /* This fails while another process has the file open, which is as it should be. */
        sqlite3_busy_timeout(db->connection, 0);
        sqlite3_exec(db->connection, "PRAGMA journal_mode = DELETE", NULL, NULL, NULL);
    }
    sqlite3_close(db->connection);
    g_free(db->path);
    g_free(db);
}
