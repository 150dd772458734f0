/* Private to db/: statements with bound values. */
#pragma once

#include "db/presence.h"

#include <sqlite3.h>

/* How long a statement waits for a lock. The second outlasts the transactions of another tuning process. */
enum { SQL_LONG_WAIT_MS = 30000, SQL_BRIEF_WAIT_MS = 200 };

struct Database {
    sqlite3 *connection;
    char *path;
    bool has_log;      /* it is a writer, in WAL mode */
    Presence presence; /* if so */
    const char *loss;  /* what has happened to those files, or null */
    bool is_live;      /* see db_open_live */
    bool is_locked;    /* see db_is_locked */
    GQueue backlog;    /* of the statements that sql_queue has prepared */
};

/* Matches the four values that the type letter 's' binds. */
#define SQL_SETTING "(target, threads, device, precision) = (?, ?, ?, ?)"

/* The columns of `job_tasks` that come from a job's model. `label` is the task's name there. */
#define TASK_LABELS "number, label, shapes, nodes"

typedef void SqlVisitor(sqlite3_stmt *row, void *context);

/* Runs one statement and visits its rows. `types` has a letter for each argument after it: 't' a string or
 * null, 'n' an int, 'i' an int64_t, 'd' a double (NaN is NULL), 's' a Setting pointer (four parameters). */
MUST_USE tn_status sql_query(Database *db, SqlVisitor *visit, void *context, Error *err, const char *sql,
                             const char *types, ...);
#define sql_run(db, err, ...) sql_query(db, NULL, NULL, err, __VA_ARGS__)

/* For a deferred write (see db_open_live). sql_queue takes the same arguments as sql_run, and the statement
 * runs at the start of the next transaction. sql_flush makes a transaction for the queued statements. If a
 * live database is locked, it succeeds and leaves them queued. */
MUST_USE tn_status sql_queue(Database *db, Error *err, const char *sql, const char *types, ...);
MUST_USE tn_status sql_flush(Database *db, Error *err);
void sql_drop_backlog(Database *db);

/* Stores the first column in an int64_t. */
SqlVisitor sql_read_integer;

typedef struct {
    Arena *arena;
    const char **text;
} SqlText;

/* Copies the first column to an SqlText. */
SqlVisitor sql_read_text;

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
MUST_USE tn_status sql_error(Database *db, Error *err);
