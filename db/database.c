/* Writers use a write-ahead log, so that a commit is cheap and readers never block it. A file in that mode
 * cannot be read without side files, so the last writer to close turns the mode off again. */
#include "db/database.h"

#include "db/mounts.h"
#include "db/schema.h"
#include "db/sql.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    RETRY_PAUSE_MS = 10,
    SMALLEST_FILE_BYTES = 512, /* one page; SQLite would take some shorter files for empty ones */
};

/* The leading "./" keeps names such as ":memory:" from meaning anything but a file. The path is not tidied:
 * after a symbolic link, ".." is not the folder that the text suggests. */
static tn_status connect_to(const char *path, const char *parameters, int wait_ms, Database **db,
                            Error *err) {
    g_autofree char *escaped = g_uri_escape_string(path, "/", FALSE);
    g_autofree char *uri =
        g_strconcat(g_path_is_absolute(path) ? "file://" : "file:./", escaped, "?", parameters, NULL);
    *db = g_new0(Database, 1);
    (*db)->path = g_strdup(path);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI;
    if (sqlite3_open_v2(uri, &(*db)->connection, flags, NULL) != SQLITE_OK)
        return sql_error(*db, err);
    sqlite3_busy_timeout((*db)->connection, wait_ms);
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
    bool is_wal =
        fseek(file, HEADER_WRITE_VERSION_OFFSET, SEEK_SET) == 0 && fgetc(file) == HEADER_WRITE_VERSION_WAL;
    (void)fclose(file);
    return is_wal;
}

/* A write-ahead log's index is in shared memory, so processes on different machines cannot use one
 * together. */
static tn_status refuse_remote_log(const char *path, Error *err) {
    g_autofree char *log = db_side_file(path, "-wal");
    g_autofree char *type = g_file_test(log, G_FILE_TEST_EXISTS) ? mounts_network_type(path) : NULL;
    if (!type)
        return TN_OK;

    error_format(
        err, "%s is on a network file system (%s), and has a -wal file, which cannot be read safely there",
        path, type);
    return error_hint(
        err,
        "`tuned pull` from the daemon that has it; or, if nothing uses it, copy both files to a local disk");
}

/* `*db` may be set even after a failure. */
static tn_status inspect(const char *path, int wait_ms, Database **db, int *version, Error *err) {
    struct stat file;
    if (stat(path, &file) != 0) {
        error_format(err, "%s: cannot open the database: %s", path, g_strerror(errno));
        return error_hint(err, "check the path given to --db, or tune first with `tuned MODEL`");
    }
    if (!S_ISREG(file.st_mode) || (file.st_size > 0 && file.st_size < SMALLEST_FILE_BYTES)) {
        error_format(err, "%s is not a tuned database", path);
        return error_hint(err, "--db with a file that tuned wrote, or with a new name");
    }
    TRY(refuse_remote_log(path, err));
    TRY(connect_to(path, is_idle_wal_file(path) ? "mode=ro&immutable=1" : "mode=ro", wait_ms, db, err));
    return schema_check(*db, version, err);
}

/* Upgrades a private copy of an older file and reads from that, so that queries need know only the current
 * format. */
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
    TRY(inspect(path, SQL_LONG_WAIT_MS, &opened, &version, err));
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
static tn_status refuse_foreign_file(const char *path, int wait_ms, bool *is_locked, Error *err) {
    g_autoptr(Database) db = NULL;
    int version = 0;
    if (!g_file_test(path, G_FILE_TEST_EXISTS) || inspect(path, wait_ms, &db, &version, err) == TN_OK)
        return TN_OK;

    *is_locked = db && db->is_locked;
    /* Only a writer can roll back what a killed writer left half done, so such a file passes here. The
     * upgrade checks it again. */
    return db && sqlite3_extended_errcode(db->connection) == SQLITE_READONLY_ROLLBACK ? TN_OK : TN_FAILED;
}

