/* Private to db/: collecting a query's rows as an array of structs. */
#pragma once

#include "db/sql.h"

typedef struct {
    Arena *arena;
    GArray *items;
} Rows;

Rows rows_new(Arena *arena, size_t item_bytes);
void rows_clear(Rows *rows);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rows, rows_clear)

/* A copy in the arena, which ends with an item of zeros. */
void *rows_copy(const Rows *rows, int *count);

/* From a row's first four columns. */
Setting rows_setting(const Rows *rows, sqlite3_stmt *row);
