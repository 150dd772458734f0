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

tn_status sql_error(const Database *db, Error *err) {
    int code = sqlite3_errcode(db->connection);
    if (code == SQLITE_NOTADB)
        error_format(err, "%s is not a tuned database", db->path);
    else
        error_format(err, "%s: %s", db->path, sqlite3_errmsg(db->connection));
    return error_hint(err, "%s", hint_for(code));
}

static void bind_setting(sqlite3_stmt *statement, int first, const Setting *setting) {
    sqlite3_bind_text(statement, first, setting->target, -1, SQLITE_STATIC);
    sqlite3_bind_int(statement, first + 1, setting->threads);
    sqlite3_bind_text(statement, first + 2, setting->device, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, first + 3, setting->precision, -1, SQLITE_STATIC);
}

tn_status sql_query(Database *db, SqlVisitor *visit, void *context, Error *err, const char *sql,
                    const char *types, ...) {
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db->connection, sql, -1, &statement, NULL) != SQLITE_OK)
        return sql_error(db, err);
    va_list values;
    va_start(values, types);
    for (int next = 1; *types; next += *types == 's' ? 4 : 1, types++) {
        switch (*types) {
        case 't': sqlite3_bind_text(statement, next, va_arg(values, const char *), -1, SQLITE_STATIC); break;
        case 'n': sqlite3_bind_int(statement, next, va_arg(values, int)); break;
        case 'i': sqlite3_bind_int64(statement, next, va_arg(values, int64_t)); break;
        case 'd': sqlite3_bind_double(statement, next, va_arg(values, double)); break;
        default: bind_setting(statement, next, va_arg(values, const Setting *));
        }
    }
    va_end(values);
    int code = sqlite3_step(statement);
    for (; code == SQLITE_ROW; code = sqlite3_step(statement))
        if (visit)
            visit(statement, context);
    tn_status status = code == SQLITE_DONE ? TN_OK : sql_error(db, err);
    sqlite3_finalize(statement);
    return status;
}

void sql_read_integer(sqlite3_stmt *row, void *context) {
    *(int64_t *)context = sqlite3_column_int64(row, 0);
}

const char *sql_text(Arena *arena, sqlite3_stmt *row, int column) {
    const char *text = (const char *)sqlite3_column_text(row, column);
    return arena_printf(arena, "%s", text ? text : "");
}

tn_status sql_script(Database *db, const char *sql, Error *err) {
    return sqlite3_exec(db->connection, sql, NULL, NULL, NULL) == SQLITE_OK ? TN_OK : sql_error(db, err);
}

tn_status sql_begin(Database *db, Error *err) {
    return sql_script(db, "BEGIN IMMEDIATE", err);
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
