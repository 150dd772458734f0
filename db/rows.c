#include "db/rows.h"

Rows rows_new(Arena *arena, size_t item_bytes) {
    return (Rows){arena, g_array_new(TRUE, TRUE, (guint)item_bytes)};
}

void rows_clear(Rows *rows) {
    g_array_unref(rows->items);
}

void *rows_copy(const Rows *rows, int *count) {
    *count = (int)rows->items->len;
    return arena_copy(rows->arena, rows->items->data,
                      (size_t)(*count + 1) * g_array_get_element_size(rows->items));
}

Setting rows_setting(const Rows *rows, sqlite3_stmt *row) {
    return (Setting){sql_text(rows->arena, row, 0), sqlite3_column_int(row, 1), sql_text(rows->arena, row, 2),
                     sql_text(rows->arena, row, 3)};
}
