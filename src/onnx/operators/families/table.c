#include "onnx/operators/families/table.h"

#include "onnx/format/catalog.h"

#include <string.h>

#define LIST_OPERATOR_FAMILY(rows) rows,
const Operator *const OPERATOR_FAMILIES[] = {FOR_EACH_OPERATOR_FAMILY(LIST_OPERATOR_FAMILY) NULL};

const Operator *operator_find(const char *name) {
    for (const Operator *const *family = OPERATOR_FAMILIES; *family; family++)
        for (const Operator *row = *family; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return row;
    return NULL;
}

static int by_name(const void *left, const void *right) {
    return g_ascii_strcasecmp(*(const char *const *)left, *(const char *const *)right);
}

const char *operator_table_markdown(Arena *arena) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_ptr_array_add(names, "If"); /* the importer's own */
    for (const Operator *const *family = OPERATOR_FAMILIES; *family; family++)
        for (const Operator *row = *family; row->name; row++)
            g_ptr_array_add(names, (void *)row->name);
    g_ptr_array_sort(names, by_name);
    g_autoptr(GString) table = g_string_new(NULL);
    g_string_printf(table, "| | %u operators, up to opset %d |\n|---|---", names->len, ONNX_NEWEST_OPSET);
    char letter = '\0';
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        if (*name == letter)
            g_string_append_printf(table, ", %s", name);
        else
            g_string_append_printf(table, "%s|\n| %c | %s", letter ? " " : "", *name, name);
        letter = *name;
    }
    return arena_printf(arena, "%s |\n", table->str);
}
