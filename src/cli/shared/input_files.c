#include "cli/shared/input_files.h"

#include "db/database.h"

#include <string.h>

static void add_if_file(GPtrArray *paths, const char *path) {
    if (path && g_file_test(path, G_FILE_TEST_IS_REGULAR))
        g_ptr_array_add(paths, (void *)path);
}

static void add_bound_files(GPtrArray *paths, char **bindings) {
    for (; bindings && *bindings; bindings++)
        for (const char *sign = strchr(*bindings, '='); sign; sign = strchr(sign + 1, '='))
            add_if_file(paths, sign + 1);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *const *input_files_list(Arena *arena, const Options *options, const Model *model, char **more) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    for (char **operand = options->operands; *operand; operand++)
        add_if_file(paths, *operand);
    for (const char **file = model ? model->weight_files : NULL; file && *file; file++)
        add_if_file(paths, *file);

    /* While a job runs, its records go to the log, and leave the database's own file as it is. */
    g_autofree char *log = db_side_file(options_database(options), "-wal");
    add_if_file(paths, options_database(options));
    add_if_file(paths, arena_printf(arena, "%s", log));

    add_if_file(paths, options->config);
    add_if_file(paths, options->bindings.patterns);
    for (char **target = options->targets; target && *target; target++)
        add_if_file(paths, *target);
    for (; more && *more; more++)
        add_if_file(paths, *more);
    add_bound_files(paths, options->bindings.constants);
    add_bound_files(paths, options->bindings.definitions);

    g_ptr_array_sort(paths, compare_paths);
    g_ptr_array_add(paths, NULL);
    return arena_copy(arena, (const void *)paths->pdata, paths->len * sizeof(char *));
}
