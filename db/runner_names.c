#include "db/runner_names.h"

#include "db/sql.h"

typedef struct {
    Arena *arena;
    GPtrArray *names;
} NameList;

static void add_name(sqlite3_stmt *row, void *context) {
    NameList *list = context;
    g_ptr_array_add(list->names, (void *)sql_text(list->arena, row, 0));
}

tn_status db_runner_names(Database *db, Arena *arena, const char *const **names, Error *err) {
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    TRY(sql_query(db, add_name, &(NameList){arena, found}, err,
                  "SELECT runner FROM (SELECT runner, id FROM records UNION ALL SELECT runner, NULL FROM"
                  " calibrations) GROUP BY runner ORDER BY min(id) NULLS LAST, runner",
                  ""));
    g_ptr_array_add(found, NULL);
    *names = arena_copy(arena, (const void *)found->pdata, found->len * sizeof(char *));
    return TN_OK;
}
