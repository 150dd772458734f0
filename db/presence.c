/* An open file outlives its name, so SQLite goes on committing to a database that was deleted or replaced,
 * and no write fails. */
#include "db/presence.h"

#include "db/sql.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum { FILE_SAME, FILE_MISSING, FILE_OTHER } FileState;

static FileId identify(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 ? (FileId){file.st_dev, file.st_ino} : (FileId){0};
}

/* Other failures, such as a folder that may no longer be searched, do not show that the file has gone. */
static FileState compare(const char *path, FileId known) {
    struct stat file;
    if (stat(path, &file) != 0)
        return errno == ENOENT || errno == ENOTDIR ? FILE_MISSING : FILE_SAME;
    return file.st_dev == known.device && file.st_ino == known.inode ? FILE_SAME : FILE_OTHER;
}

/* Detects a `cp` over the file. That keeps the inode, but the header of a database that is not in use does
 * not say WAL, as ours does. It is read through SQLite's descriptor, since closing one of our own would drop
 * SQLite's locks. */
static bool is_overwritten(Database *db) {
    sqlite3_file *file = NULL;
    unsigned char version = 0;
    sqlite3_file_control(db->connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    int code = file->pMethods->xRead(file, &version, 1, HEADER_WRITE_VERSION_OFFSET);
    return code == SQLITE_IOERR_SHORT_READ || (code == SQLITE_OK && version != HEADER_WRITE_VERSION_WAL);
}

void presence_note(Database *db) {
    g_autofree char *log = db_side_file(db->path, "-wal"), *index = db_side_file(db->path, "-shm");
    db->presence = (Presence){identify(db->path), identify(log), identify(index)};
}

static const char *find_loss(Database *db) {
    FileState state = compare(db->path, db->presence.database);
    if (state == FILE_MISSING)
        return "the database was deleted or moved";
    if (state == FILE_OTHER || is_overwritten(db))
        return "the database was replaced";

    g_autofree char *log = db_side_file(db->path, "-wal"), *index = db_side_file(db->path, "-shm");
    if (compare(log, db->presence.log) != FILE_SAME || compare(index, db->presence.log_index) != FILE_SAME)
        return "the database's -wal or -shm file was deleted or replaced";
    return NULL;
}

static void remove_if_ours(const Database *db, const char *suffix, FileId known) {
    g_autofree char *path = db_side_file(db->path, suffix);
    if (compare(path, known) == FILE_SAME)
        unlink(path);
}

static void withdraw(Database *db) {
    /* Closing would delete the side files by name, though they may be another database's by then. */
    sqlite3_db_config(db->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);

    /* If the file was only moved, or only lost its log, a checkpoint still saves all its records in it. */
    bool is_ours = !is_overwritten(db);
    if (is_ours)
        sqlite3_wal_checkpoint(db->connection, NULL);

    /* SQLite would apply our log to whatever database has that name. */
    if (!is_ours || compare(db->path, db->presence.database) != FILE_SAME) {
        remove_if_ours(db, "-wal", db->presence.log);
        remove_if_ours(db, "-shm", db->presence.log_index);
    }
}

tn_status db_check_presence(Database *db, Error *err) {
    if (db->has_log && !db->loss && (db->loss = find_loss(db)))
        withdraw(db);
    if (!db->loss)
        return TN_OK;

    error_format(err, "%s: %s while it was in use", db->path, db->loss);
    return error_hint(err, "start tuned again, and leave its database in place while it runs");
}