/* A file that is current needs no write, so another writer does not keep it from being opened. */
static tn_status upgrade(Database *db, Error *err) {
    if (schema_upgrade(db, err) == TN_OK)
        return TN_OK;

    int version = 0;
    if (!db->is_locked || schema_check(db, &version, err) != TN_OK || !schema_is_current(version))
        return TN_FAILED;
    db->is_locked = false;
    return TN_OK;
}

/* SQLite's busy timeout does not cover the lock that a change of journal mode needs, so this retries. SQLite
 * opens the log only at the first read. */
static tn_status start_log(Database *db, int wait_ms, Error *err) {
    int64_t deadline_us = g_get_monotonic_time() + wait_ms * G_TIME_SPAN_MILLISECOND;
    while (sql_script(db, "PRAGMA journal_mode = WAL", err) != TN_OK) {
        if (!db->is_locked || g_get_monotonic_time() >= deadline_us)
            return TN_FAILED;
        sqlite3_sleep(RETRY_PAUSE_MS);
    }
    TRY(sql_script(db, "PRAGMA synchronous = NORMAL; SELECT count(*) FROM sqlite_schema", err));

    db->is_locked = false;
    db->has_log = true;
    presence_note(db);
    return TN_OK;
}

/* On some network file systems, locks do not reach other machines, and a write-ahead log works on none. A new
 * file needs neither, so only that may be written. */
static tn_status refuse_remote_file(const char *path, const char *type, bool is_live, Error *err) {
    struct stat file;
    if (!is_live && (stat(path, &file) != 0 || file.st_size == 0))
        return TN_OK;

    error_format(err, "%s is on a network file system (%s), where a database cannot be changed safely", path,
                 type);
    return error_hint(
        err,
        "a database on a local disk, such as /var/tmp/tuned.db; a finished one can be copied here, and read here");
}

static tn_status open_writer(const char *path, bool is_live, Database **db, bool *is_locked, Error *err) {
    int wait_ms = is_live ? SQL_BRIEF_WAIT_MS : SQL_LONG_WAIT_MS;
    g_autofree char *network_type = mounts_network_type(path);
    *is_locked = false;
    if (network_type)
        TRY(refuse_remote_file(path, network_type, is_live, err));
    TRY(refuse_foreign_file(path, wait_ms, is_locked, err));

    g_autoptr(Database) opened = NULL;
    TRY(connect_to(path, "mode=rwc", wait_ms, &opened, err));
    if (upgrade(opened, err) != TN_OK || (!network_type && start_log(opened, wait_ms, err) != TN_OK)) {
        *is_locked = opened->is_locked;
        return TN_FAILED;
    }
    TRY(sql_script(opened, "PRAGMA foreign_keys = ON", err));

    opened->is_live = is_live;
    sqlite3_busy_timeout(opened->connection, SQL_LONG_WAIT_MS);
    *db = g_steal_pointer(&opened);
    return TN_OK;
}

tn_status db_open(const char *path, Database **db, Error *err) {
    return open_writer(path, false, db, &(bool){false}, err);
}

tn_status db_open_live(const char *path, Database **db, bool *is_locked, Error *err) {
    return open_writer(path, true, db, is_locked, err);
}

bool db_is_locked(const Database *db) {
    return db->is_locked;
}

tn_status db_catch_up(Database *db, Error *err) {
    return db->is_locked || db->backlog.length ? sql_flush(db, err) : TN_OK;
}

void db_close(Database *db) {
    if (!db)
        return;

    sql_drop_backlog(db);
    if (db->has_log && db_check_presence(db, &(Error){0}) == TN_OK) {
        /* This fails while another process has the file open, which is as it should be. */
        sqlite3_busy_timeout(db->connection, 0);
        sqlite3_exec(db->connection, "PRAGMA journal_mode = DELETE", NULL, NULL, NULL);
    }
    sqlite3_close(db->connection);
    g_free(db->path);
    g_free(db);
}
