#include "cli/commands/size_report.h"

#include "cli/shared/output.h"
#include "graph/open_sizes.h"

#include <inttypes.h>
#include <stdio.h>

static const char *range_text(Arena *arena, const SizeSymbol *symbol) {
    if (symbol->max < SHAPE_MAX_ELEMENTS)
        return arena_printf(arena, "%" PRId64 " to %" PRId64, symbol->min, symbol->max);
    return symbol->min ? arena_printf(arena, "%" PRId64 " or more", symbol->min) : "any";
}

void size_report_print_limits(const OpenSizes *open) {
    g_autoptr(Arena) arena = arena_new();
    if (open->symbol_count)
        puts("\nopen sizes");
    for (int s = 0; s < open->symbol_count; s++) {
        const SizeSymbol *symbol = size_as_symbol(open->symbols[s]);
        output_line("  %s: %s", symbol->name, range_text(arena, symbol));
    }

    if (open->condition_count)
        puts("\nconditions");
    for (int c = 0; c < open->condition_count; c++)
        output_line("  %s, since %s", size_condition_text(arena, &open->conditions[c]),
                    open->conditions[c].reason);
}

void size_report_print_typical(const OpenSizes *open) {
    g_autoptr(Arena) arena = arena_new();
    if (open->typical_count)
        puts("\ntypical sizes");
    for (int t = 0; t < open->typical_count; t++)
        output_line("  %3.0f%%  %s", 100 * open->typical[t].share,
                    open_sizes_text(arena, open, open->typical[t].values));
}

const char *size_report_counted_at(Arena *arena, const OpenSizes *open) {
    if (open->symbol_count == 0)
        return "";
    return arena_printf(arena, " at %s", open_sizes_text(arena, open, open_sizes_usual(open)));
}

static cJSON *add_item(cJSON *list) {
    cJSON *item = cJSON_CreateObject();
    cJSON_AddItemToArray(list, item);
    return item;
}

void size_report_add_json(cJSON *object, const OpenSizes *open) {
    g_autoptr(Arena) arena = arena_new();
    cJSON *sizes = cJSON_AddArrayToObject(object, "sizes");
    for (int s = 0; s < open->symbol_count; s++) {
        const SizeSymbol *symbol = size_as_symbol(open->symbols[s]);
        cJSON *item = add_item(sizes);
        cJSON_AddStringToObject(item, "name", symbol->name);
        cJSON_AddNumberToObject(item, "min", (double)symbol->min);
        cJSON_AddItemToObject(item, "max",
                              symbol->max < SHAPE_MAX_ELEMENTS ? cJSON_CreateNumber((double)symbol->max)
                                                               : cJSON_CreateNull());
    }

    cJSON *conditions = cJSON_AddArrayToObject(object, "conditions");
    for (int c = 0; c < open->condition_count; c++) {
        cJSON *item = add_item(conditions);
        cJSON_AddStringToObject(item, "condition", size_condition_text(arena, &open->conditions[c]));
        cJSON_AddStringToObject(item, "reason", open->conditions[c].reason);
    }

    cJSON *typical = cJSON_AddArrayToObject(object, "typical");
    for (int t = 0; t < open->typical_count; t++) {
        cJSON *item = add_item(typical), *values = cJSON_AddObjectToObject(item, "sizes");
        for (int s = 0; s < open->symbol_count; s++)
            cJSON_AddNumberToObject(values, size_as_symbol(open->symbols[s])->name,
                                    (double)open->typical[t].values[s]);
        cJSON_AddNumberToObject(item, "share", open->typical[t].share);
    }
}
