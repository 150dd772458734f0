/* Private to db/: statements with bound values. */
#pragma once

#include "db/database.h"

#include <sqlite3.h>

struct Database {
    sqlite3 *connection;
    char *path;
    bool is_writer;
};

/* Matches the four values that the type letter 's' binds. */
#define SQL_SETTING "(target, threads, device, precision) = (?, ?, ?, ?)"

typedef void SqlVisitor(sqlite3_stmt *row, void *context);

/* Runs one statement and visits its rows. `types` has a letter for each argument after it: 't' a string or
 * null, 'n' an int, 'i' an int64_t, 'd' a double (NaN is NULL), 's' a Setting pointer (four parameters). */
MUST_USE tn_status sql_query(Database *db, SqlVisitor *visit, void *context, Error *err, const char *sql,
                             const char *types, ...);
#define sql_run(db, err, ...) sql_query(db, NULL, NULL, err, __VA_ARGS__)

/* Stores the first column in an int64_t. */
SqlVisitor sql_read_integer;

/* A copy of a column; "" for NULL. */
const char *sql_text(Arena *arena, sqlite3_stmt *row, int column);

/* Runs any number of statements that take no values. */
MUST_USE tn_status sql_script(Database *db, const char *sql, Error *err);

/* Takes the write lock. sql_finish commits if `status` is TN_OK, and otherwise rolls back and returns it. */
MUST_USE tn_status sql_begin(Database *db, Error *err);
MUST_USE tn_status sql_finish(Database *db, tn_status status, Error *err);

/* Replaces a temporary schema of `db` with the source, as it is at one moment. */
MUST_USE tn_status sql_copy(Database *db, const char *schema, Database *source, Error *err);

/* Describes the connection's last failure. */
MUST_USE tn_status sql_error(const Database *db, Error *err);
