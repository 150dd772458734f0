#include "db/sql.h"

#include <stdarg.h>

static const char *hint_for(int code) {
    switch (code) {
    case SQLITE_BUSY: return "close the program that keeps the database locked, then run the command again";
    case SQLITE_FULL:
    case SQLITE_IOERR: return "make room on its disk, then run the command again";
    case SQLITE_CORRUPT: return "restore the file from a copy, or name a new one with --db";
    case SQLITE_NOTADB: return "--db with a file that tuned wrote, or with a new name";
    default: return "--db with a file in a folder that exists, and that you may read and write";
    }
}

tn_status sql_error(Database *db, Error *err) {
    int code = sqlite3_errcode(db->connection);
    db->is_locked = code == SQLITE_BUSY;
    if (code == SQLITE_NOTADB)
        error_format(err, "%s is not a tuned database", db->path);
    else
        error_format(err, "%s: %s", db->path, sqlite3_errmsg(db->connection));
    return error_hint(err, "%s", hint_for(code));
}

static void bind_setting(sqlite3_stmt *statement, int first, const Setting *setting) {
    sqlite3_bind_text(statement, first, setting->target, -1, SQLITE_TRANSIENT);
    sqlite3_bind_int(statement, first + 1, setting->threads);
    sqlite3_bind_text(statement, first + 2, setting->device, -1, SQLITE_TRANSIENT);
    sqlite3_bind_text(statement, first + 3, setting->precision, -1, SQLITE_TRANSIENT);
}

/* Null after a failure. Texts are copied, since a queued statement outlives its caller's. */
static sqlite3_stmt *prepare(Database *db, const char *sql, const char *types, va_list values) {
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db->connection, sql, -1, &statement, NULL) != SQLITE_OK)
        return NULL;

    for (int next = 1; *types; next += *types == 's' ? 4 : 1, types++) {
        switch (*types) {
        case 't':
            sqlite3_bind_text(statement, next, va_arg(values, const char *), -1, SQLITE_TRANSIENT);
            break;
        case 'n': sqlite3_bind_int(statement, next, va_arg(values, int)); break;
        case 'i': sqlite3_bind_int64(statement, next, va_arg(values, int64_t)); break;
        case 'd': sqlite3_bind_double(statement, next, va_arg(values, double)); break;
        default: bind_setting(statement, next, va_arg(values, const Setting *));
        }
    }
    return statement;
}

/* Frees the statement. */
static tn_status execute(Database *db, sqlite3_stmt *statement, SqlVisitor *visit, void *context,
                         Error *err) {
    int code = sqlite3_step(statement);
    for (; code == SQLITE_ROW; code = sqlite3_step(statement))
        if (visit)
            visit(statement, context);
    tn_status status = code == SQLITE_DONE ? TN_OK : sql_error(db, err);
    sqlite3_finalize(statement);
    return status;
}

tn_status sql_query(Database *db, SqlVisitor *visit, void *context, Error *err, const char *sql,
                    const char *types, ...) {
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(db, sql, types, values);
    va_end(values);
    return statement ? execute(db, statement, visit, context, err) : sql_error(db, err);
}

tn_status sql_queue(Database *db, Error *err, const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(db, sql, types, values);
    va_end(values);
    if (!statement)
        return sql_error(db, err);

    g_queue_push_tail(&db->backlog, statement);
    return TN_OK;
}

void sql_drop_backlog(Database *db) {
    while (db->backlog.length)
        sqlite3_finalize(g_queue_pop_head(&db->backlog));
}

tn_status sql_flush(Database *db, Error *err) {
    if (sql_begin(db, err) == TN_OK)
        return sql_finish(db, TN_OK, err);
    if (db->is_live && db->is_locked)
        return TN_OK;

    sql_drop_backlog(db);
    return TN_FAILED;
}

void sql_read_integer(sqlite3_stmt *row, void *context) {
    *(int64_t *)context = sqlite3_column_int64(row, 0);
}

void sql_read_text(sqlite3_stmt *row, void *context) {
    const SqlText *reader = context;
    *reader->text = sql_text(reader->arena, row, 0);
}

const char *sql_text(Arena *arena, sqlite3_stmt *row, int column) {
    const char *text = (const char *)sqlite3_column_text(row, column);
    return arena_printf(arena, "%s", text ? text : "");
}

tn_status sql_script(Database *db, const char *sql, Error *err) {
    return sqlite3_exec(db->connection, sql, NULL, NULL, NULL) == SQLITE_OK ? TN_OK : sql_error(db, err);
}

/* In WAL mode, this is the only point at which another program's lock can stop a transaction. */
static tn_status take_write_lock(Database *db, Error *err) {
    if (!db->is_live)
        return sql_script(db, "BEGIN IMMEDIATE", err);

    sqlite3_busy_timeout(db->connection, db->is_locked ? 0 : SQL_BRIEF_WAIT_MS);
    tn_status status = sql_script(db, "BEGIN IMMEDIATE", err);
    sqlite3_busy_timeout(db->connection, SQL_LONG_WAIT_MS);
    return status;
}

tn_status sql_begin(Database *db, Error *err) {
    if (db_check_presence(db, err) != TN_OK) {
        db->is_locked = false;
        return TN_FAILED;
    }
    TRY(take_write_lock(db, err));
    db->is_locked = false;

    while (db->backlog.length)
        if (execute(db, g_queue_pop_head(&db->backlog), NULL, NULL, err) != TN_OK)
            return sql_finish(db, TN_FAILED, err);
    return TN_OK;
}

tn_status sql_finish(Database *db, tn_status status, Error *err) {
    if (status == TN_OK)
        status = sql_script(db, "COMMIT", err);
    if (status != TN_OK)
        sqlite3_exec(db->connection, "ROLLBACK", NULL, NULL, NULL);
    return status;
}

tn_status sql_copy(Database *db, const char *schema, Database *source, Error *err) {
    sqlite3_backup *backup = sqlite3_backup_init(db->connection, schema, source->connection, "main");
    if (!backup)
        return sql_error(db, err);
    int code = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    if (code == SQLITE_DONE)
        return TN_OK;
    error_format(err, "%s: cannot make a temporary copy of it: %s", source->path, sqlite3_errstr(code));
    return error_hint(err, "check that the file is sound, and that TMPDIR has room for it");
}
