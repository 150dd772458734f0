/* The schedule database: one SQLite file, which several processes may use at once. A Database belongs to one
 * thread at a time. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Database Database;

/* What a record was measured for. Records of different settings are never mixed. */
typedef struct {
    const char *target; /* Target.name */
    int threads;
    const char *device;
    const char *precision;
} Setting;

/* A task in a setting, at one set of sizes. Only times that agree in all three can be compared. */
typedef struct {
    const char *key;
    const Setting *setting;
    const char *sizes; /* the values of its symbols, such as "n0=1,n1=24"; "" if it has none */
} TaskIn;

/* Creates or upgrades the file as needed. A file that is not ours, or is newer, is refused untouched. On a
 * network file system, only a new file can be written. */
MUST_USE tn_status db_open(const char *path, Database **db, Error *err);

/* The same for an event loop, which must never wait for another writer, and for a local file only. Where
 * another program's lock is in the way, this call fails at once and sets `*is_locked`. Later writes then do
 * one of two things. Those that are marked as deferred succeed, and are made, in order, when the lock is
 * free. The others fail and change nothing, and db_is_locked tells that they can be tried again. */
MUST_USE tn_status db_open_live(const char *path, Database **db, bool *is_locked, Error *err);

/* Whether the last write found the database locked by another program. */
bool db_is_locked(const Database *db);

/* Tries for the lock again if the last write did not get it, and makes the deferred writes. */
MUST_USE tn_status db_catch_up(Database *db, Error *err);

/* Fails if a writer's file has been deleted, moved or replaced, and keeps failing afterwards. Each write
 * checks this. */
MUST_USE tn_status db_check_presence(Database *db, Error *err);

/* Creates nothing, and works in a read-only folder. Fails if the file is missing. */
MUST_USE tn_status db_open_read_only(const char *path, Database **db, Error *err);

/* The last writer to close leaves one self-contained file. */
void db_close(Database *db);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Database, db_close)

/* The path of a database's "-wal" or "-shm" file, which SQLite keeps beside the file that a symbolic link
 * leads to. The caller frees it. */
char *db_side_file(const char *path, const char *suffix);
